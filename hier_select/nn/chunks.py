"""Runs a function over a ragged batch in chunks, to bound its memory use."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .ragged import Ragged

Step = Callable[[Tensor, Ragged], tuple[Tensor, ...]]


def distinct(ids: Tensor, sequences: Ragged) -> tuple[Tensor, Ragged, Tensor]:
    """Deduplicates sequences. Returns their ids, their layout and the inverse indices."""
    indices: dict[bytes, int] = {}
    unique: list[Tensor] = []
    inverse = []
    for row in ids.cpu().split(sequences.lengths.tolist()):
        inverse.append(indices.setdefault(row.numpy().tobytes(), len(unique)))
        if inverse[-1] == len(unique):
            unique.append(row)
    lengths = torch.tensor([len(row) for row in unique], device=ids.device)
    return (
        torch.cat(unique).to(ids.device),
        Ragged(lengths),
        torch.tensor(inverse, device=ids.device),
    )


def in_chunks(step: Step, ids: Tensor, sequences: Ragged, max_tokens: int) -> tuple[Tensor, ...]:
    """Computes `step(ids, sequences)`, keeping activations for at most `max_tokens` at a time.

    `step` must treat sequences independently. In training, a chunk is recomputed in the backward
    pass, with the same dropout, so the gradient is that of the whole batch.
    """
    if len(ids) <= max_tokens:
        return step(ids, sequences)
    ends = [0, *accumulate(sequences.lengths.tolist())]
    parts = []
    first = 0
    while first < len(sequences):
        last = max(first + 1, bisect_right(ends, ends[first] + max_tokens) - 1)
        chunk_ids = ids[ends[first] : ends[last]]
        chunk = Ragged(sequences.lengths[first:last], len(chunk_ids))
        # The last chunk's backward pass comes first, so its activations can stay.
        if torch.is_grad_enabled() and last < len(sequences):
            parts.append(checkpoint(step, chunk_ids, chunk, use_reentrant=False))
        else:
            parts.append(step(chunk_ids, chunk))
        first = last
    return tuple(torch.cat(outputs) for outputs in zip(*parts, strict=True))
