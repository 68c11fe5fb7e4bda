"""Work that the main process does for all the processes of a launcher such as torchrun."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from .errors import InputError

Result = TypeVar("Result")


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
