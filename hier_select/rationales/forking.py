"""Spreads work that holds Python's lock over several processes."""

import multiprocessing
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import islice
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_DONE_HERE = 4  # batches; fewer do not repay starting processes, and these warm the caches
_work: Any = None  # in a worker


def _start_worker(work: Any) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl-C.


def _call(item: Any) -> Any:
    return _work(item)


def _can_fork() -> bool:
    """A forked worker shares the model at no cost. Only Linux forks safely, and only from here."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    return sys.platform == "linux" and in_main_thread and multiprocessing.parent_process() is None


def forked_map(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Iterator[Result]:
    """`map`, in order, that reads only a few items ahead."""
    pending = iter(items)
    yield from map(work, islice(pending, _DONE_HERE) if workers > 1 and _can_fork() else pending)
    running: deque[Future[Result]] = deque()
    following = list(islice(pending, 1))
    if not following:
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, context, _start_worker, (work,)) as pool:
        running.append(pool.submit(_call, following[0]))
        for item in pending:
            running.append(pool.submit(_call, item))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
