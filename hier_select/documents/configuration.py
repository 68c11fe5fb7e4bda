"""The document model's configuration."""

from dataclasses import field
from typing import Any

from ..config.documents import DataSettings, ModelSettings
from ..errors import InputError, unknown
from ..hub.config import Config
from ..nn.pooling import pooling_class, resolve_pooling
from .encoders import ENCODERS

_DATA, _MODEL = DataSettings(), ModelSettings()


class HierSelectConfig(Config):
    """Keys that a recipe also has take its defaults, and are described in docs/recipes.md."""

    model_type = "hier_select"
    pipeline_tag = "text-classification"
    unit_names = ("document", "sentences")
    keys_to_ignore_at_inference = ["sentence_weights", "sentence_scores", "votes", "word_weights"]  # noqa: RUF012

    encoder: str = "gru"
    vocab_size: int = 2
    unknown_id: int = 1
    num_ngrams: int = 0
    num_question_slots: int = 1  # sets of n-gram weights: a shared one, and one a fixed question
    questions: list[str] | None = None  # the training questions, if they are a fixed list
    shortlist: int | None = None  # sentences that a cross-encoder in `reader` reads
    strict: bool = _MODEL.strict
    embedding_size: int = _MODEL.embedding_size
    hidden_size: int = _MODEL.hidden_size
    word_pooling: Any = _MODEL.word_pooling
    sentence_pooling: Any = _MODEL.sentence_pooling
    faithful: bool | None = _MODEL.faithful
    head: str = _MODEL.head
    per_label: bool = _MODEL.per_label
    dropout: float = _MODEL.dropout
    word_dropout: float = _MODEL.word_dropout
    freeze_embeddings: bool = _MODEL.freeze_embeddings
    freeze_encoder: bool = _MODEL.freeze_encoder
    triton: bool = _MODEL.triton
    soft_loss: float = _MODEL.soft_loss
    rationale_loss: float = _MODEL.rationale_loss
    class_weights: list[float] | None = None
    target_mean: float = 0.0
    target_scale: float = 1.0
    # Pretrained models' configs, as plain data: they can name a built-in architecture only.
    backbone: dict[str, Any] | None = None
    reader: dict[str, Any] | None = None
    sentence_pooler: dict[str, Any] | None = None  # a frozen encoder's own pooling
    wrapping: list[int] = field(default_factory=lambda: [0, 0])  # specials around a sentence
    # How the training data was read, so that new data is read alike.
    text_column: list[str] = field(default_factory=lambda: [str(_DATA.text_column)])
    label_column: Any = _DATA.label_column
    label_separator: str | None = _DATA.label_separator
    query_column: str | None = None
    rationale_column: str = _DATA.rationale_column
    hub_data: dict[str, str] | None = None
    data_fingerprint: str | None = None
    tokenizer_fingerprint: str | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.word_pooling = resolve_pooling(self.word_pooling, "attention")
        self.sentence_pooling = resolve_pooling(self.sentence_pooling)
        if self.faithful is None:
            self.faithful = pooling_class(self.sentence_pooling).selects
        self._refuse_conflicts()

    @property
    def has_pretrained_layers(self) -> bool:
        return bool(self.backbone or self.reader)

    @property
    def has_votes(self) -> bool:
        """A cascade's reader reads the selection as a whole, so no sentence has a vote."""
        return not self.reader or bool(self.shortlist)

    def _refuse_conflicts(self) -> None:
        pooling, task = pooling_class(self.sentence_pooling), self.task_class
        if ENCODERS[self.encoder].pretrained and not self.backbone:
            raise InputError(
                "A pretrained encoder needs its config in `backbone`. To build one from a Hub id "
                "or a folder, use hier_select.new_model."
            )
        if self.head not in ("linear", "mixture"):
            raise unknown("head", self.head, ("linear", "mixture"))
        if self.faithful and not pooling.selects:
            raise InputError(
                f"model.faithful needs a sentence pooling that selects, such as dmis, and "
                f"{self.sentence_pooling['name']} does not. Change one of them."
            )
        if self.head == "mixture" and (task.several_labels or not task.has_classes):
            raise InputError("The mixture head needs one class a document. Use model.head linear.")
        selects_by_label = task.several_labels and self.faithful and hasattr(pooling, "select")
        if self.per_label and not selects_by_label:
            raise InputError(
                "model.per_label needs multi-label data and faithful dmis or adaptive."
            )
        if self.strict and not self.faithful:
            raise InputError("model.strict needs a faithful model, with a pooling that selects.")
        if self.strict and isinstance(self.sentence_pooling.get("k"), float):
            raise InputError(
                "A strict model needs a count of sentences, since deleting one changes a share. "
                "Set model.sentence_pooling.k to a whole number."
            )
        if self.strict and self.per_label and self.sentence_pooling["name"] == "adaptive":
            raise InputError(
                "With adaptive K, a label's count would depend on sentences outside the "
                "rationale. A strict multi-label model needs model.sentence_pooling dmis."
            )
        if self.shortlist and self.strict:
            raise InputError(
                "model.reader with questions cannot be strict, since deleting a sentence lets "
                "another into the shortlist. Remove one of them."
            )
        k = self.sentence_pooling.get("k")
        if self.shortlist and not (isinstance(k, int) and k <= self.shortlist):
            raise InputError(
                "model.sentence_pooling.k must be a count, of at most model.shortlist."
            )
        if self.reader and (self.per_label or self.head != "linear" or not self.faithful):
            raise InputError("model.reader needs a faithful linear model without model.per_label.")
