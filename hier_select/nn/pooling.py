"""The pooling interface and its registry."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

from torch import Tensor, nn

from ..errors import InputError, unknown
from ..options import checked
from .ragged import Ragged

Spec = str | Mapping[str, Any]


class Pooled(NamedTuple):
    vectors: Tensor  # [B, D]
    weights: Tensor  # [N], summing to 1 in each bag; 0 where an instance is not selected
    scores: Tensor  # [N], higher for more important instances


class Pooling(nn.Module):
    """Reduces each bag's instances to one vector. `dim` is the width of the keys."""

    selects: ClassVar[bool] = False
    """In evaluation the result is the mean of the instances whose weight is above 0."""
    stackable: ClassVar[bool] = False
    """It runs under `torch.vmap` and keeps no statistics of the bags that it sees."""

    def __init__(self, dim: int) -> None:
        super().__init__()

    def forward(self, values: Tensor, bags: Ragged, keys: Tensor | None = None) -> Pooled:
        """Pools `values` [N, D], scoring instances by `keys` [N, dim], by default the values."""
        raise NotImplementedError

    def set_progress(self, epoch: int, step: int) -> None:
        """Called before each training step, for schedules. Both count from 0."""


_POOLINGS: dict[str, type[Pooling]] = {}
_Class = TypeVar("_Class", bound=type[Pooling])


def register_pooling(name: str) -> Callable[[_Class], _Class]:
    """Makes a `Pooling` subclass available to recipes and saved models under `name`."""

    def register(cls: _Class) -> _Class:
        if name in _POOLINGS:
            raise ValueError(f"A pooling named {name!r} is already registered.")
        _POOLINGS[name] = cls
        return cls

    return register


def pooling_names() -> list[str]:
    return sorted(_POOLINGS)


def resolve_pooling(spec: Spec, default: str = "dmis") -> dict[str, Any]:
    """The name with every option spelt out, so a saved model outlives changed defaults."""
    options = {"name": spec} if isinstance(spec, str) else dict(spec)
    name = str(options.pop("name", default))
    if name not in _POOLINGS:
        raise unknown("pooling", name, pooling_names())
    if "dim" in options:
        raise InputError("A pooling's dim is set by the model. Remove it.")
    parameters = list(inspect.signature(_POOLINGS[name]).parameters.values())[1:]
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    return {"name": name, **defaults, **checked(_POOLINGS[name], options, name)}


def pooling_class(spec: Spec) -> type[Pooling]:
    return _POOLINGS[resolve_pooling(spec)["name"]]


def build_pooling(spec: Spec, dim: int) -> Pooling:
    """`spec` is a registered name, or a mapping of `name` and options."""
    options = resolve_pooling(spec)
    return _POOLINGS[options.pop("name")](dim, **options)
