"""`predict`: streams rows through a model, on one process or sharded over several."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object
from tqdm.auto import tqdm

from ..documents.corpus import Example, Source
from ..documents.inference import batches, load
from ..errors import InputError
from ..storage import refuse_same_file, whole_file
from .export import choose_format, open_writer
from .records import Explainer, Record
from .report import Report

Result = TypeVar("Result")


def _sharded(
    groups: Iterable[list[Example]], work: Callable[[list[Example]], Result], state: Any
) -> Iterator[tuple[list[Example], Result]]:
    """Ranks take the batches in turn, and their results come back in input order."""
    pending = iter(groups)
    while turn := list(islice(pending, state.num_processes)):
        mine = [work(group) for group in turn[state.process_index : state.process_index + 1]]
        yield from zip(turn, gather_object(mine) if state.num_processes > 1 else mine, strict=True)


def predict(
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
    text_column: Sequence[str] | None,
    label_column: str | None,
    encoding: str,
    revision: str | None,
    data_dir: str | None,
    stdout: IO[str],
) -> dict[str, Any] | None:
    refuse_same_file(data, output, html)
    kind = choose_format(output, format, stdout)
    state = PartialState(cpu=not torch.cuda.is_available())
    if data == "-" and int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("Several processes cannot share standard input. Give a file.")
    classifier, tokenizer = load(model)
    explainer = Explainer(classifier.to(state.device), tokenizer, "all" if all_sentences else top_k)
    source = Source.for_model(
        classifier.config, data, text_column, label_column, encoding, revision, data_dir
    )
    unselected = unselected or kind == "eraser"
    report, count = Report(classifier.config, model), 0

    def work(batch: list[Example]) -> list[Record]:
        return explainer.records(
            explainer.read(batch), unselected or bool(html and not report.full)
        )

    rows = tqdm(
        source.examples(split), "Predicting", unit=" rows", disable=None if output else True
    )
    results = _sharded(batches(rows, lambda example: len(example.document.text)), work, state)
    if not state.is_main_process:
        for _ in results:
            pass
        return None
    with ExitStack() as stack:
        page = stack.enter_context(whole_file(Path(html))) if html else None
        with open_writer(output, kind, explainer.labels, stdout) as write:
            for batch, records in results:
                for example, record in zip(batch, records, strict=True):
                    if page:
                        report.add(record, example.label)
                    if not unselected:
                        record.pop("unselected", None)
                write(records)
                count += len(records)
        if page:
            page.write_text(report.render(), "utf-8")
    return {"rows": count, "output": output, "html": html} if output else None
