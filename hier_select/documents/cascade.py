"""The cascade: a cheap model selects sentences, and a pretrained reader reads only those."""

from typing import Any

import torch
from torch import Tensor, nn

from ..config.documents import DataSettings, ModelSettings
from ..nn import Ragged
from ..nn.chunks import in_chunks
from .encoders.backbone import Backbone, window_of
from .encoders.base import Blueprint
from .encoders.loading import load_backbone, load_tokenizer
from .encoders.vectors import read_vectors
from .encoders.words import vector_blueprint

MAX_SENTENCE_SUBWORDS = 128


class Cascade(nn.Module):
    """The second stage: a transformer over a document's selected sentences, joined.

    The first stage, the selector, is the rest of the model. It trains first and is then frozen.
    """

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.backbone = Backbone(config.reader)
        self.head = nn.Linear(self.backbone.width, config.num_labels)
        self.before, self.after = config.wrapping
        self.room = window_of(config.reader) - self.before - self.after

    @staticmethod
    def selector_blueprint(model: ModelSettings, data: DataSettings) -> Blueprint:
        """The selector reads the reader's tokens. Those that are words take the words' vectors."""
        name = str(model.reader)
        settings, _ = load_backbone(name)
        tokenizer = load_tokenizer(name, settings, MAX_SENTENCE_SUBWORDS, **data.splitting)
        words = {i: piece.lstrip("Ġ▁").lower() for piece, i in tokenizer.get_vocab().items()}
        vectors = read_vectors(model.vectors, set(words.values())) if model.vectors else {}
        blueprint = vector_blueprint(tokenizer, words, vectors)
        blueprint.config["wrapping"] = [len(part) for part in tokenizer.wrapping]
        return blueprint

    @staticmethod
    def combine(selector_logits: Tensor, reader_logits: Tensor) -> Tensor:
        """Both stages saw only the selection, and they err differently."""
        return (selector_logits + reader_logits) / 2

    def _windows(
        self, ids: Tensor, sentences: Ragged, documents: Ragged, chosen: Tensor
    ) -> list[list[Tensor]]:
        """Each document's selected tokens, in windows with one pair of special tokens each."""
        to_end = sentences.spread(sentences.lengths) - sentences.position
        is_opening, is_closing = sentences.position < self.before, to_end <= self.after
        opening, closing = ids[is_opening][: self.before], ids[is_closing][: self.after]
        kept = ~is_opening & ~is_closing & sentences.spread(chosen)
        counts = documents.sum(sentences.sum(kept)).long().tolist()
        return [
            [torch.cat([opening, part, closing]) for part in text.split(self.room)]
            for text in ids[kept].split(counts)
        ]

    def _summed_states(self, ids: Tensor, windows: Ragged) -> tuple[Tensor]:
        return (windows.sum(self.backbone(ids, windows)),)

    def forward(self, ids: Tensor, sentences: Ragged, documents: Ragged, chosen: Tensor) -> Tensor:
        """The head's outputs [B, labels], from the mean state of the selected tokens."""
        by_document = self._windows(ids, sentences, documents, chosen)
        flat = [window for windows in by_document for window in windows]
        lengths = ids.new_tensor([len(window) for window in flat])
        most = self.backbone.chunk_tokens(ids)
        (sums,) = in_chunks(self._summed_states, torch.cat(flat), Ragged(lengths), most)
        owners = Ragged(ids.new_tensor([len(windows) for windows in by_document]), len(flat))
        return self.head(owners.sum(sums) / owners.sum(lengths).unsqueeze(1))
