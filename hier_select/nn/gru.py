"""A bidirectional GRU over ragged sequences, equal to `nn.GRU` and faster on a CPU.

Rows are laid out step by step, longest sequences first, with the second direction reversed
within each sequence. Both directions then advance together on contiguous slices, and the
hand-written backward pass works in place. On a CUDA device cuDNN's kernel runs instead.
"""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.backends import cudnn

from .ragged import Ragged

# Our weights are stacked by direction, so cuDNN copies them on each call. They are small.
warnings.filterwarnings("ignore", "RNN module weights are not part of single", module=__name__)


def packed_states(x: Tensor, sequences: Ragged, weights: list[Tensor]) -> Tensor:
    """Run cuDNN's GRU on `BiGRU`'s four `weights`: [N, inputs] -> [N, 2 * hidden]."""
    # A packed batch holds every sequence's first row, longest sequence first, then every second.
    rows_per_step = torch.bincount(sequences.position)
    step_starts = rows_per_step.cumsum(0) - rows_per_step
    rank = sequences.lengths.argsort(descending=True, stable=True).argsort()
    slots = step_starts[sequences.position] + sequences.spread(rank)
    packed = x.index_select(0, slots.argsort())

    first_state = x.new_zeros(2, len(sequences), weights[1].shape[2])
    by_direction = [weight[direction] for direction in (0, 1) for weight in weights]
    # TensorFloat-32 is cuDNN's default, and too coarse for answers that must repeat to 1e-4.
    with cudnn.flags(cudnn.enabled, cudnn.benchmark, deterministic=True, allow_tf32=False):
        states, _ = torch.gru(
            packed,
            rows_per_step.cpu(),
            first_state,
            by_direction,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=torch.is_grad_enabled(),
            bidirectional=True,
        )
    return states.index_select(0, slots)


aten = torch.ops.aten
FUSED_MAX_HIDDEN = 64  # The compiled steps need the recurrent weights to fit in the cache.


@cache
def _compiled_steps() -> Callable[..., Tensor] | None:
    try:
        from .gru_numba import states
    except (ImportError, RuntimeError):  # Numba is absent, or has nowhere to write its cache.
        return None
    return states


def _without_autocast(device_type: str) -> AbstractContextManager[Any]:
    if torch.amp.is_autocast_available(device_type):
        return torch.autocast(device_type, enabled=False)
    return nullcontext()


def _layout(sequences: Ragged) -> tuple[list[int], Tensor, Tensor]:
    """Returns rows per step, a permutation of the (row, direction) pairs [2N], and its inverse."""
    lengths, position = sequences.lengths, sequences.position
    sizes = torch.bincount(position)
    rank = sequences.spread(lengths.argsort(descending=True, stable=True).argsort())
    backwards = sequences.spread(lengths) - 1 - position
    ends = 2 * sizes.cumsum(0)
    firsts = (ends - 2 * sizes).index_select(0, position), (ends - sizes).index_select(0, backwards)
    slots = (torch.stack(firsts, 1) + rank.unsqueeze(1)).flatten()
    pairs = torch.arange(len(slots), device=slots.device)
    return sizes.tolist(), slots, torch.empty_like(slots).scatter_(0, slots, pairs)


def _by_step(rows: Tensor, sizes: list[int]) -> list[Tensor]:
    """Split rows [2N, width] into each step's [2, size, width]."""
    return [part.view(2, -1, rows.shape[1]) for part in rows.split([2 * size for size in sizes])]


class _Steps(torch.autograd.Function):
    """The GRU's recurrence in both directions, with its own backward pass.

    r, z = σ(W x + U h + b);  n = tanh(W x + b + r ⊙ (U h + c));  h' = n + z ⊙ (h - n)

    `projected` [V, 2, 3H] holds W x + b for each distinct input, and `index` [N] each row's input.
    """

    @staticmethod
    def forward(
        ctx: Any, projected: Tensor, index: Tensor, w_hh: Tensor, c: Tensor, sequences: Ragged
    ) -> Tensor:
        width = w_hh.shape[2]
        sizes, slots, pairs = _layout(sequences)
        source = 2 * index.index_select(0, pairs >> 1) + (pairs & 1)
        x_rz, x_n = projected.split(2 * width, 2)
        x_rzc = torch.cat([x_rz, c.expand_as(x_n)], 2).flatten(0, 1)
        # tanh(a) = 2 σ(2a) - 1, and torch's sigmoid is several times as fast as its tanh.
        x_n, minus_one = (2 * x_n).flatten(0, 1), c.new_full((), -1)
        u, h = w_hh.mT.contiguous(), c.new_empty(len(source), width)
        state = c.new_zeros(2, sizes[0], width)
        saved: list[Tensor] = []  # for the backward pass
        sources = source.split([2 * size for size in sizes])
        for step, (size, rows, h_t) in enumerate(
            zip(sizes, sources, _by_step(h, sizes), strict=True)
        ):
            if size != state.shape[1]:
                state = state[:, :size]
            # Gathering one step at a time keeps the gates in cache until they are used.
            gates = x_rzc.index_select(0, rows).view(2, size, -1)
            if step:  # The first state is zero.
                gates.baddbmm_(state, u)
            gates.narrow(2, 0, 2 * width).sigmoid_()
            r, z, hn = gates.chunk(3, 2)
            n = x_n.index_select(0, rows).view_as(h_t).addcmul_(r, hn, value=2).sigmoid_()
            torch.add(minus_one, n, alpha=2, out=n)
            if any(ctx.needs_input_grad):
                saved += [gates, n, state]
            state = torch.lerp(n, state, z, out=h_t)
        ctx.save_for_backward(w_hh, pairs, source, *saved)
        ctx.sizes, ctx.distinct = sizes, len(projected)
        return h.index_select(0, slots).view(-1, 2 * width)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        w_hh, pairs, source, *saved = ctx.saved_tensors
        sizes, width = ctx.sizes, w_hh.shape[2]
        grad, d = grad.reshape(-1, width), grad.new_empty(len(source), 3 * width)
        dw_hh, dc = torch.zeros_like(w_hh), grad.new_zeros(2, width)
        carried = grad.new_zeros(2, 0, width)
        steps = zip(pairs.split([2 * size for size in sizes]), _by_step(d, sizes), strict=True)
        for step, (rows, d_t) in reversed(list(enumerate(steps))):
            gates, n, before = saved[3 * step : 3 * step + 3]
            rz = gates.narrow(2, 0, 2 * width)
            r, z, hn = gates.chunk(3, 2)
            dh = grad.index_select(0, rows).view_as(n)
            dh.narrow(1, 0, carried.shape[1]).add_(carried)
            dr, dz, dhn = d_t.chunk(3, 2)
            torch.mul(before - n, dh, out=dz)
            carried = dh * z
            dn = aten.tanh_backward.grad_input(dh.sub_(carried), n, grad_input=dh)
            torch.mul(dn, hn, out=dr)
            dc += torch.mul(dn, r, out=dhn).sum(1)
            drz = d_t.narrow(2, 0, 2 * width)
            aten.sigmoid_backward.grad_input(drz, rz, grad_input=drz)
            if step:
                carried.baddbmm_(d_t, w_hh)
                dw_hh.baddbmm_(d_t.mT, before)
            dhn.copy_(dn)  # d now holds the gradient of W x + b.
        # Sums each distinct input's rows; embedding_bag does that much faster than index_add.
        counts = torch.bincount(source, minlength=2 * ctx.distinct)
        summed = nn.functional.embedding_bag(
            source.argsort(stable=True), d, counts.cumsum(0) - counts, mode="sum"
        )
        return summed.view(-1, 2, 3 * width), None, dw_hh, dc, None


class BiGRU(nn.Module):
    """A bidirectional GRU on ragged sequences. Its weights are `nn.GRU`'s, stacked by direction."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.w_ih = nn.Parameter(torch.empty(2, 3 * hidden, inputs))
        self.w_hh = nn.Parameter(torch.empty(2, 3 * hidden, hidden))
        self.bias_ih = nn.Parameter(torch.empty(2, 3 * hidden))
        self.bias_hh = nn.Parameter(torch.empty(2, 3 * hidden))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(self.hidden**-0.5), self.hidden**-0.5)

    def _uses_cudnn(self, x: Tensor) -> bool:
        return x.is_cuda

    def _recurrence(self, projected: Tensor) -> Callable[..., Tensor]:
        supported = projected.is_cpu and projected.dtype == torch.float32
        predicting = not (self.training or torch.is_grad_enabled())
        if supported and predicting and self.hidden <= FUSED_MAX_HIDDEN:
            return _compiled_steps() or _Steps.apply
        return _Steps.apply

    def forward(self, x: Tensor, sequences: Ragged, index: Tensor | None = None) -> Tensor:
        """Map inputs [N, inputs] to states [N, 2 * hidden].

        With `index` the input is `x[index]`, and each row of `x` is projected only once.
        """
        # Rounding compounds along a recurrence, so it stays in float32 under mixed precision.
        wide = torch.promote_types(self.w_ih.dtype, torch.float32)
        weights = [w.to(wide) for w in (self.w_ih, self.w_hh, self.bias_ih, self.bias_hh)]
        with _without_autocast(x.device.type):
            if self._uses_cudnn(x):
                rows = x if index is None else x[index]
                states = packed_states(rows.to(wide), sequences, weights)
            else:
                states = self._ragged_states(x.to(wide), sequences, index, weights)
        return states.to(self.w_ih.dtype)

    def _ragged_states(
        self, x: Tensor, sequences: Ragged, index: Tensor | None, weights: list[Tensor]
    ) -> Tensor:
        w_ih, w_hh, b_ih, b_hh = weights
        b_rz, c = b_hh.split(2 * self.hidden, 1)
        bias = b_ih + nn.functional.pad(b_rz, (0, self.hidden))
        projected = nn.functional.linear(x, w_ih.flatten(0, 1), bias.flatten()).view(len(x), 2, -1)
        if index is None:
            index = torch.arange(len(x), device=x.device)
        if not torch.is_grad_enabled():
            w_hh = w_hh.detach()  # Nothing is then saved for a backward pass.
        return self._recurrence(projected)(projected, index, w_hh, c.clone(), sequences)
