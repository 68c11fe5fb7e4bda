"""The pooling interface and its registry."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

from torch import Tensor, nn

from ..utils.errors import InputError
from ..utils.options import options_of
from ..utils.registry import Class, Registry
from .ragged import Ragged

Spec = str | Mapping[str, Any]


class Pooled(NamedTuple):
    """The result of a pooling, for B bags with N instances in total.

    Example:
        Pooled(bags.weighted_sum(values, weights), weights, scores)
    """

    vectors: Tensor  # [B, D]
    weights: Tensor  # [N], summing to 1 in each bag; 0 where an instance is not selected
    scores: Tensor  # [N], higher for more important instances


class Pooling(nn.Module):
    """Reduces each bag's instances to one vector. See `register_pooling` for an example.

    Args:
        dim: The width of the keys. A subclass's further arguments are its recipe options.
    """

    selects: ClassVar[bool] = False
    """True if, in evaluation, the result is the mean of the instances with a weight above 0."""
    stackable: ClassVar[bool] = False
    """True if it runs under `torch.vmap` and keeps no statistics of the bags that it sees."""

    def __init__(self, dim: int) -> None:
        super().__init__()

    def forward(self, values: Tensor, bags: Ragged, keys: Tensor | None = None) -> Pooled:
        """Pools `values` [N, D], scoring instances by `keys` [N, dim], by default the values."""
        raise NotImplementedError

    def set_progress(self, epoch: int, step: int) -> None:
        """Called before each training step, for schedules. Both count from 0."""


POOLINGS: Registry[Pooling] = Registry("pooling")


def register_pooling(name: str) -> Callable[[Class], Class]:
    """Makes a `Pooling` subclass available to recipes and saved models.

    Args:
        name: The name that recipes use.

    Example:
        @hier_select.register_pooling("first")
        class First(Pooling):
            def forward(self, values, bags, keys=None):
                weights = (bags.position == 0).float()
                return Pooled(bags.weighted_sum(values, weights), weights, weights)
    """
    return POOLINGS.register(name)


def pooling_names() -> list[str]:
    """The registered poolings' names, sorted.

    Example:
        assert "dmis" in pooling_names()
    """
    return sorted(POOLINGS)


def resolve_pooling(spec: Spec, default: str = "dmis") -> dict[str, Any]:
    """Returns the name and every option, so that new defaults cannot affect saved models."""
    options = {"name": spec} if isinstance(spec, str) else dict(spec)
    name = str(options.pop("name", default))
    pooling: Any = POOLINGS[name]
    if "dim" in options:
        raise InputError("A pooling's dim is set by the model. Remove it.")
    parameters = list(inspect.signature(pooling).parameters.values())[1:]
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    return {"name": name, **defaults, **options_of(pooling).parse(options, name).given()}


def pooling_class(spec: Spec) -> type[Pooling]:
    return POOLINGS[resolve_pooling(spec)["name"]]


def build_pooling(spec: Spec, dim: int) -> Pooling:
    """Builds a registered pooling.

    Args:
        spec: Its name, or a mapping of `name` and options.
        dim: The width of the keys that it scores.

    Example:
        pooling = build_pooling({"name": "dmis", "k": 2}, dim=64)
    """
    options = resolve_pooling(spec)
    return POOLINGS[options.pop("name")](dim, **options)
