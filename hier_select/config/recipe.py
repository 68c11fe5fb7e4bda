"""Reads a recipe's three sections from YAML or a dict, and overrides their keys with flags."""

import copy
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError, missing_file, unknown

SECTIONS = ("data", "model", "training")
RecipeSource = str | os.PathLike[str] | Mapping[str, Any] | None


def read_sections(source: RecipeSource, flags: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """`flags` has dotted keys, such as `model.sentence_pooling.k`."""
    given: Any = source
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if not path.is_file():
            raise missing_file(path)
        try:
            given = yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not plain YAML: {error}") from None
    if not isinstance(given or {}, Mapping):
        raise InputError(f"A recipe is a mapping with the sections {', '.join(SECTIONS)}.")
    recipe: dict[str, Any] = {section: {} for section in SECTIONS}
    for section, keys in (given or {}).items():
        if section not in SECTIONS:
            raise unknown("recipe section", section, SECTIONS)
        if not isinstance(keys or {}, Mapping):
            raise InputError(f"The recipe's {section} section must hold keys and values.")
        recipe[section] = copy.deepcopy(dict(keys or {}))
    for name, value in (flags or {}).items():
        _set_flag(recipe, name, value)
    for keys in recipe.values():
        for key, value in keys.items():
            if isinstance(value, os.PathLike):
                keys[key] = os.fspath(value)
            elif isinstance(value, list):
                keys[key] = [os.fspath(x) if isinstance(x, os.PathLike) else x for x in value]
    return recipe


def _set_flag(recipe: dict[str, Any], name: str, value: Any) -> None:
    section, _, key = name.partition(".")
    if section not in SECTIONS:
        raise unknown("recipe section", section, SECTIONS)
    key, _, option = key.partition(".")
    if option:
        options = recipe[section].get(key) or {}
        options = {"name": str(options)} if isinstance(options, str) else options
        if not isinstance(options, dict):
            raise InputError(f"{section}.{key} has no options, so --{name} means nothing.")
        # One pooling's options mean nothing to another.
        renamed = option == "name" and options.get("name", value) != value
        value = {**({} if renamed else options), option: value}
    recipe[section][key] = value
