"""The `data` keys of a document recipe. docs/reference.md describes each."""

import re
from collections.abc import Collection, Mapping, Set
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from ..runtime.fields.spec import parse_fields
from ..runtime.text.ignore import check_pattern
from ..runtime.text.normalise import TEXT_RULES
from ..runtime.text.options import TextOptions
from ..utils.errors import MAX_LABELS
from ..utils.options import Options, RawFlag, read_flag
from .tasks import TASKS
from .tasks.base import label_name

Columns = str | Annotated[list[str], Field(min_length=1)]


class DataSettings(Options):
    """Where the rows are, and how to read them."""

    path: Columns | None = None
    name: str | None = None
    revision: str | None = None
    data_dir: str | None = None
    text_column: Columns = "text"
    file_column: str | None = None
    label_column: Columns = "label"
    labels: list[str | int] | dict[str | int, str | None] | None = None
    fields: dict[Any, Any] | None = None
    label_separator: str | None = None
    query_column: str | None = None
    rationale_column: str = "rationales"
    corrections: str | list[str] | None = None
    group_column: str | None = None
    task: str | None = None
    encoding: str = "utf-8"
    backslash_escapes: bool = False
    language: str = "en"
    unit: Literal["sentence", "line", "paragraph"] = "sentence"
    ignore: list[str] = []  # noqa: RUF012  (pydantic copies it.)
    validation_share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    max_train_samples: PositiveInt | None = None
    max_test_samples: PositiveInt | None = None

    @property
    def language_code(self) -> str:
        """The language without its region. sentencex would split any other spelling as English."""
        return self.language.partition("-")[0]

    def text_options(self, saved: TextOptions | None = None) -> TextOptions:
        """A new model's options. With a `saved` model's, keys that the recipe omits are kept."""
        keys = {"language", "unit", "backslash_escapes"}
        given = {key: getattr(self, key) for key in keys & self.model_fields_set}
        if "ignore" in self.model_fields_set:
            given["ignore"] = tuple(self.ignore)
        if "language" in given:
            given["language"] = self.language_code
        options = replace(saved or TextOptions(), **given)
        return replace(options, takes_query=bool(self.query_column), text_rules=TEXT_RULES)

    @field_validator("task")
    @classmethod
    def _known_task(cls, name: str | None) -> str | None:
        if name is not None and name not in TASKS:
            raise ValueError(f"the tasks are {', '.join(sorted(TASKS))}")
        return name

    @field_validator("labels", mode="before")
    @classmethod
    def _distinct_names(cls, given: object, info: ValidationInfo) -> object:
        names = cls._flags_take_their_type(given, info)  # Pydantic would call it after this.
        if names is None:
            return None
        if isinstance(names, str) or not isinstance(names, Collection):
            raise ValueError("give a list such as [Sports, Business], or names with descriptions")
        if any(isinstance(name, bool) for name in names):
            raise ValueError("YAML reads yes, no, on and off as booleans, so put them in quotes")
        spellings = {label_name(str(name)).casefold() for name in names} - {""}
        if not 0 < len(names) == len(spellings) <= MAX_LABELS:
            raise ValueError(
                f"give 1 to {MAX_LABELS:,} names, which differ in more than case or spaces"
            )
        ordered = sorted(names, key=str) if isinstance(names, Set) else list(names)
        tidy = [label_name(name) if isinstance(name, str) else name for name in ordered]
        return dict(zip(tidy, names.values(), strict=True)) if isinstance(names, Mapping) else tidy

    @field_validator("ignore", mode="before")
    @classmethod
    def _one_or_several(cls, given: object) -> object:
        """Take one pattern or a list. A flag is a list only if it has quotes, unlike `[0-9]+`."""
        if isinstance(given, RawFlag) and re.match(r"""\[\s*(['"].*['"])?\s*\]$""", given):
            return read_flag(given, Any)
        return [str(given)] if isinstance(given, str) else given or []

    @field_validator("ignore")
    @classmethod
    def _valid_patterns(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            check_pattern(pattern)
        return patterns

    @field_validator("fields")
    @classmethod
    def _valid_fields(cls, given: dict[Any, Any] | None) -> dict[str, Any] | None:
        return None if given is None else {own.name: own.to_dict() for own in parse_fields(given)}

    @field_validator("language", mode="before")
    @classmethod
    def _language_tag(cls, given: object) -> str:
        """Spell a language as `de` or `de-CH`. The region settles dates such as 04/05/2022."""
        if given is False:  # YAML reads Norwegian's `no` as false.
            return "no"
        match = re.fullmatch(r"([a-z]{2,3})([-_][a-z0-9]+)*", str(given).strip().lower())
        if match is None:
            raise ValueError("give the language's ISO 639 code, such as en or de")
        code, *others = re.split("[-_]", match[0])
        return "-".join([code, *(own.upper() if len(own) == 2 else own.title() for own in others)])
