"""Process-wide tuning for speed on a CPU. Programs call it; importing the library never does."""

import ctypes
import platform

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    # Adam's averages for rare words decay into denormal numbers, which are very slow.
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # Reuse one step's buffers in the next, rather than fault them in afresh.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the largest value that glibc accepts
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def cpu_has_bf16() -> bool:
    """Whether the CPU has bf16 instructions. Emulated bf16 is slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
