"""Computes sentence embeddings as sentence-transformers does: prefix, pooling and norm."""

import json
import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers.utils import cached_file

from ...errors import listing
from ...nn import Ragged
from ...nn.chunks import distinct, in_chunks
from ...nn.soft import Max
from .backbone import Backbone

logger = logging.getLogger(__name__)

_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "lasttoken"}
_E5_PREFIX = "query: "  # E5's authors ask for it in classification, and their files do not say so.


def _read(name: str, file: str) -> Any:
    """One of the model's JSON files, or None if it has no such file."""
    try:
        path = cached_file(name, file)
    except OSError:
        return None
    return json.loads(Path(path).read_text("utf-8")) if path else None


def _prefix(name: str) -> str:
    settings = _read(name, "config_sentence_transformers.json") or {}
    prompts = settings.get("prompts") or {}
    if default := prompts.get(settings.get("default_prompt_name")):
        return str(default)
    is_e5 = re.search(r"(^|[-_])e5($|[-_])", Path(name).name.lower())
    return prompts.get("query") or _E5_PREFIX if is_e5 else ""


def read_sentence_pooler(name: str) -> tuple[dict[str, Any] | None, str]:
    """The pooling's settings, which are None for a plain transformer, and the sentences' prefix."""
    listed = _read(name, "modules.json") or []
    modules = {module["type"].rpartition(".")[2]: module["path"] for module in listed}
    if "Pooling" not in modules:
        return None, _prefix(name)
    if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        logger.warning("These modules of %s are not used: %s.", name, listing(sorted(others)))
    settings = _read(name, f"{modules['Pooling']}/config.json") or {}
    switched_on = [mode for key, mode in _MODES.items() if settings.get(f"pooling_mode_{key}")]
    mode = settings.get("pooling_mode") or next(iter(switched_on), "mean")
    if mode not in _MODES.values() or len(switched_on) > 1:
        logger.warning("The pooling of %s is not supported, so the mean is used.", name)
        mode = "mean"
    return {"mode": mode, "normalize": "Normalize" in modules}, _prefix(name)


def pool_sentences(
    states: Tensor, sentences: Ragged, pooler: dict[str, Any]
) -> tuple[Tensor, Tensor]:
    """Sentence vectors [S, width], and each token's weight in them [N]."""
    if pooler["mode"] == "max":
        vectors, weights, _ = Max(states.shape[1])(states, sentences)
    else:
        place, last = sentences.position, sentences.spread(sentences.lengths) - 1
        counted = {"cls": place == 0, "lasttoken": place == last, "mean": place >= 0}
        weights = sentences.share(counted[pooler["mode"]])
        vectors = sentences.weighted_sum(states, weights)
    return functional.normalize(vectors, dim=1) if pooler["normalize"] else vectors, weights


class SentenceEmbedder(Backbone):
    """A frozen transformer that gives one vector for each sentence."""

    def __init__(self, settings: dict[str, Any], pooler: dict[str, Any]) -> None:
        super().__init__(settings, frozen=True)
        self.pooler = pooler

    def _pooled(self, ids: Tensor, sentences: Ragged) -> tuple[Tensor]:
        return (pool_sentences(self(ids, sentences), sentences, self.pooler)[0],)

    @torch.no_grad()
    def embed(self, sentences: list[np.ndarray]) -> list[np.ndarray]:
        """One array of [sentences, width]. Sentences with the same tokens are encoded once."""
        device = self.model.get_input_embeddings().weight.device
        ids = torch.from_numpy(np.concatenate(sentences)).long().to(device)
        tokens, kept, places = distinct(ids, Ragged(torch.tensor(list(map(len, sentences)))))
        (vectors,) = in_chunks(self._pooled, tokens, kept, self.chunk_tokens(tokens))
        return [vectors[places].float().cpu().numpy()]

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy(force=True) for name, tensor in self.state_dict().items()}
