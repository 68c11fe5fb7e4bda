"""The document model's configuration."""

from dataclasses import field
from typing import Any

from ..errors import InputError, unknown
from ..nn.pooling import pooling_class, resolve_pooling
from ..pretrained import Config

ENCODERS = ("gru", "cnn", "pretrained")


class HierSelectConfig(Config):
    """Keys that a recipe also has are described in docs/recipes.md."""

    model_type = "hier_select"
    keys_to_ignore_at_inference = ["sentence_weights", "sentence_scores", "votes", "word_weights"]  # noqa: RUF012

    encoder: str = "gru"
    vocab_size: int = 2
    unknown_id: int = 1
    embedding_size: int = 100
    hidden_size: int = 50
    word_pooling: Any = "attention"
    sentence_pooling: Any = "dmis"
    faithful: bool | None = None
    head: str = "linear"
    per_label: bool = False
    dropout: float = 0.3
    word_dropout: float = 0.0
    freeze_embeddings: bool = False
    freeze_encoder: bool = False
    triton: bool = False
    soft_loss: float = 0.0
    rationale_loss: float = 0.0
    class_weights: list[float] | None = None
    target_mean: float = 0.0
    target_scale: float = 1.0
    # Pretrained models' configs, as plain data: they can name a built-in architecture only.
    backbone: dict[str, Any] | None = None
    reader: dict[str, Any] | None = None
    wrapping: list[int] = field(default_factory=lambda: [0, 0])  # specials around a sentence
    text_column: list[str] = field(default_factory=lambda: ["text"])
    label_column: str = "label"
    label_separator: str | None = None
    data_fingerprint: str | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.word_pooling = resolve_pooling(self.word_pooling, "attention")
        self.sentence_pooling = resolve_pooling(self.sentence_pooling)
        pooling = pooling_class(self.sentence_pooling)
        if self.faithful is None:
            self.faithful = pooling.selects
        if self.encoder not in ENCODERS:
            raise unknown("encoder kind", self.encoder, ENCODERS)
        if self.head not in ("linear", "mixture"):
            raise unknown("head", self.head, ("linear", "mixture"))
        if self.faithful and not pooling.selects:
            raise InputError(
                f"model.faithful needs a sentence pooling that selects, such as dmis, and "
                f"{self.sentence_pooling['name']} does not. Change one of them."
            )
        if self.head == "mixture" and self.task in ("multi_label", "regression"):
            raise InputError("The mixture head needs one class a document. Use model.head linear.")
        if self.per_label and not (
            self.task == "multi_label" and self.faithful and hasattr(pooling, "select")
        ):
            raise InputError(
                "model.per_label needs multi-label data and faithful dmis or adaptive."
            )
        if self.reader and (self.per_label or self.head != "linear" or not self.faithful):
            raise InputError("model.reader needs a faithful linear model without model.per_label.")
