"""The document model's Hugging Face config."""

from typing import Any

from ..nn.pooling import pooling_class, resolve_pooling
from ..recipe import ModelSettings
from ..storage.config import DocumentConfig
from ..storage.model import Config
from ..utils.errors import InputError, unknown
from .encoders import ENCODERS

_MODEL = ModelSettings()


class HierSelectConfig(DocumentConfig, Config):
    """The torch model's config, which adds the keys that only a neural encoder uses."""

    model_type = DocumentConfig.model_type
    keys_to_ignore_at_inference = ["sentence_weights", "sentence_scores", "votes", "word_weights"]  # noqa: RUF012

    embedding_size: int = _MODEL.embedding_size
    hidden_size: int = _MODEL.hidden_size
    word_pooling: Any = _MODEL.word_pooling
    head: str = _MODEL.head
    dropout: float = _MODEL.dropout
    word_dropout: float = _MODEL.word_dropout
    freeze_embeddings: bool = _MODEL.freeze_embeddings
    soft_loss: float = _MODEL.soft_loss

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.word_pooling = resolve_pooling(self.word_pooling, "attention")
        self.sentence_pooling = resolve_pooling(self.sentence_pooling)
        if self.faithful is None:
            self.faithful = pooling_class(self.sentence_pooling).selects
        self._refuse_conflicts()

    @property
    def has_frozen_reader(self) -> bool:
        return self.is_cascade and self.encoder == "ngrams" and self.freeze_encoder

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
        self.check_selection()
        if self.reader and (self.per_label or self.head != "linear" or not self.faithful):
            raise InputError("model.reader needs a faithful linear model without model.per_label.")
