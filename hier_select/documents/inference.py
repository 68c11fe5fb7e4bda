"""Loading a saved document model, and running it over encoded documents."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from .batch import HierSelectOutput
from .batching import batches
from .encoding import Encoded
from .modeling import HierSelectForSequenceClassification
from .tokenizer import HierSelectTokenizer


def check_tokenizer(model: Any, tokenizer: Any) -> None:
    """Another model's tokenizer would give wrong answers, and no error."""
    config = model.config
    fits = isinstance(tokenizer, HierSelectTokenizer) and (
        "max_sentence_tokens" in tokenizer.init_kwargs
    )
    if fits and config.tokenizer_fingerprint:
        fits = tokenizer.fingerprint == config.tokenizer_fingerprint
    if fits:
        rows = config.backbone["vocab_size"] if config.backbone else config.vocab_size
        # A pretrained table may have spare rows. Released word models have no fingerprint.
        is_known = config.backbone or config.tokenizer_fingerprint
        fits = len(tokenizer) <= rows if is_known else len(tokenizer) == rows
    if not fits:
        raise InputError(
            f"The tokenizer files of {config.name_or_path or 'this model'} are damaged, or "
            "another model's."
        )


def load(name: str | Path) -> tuple[HierSelectForSequenceClassification, HierSelectTokenizer]:
    model = HierSelectForSequenceClassification.load(name)
    try:
        tokenizer = HierSelectTokenizer.from_pretrained(str(name))
    except Exception as error:  # The tokenizers library raises plain Exceptions.
        raise InputError(f"The tokenizer files in {name} are damaged or missing: {error}") from None
    check_tokenizer(model, tokenizer)
    return model, tokenizer


def flat_inputs(
    ids: Sequence[np.ndarray], lengths: Sequence[Sequence[int]], queries: Sequence[Any] = ()
) -> dict[str, Tensor]:
    """The model's ragged inputs, from each row's token ids, sentence lengths and question ids."""
    inputs = {
        "input_ids": torch.from_numpy(np.concatenate(ids, dtype=np.int64)),
        "sentence_lengths": torch.from_numpy(np.concatenate(lengths, dtype=np.int64)),
        "document_lengths": torch.tensor([len(document) for document in lengths]),
    }
    if queries and queries[0] is not None:
        inputs["query_ids"] = torch.from_numpy(np.concatenate(queries, dtype=np.int64))
        inputs["query_lengths"] = torch.tensor([len(query) for query in queries])
    return inputs


@torch.inference_mode()
def run(
    model: HierSelectForSequenceClassification,
    documents: Sequence[Encoded],
    top_k: float | str | None = None,
) -> dict[str, np.ndarray]:
    """`HierSelectOutput`'s fields as arrays. A soft-pooling model ignores `top_k`."""
    inputs = flat_inputs(*zip(*[(d.ids, d.lengths, d.query) for d in documents], strict=True))
    inputs = {name: tensor.to(model.device) for name, tensor in inputs.items()}
    output: HierSelectOutput = model(**inputs, top_k=top_k if model.config.faithful else None)
    return {name: tensor.float().cpu().numpy() for name, tensor in output.items()}


def logits_of(
    model: HierSelectForSequenceClassification,
    documents: Iterable[Encoded],
    top_k: float | str | None = None,
) -> np.ndarray:
    groups = batches(documents, lambda document: len(document.text))
    return np.concatenate([run(model, group, top_k)["logits"] for group in groups])
