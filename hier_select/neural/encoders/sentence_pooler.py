"""Computes sentence embeddings as sentence-transformers does: prefix, pooling and norm."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoTokenizer

from ...nn import Ragged
from ...nn.chunks import in_chunks
from ...nn.soft import Max
from ...runtime.ragged import distinct
from ...utils.errors import InputError, listing
from .backbone import Backbone
from .loading import read_json, read_text

_MODES = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max", "lasttoken": "lasttoken"}
_MODES["weightedmean_tokens"] = "weightedmean"
_E5_PREFIX = "query: "  # E5's authors ask for it in classification, and only their card says so.
_E5_NAME = re.compile(r"(?<![a-z0-9])e5(?![a-z0-9])", re.IGNORECASE)
_OWN_FILES = ("sentence_bert_config.json", "config_sentence_transformers.json")


def _is_e5(name: str) -> bool:
    """Whether it is an E5 model. A folder can have any name, so its model card decides."""
    if Path(name).is_dir() and (card := read_text(name, "README.md")):
        return bool(_E5_NAME.search(card) and re.search(f"['\"]{_E5_PREFIX}", card))
    return bool(_E5_NAME.search(Path(name).name))


def read_prefix(name: str) -> str:
    """The prompt that the encoder expects before each sentence."""
    settings = read_json(name, "config_sentence_transformers.json") or {}
    prompts = settings.get("prompts") or {}
    if default := prompts.get(settings.get("default_prompt_name")):
        return str(default)
    return prompts.get("query") or _E5_PREFIX if _is_e5(name) else ""


def _unsupported(name: str, problem: str) -> InputError:
    return InputError(
        f"The sentence-transformers model {name!r} {problem}, so its own vectors cannot be "
        "computed. Copy or download all of its files, or choose another encoder."
    )


def _pooling_mode(name: str, settings: dict[str, Any]) -> str:
    keys = [key.removeprefix("pooling_mode_") for key, is_on in settings.items() if is_on is True]
    modes = [_MODES.get(key, key) for key in keys if key != "include_prompt"]
    if named := settings.get("pooling_mode"):
        modes = [named] if isinstance(named, str) else named
    if len(modes) != 1 or modes[0] not in _MODES.values():
        raise _unsupported(name, f"pools by {listing(modes) or 'nothing'}, which is not supported")
    return modes[0]


def read_sentence_pooler(name: str) -> tuple[dict[str, Any] | None, str]:
    """Returns the pooling's settings, or None for a plain transformer, and the sentences' prefix.

    A sentence-transformers model whose own vectors we could not give is refused.
    """
    listed, prefix = read_json(name, "modules.json"), read_prefix(name)
    if not listed:
        if name.startswith("sentence-transformers/") or any(read_text(name, f) for f in _OWN_FILES):
            raise _unsupported(name, "lacks its modules.json")
        return None, prefix
    modules = {module["type"].rpartition(".")[2]: module["path"] for module in listed}
    if others := modules.keys() - {"Transformer", "Pooling", "Normalize"}:
        raise _unsupported(name, f"has modules that are not supported: {listing(sorted(others))}")
    if "Pooling" not in modules:
        return None, prefix
    if not (settings := read_json(name, file := f"{modules['Pooling']}/config.json")):
        raise _unsupported(name, f"lacks its {file}")
    pooler = {"mode": _pooling_mode(name, settings), "normalize": "Normalize" in modules}
    if prefix and settings.get("include_prompt") is False:
        if pooler["mode"] not in ("mean", "weightedmean"):
            raise _unsupported(name, "leaves its prompt out of a pooling that is not a mean")
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        are_special = tokenizer.backend_tokenizer.encode(prefix.strip()).special_tokens_mask
        pooler["skipped_tokens"] = len(are_special) - are_special[-1]  # Not the closing token.
    return pooler, prefix


def pool_sentences(
    states: Tensor, sentences: Ragged, pooler: dict[str, Any]
) -> tuple[Tensor, Tensor]:
    """Sentence vectors [S, width], and each token's weight in them [N]."""
    if pooler["mode"] == "max":
        vectors, weights, _ = Max(states.shape[1])(states, sentences)
    else:
        place, last = sentences.position, sentences.spread(sentences.lengths) - 1
        is_text = place >= pooler.get("skipped_tokens", 0)
        counted = {"cls": place == 0, "lasttoken": place == last, "mean": is_text}
        counted["weightedmean"] = is_text * (place + 1)
        modes = pooler["mode"].split(" and ")
        weights = torch.stack([sentences.share(counted[mode]) for mode in modes]).mean(0)
        vectors = sentences.weighted_sum(states, weights)
    return functional.normalize(vectors, dim=1) if pooler["normalize"] else vectors, weights


def encode_and_pool(
    backbone: nn.Module, tokens: Tensor, sequences: Ragged, pooler: dict[str, Any]
) -> Tensor:
    """Each sequence's vector. `tokens` are ids [N] or, for pairs, ids and token types [N, 2]."""
    ids, types = tokens.unbind(1) if tokens.dim() == 2 else (tokens, None)
    return pool_sentences(backbone(ids, sequences, types), sequences, pooler)[0]


class SentenceEmbedder(Backbone):
    """A frozen transformer that gives one vector for each sequence of tokens."""

    def __init__(self, settings: dict[str, Any], pooler: dict[str, Any]) -> None:
        super().__init__(settings, frozen=True)
        self.pooler = pooler

    def _pooled(self, tokens: Tensor, sequences: Ragged) -> tuple[Tensor]:
        return (encode_and_pool(self, tokens, sequences, self.pooler),)

    @torch.no_grad()
    def embed(self, sequences: list[np.ndarray]) -> list[np.ndarray]:
        """One array of [sequences, width]. Equal sequences are encoded once."""
        device, (different, places) = self.model.device, distinct(sequences)
        tokens = torch.from_numpy(np.concatenate(different)).long().to(device)
        lengths = Ragged(tokens.new_tensor(list(map(len, different))))
        (vectors,) = in_chunks(self._pooled, tokens, lengths, self.chunk_tokens(tokens))
        return [vectors.float().cpu().numpy()[places]]
