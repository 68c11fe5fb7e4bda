"""Trains an n-gram model: tokenises the rows, has the solver fit them, and builds the model."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from ...config.encoder_choice import NGRAM_MODEL_KEYS
from ...config.training import Arguments, Recipe
from ...errors import InputError
from ...ngrams import fit as solvers
from ...ngrams.features import build_vocabulary
from ...ngrams.model import NgramModel
from ...ngrams.prior import Prior
from ...nn import Ragged
from ...nn.pooling import resolve_pooling
from ...nn.selection import Adaptive
from ...tasks import Task
from ...tasks.folds import group_numbers
from ..configuration import HierSelectConfig
from ..data.corpus import Corpus
from ..encoders.ngrams import NgramEncoder
from ..inference import load, logits_of
from ..modeling import HierSelectForSequenceClassification as Classifier
from ..tokenizer import HierSelectTokenizer
from .factory import Built, data_config, finished
from .report import Fitted, HeldOut
from .sets import encoded_rows
from .splits import Splits

logger = logging.getLogger(__name__)

# The votes rank the sentences, so the pooling needs neither a scorer nor noise.
_POOLING_OPTIONS = {"hidden": 1, "noise": 0.0, "soft_above": None}
BUDGET_ROWS = 2000


@dataclass
class Tokens:
    """All training rows, end to end."""

    ids: np.ndarray
    sentence_lengths: np.ndarray
    document_lengths: np.ndarray

    @classmethod
    def of(cls, rows: Corpus, tokenizer: HierSelectTokenizer, quiet: bool) -> "Tokens":
        ids, lengths = [], []
        documents = encoded_rows(rows, tokenizer)
        for _, document in tqdm(documents, "Reading", len(rows), False, disable=quiet or None):
            ids.append(document.ids)
            lengths.append(np.array(document.lengths, dtype=np.int32))
        return cls(
            np.concatenate(ids), np.concatenate(lengths), np.array([len(n) for n in lengths])
        )


def _given_pooling(recipe: Recipe, old: Classifier | None) -> dict[str, Any]:
    """The pooling's name and its count of sentences, as far as anyone has chosen them."""
    spec = recipe.model.given().get("sentence_pooling", {})
    given = {"name": spec} if isinstance(spec, str) else spec
    saved = old.config.sentence_pooling if old else {"name": "dmis"}
    merged = {**saved, **given} if given.get("name", saved["name"]) == saved["name"] else given
    return {key: merged[key] for key in ("name", "k", "budget", "max_k") if key in merged}


def _start(recipe: Recipe, rows: Corpus, old: Classifier | None, tokenizer: Any) -> Built:
    """A model without n-grams yet. It has the tokenizer, and any frozen encoder."""
    texts = (row.document.text for row in rows)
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
    pooling = resolve_pooling({**_POOLING_OPTIONS, **pooling})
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
    for unused in model.pooling.parameters():
        unused.data.zero_()  # so that a run's files do not depend on torch's random state
    if model.encoder.words is not None:
        model.encoder.words.load_state_dict(start.model.encoder.words.state_dict())
    return finished(Built(model.eval(), start.tokenizer))


def _prepare(recipe: Recipe, task: Task, rows: Corpus) -> tuple[Built, dict[str, Any], Tokens]:
    old, tokenizer = load(recipe.model.init_from) if recipe.model.init_from else (None, None)
    start = _start(recipe, rows, old, tokenizer)
    keys = _config_keys(recipe, task, start, _given_pooling(recipe, old))
    keys |= data_config(recipe, task, rows)
    HierSelectConfig(**keys)  # Refuse what cannot be built before the long part.
    return start, keys, Tokens.of(rows, start.tokenizer, recipe.training.get("disable_tqdm", False))


def untrained(recipe: Recipe, task: Task, rows: Corpus) -> Built:
    """A model with the rows' n-grams and no weights yet, for gradient descent."""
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
    groups = group_numbers(rows.groups)
    if groups.max() == 0:
        raise InputError("Training needs two rows or more, and two groups if rows are grouped.")
    options: dict[str, Any] = {
        "k": pooling.get("k") or round(pooling["budget"]),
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
    return solvers.fit_labels(*data, **options)


def _with_weights(start: Built, keys: dict[str, Any], fitted: NgramModel, rows: Corpus) -> Built:
    if keys["per_label"]:
        keys["thresholds"] = [fitted.threshold] * len(fitted.bias)
    built = _model_like(start, keys, len(fitted.keys))
    built.model.encoder.take(fitted)
    if isinstance(built.model.pooling, Adaptive):
        sample = rows.shuffled(BUDGET_ROWS, seed=0)
        with built.model.pooling.calibrating():
            logits_of(built.model, (doc for _, doc in encoded_rows(sample, built.tokenizer)))
    return built


def fit(recipe: Recipe, splits: Splits, arguments: Arguments) -> Fitted:
    """Every training row trains. Without a validation split, cross-validation stands in for one."""
    if "validation_share" in recipe.data.model_fields_set:
        splits.cut_validation(recipe.data.validation_share)
    # In the file's order, so that the folds can keep neighbours together.
    splits.train = splits.train.take(np.argsort(splits.train.places))
    task, rows = splits.task(), splits.train
    splits.log_sizes()
    start, keys, tokens = _prepare(recipe, task, rows)
    if keys["data_fingerprint"] == start.model.config.data_fingerprint:
        logger.warning("model.init_from has seen these rows, so the held-out figures flatter.")
    solved = _solve(recipe, task, rows, start, keys, tokens, arguments)
    built = _with_weights(start, keys, solved.model, rows)
    logger.info("The n-grams' weighting is %r.", solved.weighting.name)
    held_out = {}
    if "validation" not in splits.held_out:
        targets = task.encode(rows.labels, rows.ids)[solved.folds >= 0]
        held_out["validation"] = HeldOut(solved.held_out_logits, targets, solved.folds)
    model = built.model.to(arguments.device)
    for name, others in splits.held_out.items():
        logits = logits_of(model, (doc for _, doc in encoded_rows(others, built.tokenizer)))
        held_out[name] = HeldOut(logits, task.encode(others.labels, others.ids))
    return Fitted(model, built.tokenizer, _resolved(recipe, arguments), held_out)


def _resolved(recipe: Recipe, arguments: Arguments) -> dict[str, Any]:
    """The keys that an n-gram model uses. What cross-validation chose, it will choose again."""
    cuts_rows = "validation_share" in recipe.data.model_fields_set
    data = recipe.data.model_dump(exclude=set() if cuts_rows else {"validation_share"})
    model = {key: v for key, v in recipe.model.given().items() if key in NGRAM_MODEL_KEYS}
    if "sentence_pooling" in recipe.model.model_fields_set:
        given = _given_pooling(recipe, None)
        typed = resolve_pooling(given)
        model["sentence_pooling"] = {key: typed[key] for key in given}
    training = {"output_dir": arguments.output_dir, "seed": arguments.seed}
    return {"data": data, "model": model, "training": training}
