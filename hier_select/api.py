"""The Python front door: `load`, `predict` and `evaluate`."""

import os
from collections.abc import Sequence
from typing import Any

import torch

from .bags.commands import evaluate_bags, predict_bags
from .bags.modeling import BagModel
from .documents import inference
from .documents.data.source import Source
from .errors import InputError, memory_errors
from .hub.model import saved_config
from .io.atomic import refuse_same_file
from .io.predictions import Predictions
from .io.writers import FilePath
from .rationales.evaluation import score
from .rationales.pipeline import MEMORY_ADVICE, RationalePipeline, pandas_index


def load(model: Any, device: Any = None) -> Any:
    """Loads a saved model once, for many calls.

    A document model comes as its `rationale-classification` pipeline, which has `.model` and
    `.tokenizer`. A bag model comes as itself. Both have `.predict(data)`.

    Args:
        model: A model folder, a checkpoint or a Hub id.
        device: Such as "cpu" or "cuda". By default, a CUDA device if there is one.

    Example:
        model = hier_select.load("out/reviews")
        record = model("The soup was awful.")
    """
    if isinstance(model, RationalePipeline | BagModel):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError("A model is a folder, a Hub id, or what hier_select.load returned.")
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    if saved_config(os.fspath(model)).get("model_type") == BagModel.config_class.model_type:
        return BagModel.load(os.fspath(model)).to(device)
    classifier, tokenizer = inference.load(os.fspath(model))
    return RationalePipeline(classifier, tokenizer, device=device, task="rationale-classification")


def predict(
    model: Any,
    data: Any,
    split: str = "test",
    *,
    top_k: float | str | None = None,
    all_sentences: bool = False,
    unselected: bool = False,
    min_score: float | None = None,
    output: FilePath | None = None,
    format: str | None = None,
    html: FilePath | None = None,
    **reading: Any,
) -> Predictions:
    """One record for each row: a list of dicts that also has `to_pandas` and `save`.

    Args:
        model: A folder, a Hub id, or what `load` returned.
        data: A path, a Hub id, a list, a Series, a DataFrame, a `Dataset` or a `DatasetDict`.
            For a bag model: a path, a list of arrays, or what `load_bags` returned.
        split: Which split to read, if `data` has several.
        top_k: How many sentences to select: a count, a share such as 0.3, or "all".
        all_sentences: Every given sentence is selected, as when giving a rationale back.
        unselected: Also list the other sentences, with their votes.
        min_score: Below this score a record has `abstained: True`.
        output: A file to save the records in. Its ending, or `format`, decides how.
        format: The name of an output format.
        html: A file to save the review page in.
        **reading: `text_column`, `label_column`, `query_column` and `encoding`; a Hub data set's
            `name`, `revision` and `data_dir`; or a bag table's `bag_column` and `features_dir`.

    Example:
        records = hier_select.predict("out/reviews", ["The soup was awful."])
        print(records[0]["label"], records[0]["rationale"][0]["text"])
    """
    refuse_same_file(data, output, html)
    loaded = load(model)
    records: Predictions
    if isinstance(loaded, BagModel):
        if unselected or html or min_score is not None:
            raise InputError("unselected, html and min_score are for document models.")
        records = predict_bags(loaded, data, "all" if all_sentences else top_k, **reading)
    else:
        explainer = loaded.explainer(top_k=top_k, all_sentences=all_sentences, min_score=min_score)
        examples = Source.for_model(loaded.model.config, data, **reading).examples(split)
        with memory_errors(MEMORY_ADVICE):
            records = explainer.explain(examples, unselected, pandas_index(data), every_core=True)
    if output:
        records.save(output, format)
    if html:
        records.save(html, "html")
    return records


def evaluate(
    model: Any,
    data: Any,
    split: str = "test",
    *,
    rationales: bool = False,
    independent: bool = False,
    top_k: float | str | None = None,
    min_score: float | None = None,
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
        text_column: By default, the one used in training.
        label_column: By default, the one used in training.
        rationale_column: People's spans, if the data has them. By default, as in training.
        **reading: As for `predict`.

    Example:
        print(hier_select.evaluate("out/reviews", frame)["accuracy"])
    """
    loaded = load(model)
    if isinstance(loaded, BagModel):
        if rationales or independent or text_column or min_score is not None:
            raise InputError(
                "rationales, independent, text_column and min_score are for document models."
            )
        return evaluate_bags(loaded, data, top_k, label_column=label_column, **reading)
    explainer = loaded.explainer(top_k=top_k, min_score=min_score)
    source = Source.for_model(loaded.model.config, data, text_column, label_column, **reading)
    gold = None
    if rationales or independent:
        gold = rationale_column or loaded.model.config.rationale_column
    with memory_errors(MEMORY_ADVICE):
        return score(explainer, source, split, gold, independent)
