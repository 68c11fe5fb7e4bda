"""The `predict` command, which streams rows through a model to a file or to standard output."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import IO, Any, cast

from tqdm import tqdm

from .atomic import refuse_same_file
from .data.source import Source
from .errors import InputError, memory_errors
from .explainer import MEMORY_ADVICE, Explainer
from .export.in_process import use_onnx_runtime
from .loading import load_document_model
from .output.highlights import Highlights
from .output.page.page import Page
from .output.writers import ColumnWriter, choose_format, open_writer
from .processes import world_size
from .runtime.examples import Example, example_batches
from .runtime.record_columns import Table
from .runtime.selection import TopK


def _join_ranks(data: str) -> Any:
    """Joins the process group, and returns accelerate's `PartialState`."""
    import torch
    from accelerate import PartialState

    if data == "-":
        raise InputError("Several processes cannot share standard input. Give a file.")
    return PartialState(cpu=not torch.cuda.is_available())


def _over_ranks(
    explainer: Explainer, examples: Iterable[Example], unselected: bool, rank: int
) -> Iterator[list[Any]]:
    """The ranks take the batches in turn, and their records come back in input order."""
    from accelerate.utils import gather_object

    pending = example_batches(examples)
    while turn := list(islice(pending, world_size())):
        own = [explainer.batch_records(batch, unselected) for batch in turn[rank : rank + 1]]
        yield from gather_object(own)


def predict_command(
    model: str,
    data: str,
    *,
    split: str,
    output: str | None,
    format: str | None,
    html: str | None,
    highlight: str | None,
    top_k: TopK,
    all_sentences: bool,
    unselected: bool,
    min_score: float | None,
    stdout: IO[str],
    int8: bool = False,
    **reading: Any,
) -> dict[str, Any] | None:
    """The arguments are the command's flags. `reading` has those that say how to read `data`."""
    refuse_same_file(data, output, html, highlight)
    highlights = Highlights(highlight, data) if highlight else None
    on_terminal = output is None and stdout.isatty()
    kind = choose_format(output, format or ("text" if on_terminal else None))
    ranks = _join_ranks(data) if world_size() > 1 else None
    rank = ranks.process_index if ranks else 0
    loaded = load_document_model(model, ranks.device if ranks else None)
    explainer = loaded.explainer(top_k=top_k, all_sentences=all_sentences, min_score=min_score)
    use_onnx_runtime(loaded, explainer.engine, int8)
    unselected = unselected or kind.needs_unselected

    examples = Source.for_model(explainer.config, data, **reading).examples(split, quiet=rank > 0)
    rows = tqdm(examples, "Predicting", unit=" rows", disable=None if output and not rank else True)
    results: Iterator[Table | list[Any]]
    if ranks:
        results = _over_ranks(explainer, rows, unselected or bool(html), rank)
    else:
        as_columns = issubclass(kind, ColumnWriter) and not (html or highlights)
        make = explainer.batch_columns if as_columns else explainer.batch_records
        work = partial(make, unselected=unselected or bool(html))
        results = explainer.map_batches(work, rows, workers=None)
    if rank > 0:
        for _ in results:
            pass
        return None
    count = 0
    with ExitStack() as stack, memory_errors(MEMORY_ADVICE):
        page = stack.enter_context(open_writer(Page, html, explainer)) if html else None
        writer = stack.enter_context(open_writer(kind, output or stdout, explainer))
        for records in results:
            if isinstance(records, dict):
                cast(ColumnWriter, writer).write_columns(records)
                count += len(records["id"])
                continue
            if page:
                page.write(records)
            if highlights:
                highlights.add(records)
            if not unselected:
                for record in records:
                    record.pop("unselected", None)
            writer.write(records)
            count += len(records)
    if highlights:
        highlights.save()
    return {"rows": count, "output": output, "html": html} if output else None
