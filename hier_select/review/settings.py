"""What a project remembers of the command line: its data, its first model, and recipe keys."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..recipe import Recipe, read_sections
from ..runtime.decisions import as_list
from ..runtime.fields.spec import FieldSpec, parse_fields
from ..runtime.tables.rows import column_key
from ..utils.errors import InputError, listing
from ..utils.options import RawFlag
from .store import Store

# The first list of keys says how the data is read, and a saved model has the same ones.
COLUMN_KEYS = ("text_column", "file_column", "label_column", "label_separator", "query_column")
_DATA_KEYS = (
    *COLUMN_KEYS,
    *("rationale_column", "group_column", "task", "labels", "encoding", "backslash_escapes"),
    *("language", "unit", "ignore", "fields", "corrections", "name", "revision", "data_dir"),
)
FLAGS = (
    *(f"data.{key}" for key in _DATA_KEYS),
    *("model.sentence_embeddings", "model.sentence_pooling.k", "model.field_teacher"),
)
# A corrections file has these keys beside the fields.
_OWN_COLUMNS = {"id", "text", "label", "rationales", "answered", "model_labelled"}
NO_ENCODER = "none"  # As `model.sentence_embeddings`, it keeps the model to words alone.


def _absolute(name: str) -> str:
    """Return a path that holds from any folder. A Hub id stays as it is."""
    return os.path.abspath(name) if os.path.exists(name) else name


@dataclass(frozen=True)
class Settings:
    """A project's settings, which are stored under these names."""

    data: str | None = None
    model: str | None = None  # It answers until the project has a better one.
    questions: Sequence[str] = ()  # They are asked of every document.
    data_keys: Mapping[str, Any] = field(default_factory=dict)
    model_keys: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, store: Store) -> "Settings":
        return cls(**store.settings().get("settings", {}))

    def updated(
        self,
        data: str | None,
        model: str | None,
        questions: Sequence[str],
        flags: Mapping[str, str],
    ) -> "Settings":
        """Return the settings with what is given now. Questions are only ever added."""
        if others := flags.keys() - set(FLAGS):
            raise InputError(f"review takes no --{min(others)}. It takes: {listing(FLAGS, 30)}.")
        sections = read_sections(None, {key: RawFlag(value) for key, value in flags.items()})
        given = Recipe.parse(sections)
        data_keys, model_keys = given.data.given(), given.model.given()
        if "fields" in data_keys:  # Like labels, fields that were added in the page stay.
            data_keys["fields"] = {
                **(self.data_keys.get("fields") or {}),
                **(data_keys["fields"] or {}),
            }
        if "ignore" in data_keys:
            data_keys["ignore"] = list(
                dict.fromkeys([*self.ignore, *as_list(data_keys["ignore"] or [])])
            )
        if paths := data_keys.get("corrections"):
            data_keys["corrections"] = [_absolute(str(path)) for path in as_list(paths)]
        if name := flags.get("model.sentence_embeddings"):
            model_keys["sentence_embeddings"] = (
                NO_ENCODER if name == NO_ENCODER else _absolute(name)
            )
        if not all(question.strip() for question in questions):
            raise InputError("A --question is empty.")
        return Settings(
            _absolute(data) if data else self.data,
            _absolute(model) if model else self.model,
            list(dict.fromkeys([*self.questions, *questions])),
            {**self.data_keys, **data_keys},
            {**self.model_keys, **model_keys},
        )

    def with_data_keys(self, **keys: object) -> "Settings":
        return replace(self, data_keys={**self.data_keys, **keys})

    @cached_property
    def fields(self) -> list[FieldSpec]:
        return parse_fields(self.data_keys["fields"]) if self.data_keys.get("fields") else []

    def with_fields(self, fields: Sequence[FieldSpec]) -> "Settings":
        if fields and self.has_questions:
            raise InputError("A project cannot have both questions and fields.")
        if taken := {column_key(own.name) for own in fields} & _OWN_COLUMNS:
            raise InputError(f"A field cannot be named {min(taken)!r}. Choose another name.")
        if len({own.name for own in fields}) < len(fields):
            raise InputError(f"There is already a field named {fields[-1].name!r}.")
        given = {own.name: own.to_dict() for own in fields}
        if given:
            parse_fields(given)
        return self.with_data_keys(fields=given or None)

    @cached_property
    def language(self) -> str:
        """The language with its region, which settles dates such as 04/05/2022."""
        return self.recipe().data.language

    @property
    def ignore(self) -> list[str]:
        """The patterns of text that the model does not see."""
        return list(self.data_keys.get("ignore") or [])

    @property
    def corrections(self) -> list[str]:
        """The files whose labels override the data's."""
        return list(self.data_keys.get("corrections") or [])

    @property
    def has_questions(self) -> bool:
        return bool(self.questions or self.data_keys.get("query_column"))

    @property
    def allows_encoder(self) -> bool:
        return self.model_keys.get("sentence_embeddings") != NO_ENCODER

    def recipe(self, device: str | None = None, **data_keys: object) -> Recipe:
        """Return the recipe of a fit. It names a column of evidence, so the fit learns from it."""
        data = {"path": self.data, "rationale_column": "rationales", **self.data_keys, **data_keys}
        if self.questions:
            data["query_column"] = data.get("query_column") or "query"
        model = {key: value for key, value in self.model_keys.items() if value != NO_ENCODER}
        model["encoder"] = "ngrams"
        if not self.allows_encoder:
            model.setdefault("field_teacher", None)
        training = {"disable_tqdm": True} | ({"device": device} if device else {})
        return Recipe.parse({"data": data, "model": model, "training": training})
