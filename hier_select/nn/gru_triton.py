"""The BiGRU's recurrence as two Triton kernels, forward and backward.

One program handles 16 sequences of similar length in one direction, and keeps the recurrent weights
on chip for all their steps. The grid depends only on shapes, so the host never waits.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from .ragged import Ragged

BLOCK = 16
WARPS = 16  # With fewer, each thread's share of the weights spills from its registers.


@triton.jit
def _sequences(
    order: tl.tensor, starts: tl.tensor, lengths: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr
) -> tl.tuple:
    slots = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    real = slots < count
    which = tl.load(order + slots, real, 0)
    return tl.load(starts + which, real, 0), tl.load(lengths + which, real, 0)


@triton.jit
def _rows(start: tl.tensor, length: tl.tensor, step: tl.tensor) -> tl.tensor:
    """The index of (row, direction) at this step, as a column."""
    direction = tl.program_id(1)
    return (2 * (start + tl.where(direction == 0, step, length - 1 - step)) + direction)[:, None]


@triton.jit
def _weights(w_hh: tl.tensor, gate: tl.constexpr, H: tl.constexpr, WIDE: tl.constexpr) -> tl.tensor:
    """One gate's [out, in] matrix, padded with zeros."""
    units = tl.arange(0, WIDE)
    inside = (units[:, None] < H) & (units[None, :] < H)
    first = (tl.program_id(1) * 3 + gate) * H
    return tl.load(w_hh + (first + units[:, None]) * H + units[None, :], inside, 0.0)


@triton.jit
def _forward(
    projected: tl.tensor,
    w_hh: tl.tensor,
    c: tl.tensor,
    out: tl.tensor,
    saved: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    count: tl.tensor,
    H: tl.constexpr,
    WIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    start, length = _sequences(order, starts, lengths, count, BLOCK)
    units = tl.arange(0, WIDE)[None, :]
    u_r = tl.trans(_weights(w_hh, 0, H, WIDE))
    u_z = tl.trans(_weights(w_hh, 1, H, WIDE))
    u_n = tl.trans(_weights(w_hh, 2, H, WIDE))
    bias = tl.load(c + tl.program_id(1) * H + units, units < H, 0.0)
    h = tl.zeros((BLOCK, WIDE), tl.float32)
    steps = tl.max(length)
    step = steps * 0
    while step < steps:
        rows = _rows(start, length, step)
        live = (step < length)[:, None] & (units < H)
        x = projected + rows * 3 * H + units
        r = tl.sigmoid(tl.load(x, live, 0.0) + tl.dot(h, u_r, input_precision="ieee"))
        z = tl.sigmoid(tl.load(x + H, live, 0.0) + tl.dot(h, u_z, input_precision="ieee"))
        hn = tl.dot(h, u_n, input_precision="ieee") + bias
        n = 2 * tl.sigmoid(2 * (tl.load(x + 2 * H, live, 0.0) + r * hn)) - 1  # tanh
        keep = saved + rows * 5 * H + units
        tl.store(keep, r, live)
        tl.store(keep + H, z, live)
        tl.store(keep + 2 * H, n, live)
        tl.store(keep + 3 * H, hn, live)
        tl.store(keep + 4 * H, h, live)
        h = n + z * (h - n)
        tl.store(out + rows * H + units, h, live)
        step += 1


@triton.jit
def _backward(
    grad: tl.tensor,
    w_hh: tl.tensor,
    saved: tl.tensor,
    d: tl.tensor,
    order: tl.tensor,
    starts: tl.tensor,
    lengths: tl.tensor,
    count: tl.tensor,
    H: tl.constexpr,
    WIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Writes, for each row, the gradients of n, r and z before the activations, and of U h + c."""
    start, length = _sequences(order, starts, lengths, count, BLOCK)
    units = tl.arange(0, WIDE)[None, :]
    u_r = _weights(w_hh, 0, H, WIDE)
    u_z = _weights(w_hh, 1, H, WIDE)
    u_n = _weights(w_hh, 2, H, WIDE)
    dh = tl.zeros((BLOCK, WIDE), tl.float32)
    step = tl.max(length) - 1
    while step >= 0:
        rows = _rows(start, length, step)
        live = (step < length)[:, None] & (units < H)
        keep = saved + rows * 5 * H + units
        r = tl.load(keep, live, 0.0)
        z = tl.load(keep + H, live, 0.0)
        n = tl.load(keep + 2 * H, live, 0.0)
        dh += tl.load(grad + rows * H + units, live, 0.0)
        dn = dh * (1 - z) * (1 - n * n)
        dr = dn * tl.load(keep + 3 * H, live, 0.0) * r * (1 - r)
        dz = dh * (tl.load(keep + 4 * H, live, 0.0) - n) * z * (1 - z)
        target = d + rows * 4 * H + units
        tl.store(target, dn, live)
        tl.store(target + H, dr, live)
        tl.store(target + 2 * H, dz, live)
        tl.store(target + 3 * H, dn * r, live)
        dh = dh * z + tl.dot(dr, u_r, input_precision="ieee")
        dh += tl.dot(dz, u_z, input_precision="ieee") + tl.dot(dn * r, u_n, input_precision="ieee")
        step -= 1


def _launch(kernel: Any, tensors: tuple[Tensor, ...], width: int) -> None:
    count = len(tensors[-1])
    wide = max(16, triton.next_power_of_2(width))
    kernel[triton.cdiv(count, BLOCK), 2](*tensors, count, width, wide, BLOCK, num_warps=WARPS)


class FusedSteps(torch.autograd.Function):
    """`projected` [N, 2, 3H] holds W x + b. The equations are those in gru.py."""

    @staticmethod
    def forward(ctx: Any, projected: Tensor, w_hh: Tensor, c: Tensor, sequences: Ragged) -> Tensor:
        total, width = len(projected), w_hh.shape[2]
        w_hh, lengths = w_hh.contiguous(), sequences.lengths.contiguous()
        layout = (lengths.argsort(descending=True), sequences.starts, lengths)
        out, saved = projected.new_empty(total, 2 * width), projected.new_empty(total, 2, 5 * width)
        _launch(
            _forward, (projected.contiguous(), w_hh, c.contiguous(), out, saved, *layout), width
        )
        ctx.save_for_backward(w_hh, saved, *layout)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        w_hh, saved, *layout = ctx.saved_tensors
        width = w_hh.shape[2]
        d = saved.new_empty(len(saved), 2, 4 * width)
        _launch(_backward, (grad.contiguous(), w_hh, saved, d, *layout), width)
        dn, drz, dhn = d.split([width, 2 * width, width], 2)
        dw_hh = torch.einsum("ndo,ndi->doi", d[..., width:], saved[..., 4 * width :])
        return torch.cat([drz, dn], 2), dw_hh, dhn.sum(0), None
