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
    """Rows per step; each row's slot in either direction [N, 2]; each slot's row [2N]."""
    lengths, position = sequences.lengths, sequences.position
    total = len(position)
    sizes = torch.bincount(position)
    offsets = sizes.cumsum(0) - sizes
    place = sequences.spread(lengths.argsort(descending=True, stable=True).argsort())
    backwards = sequences.spread(lengths) - 1 - position
    slots = torch.stack([offsets[position] + place, offsets[backwards] + place + total], 1)
    rows = torch.arange(total, device=slots.device).repeat_interleave(2)
    return sizes.tolist(), slots, torch.empty_like(rows).scatter_(0, slots.flatten(), rows)


class _Steps(torch.autograd.Function):
    """r, z = σ(W x + U h + b);  n = tanh(W x + b + r ⊙ (U h + c));  h' = n + z ⊙ (h - n)"""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, w_ih: Tensor, w_hh: Tensor, b_ih: Tensor, b_hh: Tensor, seqs: Ragged
    ) -> Tensor:
        total, width = x.shape[0], w_hh.shape[2]
        sizes, slots, rows = _layout(seqs)
        # A column of ones folds the biases into the input product.
        inputs = torch.cat([x, x.new_ones(total, 1)], 1).index_select(0, rows).view(2, total, -1)
        bias = b_ih.clone()
        bias[:, : 2 * width] += b_hh[:, : 2 * width]
        w_rz, w_n = torch.cat([w_ih, bias.unsqueeze(2)], 2).mT.split(2 * width, 2)
        u_rz, u_n = (u.contiguous() for u in w_hh.mT.split(2 * width, 2))
        rz, n = torch.bmm(inputs, w_rz), torch.bmm(inputs, w_n)
        hn = b_hh[:, None, 2 * width :].expand_as(n).clone()
        h = torch.empty_like(n)
        state = x.new_zeros(2, sizes[0], width)
        buffers = (rz, rz[..., :width], rz[..., width:], n, hn, h)
        for size, rz_t, r, z, n_t, hn_t, h_t in zip(
            sizes, *(buffer.split(sizes, 1) for buffer in buffers), strict=True
        ):
            if size != state.shape[1]:
                state = state[:, :size]
            rz_t.baddbmm_(state, u_rz).sigmoid_()
            n_t.addcmul_(r, hn_t.baddbmm_(state, u_n)).tanh_()
            state = torch.lerp(n_t, state, z, out=h_t)
        ctx.save_for_backward(inputs, w_ih, w_hh, rz, n, hn, h, slots)
        ctx.sizes = sizes
        return h.view(-1, width).index_select(0, slots.flatten()).view(total, 2 * width)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs, w_ih, w_hh, rz, n, hn, h, slots = ctx.saved_tensors
        sizes, width = ctx.sizes, n.shape[2]
        source = torch.empty_like(slots).flatten()
        source[slots.flatten()] = torch.arange(len(source), device=source.device)
        dh = grad.reshape(-1, width).index_select(0, source).view_as(h)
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
            dn = aten.tanh_backward.grad_input(dh_t.addcmul_(dh_t, z, value=-1), n_t, grad_input=dh_t)
            torch.mul(dn, hn_t, out=dr)
            torch.mul(dn, r, out=dhn)
            aten.sigmoid_backward.grad_input(drz, rz_t, grad_input=drz)
            if t:
                dbefore.baddbmm_(d_t, w_hh)
                dw_hh.baddbmm_(d_t.mT, before)
        drz = d[..., : 2 * width]
        dw = torch.cat([torch.bmm(drz.mT, inputs), torch.bmm(dh.mT, inputs)], 1)
        db_hh = torch.cat([dw[:, : 2 * width, -1], d[..., 2 * width :].sum(1)], 1)
        dx = None
        if ctx.needs_input_grad[0]:
            both = torch.bmm(drz, w_ih[:, : 2 * width]).baddbmm_(dh, w_ih[:, 2 * width :])
            both = both.flatten(0, 1)
            dx = both.index_select(0, slots[:, 0]).add_(both.index_select(0, slots[:, 1]))
        return dx, dw[..., :-1], dw_hh, dw[..., -1], db_hh, None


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

    def forward(self, x: Tensor, sequences: Ragged) -> Tensor:
        # Rounding compounds along a recurrence, so it stays in float32 under mixed precision.
        wide = torch.promote_types(self.w_ih.dtype, torch.float32)
        tensors = [t.to(wide) for t in (x, self.w_ih, self.w_hh, self.bias_ih, self.bias_hh)]
        with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
            if self._uses_triton(x):
                from .gru_triton import fused_bigru

                states = fused_bigru(tensors, sequences)
            else:
                states = _Steps.apply(*tensors, sequences)
        return states.to(self.w_ih.dtype)
