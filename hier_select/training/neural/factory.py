"""Builds the tokenizer and the untrained model that a recipe describes."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...data.corpus import Corpus
from ...data.tasks import TASKS, Task
from ...data.token_rows import TokenRow
from ...model import Model
from ...neural.configuration import HierSelectConfig
from ...neural.encoders import ENCODERS
from ...neural.encoders.loading import load_backbone
from ...neural.modeling import HierSelectForSequenceClassification as Classifier
from ...neural.tokenizer import HierSelectTokenizer
from ...nn.pooling import pooling_class, resolve_pooling
from ...recipe import Recipe
from ...runtime.text.encoder import TextEncoder
from ...storage.data_config import data_config, tokenizer_config
from ...utils.errors import InputError, listing

logger = logging.getLogger(__name__)

# Recipe keys that the config has too. With `init_from`, only the first group can change.
CHANGEABLE = (
    *("word_pooling", "sentence_pooling", "faithful", "head", "per_label", "dropout"),
    *("word_dropout", "freeze_embeddings", "freeze_encoder", "soft_loss", "rationale_loss"),
    "strict",
)
FIXED = ("embedding_size", "hidden_size")
_HEADS = ("head.", "label_scorer.", "reader.head.")


@dataclass
class Built:
    """A model that is ready for gradient descent."""

    model: Classifier
    tokenizer: HierSelectTokenizer
    metrics: dict[str, float] = field(default_factory=dict)
    # A reader trains on only the sentences that the n-grams' held-out folds chose.
    reader_rows: Iterable[TokenRow] | None = None

    @classmethod
    def of(cls, model: Classifier, encoder: TextEncoder) -> "Built":
        model.config.update(tokenizer_config(encoder))
        return cls(model, HierSelectTokenizer.from_encoder(encoder))


def encoder_kind(name: str) -> str:
    """Return an encoder's name in a config. Any that is not registered is a pretrained one."""
    return name if name in ENCODERS else "pretrained"


def _merged_pooling(saved: dict[str, Any], given: str | dict[str, Any]) -> dict[str, Any]:
    """Overrides the saved options with the given ones, and drops those the new pooling lacks."""
    options = {"name": given} if isinstance(given, str) else given
    name = options.get("name", saved["name"])
    known = resolve_pooling(name)
    return {**{key: value for key, value in saved.items() if key in known}, **options, "name": name}


def _refuse_what_cannot_change(recipe: Recipe, old: Classifier) -> None:
    given = recipe.model.given()
    if given.get("reader") and not old.config.reader:
        raise InputError("model.reader cannot be added to model.init_from, whose tokens differ.")
    for key in FIXED:
        if key in given and given[key] != getattr(old.config, key):
            raise InputError(
                f"model.init_from has {key} {getattr(old.config, key)}. Remove model.{key}."
            )
    ignored = [f"model.{key}" for key in ("vectors", "max_vocab_size", "reader") if given.get(key)]
    if ignored:
        logger.warning("Not used, since model.init_from brings its own: %s.", listing(ignored))


def _continued(recipe: Recipe, from_data: dict[str, Any], parent: Model) -> Built:
    """The model of `init_from`, with this recipe's keys. New labels get a new head."""
    old = parent.model
    _refuse_what_cannot_change(recipe, old)
    encoder = parent.encoder.with_options(recipe.data.text_options(parent.encoder.options))
    saved = old.config.to_dict()
    del saved["id2label"], saved["label2id"]
    changes = {key: value for key, value in recipe.model.given().items() if key in CHANGEABLE}
    for key in changes.keys() & {"word_pooling", "sentence_pooling"}:
        changes[key] = _merged_pooling(saved[key], changes[key])
    if (
        changes.get("sentence_pooling", saved["sentence_pooling"])["name"]
        != (saved["sentence_pooling"]["name"])
    ):
        changes.setdefault("faithful", None)
    if "word_pooling" in changes:
        changes["sentence_pooler"] = None
    if not TASKS[from_data["task"]].several_labels:
        changes.setdefault("per_label", False)
    model = Classifier(HierSelectConfig(**{**saved, "rationale_loss": 0.0, **changes, **from_data}))
    _copy_weights(old, model)
    return Built.of(model, encoder)


def _copy_weights(old: Classifier, new: Classifier) -> None:
    def outputs(model: Classifier) -> tuple[str, list[str]]:
        return model.config.task, [name.casefold() for name in model.config.labels.names]

    weights = old.state_dict()
    if outputs(old) != outputs(new):
        logger.info("The labels differ from model.init_from's, so the head starts afresh.")
        weights = {name: w for name, w in weights.items() if not name.startswith(_HEADS)}
    shapes = {name: tensor.shape for name, tensor in new.state_dict().items()}
    kept = {name: w for name, w in weights.items() if shapes.get(name) == w.shape}
    if lost := sorted(weights.keys() - kept.keys()):
        logger.warning(
            "These weights of model.init_from do not fit the new settings, and are not kept: %s.",
            listing(lost, 8),
        )
    new.load_state_dict(kept, strict=False)


def _fresh(recipe: Recipe, rows: Corpus, from_data: dict[str, Any]) -> Built:
    settings, kind = recipe.model, encoder_kind(recipe.model.encoder)
    keys = {key: getattr(settings, key) for key in (*CHANGEABLE, *FIXED)} | from_data
    if "per_label" not in settings.model_fields_set and TASKS[from_data["task"]].several_labels:
        selects = pooling_class(resolve_pooling(settings.sentence_pooling)).selects
        may = selects and settings.faithful is not False and not settings.reader
        keys["per_label"] = may and (settings.strict or rows.has_gold_by_label())
    setup = ENCODERS[kind].setup(settings, recipe.data, rows.texts())
    model = Classifier(HierSelectConfig(encoder=kind, **{**keys, **setup.config}))
    setup.load_weights(model.encoder)
    built = Built.of(model, setup.tokenizer)
    built.metrics |= setup.metrics
    return built


def build_model(recipe: Recipe, task: Task, rows: Corpus, parent: Model | None) -> Built:
    """Build a neural model, which is untrained unless it continues from a `parent`."""
    from_data = data_config(recipe, task, rows)
    return _continued(recipe, from_data, parent) if parent else _fresh(recipe, rows, from_data)


def add_reader(selector: Classifier, name: str) -> Classifier:
    """Complete a GRU cascade whose stored checkpoint was of its first stage."""
    settings, weights = load_backbone(name)
    cascade = Classifier(HierSelectConfig(**{**selector.config.to_dict(), "reader": settings}))
    cascade.load_state_dict(selector.state_dict(), strict=False)
    cascade.get_submodule("reader.backbone.model").load_state_dict(weights)
    return cascade
