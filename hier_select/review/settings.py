"""What a project remembers of the command line: its data, its first model, and recipe keys."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import InputError, listing
from ..options import RawFlag
from ..recipe import Recipe, read_sections
from ..runtime.decisions import as_list
from .store import Store

# The first list of keys says how the data is read, and a saved model has the same ones.
COLUMN_KEYS = ("text_column", "file_column", "label_column", "label_separator", "query_column")
_DATA_KEYS = (
    *COLUMN_KEYS,
    *("rationale_column", "group_column", "task", "labels", "encoding", "backslash_escapes"),
    *("language", "unit", "corrections", "name", "revision", "data_dir"),
)
FLAGS = (
    *(f"data.{key}" for key in _DATA_KEYS),
    *("model.sentence_embeddings", "model.sentence_pooling.k"),
)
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
        training = {"disable_tqdm": True} | ({"device": device} if device else {})
        return Recipe.parse({"data": data, "model": model, "training": training})
