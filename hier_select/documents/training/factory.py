"""Builds the tokenizer and the untrained model that a recipe describes."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from ...config.encoder_choice import (
    check_neural_keys,
    check_ngram_keys,
    choose_encoder,
    conflicting_keys,
)
from ...config.training import Recipe
from ...errors import InputError, listing
from ...hub.card import is_hub_id
from ...hub.model import saved_config
from ...ngrams.questions.fit import FEWEST_ROWS
from ...nn.pooling import pooling_class, resolve_pooling
from ...tasks import TASKS, Task
from ..cascade import Cascade
from ..configuration import HierSelectConfig
from ..data.columns import as_names
from ..data.corpus import Corpus
from ..data.source import HUB_KEYS
from ..encoders import ENCODERS
from ..encoders.loading import load_backbone
from ..inference import load
from ..modeling import HierSelectForSequenceClassification as Classifier
from ..tokenizer import HierSelectTokenizer

logger = logging.getLogger(__name__)

# Model keys that the config holds under the same name. The first group may differ from init_from's.
CHANGEABLE = (
    *("word_pooling", "sentence_pooling", "faithful", "head", "per_label", "dropout", "triton"),
    *("word_dropout", "freeze_embeddings", "freeze_encoder", "soft_loss", "rationale_loss"),
    "strict",
)
FIXED = ("embedding_size", "hidden_size")
_HEADS = ("head.", "label_scorer.", "reader.head.")


@dataclass
class Built:
    model: Classifier
    tokenizer: HierSelectTokenizer
    facts: dict[str, Any] = field(default_factory=dict)  # for the metrics


def _fixed_questions(rows: Corpus) -> list[str] | None:
    """The training questions, if they are a list that is asked again and again."""
    counts = Counter(str(row.document.query) for row in rows)
    repeated = sum(count for count in counts.values() if count >= FEWEST_ROWS)
    return list(counts) if repeated >= 0.95 * len(rows) else None


def data_config(recipe: Recipe, task: Task, rows: Corpus) -> dict[str, Any]:
    """The config keys that the training data decides."""
    data, targets = recipe.data, task.encode(rows.labels, rows.ids)
    mean, scale = task.target_scaling(targets)
    hub_data = {key: getattr(data, key) for key in ("path", *HUB_KEYS) if getattr(data, key)}
    return {
        **task.config(),
        "class_weights": task.class_weights(recipe.model.class_weights, targets),
        "target_mean": mean,
        "target_scale": scale,
        "text_column": as_names(data.text_column),
        "label_column": data.label_column,
        "label_separator": data.label_separator,
        "query_column": data.query_column,
        "questions": _fixed_questions(rows) if data.query_column else None,
        "rationale_column": data.rationale_column,
        "hub_data": hub_data if is_hub_id(data.path) else None,
        "data_fingerprint": rows.fingerprint(),
    }


def encoder_kind(name: str) -> str:
    """A name that is not registered is a pretrained model's."""
    return name if name in ENCODERS else "pretrained"


def _refuse_other_questions(saved: dict[str, Any], recipe: Recipe) -> None:
    if saved.get("encoder") == "ngrams" and (saved.get("query_column") or recipe.data.query_column):
        raise InputError(
            "An n-gram model for questions is always fitted afresh. Remove model.init_from, and "
            "train on the old rows and the new ones together."
        )
    if saved.get("query_column") and not recipe.data.query_column:
        raise InputError("model.init_from takes questions. Name theirs with data.query_column.")


def with_encoder(recipe: Recipe, has_callbacks: bool = False) -> Recipe:
    """The recipe with `model.encoder` settled: what `auto` stands for, or `init_from`'s own."""
    model, encoder = recipe.model, recipe.model.encoder
    if model.init_from:
        config = saved_config(model.init_from)
        saved = config.get("encoder")
        _refuse_other_questions(config, recipe)
        if encoder != "auto" and encoder_kind(encoder) != saved:
            raise InputError(f"model.init_from has encoder {saved}. Remove model.encoder.")
        if encoder not in ("auto", saved):
            logger.warning("Not used, since model.init_from brings its own: model.encoder.")
        if encoder == "auto" and saved == "ngrams" and (conflicts := conflicting_keys(model)):
            # A script that trains the default and goes on with such a key must still finish.
            logger.warning(
                "model.init_from is an n-gram model, which cannot take %s. Nothing of it is kept, "
                "and a new GRU trains. To keep it, train the first model with model.encoder gru.",
                listing(conflicts),
            )
            return replace(
                recipe, model=model.model_copy(update={"encoder": "gru", "init_from": None})
            )
        encoder = str(saved)
    elif encoder == "auto":
        encoder = choose_encoder(recipe, has_callbacks)
    if encoder == "ngrams":
        check_ngram_keys(recipe, has_callbacks)
    else:
        check_neural_keys(recipe)
    return replace(recipe, model=model.model_copy(update={"encoder": encoder}))


def _merged_pooling(saved: dict[str, Any], given: str | dict[str, Any]) -> dict[str, Any]:
    """The given options over the saved ones, as far as the new pooling has them."""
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


def _continued(recipe: Recipe, from_data: dict[str, Any]) -> Built:
    """The saved model under the keys that this recipe gives. New labels get a new head."""
    old, tokenizer = load(str(recipe.model.init_from))
    _refuse_what_cannot_change(recipe, old)
    splitting = recipe.data.splitting
    given = splitting.keys() & {*recipe.data.given(), "takes_query"}
    tokenizer.set_options(**{key: splitting[key] for key in given})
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
    return Built(model, tokenizer)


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
    if settings.reader and not ENCODERS[kind].pretrained:
        # Refuse a bad cascade before its selector trains.
        HierSelectConfig(reader={"model_type": "any"}, **keys)
        blueprint = Cascade.selector_blueprint(settings, recipe.data)
    else:
        blueprint = ENCODERS[kind].blueprint(settings, recipe.data, rows.texts())
    model = Classifier(HierSelectConfig(encoder=kind, **{**keys, **blueprint.config}))
    blueprint.load_weights(model.encoder)
    return Built(model, blueprint.tokenizer, blueprint.facts)


def build_model(recipe: Recipe, task: Task, rows: Corpus) -> Built:
    """For a cascade this is its selector, over the reader's tokens; `add_reader` completes it."""
    from_data = data_config(recipe, task, rows)
    if recipe.model.init_from:
        return finished(_continued(recipe, from_data))
    return finished(_fresh(recipe, rows, from_data))


def finished(built: Built) -> Built:
    """Ties the model to its tokenizer."""
    built.model.config.pad_token_id = built.tokenizer.pad_token_id
    built.model.config.tokenizer_fingerprint = built.tokenizer.fingerprint
    return built


def add_reader(selector: Classifier, name: str) -> Classifier:
    settings, weights = load_backbone(name)
    cascade = Classifier(HierSelectConfig(**{**selector.config.to_dict(), "reader": settings}))
    cascade.load_state_dict(selector.state_dict(), strict=False)
    cascade.get_submodule("reader.backbone.model").load_state_dict(weights)
    return cascade
