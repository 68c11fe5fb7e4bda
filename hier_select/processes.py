"""Spreads work over forked workers or a launcher's ranks, and tunes a command's process."""

import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice
from typing import Any, TypeVar

from .errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_in_command = ContextVar("in_command", default=False)
_work: Callable[[Any], Any]  # It is set in each worker.


def usable_cores() -> int:
    """The cores that the container and the CPU affinity allow, and at most `OMP_NUM_THREADS`."""
    from joblib import cpu_count  # It is slow to import.

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(limit)) if limit.isdigit() else cpu_count()


@contextmanager
def in_command() -> Iterator[None]:
    """Inside this context training may start processes, which a call from Python never does."""
    token = _in_command.set(True)
    try:
        yield
    finally:
        _in_command.reset(token)


def training_workers() -> int:
    # Once torch has started its threads, the process cannot be forked safely.
    return usable_cores() if _in_command.get() and "torch" not in sys.modules else 1


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _start_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _call(item: object) -> Any:
    return _work(item)


def _can_fork() -> bool:
    """A forked worker shares the model at no cost, but only Linux's main thread forks safely."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    is_worker = multiprocessing.parent_process() or multiprocessing.current_process().daemon
    return sys.platform == "linux" and in_main_thread and not is_worker


def _in_pool(
    work: Callable[[Item], Result], items: Iterator[Item], workers: int
) -> Iterator[Result]:
    running: deque[Future[Result]] = deque()
    context = multiprocessing.get_context("fork")
    try:
        with ProcessPoolExecutor(workers, context, _start_worker, (work,)) as pool:
            for item in items:
                running.append(pool.submit(_call, item))
                if len(running) > 2 * workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
    except BrokenExecutor:
        raise ChildProcessError(
            "A worker process was killed, perhaps for lack of memory. Run again, with "
            "OMP_NUM_THREADS=1 to use a single process."
        ) from None


def forked_map(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int | None, own_items: int = 4
) -> Iterator[Result]:
    """Like `map`, and it reads only a few items ahead. With `workers` None, every core is used.

    The parent processes the first `own_items` itself. A small job then starts no process, and the
    workers of a large one inherit warm caches.
    """
    pending = iter(items)
    yield from map(work, islice(pending, own_items))
    if following := list(islice(pending, 1)):
        rest, workers = chain(following, pending), workers or usable_cores()
        yield from _in_pool(work, rest, workers) if workers > 1 and _can_fork() else map(work, rest)


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def on_several_machines() -> bool:
    """If so, the other ranks may not see the main rank's files."""
    return world_size() != int(os.environ.get("LOCAL_WORLD_SIZE", world_size()))


def on_main_rank(work: Callable[[], Result]) -> Result:
    """The other ranks receive the result, or the error, so that none of them waits for ever.

    Under a launcher, the ranks must have joined their process group.
    """
    if world_size() == 1:
        return work()
    from torch import distributed

    message: list[Any] = [None]
    if distributed.get_rank() == 0:
        try:
            message[0] = work()
        except (InputError, OSError) as error:
            message[0] = error
    distributed.broadcast_object_list(message)
    if isinstance(message[0], Exception):
        raise message[0]
    return message[0]


_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_OBJECTS_BEFORE_COLLECTING = 50_000  # A batch makes many small objects, and no cycles.


def tune_allocator() -> None:
    """Makes glibc reuse one batch's buffers for the next, which avoids page faults."""
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # This is the largest value that glibc accepts.
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
