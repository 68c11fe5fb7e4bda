"""Trains an n-gram model: tokenises the rows, has the solver fit them, and builds the model."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from ...config.encoder_choice import uses_gold
from ...config.training import Arguments, Recipe
from ...errors import InputError
from ...ngrams import fit as solvers
from ...ngrams.features import build_vocabulary
from ...ngrams.names import words_like
from ...ngrams.prior import Prior
from ...nn import Ragged
from ...nn.pooling import resolve_pooling
from ...nn.selection import Adaptive
from ...tasks import Task
from ...tasks.folds import group_numbers
from ..configuration import HierSelectConfig
from ..data.columns import Example
from ..data.corpus import Corpus
from ..encoders.ngrams import NgramEncoder
from ..encoding import Encoded
from ..inference import load, logits_of
from ..marks import label_marks
from ..modeling import HierSelectForSequenceClassification as Classifier
from ..tokenizer import HierSelectTokenizer
from .factory import Built, data_config, finished
from .sets import encoded_rows

logger = logging.getLogger(__name__)

# The votes rank the sentences, so the pooling needs neither a scorer nor noise.
POOLING_OPTIONS = {"hidden": 1, "noise": 0.0, "soft_above": None}
BUDGET_ROWS = 2000


@dataclass
class Tokens:
    """All training rows, end to end."""

    ids: np.ndarray
    sentence_lengths: np.ndarray
    document_lengths: np.ndarray
    marks: np.ndarray | None  # [sentences, labels], if any row has gold

    @classmethod
    def of(
        cls, rows: Corpus, task: Task, tokenizer: HierSelectTokenizer, recipe: Recipe
    ) -> "Tokens":
        ids, lengths, marks = [], [], []
        with_gold = uses_gold(recipe) and any(row.gold for row in rows)
        values, has = _evidence_labels(task, task.encode(rows.labels, rows.ids))
        for row, (example, document) in enumerate(reading(rows, tokenizer, recipe)):
            ids.append(document.ids)
            lengths.append(np.array(document.lengths, dtype=np.int32))
            if with_gold:
                marks.append(label_marks(example, document, values, has[row]))
        return cls(
            np.concatenate(ids),
            np.concatenate(lengths),
            np.array([len(sentences) for sentences in lengths]),
            np.concatenate(marks) if with_gold else None,
        )


def _evidence_labels(task: Task, targets: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """What evidence can be for, and which of those each row has. A value is low or high."""
    if task.has_classes:
        return task.values, task.marks(targets)
    return ["low", "high"], np.stack([targets < targets.mean(), targets >= targets.mean()], axis=1)


def reading(
    rows: Corpus, tokenizer: HierSelectTokenizer, recipe: Recipe
) -> Iterable[tuple[Example, Encoded]]:
    """The encoded rows, under a progress bar."""
    quiet = recipe.training.get("disable_tqdm") or None
    return tqdm(encoded_rows(rows, tokenizer), "Reading", len(rows), False, disable=quiet)


def given_pooling(recipe: Recipe, old: Classifier | None) -> dict[str, Any]:
    """The pooling's name and its count of sentences, as far as anyone has chosen them."""
    spec = recipe.model.given().get("sentence_pooling", {})
    given = {"name": spec} if isinstance(spec, str) else spec
    saved = old.config.sentence_pooling if old else {"name": "dmis"}
    merged = {**saved, **given} if given.get("name", saved["name"]) == saved["name"] else given
    return {key: merged[key] for key in ("name", "k", "budget", "max_k") if key in merged}


def _start(recipe: Recipe, rows: Corpus, old: Classifier | None, tokenizer: Any) -> Built:
    """A model without n-grams yet. It has the tokenizer, and any frozen encoder."""
    texts = rows.texts()
    if old is None:
        blueprint = NgramEncoder.blueprint(recipe.model, recipe.data, texts)
        model = Classifier(HierSelectConfig(encoder="ngrams", **blueprint.config))
        blueprint.load_weights(model.encoder)
        return Built(model, blueprint.tokenizer)
    if recipe.model.sentence_embeddings:
        if not old.config.backbone:
            raise InputError("model.sentence_embeddings cannot be added to model.init_from.")
        logger.warning("Not used, since model.init_from brings its own: model.sentence_embeddings.")
    options = {key: tokenizer.init_kwargs.get(key) for key in recipe.data.splitting}
    options |= {key: v for key, v in recipe.data.splitting.items() if key in recipe.data.given()}
    if old.config.backbone:
        tokenizer.set_options(**options)
        return Built(old, tokenizer)
    # The saved words keep their ids, so the saved n-grams keep their keys.
    known = sorted(tokenizer.get_vocab(), key=tokenizer.get_vocab().__getitem__)[2:]
    words = dict.fromkeys([*known, *NgramEncoder.words_of(texts, recipe.data)])
    return Built(old, HierSelectTokenizer.from_words(words, True, **options))


def _config_keys(
    recipe: Recipe, task: Task, start: Built, pooling: dict[str, Any]
) -> dict[str, Any]:
    config = start.model.config
    kept = ("backbone", "sentence_pooler", "wrapping", "unknown_id")
    pooling = resolve_pooling({**POOLING_OPTIONS, **pooling})
    # Where nothing rules it out, choosing by each label's own votes is strict already.
    strict = recipe.model.given().get("strict", config.strict and not config.per_label)
    strict = strict or (task.several_labels and isinstance(pooling.get("k"), int))
    return {
        **{key: getattr(config, key) for key in kept},
        "encoder": "ngrams",
        "vocab_size": len(start.tokenizer),
        "sentence_pooling": pooling,
        "per_label": task.several_labels,
        "strict": strict,
    }


def _model_like(start: Built, keys: dict[str, Any], ngrams: int) -> Built:
    model = Classifier(HierSelectConfig(**keys, num_ngrams=ngrams))
    if model.encoder.words is not None:
        model.encoder.words.load_state_dict(start.model.encoder.words.state_dict())
    return finished(Built(model.eval(), start.tokenizer))


def _prepare(recipe: Recipe, task: Task, rows: Corpus) -> tuple[Built, dict[str, Any], Tokens]:
    old, tokenizer = load(recipe.model.init_from) if recipe.model.init_from else (None, None)
    start = _start(recipe, rows, old, tokenizer)
    keys = _config_keys(recipe, task, start, given_pooling(recipe, old))
    keys |= data_config(recipe, task, rows)
    HierSelectConfig(**keys)  # Refuse what cannot be built before the long part.
    return start, keys, Tokens.of(rows, task, start.tokenizer, recipe)


def untrained(recipe: Recipe, task: Task, rows: Corpus) -> Built:
    """A model with the rows' n-grams and no weights yet, for gradient descent."""
    if recipe.data.query_column:
        raise InputError("A solver fits n-grams for questions. Use hier_select.train, or gru.")
    if recipe.model.init_from:
        raise InputError("To train a saved n-gram model further, load it with from_pretrained.")
    start, keys, tokens = _prepare(recipe, task, rows)
    ids = start.model.encoder.word_ids(tokens.ids, tokens.sentence_lengths)
    ngrams = build_vocabulary(ids, tokens.sentence_lengths, len(task.values))
    built = _model_like(start, keys, len(ngrams))
    built.model.encoder.keys.copy_(torch.from_numpy(ngrams))
    built.model.encoder.bias.data.fill_(keys["target_mean"])
    return built


def _sentence_vectors(encoder: Any, tokens: Tokens, device: torch.device) -> np.ndarray | None:
    if encoder.words is None:
        return None
    logger.info("Encoding %s sentences.", f"{len(tokens.sentence_lengths):,}")
    sentences = Ragged(torch.from_numpy(tokens.sentence_lengths).long())
    vectors = encoder.words.eval().to(device).vectors(torch.from_numpy(tokens.ids), sentences)
    return np.asarray(vectors.cpu().numpy())


def checked_groups(rows: Corpus) -> np.ndarray:
    groups = group_numbers(rows.groups)
    if groups.max() == 0:
        raise InputError("Training needs two rows or more, and two groups if rows are grouped.")
    return groups


def usual_k(pooling: dict[str, Any]) -> float:
    return pooling.get("k") or round(pooling["budget"])


def _solve(
    recipe: Recipe,
    task: Task,
    rows: Corpus,
    start: Built,
    keys: dict[str, Any],
    tokens: Tokens,
    arguments: Arguments,
) -> solvers.Fitted:
    encoder, pooling = start.model.encoder, keys["sentence_pooling"]
    ids = encoder.word_ids(tokens.ids, tokens.sentence_lengths)
    data = (
        ids,
        tokens.sentence_lengths,
        tokens.document_lengths,
        task.encode(rows.labels, rows.ids),
    )
    groups = checked_groups(rows)
    options: dict[str, Any] = {
        "k": usual_k(pooling),
        "marks": tokens.marks,
        "seed": arguments.seed,
        "groups": groups if any(rows.groups) else None,
        "dense": _sentence_vectors(encoder, tokens, arguments.device),
    }
    if recipe.model.init_from:
        options["prior"] = Prior(encoder.keys.numpy(), encoder.weights.detach().numpy())
    if not task.has_classes:
        return solvers.fit_values(*data, strict=keys["strict"], **options)
    options["class_weights"] = keys["class_weights"] and np.array(keys["class_weights"])
    if not task.several_labels:
        return solvers.fit_classes(
            *data, classes=len(task.values), strict=keys["strict"], **options
        )
    name_words = words_like(task.names, start.tokenizer.get_vocab(), encoder.subwords)
    return solvers.fit_labels(*data, name_words=name_words, **options)


def take_weights(built: Built, fitted: Any, rows: Corpus) -> Built:
    """Puts the solver's result in a model that was built for it."""
    model = built.model
    for unused in model.pooling.parameters():
        unused.data.zero_()  # so that a run's files do not depend on torch's random state
    model.encoder.take(fitted)
    if model.config.task_class.several_labels:
        model.config.thresholds = [fitted.threshold] * model.config.num_labels
    if isinstance(model.pooling, Adaptive):
        sample = rows.shuffled(BUDGET_ROWS, seed=0)
        with model.pooling.calibrating():
            logits_of(model, (doc for _, doc in encoded_rows(sample, built.tokenizer)))
    return built


def solve(recipe: Recipe, task: Task, rows: Corpus, arguments: Arguments) -> tuple[Built, Any]:
    """The model, and the solver's account of its held-out rows."""
    start, keys, tokens = _prepare(recipe, task, rows)
    if keys["data_fingerprint"] == start.model.config.data_fingerprint:
        logger.warning("model.init_from has seen these rows, so the held-out figures flatter.")
    solved = _solve(recipe, task, rows, start, keys, tokens, arguments)
    logger.info("The n-grams' weighting is %r.", solved.weighting.name)
    return take_weights(
        _model_like(start, keys, len(solved.model.keys)), solved.model, rows
    ), solved
