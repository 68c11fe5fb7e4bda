"""Checks options with pydantic, whether they come from YAML, from Python or from flags."""

import inspect
from collections.abc import Mapping
from functools import cache
from typing import Any, Self, get_args, get_type_hints

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    create_model,
    field_validator,
)

from .errors import InputError, unknown


class RawFlag(str):
    """A value as typed on the command line. Its type depends on its key."""


def read_flag(value: Any, annotation: Any) -> Any:
    """Convert a `RawFlag` to the type that its key has. Any other value stays as it is."""
    if isinstance(value, dict):
        return {key: read_flag(item, Any) for key, item in value.items()}
    if not isinstance(value, RawFlag):
        return value
    types = set(get_args(annotation)) - {type(None)} or {annotation}
    is_collection = types != {str} and value.startswith(("[", "{"))
    is_switch = bool in types and value.lower() in ("true", "false")
    if str in types and not (is_collection or is_switch or value == "null"):
        return str(value)  # A path or a column name stays as typed, even `2024` or `no`.
    try:
        return yaml.safe_load(str(value))
    except yaml.YAMLError:
        raise ValueError("it is not valid YAML") from None


class Options(BaseModel):
    """A set of keys with types and defaults."""

    model_config = ConfigDict(
        arbitrary_types_allowed=True, allow_inf_nan=False, protected_namespaces=()
    )

    @field_validator("*", mode="before")
    @classmethod
    def _flags_take_their_type(cls, value: Any, info: ValidationInfo) -> Any:
        return read_flag(value, cls.model_fields[str(info.field_name)].annotation)

    @classmethod
    def parse(cls, given: Mapping[str, Any], section: str) -> Self:
        """Checks `given`. An error names its key as `section.key`."""
        for key in given:
            if key not in cls.model_fields:
                raise unknown(f"{section} key", key, cls.model_fields)
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            key, reason = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
            reason = reason.removesuffix(".")
            raise InputError(f"{section}.{key} cannot be {given[key]!r}: {reason}.") from None

    def given(self) -> dict[str, Any]:
        """The keys that were set, as opposed to left at their defaults."""
        return {key: value for key, value in self if key in self.model_fields_set}


@cache
def options_of(target: type[Any]) -> type[Options]:
    """The options that a class's constructor takes, such as a pooling's."""
    annotated = target if hasattr(target, "__dataclass_fields__") else target.__init__
    hints = get_type_hints(annotated, include_extras=True)
    names = inspect.signature(target).parameters
    fields: dict[str, Any] = {name: (hints.get(name, Any), None) for name in names}
    return create_model(target.__name__, __base__=Options, **fields)
