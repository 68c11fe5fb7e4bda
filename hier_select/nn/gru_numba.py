"""The BiGRU's recurrence as one compiled loop, for prediction on a CPU.

Torch spends more of a step on dispatch and temporaries than on arithmetic. Here a block of
sequences runs from start to end while its gates stay in cache.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.extending import intrinsic
from torch import Tensor

from .ragged import Ragged, ceil_div

BLOCK = 16  # Sequences per block. BLAS runs products this small on the calling thread.
MIN_ROWS_PER_THREAD = 512  # With fewer rows, starting a thread costs more than it saves.
TASKS_PER_THREAD = 12
CACHE_LINE = 64  # bytes in a cache line

f32 = np.float32
_compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@intrinsic
def _prefetch_line(_: Any, address: Any) -> Any:
    """LLVM's prefetch, for which numba has no function. It is a hint, and never faults."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        i32, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, i32, i32, i32])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        read, nearest_cache, data = i32(0), i32(3), i32(1)
        builder.call(prefetch, [builder.inttoptr(arguments[0], pointer), read, nearest_cache, data])

    return numba.void(numba.int64), emit


@numba.njit(inline="always")
def _prefetch(array: Any, row: int, direction: int) -> None:
    """Prefetches `array[row, direction]`. Cache misses otherwise take a fifth of the time."""
    start = np.int64(array.ctypes.data) + row * array.strides[0] + direction * array.strides[1]
    for address in range(start, start + array.strides[1] + CACHE_LINE - 1, CACHE_LINE):
        _prefetch_line(address)


@_compiled
def _tanh(values: Any, count: int) -> None:
    """Computes tanh in place, by the [7/6] Padé approximant at x/2 and the double-angle formula.

    Unlike the C library's tanh it is vectorised, and it is as exact as float32 arithmetic.
    """
    for i in range(count):
        y = f32(0.5) * values[i]
        y = f32(4.5) if y > f32(4.5) else f32(-4.5) if y < f32(-4.5) else y  # NaN passes.
        s = y * y
        p = y * (f32(135135) + s * (f32(17325) + s * (f32(378) + s)))
        q = f32(135135) + s * (f32(62370) + s * (f32(3150) + s * f32(28)))
        values[i] = f32(2) * p * q / (p * p + q * q)


@_compiled
def _run(
    x: Any, index: Any, u: Any, c: Any, starts: Any, lengths: Any, out: Any, jobs: Any
) -> None:
    """Runs `jobs`, each one direction of one block. Sequences are sorted longest first."""
    width, half = u.shape[1], f32(0.5)
    h, n = np.empty((BLOCK, width), f32), np.empty((BLOCK, width), f32)
    rz, uh = np.empty((BLOCK, 2 * width), f32), np.empty((BLOCK, 3 * width), f32)
    flat_rz, flat_n, rows = rz.reshape(-1), n.reshape(-1), np.empty(BLOCK, np.int64)
    for job in jobs:
        first, direction = job // 2 * BLOCK, job % 2
        size = min(BLOCK, len(lengths) - first)
        h.fill(0)
        for step in range(lengths[first]):
            while lengths[first + size - 1] <= step:
                size -= 1
            np.dot(h[:size], u[direction], uh[:size])
            for i in range(size):
                rows[i] = starts[first + i] + (lengths[first + i] - 1 - step if direction else step)
                source = index[rows[i]]
                _prefetch(out, rows[i], direction)
                for j in range(2 * width):  # σ(a) = (1 + tanh(a / 2)) / 2
                    rz[i, j] = half * (x[source, direction, j] + uh[i, j])
            _tanh(flat_rz, size * 2 * width)
            for i in range(size):
                source = index[rows[i]]
                for j in range(width):
                    last = np.uint64(2 * width + j)  # Unsigned, or the loop is not vectorised.
                    reset = half + half * rz[i, j]
                    n[i, j] = x[source, direction, last] + reset * (uh[i, last] + c[direction, j])
            _tanh(flat_n, size * width)
            for i in range(size):
                row = rows[i]
                if step + 1 < lengths[first + i]:
                    _prefetch(x, index[row - 1 if direction else row + 1], direction)
                for j in range(width):
                    update = half + half * rz[i, np.uint64(width + j)]
                    h[i, j] = out[row, direction, j] = n[i, j] + update * (h[i, j] - n[i, j])


def states(projected: Tensor, index: Tensor, w_hh: Tensor, c: Tensor, sequences: Ragged) -> Tensor:
    """The forward pass of `gru._Steps`, in float32."""
    lengths, order = sequences.lengths.sort(descending=True, stable=True)
    out = projected.new_empty(len(index), 2, w_hh.shape[2])
    tensors = (projected, index, w_hh.mT, c, sequences.starts[order], lengths, out)
    arrays = [tensor.detach().contiguous().numpy() for tensor in tensors]
    jobs = np.arange(2 * ceil_div(len(lengths), BLOCK))
    threads = min(torch.get_num_threads(), len(jobs), 1 + len(index) // MIN_ROWS_PER_THREAD)
    # Threads pull tasks from a queue, because torch's spinning workers slow some of them down.
    tasks = iter(np.array_split(jobs, min(len(jobs), TASKS_PER_THREAD * threads)))

    def work() -> None:
        for task in tasks:
            _run(*arrays, task)

    with ThreadPoolExecutor(threads) as pool:
        others = [pool.submit(work) for _ in range(1, threads)]
        work()
    for other in others:
        other.result()
    return out.flatten(1)
