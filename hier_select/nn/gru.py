"""A bidirectional GRU over ragged sequences, equal to `nn.GRU` and faster on a CPU.

Rows are laid out step by step, longest sequences first, with the second direction reversed
within each sequence. Both directions then advance together on contiguous slices, and the
hand-written backward pass works in place.
"""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from .ragged import Ragged

aten = torch.ops.aten
TRITON_MAX_HIDDEN = 64  # The recurrent weights must fit on chip.


def _layout(sequences: Ragged) -> tuple[list[int], Tensor, Tensor]:
    """Rows per step, and a permutation of (row, direction) pairs [2N] with its inverse."""
    lengths, position = sequences.lengths, sequences.position
    sizes = torch.bincount(position)
    offsets = sizes.cumsum(0) - sizes
    place = sequences.spread(lengths.argsort(descending=True, stable=True).argsort())
    backwards = sequences.spread(lengths) - 1 - position
    both = [offsets[position] + place, offsets[backwards] + place + len(position)]
    slots = torch.stack(both, 1).flatten()
    pairs = torch.arange(len(slots), device=slots.device)
    return sizes.tolist(), slots, torch.empty_like(slots).scatter_(0, slots, pairs)


class _Steps(torch.autograd.Function):
    """r, z = σ(W x + U h + b);  n = tanh(W x + b + r ⊙ (U h + c));  h' = n + z ⊙ (h - n)

    `projected` [V, 2, 3H] holds W x + b for each distinct input, and `index` [N] each row's input.
    """

    @staticmethod
    def forward(
        ctx: Any, projected: Tensor, index: Tensor, w_hh: Tensor, c: Tensor, sequences: Ragged
    ) -> Tensor:
        total, width = len(index), w_hh.shape[2]
        sizes, slots, pairs = _layout(sequences)
        source = 2 * index[pairs >> 1] + (pairs & 1)
        rz, n = (
            part.contiguous().index_select(0, source).view(2, total, -1)
            for part in projected.flatten(0, 1).split(2 * width, 1)
        )
        u_rz, u_n = (u.contiguous() for u in w_hh.mT.split(2 * width, 2))
        hn = c.unsqueeze(1).expand_as(n).clone()
        h = torch.empty_like(n)
        state = h.new_zeros(2, sizes[0], width)
        buffers = (rz, rz[..., :width], rz[..., width:], n, hn, h)
        for size, rz_t, r, z, n_t, hn_t, h_t in zip(
            sizes, *(buffer.split(sizes, 1) for buffer in buffers), strict=True
        ):
            if size != state.shape[1]:
                state = state[:, :size]
            rz_t.baddbmm_(state, u_rz).sigmoid_()
            n_t.addcmul_(r, hn_t.baddbmm_(state, u_n)).tanh_()
            state = torch.lerp(n_t, state, z, out=h_t)
        ctx.save_for_backward(w_hh, rz, n, hn, h, pairs, source)
        ctx.sizes, ctx.distinct = sizes, len(projected)
        return h.view(-1, width).index_select(0, slots).view(total, 2 * width)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        w_hh, rz, n, hn, h, pairs, source = ctx.saved_tensors
        sizes, width = ctx.sizes, n.shape[2]
        dh = grad.reshape(-1, width).index_select(0, pairs).view_as(h)
        # dn takes the place of dh, step by step. d holds the gradients of r, z and U h + c.
        d = h.new_empty(2, h.shape[1], 3 * width)
        dw_hh = torch.zeros_like(w_hh)
        buffers = (rz, *rz.split(width, 2), n, hn, d, d[..., : 2 * width], *d.split(width, 2))
        steps = list(zip(*(buffer.split(sizes, 1) for buffer in buffers), strict=True))
        hs, dhs = h.split(sizes, 1), dh.split(sizes, 1)
        for t in reversed(range(len(sizes))):
            rz_t, r, z, n_t, hn_t, d_t, drz, dr, dz, dhn = steps[t]
            dh_t = dhs[t]
            if t:
                before, dbefore = hs[t - 1], dhs[t - 1]
                if sizes[t] != sizes[t - 1]:
                    before, dbefore = before[:, : sizes[t]], dbefore[:, : sizes[t]]
                dbefore.addcmul_(dh_t, z)
                torch.sub(before, n_t, out=dz).mul_(dh_t)
            else:
                torch.neg(n_t, out=dz).mul_(dh_t)
            dn = aten.tanh_backward.grad_input(
                dh_t.addcmul_(dh_t, z, value=-1), n_t, grad_input=dh_t
            )
            torch.mul(dn, hn_t, out=dr)
            torch.mul(dn, r, out=dhn)
            aten.sigmoid_backward.grad_input(drz, rz_t, grad_input=drz)
            if t:
                dbefore.baddbmm_(d_t, w_hh)
                dw_hh.baddbmm_(d_t.mT, before)
        dc = d[..., 2 * width :].sum(1)
        d[..., 2 * width :] = dh
        # Sums each distinct input's rows; embedding_bag does that much faster than index_add.
        counts = torch.bincount(source, minlength=2 * ctx.distinct)
        summed = nn.functional.embedding_bag(
            source.argsort(stable=True), d.flatten(0, 1), counts.cumsum(0) - counts, mode="sum"
        )
        return summed.view(-1, 2, 3 * width), None, dw_hh, dc, None


class BiGRU(nn.Module):
    """[N, inputs] -> [N, 2 * hidden]. Weights are `nn.GRU`'s, stacked over the two directions."""

    def __init__(self, inputs: int, hidden: int, triton: bool = False) -> None:
        super().__init__()
        self.hidden, self.triton = hidden, triton
        self.w_ih = nn.Parameter(torch.empty(2, 3 * hidden, inputs))
        self.w_hh = nn.Parameter(torch.empty(2, 3 * hidden, hidden))
        self.bias_ih = nn.Parameter(torch.empty(2, 3 * hidden))
        self.bias_hh = nn.Parameter(torch.empty(2, 3 * hidden))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(self.hidden**-0.5), self.hidden**-0.5)

    def _uses_triton(self, x: Tensor) -> bool:
        covered = self.triton and x.is_cuda and self.hidden <= TRITON_MAX_HIDDEN
        return covered and find_spec("triton") is not None

    def forward(self, x: Tensor, sequences: Ragged, index: Tensor | None = None) -> Tensor:
        """With `index` the input is `x[index]`, and each row of `x` is projected only once."""
        # Rounding compounds along a recurrence, so it stays in float32 under mixed precision.
        wide = torch.promote_types(self.w_ih.dtype, torch.float32)
        tensors = (x, self.w_ih, self.w_hh, self.bias_ih, self.bias_hh)
        x, w_ih, w_hh, b_ih, b_hh = (tensor.to(wide) for tensor in tensors)
        b_rz, c = b_hh.split(2 * self.hidden, 1)
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
            bias = b_ih + nn.functional.pad(b_rz, (0, self.hidden))
            projected = nn.functional.linear(x, w_ih.flatten(0, 1), bias.flatten()).view(
                len(x), 2, -1
            )
            if self._uses_triton(x):
                from .gru_triton import FusedSteps

                states = FusedSteps.apply(
                    projected if index is None else projected[index], w_hh, c, sequences
                )
            else:
                index = torch.arange(len(x), device=x.device) if index is None else index
                states = _Steps.apply(projected, index, w_hh, c, sequences)
        return states.to(self.w_ih.dtype)  # type: ignore[no-any-return]
