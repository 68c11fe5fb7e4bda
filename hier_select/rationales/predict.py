"""The `predict` command: streams rows through a model, on one process or over several."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from typing import IO, Any

import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from tqdm.auto import tqdm

from ..documents.batching import example_batches
from ..documents.data.columns import Example
from ..documents.data.source import Source
from ..documents.inference import load
from ..errors import InputError, memory_errors
from ..io.atomic import refuse_same_file
from ..io.writers import choose_format, open_writer
from .explainer import Explainer
from .page import Page
from .pipeline import MEMORY_ADVICE
from .records import Record


def _sharded(
    batches: Iterable[list[Example]], work: Callable[[list[Example]], list[Record]], state: Any
) -> Iterator[list[Record]]:
    """Ranks take the batches in turn, and their records come back in input order."""
    pending = iter(batches)
    while turn := list(islice(pending, state.num_processes)):
        mine = [work(batch) for batch in turn[state.process_index : state.process_index + 1]]
        yield from gather_object(mine)


def predict_command(
    model: str,
    data: str,
    *,
    split: str,
    output: str | None,
    format: str | None,
    html: str | None,
    top_k: float | str | None,
    all_sentences: bool,
    unselected: bool,
    min_score: float | None,
    stdout: IO[str],
    **reading: Any,
) -> dict[str, Any] | None:
    """The arguments are the command's flags. `reading` has those that say how to read `data`."""
    refuse_same_file(data, output, html)
    on_terminal = output is None and stdout.isatty()
    kind = choose_format(output, format or ("text" if on_terminal else None))
    state = PartialState(cpu=not torch.cuda.is_available())
    if data == "-" and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("Several processes cannot share standard input. Give a file.")
    classifier, tokenizer = load(model)
    top_k = "all" if all_sentences else top_k
    explainer = Explainer(classifier.to(state.device), tokenizer, top_k, min_score)
    source = Source.for_model(classifier.config, data, **reading)
    unselected = unselected or kind.needs_unselected

    def work(batch: list[Example]) -> list[Record]:
        return explainer.records(explainer.read(batch), unselected or bool(html))

    shows_bar = output and state.is_main_process
    examples = source.examples(split, quiet=not state.is_main_process)
    rows = tqdm(examples, "Predicting", unit=" rows", disable=None if shows_bar else True)
    if state.num_processes > 1:
        results = _sharded(example_batches(rows), work, state)
    else:
        results = explainer.record_batches(rows, unselected or bool(html), every_core=True)
    if not state.is_main_process:
        for _ in results:
            pass
        return None
    count = 0
    with ExitStack() as stack, memory_errors(MEMORY_ADVICE):
        page = stack.enter_context(open_writer(Page, html, explainer)) if html else None
        writer = stack.enter_context(open_writer(kind, output or stdout, explainer))
        for records in results:
            if page:
                page.write(records)
            if not unselected:
                for record in records:
                    record.pop("unselected", None)
            writer.write(records)
            count += len(records)
    return {"rows": count, "output": output, "html": html} if output else None
