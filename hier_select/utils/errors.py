"""Turns missing files and memory errors into `InputError`, which the runtime defines."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..runtime.errors import MAX_BAG_INSTANCES, MAX_LABELS, InputError, listing, unknown

__all__ = [
    "MAX_BAG_INSTANCES",
    "MAX_LABELS",
    "InputError",
    "listing",
    "memory_errors",
    "missing_file",
    "unknown",
]


def missing_file(path: Path) -> InputError:
    """An error that lists the files in the nearest folder that exists."""
    folder = next(parent for parent in path.absolute().parents if parent.is_dir())
    beside = sorted(item.name for item in folder.iterdir() if not item.name.startswith("."))
    return InputError(f"{path} was not found. In {folder}: {unknown('file', path.name, beside)}")


@contextmanager
def memory_errors(advice: str) -> Iterator[None]:
    """Turns running out of memory, on any device, into a message that ends with `advice`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        signs = ("out of memory", "can't allocate memory", "not enough memory", "bad_alloc")
        if isinstance(error, MemoryError) or any(sign in str(error) for sign in signs):
            raise InputError(f"The run is out of memory. {advice}") from None
        raise
