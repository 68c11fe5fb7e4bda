"""Runs a function over a ragged batch in chunks, so that memory is bounded by tokens."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .ragged import Ragged

Step = Callable[[Tensor, Ragged], tuple[Tensor, ...]]


def distinct(ids: Tensor, sequences: Ragged) -> tuple[Tensor, Ragged, Tensor]:
    """The sequences without their repeats, and for each given one its number among those."""
    numbers: dict[bytes, int] = {}
    kept: list[Tensor] = []
    places = []
    for row in ids.cpu().split(sequences.lengths.tolist()):
        places.append(numbers.setdefault(row.numpy().tobytes(), len(kept)))
        if places[-1] == len(kept):
            kept.append(row)
    lengths = torch.tensor([len(row) for row in kept], device=ids.device)
    return torch.cat(kept).to(ids.device), Ragged(lengths), torch.tensor(places, device=ids.device)


def in_chunks(step: Step, ids: Tensor, sequences: Ragged, most: int) -> tuple[Tensor, ...]:
    """`step(ids, sequences)`, with the activations of at most `most` tokens alive at a time.

    `step` must treat each sequence apart. In training, a chunk is computed again in the backward
    pass, with the same dropout, so the gradient is that of the whole batch.
    """
    if len(ids) <= most:
        return step(ids, sequences)
    ends = [0, *accumulate(sequences.lengths.tolist())]
    parts = []
    first = 0
    while first < len(sequences):
        last = max(first + 1, bisect_right(ends, ends[first] + most) - 1)
        chunk_ids = ids[ends[first] : ends[last]]
        chunk = Ragged(sequences.lengths[first:last], len(chunk_ids))
        # The last chunk's backward pass comes first, so its activations can stay.
        if torch.is_grad_enabled() and last < len(sequences):
            parts.append(checkpoint(step, chunk_ids, chunk, use_reentrant=False))
        else:
            parts.append(step(chunk_ids, chunk))
        first = last
    return tuple(torch.cat(outputs) for outputs in zip(*parts, strict=True))
