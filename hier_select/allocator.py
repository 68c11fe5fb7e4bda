"""Tunes the memory allocator of the whole process. Commands do so, but the library never does."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_OBJECTS_BEFORE_COLLECTING = 50_000  # A batch makes many small objects, and no cycles.


def tune_allocator() -> None:
    """Makes glibc reuse one batch's buffers for the next, which avoids page faults."""
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # This is the largest value that glibc accepts.
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
