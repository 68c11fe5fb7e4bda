"""Chooses where neural layers run. Training, prediction and the review share this rule."""

import ctypes
import os
import sys

from .errors import InputError


def _may_have_gpu() -> bool:
    """Whether torch is worth asking, which takes seconds: NVIDIA's or AMD's driver is there."""
    if "torch" in sys.modules or os.path.exists("/dev/kfd"):
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def choose_device(name: str | None = None) -> str:
    """Return the device `name`, checked. Without a name it is CUDA if there is one, or the CPU.

    Apple's MPS is used only on request, since nothing here has been tested on it.
    """
    if name == "cpu" or (name is None and not _may_have_gpu()):
        return "cpu"
    import torch

    if name is None:
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.empty(0, device=name)
    except (RuntimeError, AssertionError, ImportError):  # Each backend has its own error.
        raise InputError(
            f"torch cannot use the device {str(name)!r} here. Devices are cpu, cuda and mps."
        ) from None
    return str(name)
