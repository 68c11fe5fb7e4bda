"""What a project remembers of the command line: its data, its first model, and recipe keys."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import InputError, listing
from ..options import RawFlag
from ..recipe import Recipe, read_sections

# The first list of keys says how the data is read, and a saved model has the same ones.
COLUMN_KEYS = ("text_column", "file_column", "label_column", "label_separator", "query_column")
_DATA_KEYS = (
    *COLUMN_KEYS,
    *("rationale_column", "group_column", "task", "labels", "encoding", "backslash_escapes"),
    *("language", "unit", "name", "revision", "data_dir"),
)
FLAGS = (
    *(f"data.{key}" for key in _DATA_KEYS),
    *("model.sentence_embeddings", "model.sentence_pooling.k"),
)
NO_ENCODER = "none"  # As `model.sentence_embeddings`, it keeps the model to words alone.


def _absolute(name: str) -> str:
    """The project may be opened from another folder next time. A Hub id stays as it is."""
    return os.path.abspath(name) if os.path.exists(name) else name


@dataclass(frozen=True)
class Settings:
    """Its fields are stored under their own names."""

    data: str | None = None
    model: str | None = None  # It answers until the project has a better one.
    questions: Sequence[str] = ()  # They are asked of every document.
    data_keys: Mapping[str, Any] = field(default_factory=dict)
    model_keys: Mapping[str, Any] = field(default_factory=dict)

    def updated(
        self,
        data: str | None,
        model: str | None,
        questions: Sequence[str],
        flags: Mapping[str, str],
    ) -> "Settings":
        """What is given now replaces what was given before. Questions are only added."""
        if others := flags.keys() - set(FLAGS):
            raise InputError(f"review takes no --{min(others)}. It takes: {listing(FLAGS, 30)}.")
        sections = read_sections(None, {key: RawFlag(value) for key, value in flags.items()})
        given = Recipe.parse(sections)
        model_keys = given.model.given()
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
            {**self.data_keys, **given.data.given()},
            {**self.model_keys, **model_keys},
        )

    def with_data_keys(self, **keys: object) -> "Settings":
        return replace(self, data_keys={**self.data_keys, **keys})

    @property
    def has_questions(self) -> bool:
        return bool(self.questions or self.data_keys.get("query_column"))

    @property
    def allows_encoder(self) -> bool:
        return self.model_keys.get("sentence_embeddings") != NO_ENCODER

    def recipe(self, **data_keys: object) -> Recipe:
        """Naming the column of evidence makes a fit learn from it."""
        data = {"path": self.data, "rationale_column": "rationales", **self.data_keys, **data_keys}
        if self.questions:
            data["query_column"] = data.get("query_column") or "query"
        model = {key: value for key, value in self.model_keys.items() if value != NO_ENCODER}
        model["encoder"] = "ngrams"
        return Recipe.parse({"data": data, "model": model, "training": {"disable_tqdm": True}})
