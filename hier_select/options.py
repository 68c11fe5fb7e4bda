"""Checks typed or written options against the signature that will receive them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, get_args, get_type_hints

import yaml
from pydantic import ConfigDict, TypeAdapter, ValidationError

from .errors import InputError, unknown


class Typed(str):
    """A value from the command line, whose type only its key can tell."""


def _convert(value: Any, hint: Any) -> Any:
    if not isinstance(value, Typed):
        if isinstance(value, dict):
            return {key: _convert(item, Any) for key, item in value.items()}
        return value
    parsed = str(value)
    takes = set(get_args(hint)) - {type(None)} or {hint}
    # A path or a column name stays as typed, even if it reads as a number or as `no`.
    if str not in takes or value == "null" or (takes != {str} and value.startswith(("[", "{"))):
        parsed = yaml.safe_load(parsed)
    elif bool in takes and value.lower() in ("true", "false"):
        return value.lower() == "true"
    return parsed


def checked(target: Callable[..., Any], given: Mapping[str, Any], where: str) -> dict[str, Any]:
    """`given`, converted to the types that `target` declares. `where` prefixes keys in errors."""
    names = list(inspect.signature(target).parameters)
    is_record = hasattr(target, "__dataclass_fields__")
    owner = target if is_record else target.__init__
    plain, bounded = (get_type_hints(owner, include_extras=extras) for extras in (False, True))
    result = {}
    for key, value in given.items():
        if key not in names:
            raise unknown(f"{where} key", key, names)
        config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
        try:
            result[key] = TypeAdapter(bounded.get(key, Any), config=config).validate_python(
                _convert(value, plain.get(key, Any))
            )
        except (ValidationError, yaml.YAMLError) as error:
            problem = error.errors()[0]["msg"] if isinstance(error, ValidationError) else "Bad YAML"
            raise InputError(f"{where}.{key} cannot be {value!r}. {problem}.") from None
    return result
