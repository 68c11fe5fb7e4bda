"""The kinds of model. `choose_spec` picks one from a recipe, and `fit` trains it.

A spec is a checked recipe of one kind. Each kind says which `model` keys it uses, and how it is
fitted. Training, cross-validation, the estimator and the live review all call `fit`.
"""

import logging
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from ..data.splits import Splits
from ..data.tasks import Task
from ..data.token_rows import logits_and_precision, token_rows
from ..data.training_rows import Summary, summarise
from ..evaluation.report import Fitted, HeldOut
from ..linear import questions as from_questions
from ..linear import training as from_rows
from ..linear.model import NgramModel
from ..linear.preparation import POOLING_OPTIONS, pooling_of
from ..linear.progress import progress
from ..linear.search import CrossValidation
from ..model import Model
from ..recipe import ModelSettings, Recipe, RunSettings
from ..runtime.fields.storage import to_config
from ..storage.loading import saved_config
from ..utils.errors import InputError, listing
from ..utils.processes import on_main_rank
from . import label_names
from .frozen_reader import fit_frozen_reader
from .starting_points import FitOptions, starting_point

logger = logging.getLogger(__name__)

_NGRAM_KEYS = {
    *("encoder", "strict", "class_weights", "init_from", "sentence_pooling"),
    *("sentence_embeddings", "distill", "field_teacher"),
}
# At these values a key asks for what an n-gram model does anyway.
_SAME_AS_NGRAMS: dict[str, object] = {
    "faithful": True,
    "head": "linear",
    "per_label": True,
    "rationale_loss": 0,
    "reader": None,
}
# These keys ask for a model that n-grams cannot be. The other neural keys only tune training.
_CONFLICTING = {"vectors", "faithful", "head", "per_label", "sentence_pooling"}
# Naming one of these changes what is trained, even at its default.
_ONLY_IF_GIVEN = {"validation_share", "rationale_column", "ignore"}


@dataclass(frozen=True)
class Spec:
    """Base class of the kinds of model."""

    recipe: Recipe

    def check(self, parent: dict[str, Any]) -> None:
        """Refuse keys that contradict this kind. `parent` is the config of `model.init_from`."""
        raise NotImplementedError

    def fit(self, splits: Splits, start: Model | None, options: FitOptions) -> Fitted:
        raise NotImplementedError


class Neural(Spec):
    """A GRU, a CNN, a pretrained encoder or a user's own, trained by gradient descent."""

    def check(self, parent: dict[str, Any]) -> None:
        model, data = self.recipe.model, self.recipe.data
        if data.labels:
            raise InputError(
                f"data.labels needs an n-gram model, and this one's encoder is {model.encoder}. To "
                "use a pretrained encoder, name it in model.sentence_embeddings."
            )
        if model.sentence_embeddings:
            raise InputError("model.sentence_embeddings needs model.encoder ngrams.")
        if model.reader and data.query_column:
            raise InputError("With questions, model.reader needs model.encoder ngrams.")
        if model.shortlist != ModelSettings().shortlist:
            raise InputError(
                "model.shortlist needs model.sentence_embeddings, or model.reader with questions."
            )
        if "rationale_column" in data.model_fields_set and "rationale_loss" not in model.given():
            logger.warning("A neural encoder learns from evidence only with model.rationale_loss.")

    def fit(self, splits: Splits, start: Model | None, options: FitOptions) -> Fitted:
        from .neural.factory import build_model
        from .neural.fit import descend

        return descend(self.recipe, splits, start, build_model, options)


class Ngrams(Spec):
    """The default: n-grams that a solver fits, perhaps with a frozen encoder's sentence vectors.

    The other n-gram kinds extend it.
    """

    def own_keys(self, parent: dict[str, Any]) -> set[str]:
        """The `model` keys that this kind uses, beside those of every n-gram model."""
        has_embeddings = self.recipe.model.sentence_embeddings or parent.get("backbone")
        return {"shortlist"} if has_embeddings else set()

    def check(self, parent: dict[str, Any]) -> None:
        recipe = self.recipe
        used = self.own_keys(parent) | {"rationale_loss"}
        others = [key for key in _neural_keys(recipe.model) if key not in used]
        given = recipe.model.given()
        if conflicts := [key for key in others if key in _CONFLICTING and given[key] is not None]:
            advice = "use model.encoder gru" + " without model.init_from" * bool(parent)
            raise InputError(
                f"An n-gram model cannot take this model.{conflicts[0]}. Remove it, or {advice}."
            )
        unused = [f"model.{key}" for key in others]
        if not recipe.needs_trainer:
            unused += [f"training.{key}" for key in recipe.training if _needs_trainer(key)]
        if unused:
            logger.warning(
                "Not used by an n-gram model, which a solver fits: %s. For a neural model, set "
                "model.encoder.",
                listing(unused),
            )

    def solve(
        self, splits: Splits, start: Model | None, options: FitOptions
    ) -> tuple[NgramModel, CrossValidation | None]:
        """Return the model, and its results on the folds of the training rows."""
        task = _task(splits, options)
        point = starting_point(self.recipe, splits.train, start, options.sentence_encoder)
        return from_rows.train(self.recipe, task, splits.train, point)

    def fit(self, splits: Splits, start: Model | None, options: FitOptions) -> Fitted:
        if options.checkpoint:
            raise InputError(
                f"{options.checkpoint} is a neural model's checkpoint, and this run is of n-grams."
            )
        if options.callbacks:
            logger.warning("Not used by an n-gram model, which a solver fits: callbacks.")
        return on_main_rank(lambda: self._solve_and_score(splits, start, options))

    def _solve_and_score(self, splits: Splits, start: Model | None, options: FitOptions) -> Fitted:
        """Train on every training row. Without a validation split, the folds stand in for one."""
        recipe = self.recipe
        if "validation_share" in recipe.data.model_fields_set:
            splits.cut_validation(recipe.data.validation_share)
        # The rows go back to the file's order, so that the folds can keep neighbours together.
        splits.train = splits.train.take(np.argsort(splits.train.places))
        parts, folds = self.solve(splits, start, options)
        model, rows, held_out = Model(parts), splits.train, {}
        task = model.config.labels
        if folds and "validation" not in splits.held_out:
            targets = task.encode(rows.labels, rows.ids)[folds.folds >= 0]
            precision = folds.evidence_precision
            held_out["validation"] = HeldOut(folds.logits, targets, folds.folds, precision)
        for name, others in splits.held_out.items():
            by_label = task.several_labels and model.info.has_votes
            tokens = token_rows(others, task, model.encoder, by_label)
            shown = progress(tokens, f"Scoring {name}", recipe.run.disable_tqdm, len(others))
            logits, precision = logits_and_precision(model.engine, shown)
            targets = task.encode(others.labels, others.ids)
            held_out[name] = HeldOut(logits, targets, None, precision)
        return Fitted(model, self.recipe_to_save(), held_out)

    def recipe_to_save(self) -> dict[str, Any]:
        """The keys that this kind uses. Cross-validation will make the same choices again."""
        recipe = self.recipe
        data = recipe.data.model_dump(exclude=_ONLY_IF_GIVEN - recipe.data.model_fields_set)
        used = {*_NGRAM_KEYS, "rationale_loss", "shortlist", "reader", "freeze_encoder"}
        model = {key: value for key, value in recipe.model.given().items() if key in used}
        if "sentence_pooling" in model:
            model["sentence_pooling"] = pooling_of(recipe)
        run: dict[str, Any] = {"output_dir": recipe.run.output_dir, "seed": recipe.run.seed}
        if recipe.run.metrics:
            run["metrics"] = recipe.run.metrics
        return {"data": data, "model": model, "training": run}


class LabelNames(Ngrams):
    """N-grams and sentence vectors that start from `data.labels`, and need no labelled row."""

    def own_keys(self, parent: dict[str, Any]) -> set[str]:
        return set()

    def check(self, parent: dict[str, Any]) -> None:
        if self.recipe.data.query_column or self.recipe.model.reader:
            other = "data.query_column" if self.recipe.data.query_column else "model.reader"
            raise InputError(f"data.labels cannot be used with {other}. Remove one of them.")
        super().check(parent)

    def solve(
        self, splits: Splits, start: Model | None, options: FitOptions
    ) -> tuple[NgramModel, CrossValidation | None]:
        return label_names.train(self.recipe, splits, start, options)


class Questions(Ngrams):
    """N-grams that answer each row's question. A fine-tuned reader may rerank their shortlist."""

    def own_keys(self, parent: dict[str, Any]) -> set[str]:
        return {"reader", "shortlist"} if self.recipe.model.reader else set()

    def check(self, parent: dict[str, Any]) -> None:
        if self.recipe.model.sentence_embeddings or self.recipe.model.per_label:
            raise InputError(
                "With questions, an n-gram model takes neither model.sentence_embeddings nor "
                "model.per_label. For a pretrained encoder's help, name it in model.reader."
            )
        super().check(parent)

    def solve(
        self, splits: Splits, start: Model | None, options: FitOptions
    ) -> tuple[NgramModel, CrossValidation]:
        task = _task(splits, options)
        point = starting_point(self.recipe, splits.train, None)
        return from_questions.train(self.recipe, task, splits.train, point)

    def fit(self, splits: Splits, start: Model | None, options: FitOptions) -> Fitted:
        if not self.recipe.model.reader:
            return super().fit(splits, start, options)
        from .neural.fit import descend
        from .neural.readers import build_question_reader

        return descend(self.recipe, splits, start, build_question_reader, options)


class Reader(Ngrams):
    """N-grams select sentences, and a pretrained encoder reads them, frozen or fine-tuned."""

    def own_keys(self, parent: dict[str, Any]) -> set[str]:
        return {"reader", "freeze_encoder"}

    def check(self, parent: dict[str, Any]) -> None:
        for key in ("sentence_embeddings", "per_label"):
            if getattr(self.recipe.model, key):
                raise InputError(
                    f"N-grams with model.reader cannot take model.{key}. Remove one of them."
                )
        if parent and not parent.get("reader"):
            raise InputError(
                "model.reader cannot be added to model.init_from, whose tokens differ."
            )
        super().check(parent)

    def solve(
        self, splits: Splits, start: Model | None, options: FitOptions
    ) -> tuple[NgramModel, CrossValidation]:
        return fit_frozen_reader(self.recipe, _task(splits, options), splits.train, start)[:2]

    def fit(self, splits: Splits, start: Model | None, options: FitOptions) -> Fitted:
        if self.recipe.model.freeze_encoder:
            return super().fit(splits, start, options)
        from .neural.fit import descend
        from .neural.readers import build_reader

        return descend(self.recipe, splits, start, build_reader, options)


def _task(splits: Splits, options: FitOptions) -> Task:
    task = options.task or splits.task()
    splits.log_sizes()
    return task


def _needs_trainer(key: str) -> bool:
    """Whether a `training` key means something only in gradient descent."""
    return key not in RunSettings.model_fields and not key.startswith(("ddp_", "hub_"))


def _neural_keys(model: ModelSettings) -> list[str]:
    """The `model` keys that a recipe sets, and that plain n-grams do not use."""
    given = model.given()
    keys = [
        key
        for key, value in given.items()
        if key not in _NGRAM_KEYS and _SAME_AS_NGRAMS.get(key, ...) != value
    ]
    pooling = given.get("sentence_pooling", {})
    options = {"name": pooling} if isinstance(pooling, str) else dict(pooling)
    usable = POOLING_OPTIONS.get(options.pop("name", "dmis"))
    if usable is None:
        return [*keys, "sentence_pooling"]
    return keys + [f"sentence_pooling.{option}" for option in options if option not in usable]


def _automatic_encoder(recipe: Recipe) -> str:
    """The encoder that `auto` stands for. Only a `model` key can make it the GRU."""
    model = recipe.model
    keys = [f"model.{key}" for key in _neural_keys(model)]
    if keys and not (recipe.data.labels or model.sentence_embeddings or model.reader):
        logger.info("Encoder: gru, since only a neural encoder uses %s.", listing(keys, 3))
        return "gru"
    if not recipe.data.fields:  # Such a recipe may have no labels to encode for.
        logger.info("Encoder: ngrams.")
    return "ngrams"


def _is_same_encoder(name: str, saved: object) -> bool:
    """Compare a recipe's encoder with a config's, where any unregistered one is "pretrained"."""
    if name == saved or saved != "pretrained":
        return name == saved
    from ..neural.encoders import ENCODERS

    return name not in ENCODERS


def _inherited_keys(recipe: Recipe, parent: dict[str, Any]) -> dict[str, object]:
    """The `model` keys that the model of `init_from` decides. `parent` is its config."""
    model, encoder = recipe.model, parent.get("encoder")
    if encoder == "ngrams" and (parent.get("query_column") or recipe.data.query_column):
        raise InputError(
            "An n-gram model for questions is always fitted afresh. Remove model.init_from, and "
            "train on the old rows and the new ones together."
        )
    if parent.get("query_column") and not recipe.data.query_column:
        raise InputError("model.init_from takes questions. Name theirs with data.query_column.")
    if model.encoder != "auto" and not _is_same_encoder(model.encoder, encoder):
        raise InputError(f"model.init_from has encoder {encoder}. Remove model.encoder.")
    if model.encoder not in ("auto", encoder):
        logger.warning("Not used, since model.init_from brings its own: model.encoder.")
    if encoder != "ngrams" or not parent.get("reader"):
        return {"encoder": encoder}
    if model.reader not in (None, model.init_from):
        logger.warning("Not used, since model.init_from brings its own: model.reader.")
    is_frozen = model.given().get("freeze_encoder", parent["freeze_encoder"])
    return {"encoder": encoder, "reader": model.init_from, "freeze_encoder": is_frozen}


def choose_spec(recipe: Recipe) -> Spec:
    """Return the kind of model that a recipe describes, with its keys checked.

    In the spec's own recipe, `model.encoder` is never `auto`.
    """
    model, data = recipe.model, recipe.data
    if data.fields and data.query_column:
        raise InputError("data.fields cannot be used with data.query_column. Remove one of them.")
    if model.distill and not data.labels:
        raise InputError("model.distill needs data.labels.")
    parent = saved_config(model.init_from) if model.init_from else {}
    if model.init_from:
        model = model.model_copy(update=_inherited_keys(recipe, parent))
    elif model.encoder == "auto":
        model = model.model_copy(update={"encoder": _automatic_encoder(recipe)})
    if parent.get("language", "en") != "en" and "language" not in data.model_fields_set:
        data = data.model_copy(update={"language": parent["language"]})
    recipe = replace(recipe, data=data, model=model)
    if model.selector_training or any(
        key not in RunSettings.model_fields for key in recipe.training
    ):
        from .neural.arguments import with_checked_keys  # Only these keys need transformers.

        recipe = with_checked_keys(recipe)

    kind: type[Spec] = Ngrams
    if model.encoder != "ngrams":
        kind = Neural
    elif data.labels:
        kind = LabelNames
    elif data.query_column:
        kind = Questions
    elif model.reader:
        kind = Reader
    spec = kind(recipe)
    spec.check(parent)
    return spec


def fit(
    spec: Spec, splits: Splits, start: Model | None = None, options: FitOptions | None = None
) -> Fitted:
    """Train a model, and score it on the rows that it did not train on.

    Under a launcher every rank calls it. Only the main rank has the `splits`.

    Args:
        spec: What `choose_spec` returned.
        splits: The training rows, and any held-out ones.
        start: A model to continue from. By default, the one that `model.init_from` names.
        options: See `FitOptions`.
    """
    if start is None and (name := spec.recipe.model.init_from):
        start = Model.load(name, "cpu")
    options = options or FitOptions()
    has_labels, seen = on_main_rank(lambda: (splits.has_labels, _summary(splits, start)))
    if has_labels:
        fitted = spec.fit(splits, start if start and start.has_labels else None, options)
    else:
        fitted = on_main_rank(lambda: _only_fields(spec.recipe, splits, start))
    config = fitted.model.config
    config.training_rows, config.fields = seen, start.config.fields if start else None
    if spec.recipe.data.fields:
        from .fields import fit_and_score

        inherited, cache = start.fields if start else None, options.field_cache
        reader, metrics = on_main_rank(lambda: fit_and_score(spec.recipe, splits, inherited, cache))
        config.fields, fitted.metrics = to_config(reader), fitted.metrics | metrics
    return fitted


def _summary(splits: Splits, start: Model | None) -> Summary:
    """What the model remembers of its rows, to recognise them and documents unlike them."""
    others = splits.field_rows or splits.unlabelled or ()
    filled = (row for row in splits.field_rows or () if row.cells)
    parent = start.config.training_rows if start else None
    return summarise(chain(splits.train, filled), others, parent)


def _only_fields(recipe: Recipe, splits: Splits, start: Model | None) -> Fitted:
    """The model that rows without labels add their fields to: `start`, or else an empty one."""
    from .fields import without_labels

    if unused := sorted(recipe.model.given().keys() - {"encoder", "init_from", "field_teacher"}):
        logger.warning("Not used, since no row has a label: model.%s.", listing(unused))
    model = deepcopy(start) if start else without_labels(recipe, splits)
    return Fitted(model, Ngrams(recipe).recipe_to_save(), {})
