"""`predict` and `evaluate`, which take a model of documents or of bags, or its name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import IO, Any

from .data.source import Source
from .evaluation.library_metrics import MetricNames
from .model import MEMORY_ADVICE, Batch, Model, load
from .output.predictions import Predictions
from .output.writers import FilePath, choose_format
from .runtime.examples import Example
from .runtime.selection import TopK
from .utils.atomic import refuse_same_file
from .utils.errors import InputError, memory_errors
from .utils.processes import choose_device, world_size

_FOR_DOCUMENTS = ("unselected", "html", "highlight", "min_score")


def predict(model: object, data: object, split: str = "test", **options: Any) -> Predictions:
    """Return one record for each row: a list of dicts that also has `to_pandas` and `save`.

    Args:
        model: A folder, a Hub id, or what `load` returned.
        data: A path, a Hub id, a list, a Series, a DataFrame, a `Dataset` or a `DatasetDict`.
            For a bag model: a path, a list of arrays, or what `load_bags` returned.
        split: Which split to read, if `data` has several.
        **options: Those of `Model.predict`. A bag model takes `top_k`, `all_sentences`, `output`
            and `format`, and its table's `bag_column` and `features_dir`.

    Example:
        records = hier_select.predict("out/reviews", ["The soup was awful."])
        print(records[0]["label"], records[0]["rationale"][0]["text"])
    """
    loaded = load(model)
    if isinstance(loaded, Model):
        return loaded.predict(data, split, **options)
    from .bags.commands import predict_bags

    if any(options.pop(key, None) not in (None, False) for key in _FOR_DOCUMENTS):
        raise InputError("unselected, html, highlight and min_score are for document models.")
    output, format = options.pop("output", None), options.pop("format", None)
    refuse_same_file(data, output)
    options.pop("workers", None)
    if options.pop("all_sentences", False):
        options["top_k"] = "all"
    records = predict_bags(loaded, data, **options)
    if output:
        records.save(output, format)
    return records


def evaluate(
    model: object,
    data: object,
    split: str = "test",
    *,
    rationales: bool = False,
    independent: bool = False,
    top_k: TopK = None,
    min_score: float | None = None,
    target_accuracy: float | None = None,
    against: object = None,
    by: str | None = None,
    html: FilePath | None = None,
    metrics: MetricNames = None,
    text_column: str | Sequence[str] | None = None,
    label_column: str | Sequence[str] | None = None,
    rationale_column: str | None = None,
    device: str | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Return a model's metrics on labelled documents or bags.

    Args:
        model: A folder, a Hub id, or what `load` returned.
        data: As for `predict`, with a label in each row.
        split: Which split to read, if `data` has several.
        rationales: Also score the rationales, beside the first, last and random sentences.
        independent: Also have a TF-IDF SVM, trained on the train split, read the rationales.
        top_k: As for `predict`.
        min_score: Also give the share of rows that reach this score, and their accuracy.
        target_accuracy: Also certify a `min_score` at which this share of the answers is right.
            The rows must be a random sample. Any that the model trained on are left out.
        against: Another model. Adds the paired difference from it, with its standard error.
        by: A column. Adds the main metric for each of its values.
        html: With `against`, a file for a page of the rows that changed.
        metrics: Further metrics, as names or folders that `evaluate.load` takes.
        text_column: By default, the one used in training.
        label_column: By default, the one used in training.
        rationale_column: The gold spans, if the data has them. By default, as in training.
        device: As for `load`.
        **reading: As for `predict`.

    Example:
        print(hier_select.evaluate("out/reviews", frame)["accuracy"])
    """
    from .evaluation.evaluate import Evaluation, score  # `predict` starts sooner without it.

    loaded = load(model, device)
    if not isinstance(loaded, Model):
        from .bags.commands import evaluate_bags

        has_flags = rationales or independent or text_column or metrics or against or by or html
        if has_flags or {min_score, target_accuracy} != {None}:
            raise InputError(
                "rationales, independent, against, by, html, metrics, text_column, min_score and "
                "target_accuracy are for document models."
            )
        return evaluate_bags(loaded, data, top_k, label_column=label_column, **reading)
    loaded = loaded.with_options(top_k, min_score)
    source = Source.for_model(loaded.config, data, text_column, label_column, **reading)
    wanted = Evaluation(
        independent=independent, target_accuracy=target_accuracy, metrics=metrics, by=by, html=html
    )
    if rationales or independent:
        wanted.rationale_column = rationale_column or loaded.config.rationale_column
    if against is not None:
        if not isinstance(other := load(against, device), Model):
            raise InputError("against is a bag model, and the model is one of documents.")
        wanted.against = other.with_options(top_k)
    refuse_same_file(data, html)
    with memory_errors(MEMORY_ADVICE):
        return score(loaded, source, split, wanted)


def _join_ranks(data: str, device: str | None) -> Any:
    """Join the process group, and return accelerate's `PartialState`."""
    from accelerate import PartialState

    if data == "-":
        raise InputError("Several processes cannot share standard input. Give a file.")
    return PartialState(cpu=choose_device(device) == "cpu")


def _over_ranks(
    rank: int, work: Callable[[list[Example]], Batch], batches: Iterable[list[Example]]
) -> Iterator[Batch]:
    """Give the batches to the ranks in turn, and yield their records in input order."""
    from accelerate.utils import gather_object

    pending = iter(batches)
    while turn := list(islice(pending, world_size())):
        yield from gather_object([work(batch) for batch in turn[rank : rank + 1]])


def predict_command(
    model: str, data: str, stdout: IO[str], device: str | None, int8: bool, **flags: Any
) -> dict[str, Any] | None:
    """The `predict` command, which streams the records to a file or to standard output."""
    output, spread = flags["output"], None
    if not output:
        flags |= {
            "output": stdout,
            "format": flags["format"] or ("text" if stdout.isatty() else None),
        }
    choose_format(output, flags["format"])  # A bad one is refused before the model loads.
    if world_size() > 1:
        ranks = _join_ranks(data, device)
        device, spread = str(ranks.device), partial(_over_ranks, ranks.process_index)
        if ranks.process_index > 0:  # It writes nothing, and makes what any format could need.
            flags |= {"output": None, "html": None, "highlight": None, "unselected": True}
    loaded = Model.load(model, device, int8)
    batches = loaded.stream(data, as_columns=not spread, map_batches=spread, workers=None, **flags)
    rows = sum(len(batch["id"] if isinstance(batch, dict) else batch) for batch in batches)
    return {"rows": rows, "output": output, "html": flags["html"]} if output else None
