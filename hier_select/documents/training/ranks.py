"""Work that one process does for all the ranks of a launcher."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from accelerate.utils import broadcast_object_list

from ...config.training import Arguments
from ...errors import InputError

Result = TypeVar("Result")


def on_main_rank(arguments: Arguments, work: Callable[[], Result]) -> Result:
    """The other ranks receive the result, or the error, so none of them waits for ever."""
    if arguments.world_size == 1:
        return work()
    box: list[Any] = [None]
    if arguments.process_index == 0:
        try:
            box[0] = work()
        except (InputError, OSError) as error:
            box[0] = error
    result: Result = broadcast_object_list(box)[0]
    if isinstance(result, Exception):
        raise result
    return result


def on_several_machines() -> bool:
    """If so, the other ranks may not see the main rank's files."""
    ranks = os.environ.get("WORLD_SIZE", "1")
    return ranks != os.environ.get("LOCAL_WORLD_SIZE", ranks)
