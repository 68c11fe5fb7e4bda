"""The reader of `model.reader`, which reads only the sentences that n-grams have selected."""

import numpy as np
import torch
from torch import Tensor, nn

from ..nn import Ragged
from ..nn.chunks import in_chunks
from ..runtime.cascade import reader_windows
from ..runtime.ragged import split
from .configuration import HierSelectConfig
from .encoders.backbone import Backbone


class Cascade(nn.Module):
    """The second stage: a transformer over a document's selected sentences, joined.

    The first stage, the selector, is the rest of the model. It trains first and is then frozen.
    """

    def __init__(self, config: HierSelectConfig) -> None:
        super().__init__()
        assert config.reader is not None
        self.backbone = Backbone(config.reader, config.has_frozen_reader)
        self.head = nn.Linear(self.backbone.width, config.num_labels)
        self.before, self.after, self.room = config.reader_windows

    def _mean_states(self, ids: Tensor, windows: Ragged) -> tuple[Tensor]:
        return (windows.mean(self.backbone(ids, windows)),)

    def vectors(self, windows: list[np.ndarray]) -> Tensor:
        """Each window's mean hidden state."""
        ids = torch.from_numpy(np.concatenate(windows)).long().to(self.head.weight.device)
        lengths = Ragged(ids.new_tensor([len(window) for window in windows]))
        return in_chunks(self._mean_states, ids, lengths, self.backbone.chunk_tokens(ids))[0]

    def forward(self, ids: Tensor, sentences: Ragged, documents: Ragged, chosen: Tensor) -> Tensor:
        """The head's outputs [B, labels], from the mean hidden state of the selected tokens."""
        arrays = (ids, sentences.lengths, documents.lengths, chosen)
        tokens, sentence_lengths, document_lengths, mask = (t.cpu().numpy() for t in arrays)
        windows, counts = reader_windows(
            split(tokens, sentence_lengths),
            document_lengths,
            mask,
            self.before,
            self.after,
            self.room,
        )
        sizes = ids.new_tensor([[len(window)] for window in windows])
        owners = Ragged(ids.new_tensor(counts), len(windows))
        return self.head(owners.sum(self.vectors(windows) * sizes) / owners.sum(sizes))
