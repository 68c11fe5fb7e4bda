"""Decides where work runs: on which device, in forked workers, or on a launcher's ranks."""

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
from datetime import timedelta
from functools import lru_cache
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeVar, cast

from .errors import InputError

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

Item = TypeVar("Item")
Result = TypeVar("Result")

_LONGEST_WAIT = timedelta(days=14)  # If rank 0 dies, the others learn of it at once.
_in_command = ContextVar("in_command", default=False)
_work: Callable[[Any], Any]  # It is set in each worker.


def usable_cores() -> int:
    """The cores that the container and the CPU affinity allow, and at most `OMP_NUM_THREADS`."""
    from joblib import cpu_count  # It is slow to import.

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(limit)) if limit.isdigit() else cpu_count()


@contextmanager
def in_command() -> Iterator[None]:
    """Lets training start processes, which it never does when called from Python."""
    token = _in_command.set(True)
    try:
        yield
    finally:
        _in_command.reset(token)


def training_workers() -> int:
    """The number of processes that training may use."""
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
    """Whether forking is safe, which it is only in the main thread of a main process on Linux."""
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
    """Maps `work` over `items` in forked processes, in order. With `workers` None, on every core.

    The parent processes the first `own_items` itself. A small job then starts no process, and the
    workers of a large one inherit warm caches. Only a few items are read ahead.
    """
    # joblib cannot do this: its forking backend returns no generator, and its default backend
    # starts new interpreters, which import the package and unpickle the model again.
    pending = iter(items)
    yield from map(work, islice(pending, own_items))
    if following := list(islice(pending, 1)):
        rest, workers = chain(following, pending), workers or usable_cores()
        yield from _in_pool(work, rest, workers) if workers > 1 and _can_fork() else map(work, rest)


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def on_several_machines() -> bool:
    """Whether the ranks span machines, and so may not see the main rank's files."""
    return world_size() != int(os.environ.get("LOCAL_WORLD_SIZE", world_size()))


@lru_cache(maxsize=1)
def _patient_group(world: object) -> "ProcessGroup":
    """A group of all ranks of `world` that does not give up after torch's usual 30 minutes."""
    from torch import distributed

    return cast("ProcessGroup", distributed.new_group(timeout=_LONGEST_WAIT))


def on_main_rank(work: Callable[[], Result]) -> Result:
    """Runs `work` on rank 0, and gives every rank its result or its error.

    Under a launcher, the ranks must have joined their process group.
    """
    if world_size() == 1:
        return work()
    from torch import distributed

    group = _patient_group(distributed.group.WORLD)
    message: list[Any] = [None]
    if distributed.get_rank() == 0:
        try:
            message[0] = work()
        except (InputError, OSError) as error:
            message[0] = error
    distributed.broadcast_object_list(message, group=group)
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
