"""An extractive question-answering model in torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from ..storage.model import without_weight_bars
from ..utils.errors import InputError


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        with without_weight_bars():
            yield
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f"Could not load the question-answering model {name!r}. {error}") from None


def load_pair_tokenizer(name: str) -> Tokenizer:
    with _loading(name):
        return AutoTokenizer.from_pretrained(name, trust_remote_code=False).backend_tokenizer


class SpanScorer(nn.Module):
    """Gives each token its logits as the start and the end of the answer."""

    def __init__(self, name: str) -> None:
        super().__init__()
        with _loading(name):
            self.model = AutoModelForQuestionAnswering.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
            )
        self.eval()

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        """From ids and token types [B, T, 2] to logits [B, T, 2]."""
        inputs = {"input_ids": tokens[..., 0], "attention_mask": mask.long()}
        if getattr(self.model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = tokens[..., 1]
        output = self.model(**inputs)
        return torch.stack([output.start_logits, output.end_logits], dim=2)

    @torch.no_grad()
    def read(self, pairs: list[np.ndarray]) -> list[np.ndarray]:
        """One array with the logits of every token of the pairs."""
        rows = [torch.from_numpy(pair[None]).to(self.model.device) for pair in pairs]
        logits = [self(row, torch.ones_like(row[..., 0]))[0] for row in rows]
        return [torch.cat(logits).cpu().numpy()]
