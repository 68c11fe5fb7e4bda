"""Chooses where neural layers run. Training, prediction and the review share this rule."""

from .errors import InputError


def choose_device(name: str | None = None) -> str:
    """Return the device `name`, checked. Without a name it is CUDA if there is one, or the CPU.

    Apple's MPS is used only on request, since nothing here has been tested on it.
    """
    if name == "cpu":
        return name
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
