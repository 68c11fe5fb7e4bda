"""The base of both configs: the format version, and the task with its labels."""

import dataclasses
from typing import TYPE_CHECKING, Any

from transformers import PreTrainedConfig

from ..errors import InputError, unknown
from ..tasks import TASKS, Task

FORMAT_VERSION = 2


class Config(PreTrainedConfig):
    format_version: int = FORMAT_VERSION
    task: str = "classification"
    label_values: list[Any] | None = None  # the user's own values; id2label holds their names
    thresholds: list[float] | None = None
    always_one_label: bool = False
    one_hot: bool = False
    pad_token_id: int | None = None
    if TYPE_CHECKING:
        id2label: Any
        label2id: Any

    def __post_init__(self, **kwargs: Any) -> None:
        if not isinstance(self.format_version, int) or self.format_version > FORMAT_VERSION:
            raise InputError(
                f"This model has format {self.format_version}, and this hier_select reads up to "
                f"format {FORMAT_VERSION}. Upgrade hier_select."
            )
        # Each format only adds keys, whose defaults give what the older formats did.
        self.format_version = FORMAT_VERSION
        # transformers keeps any keyword. A saved file may hold some of its own; a caller may not.
        if self.transformers_version is None:
            names = [field.name for field in dataclasses.fields(self)]
            for key in kwargs:
                if not hasattr(type(self), key) and not key.startswith(("_", "attn_")):
                    raise unknown("configuration key", key, names)
        if self.label_values is not None and "num_labels" not in kwargs:
            self.id2label = self.id2label or dict(enumerate(map(str, self.label_values)))
            self.label2id = self.label2id or {name: int(i) for i, name in self.id2label.items()}
        self.problem_type = self.task_class.problem_type
        super().__post_init__(**kwargs)

    @property
    def task_class(self) -> type[Task]:
        return TASKS[self.task]

    @property
    def labels(self) -> Task:
        """The task, with this model's label values and thresholds."""
        names = [self.id2label[i] for i in range(self.num_labels)]
        own = self.label_values or []
        values = own if list(map(str, own)) == names else names
        return self.task_class(values, self.thresholds, self.always_one_label, self.one_hot)

    def set_label_values(self, values: list[Any]) -> None:
        self.label_values = values
        self.id2label = dict(enumerate(map(str, values)))
        self.label2id = {name: number for number, name in self.id2label.items()}
