"""A registry of classes by name, for poolings, tasks, encoders, architectures and formats."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from .errors import InputError, unknown

Base = TypeVar("Base")
Class = TypeVar("Class", bound=type[Any])


class Registry(dict[str, type[Base]], Generic[Base]):
    """A dict in which a missing name raises `InputError`. `kind` names its contents in messages."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind

    def register(self, name: str) -> Callable[[Class], Class]:
        def add(cls: Class) -> Class:
            if name in self:
                raise ValueError(f"The {self.kind} {name!r} is already registered.")
            self[name] = cls
            return cls

        return add

    def __missing__(self, name: str) -> type[Base]:
        raise InputError(
            f"{unknown(self.kind, name, sorted(self))} If it is your own, import its module "
            "first, or give --import MODULE."
        )
