"""What an n-gram model has before it is fitted: its tokenizer, its config and its targets."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveInt

from ..data.corpus import Corpus
from ..data.tasks import Task
from ..data.vocabulary import count_words
from ..recipe import Recipe
from ..runtime.selection import count_or_share
from ..runtime.text.encoder import TextEncoder
from ..storage.config import NgramConfig
from ..storage.data_config import data_config, tokenizer_config
from ..utils.errors import InputError
from ..utils.options import Options
from .model import Embedder, NgramModel

MAX_WORDS = 500_000
SPARE_IDS = 1_000_000  # They are for unknown words, so that a new name still matches a question's.
POOLING_OPTIONS = {"dmis": ("k",), "adaptive": ("budget", "max_k")}


class _Pooling(Options):
    k: int | float = 3
    budget: Annotated[float, Field(ge=1)] = 2.0
    max_k: PositiveInt = 8


@dataclass
class Start:
    """What a fit starts from."""

    encoder: TextEncoder
    pretrained: dict[str, Any] = field(default_factory=dict)  # A pretrained part's config keys.
    embedder: Embedder | None = None
    saved: NgramModel | None = None  # The model of `model.init_from`.


def word_encoder(recipe: Recipe, rows: Corpus, saved: TextEncoder | None = None) -> TextEncoder:
    """A tokenizer of the training words. A `saved` one's words keep their ids and their n-grams."""
    options = recipe.data.text_options(saved.options if saved else None)
    if recipe.data.query_column:
        options = replace(options, spare_ids=SPARE_IDS)
    counts = count_words(rows.texts(), options, every_script=True)
    known = sorted(saved.vocabulary, key=saved.vocabulary.__getitem__)[2:] if saved else []
    words = dict.fromkeys([*known, *(word for word, _ in counts.most_common(MAX_WORDS))])
    return TextEncoder.from_words(words, options, every_script=True)


def pooling_of(recipe: Recipe, saved: NgramModel | None = None) -> dict[str, Any]:
    """The pooling's name and its count of sentences: the recipe's, or else the `saved` model's."""
    spec = recipe.model.given().get("sentence_pooling", {})
    given = {"name": spec} if isinstance(spec, str) else spec
    inherited = saved.config.sentence_pooling if saved else {"name": "dmis"}
    name = given.get("name", inherited["name"])
    merged = inherited | given if name == inherited["name"] else given
    keys = POOLING_OPTIONS[name]
    options = _Pooling.parse({key: merged[key] for key in keys if key in merged}, name)
    count_or_share(options.k)
    if options.budget > options.max_k:
        raise InputError(
            f"A budget of {options.budget} needs a max_k at least as large, not {options.max_k}."
        )
    return {"name": name, **options.model_dump(include=set(keys))}


def usual_k(config: NgramConfig) -> float:
    return config.sentence_pooling.get("k") or round(config.sentence_pooling["budget"])


def _shortlist_of(recipe: Recipe, start: Start) -> int | None:
    """The shortlist's length. A question reader always has one, and embeddings on request."""
    model = recipe.model
    if recipe.data.query_column:
        return model.shortlist if model.reader else None
    if start.embedder is None or recipe.data.labels:
        return None
    return model.given().get("shortlist", start.saved.config.shortlist if start.saved else None)


def new_config(recipe: Recipe, task: Task, rows: Corpus, start: Start) -> NgramConfig:
    """Builds a new model's config. This comes before the fit, so a bad recipe fails at once."""
    model, saved = recipe.model, start.saved
    pooling = pooling_of(recipe, saved)
    asks = bool(recipe.data.query_column)
    is_cascade = bool(model.reader) and not asks
    per_label = task.several_labels and not asks and not is_cascade
    shortlist = _shortlist_of(recipe, start)
    has_count = isinstance(pooling.get("k"), int)
    if is_cascade and task.several_labels and not has_count:
        raise InputError("With model.reader and several labels, K must be a count.")
    # A reader can only correct the n-grams if they select for both sides, as strict ones do.
    inherited = is_cascade and has_count
    if saved:
        inherited = saved.config.strict and not saved.config.per_label
    # Selecting by each label's own votes, or by a question's scores, is strict at no cost.
    is_free = (task.several_labels or asks) and has_count and not shortlist
    return NgramConfig(
        vocab_size=start.encoder.size,
        sentence_pooling=pooling,
        per_label=per_label,
        shortlist=shortlist,
        strict=model.given().get("strict", inherited) or is_free,
        rationale_loss=(model.rationale_loss or 1.0)
        if model.reader and asks and recipe.uses_gold
        else 0.0,
        **start.pretrained,
        **data_config(recipe, task, rows),
        **tokenizer_config(start.encoder),
    )


def solver_targets(config: NgramConfig, rows: Corpus) -> np.ndarray:
    """The solver's targets [rows, labels]: booleans, or one column of standardised values."""
    task = config.labels
    targets = task.encode(rows.labels, rows.ids)
    if task.has_classes:
        return task.marks(targets).astype(bool)
    return (targets[:, None] - config.target_mean) / config.target_scale


def class_weights_of(config: NgramConfig) -> np.ndarray:
    return np.array(config.class_weights or [1.0] * len(config.id2label))


def fold_groups(rows: Corpus) -> np.ndarray:
    groups = rows.fold_groups(fewest=2)
    if groups.max() == 0:
        raise InputError("Training needs two rows or more, and two groups if rows are grouped.")
    return groups
