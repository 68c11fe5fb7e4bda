"""The Python functions `predict` and `evaluate`, for document models and bag models."""

from collections.abc import Sequence
from typing import Any

from .atomic import refuse_same_file
from .data.source import Source
from .errors import InputError, memory_errors
from .evaluation.evaluate import score
from .evaluation.library_metrics import MetricNames
from .explainer import MEMORY_ADVICE, pandas_index
from .loading import is_bag_model, load
from .output.highlights import Highlights
from .output.predictions import Predictions
from .output.writers import FilePath
from .runtime.selection import TopK


def predict(
    model: Any,
    data: Any,
    split: str = "test",
    *,
    top_k: TopK = None,
    all_sentences: bool = False,
    unselected: bool = False,
    min_score: float | None = None,
    output: FilePath | None = None,
    format: str | None = None,
    html: FilePath | None = None,
    highlight: FilePath | None = None,
    workers: int = 1,
    **reading: Any,
) -> Predictions:
    """One record for each row: a list of dicts that also has `to_pandas` and `save`.

    Args:
        model: A folder, a Hub id, or what `load` returned.
        data: A path, a Hub id, a list, a Series, a DataFrame, a `Dataset` or a `DatasetDict`.
            A PDF, Word, HTML or mail file is one document, and so is each file of a folder and
            each `Path` in a list. For a bag model: a path, a list of arrays, or what
            `load_bags` returned.
        split: Which split to read, if `data` has several.
        top_k: How many sentences to select: a count, a share such as 0.3, or "all".
        all_sentences: Every given sentence is selected, as when giving a rationale back.
        unselected: Also list the other sentences, with their votes.
        min_score: Below this score a record has `abstained: True`.
        output: A file to save the records in. Its ending, or `format`, decides how.
        format: The name of an output format.
        html: A file to save the review page in.
        highlight: A folder for a copy of each PDF, with its evidence highlighted.
        workers: How many processes an n-gram model may use, on Linux.
        **reading: `text_column`, `file_column`, `label_column`, `query_column` and `encoding`; a
            Hub data set's `name`, `revision` and `data_dir`; or a bag table's `bag_column` and
            `features_dir`.

    Example:
        records = hier_select.predict("out/reviews", ["The soup was awful."])
        print(records[0]["label"], records[0]["rationale"][0]["text"])
    """
    refuse_same_file(data, output, html, highlight)
    highlights = Highlights(highlight, data) if highlight else None
    loaded = load(model)
    records: Predictions
    if is_bag_model(loaded):
        from .bags.commands import predict_bags

        if unselected or html or highlight or min_score is not None:
            raise InputError("unselected, html, highlight and min_score are for document models.")
        records = predict_bags(loaded, data, "all" if all_sentences else top_k, **reading)
    else:
        explainer = loaded.explainer(top_k=top_k, all_sentences=all_sentences, min_score=min_score)
        examples = Source.for_model(explainer.config, data, **reading).examples(split)
        records = explainer.explain(examples, unselected, pandas_index(data), workers)
    if output:
        records.save(output, format)
    if html:
        records.save(html, "html")
    if highlights:
        highlights.add(records)
        highlights.save()
    return records


def evaluate(
    model: Any,
    data: Any,
    split: str = "test",
    *,
    rationales: bool = False,
    independent: bool = False,
    top_k: TopK = None,
    min_score: float | None = None,
    target_accuracy: float | None = None,
    metrics: MetricNames = None,
    text_column: str | Sequence[str] | None = None,
    label_column: str | Sequence[str] | None = None,
    rationale_column: str | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """A model's metrics on labelled documents or bags.

    Args:
        model: A folder, a Hub id, or what `load` returned.
        data: As for `predict`, with a label in each row.
        split: Which split to read, if `data` has several.
        rationales: Also score the rationales, beside the first, last and random sentences.
        independent: Also have a TF-IDF SVM, trained on the train split, read the rationales.
        top_k: As for `predict`.
        min_score: Also give the share of rows that reach this score, and their accuracy.
        target_accuracy: Also certify a `min_score` at which this share of the answers is right.
            The rows must be a random sample that the model has not trained on.
        metrics: Further metrics, as names or folders that `evaluate.load` takes.
        text_column: By default, the one used in training.
        label_column: By default, the one used in training.
        rationale_column: The gold spans, if the data has them. By default, as in training.
        **reading: As for `predict`.

    Example:
        print(hier_select.evaluate("out/reviews", frame)["accuracy"])
    """
    loaded = load(model)
    if is_bag_model(loaded):
        from .bags.commands import evaluate_bags

        has_flags = rationales or independent or text_column or metrics
        if has_flags or {min_score, target_accuracy} != {None}:
            raise InputError(
                "rationales, independent, metrics, text_column, min_score and target_accuracy are "
                "for document models."
            )
        return evaluate_bags(loaded, data, top_k, label_column=label_column, **reading)
    explainer = loaded.explainer(top_k=top_k, min_score=min_score)
    source = Source.for_model(explainer.config, data, text_column, label_column, **reading)
    gold = None
    if rationales or independent:
        gold = rationale_column or explainer.config.rationale_column
    with memory_errors(MEMORY_ADVICE):
        return score(explainer, source, split, gold, independent, target_accuracy, metrics)
