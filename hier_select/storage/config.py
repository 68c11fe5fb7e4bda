"""The keys of config.json, as plain dataclasses that do not need transformers.

The Hugging Face config classes inherit these keys. An n-gram model uses `NgramConfig` instead,
so that it loads and trains without importing transformers.
"""

from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..data.tasks import TASKS, Task
from ..runtime.decisions import Label
from ..runtime.selection import CLEAR_EXCESS, LabelRule
from ..utils.errors import InputError

FORMAT_VERSION = 4


def window_of(config: dict[str, Any]) -> int:
    """A transformer's longest input, in tokens. RoBERTa-like models reserve two positions."""
    positions = config.get("max_position_embeddings") or config.get("n_positions") or 514
    return min(int(positions) - 2, 512)


@dataclass(kw_only=True, eq=False, repr=False)
class TaskConfig:
    """The keys that document models and bag models share."""

    format_version: int = FORMAT_VERSION
    task: str = "classification"
    label_values: list[Label] | None = None  # The user's own values. `id2label` has their names.
    thresholds: list[float] | None = None
    always_one_label: bool = False
    one_hot: bool = False
    pad_token_id: int | None = None
    if TYPE_CHECKING:
        id2label: dict[int, str] = field(default_factory=dict)
        label2id: dict[str, int] = field(default_factory=dict)
        name_or_path: str = ""
        model_type: ClassVar[str]
        pipeline_tag: ClassVar[str]

    def check_format(self) -> None:
        """Refuses a folder of a newer format than this release reads."""
        if not isinstance(self.format_version, int) or self.format_version > FORMAT_VERSION:
            raise InputError(
                f"This model has format {self.format_version}, and this hier_select reads up to "
                f"format {FORMAT_VERSION}. Upgrade hier_select."
            )
        # A newer format's keys have defaults that give what the older formats did.
        self.format_version = FORMAT_VERSION

    @property
    def task_class(self) -> type[Task]:
        return TASKS[self.task]

    @property
    def labels(self) -> Task:
        """The task, with this model's label values and thresholds."""
        names = [self.id2label[i] for i in range(len(self.id2label))]
        own = self.label_values or []
        values: list[Label] = own if list(map(str, own)) == names else list(names)
        return self.task_class(values, self.thresholds, self.always_one_label, self.one_hot)

    def set_label_values(self, values: list[Label]) -> None:
        self.label_values = values
        self.id2label = dict(enumerate(map(str, values)))
        self.label2id = {name: number for number, name in self.id2label.items()}


@dataclass(kw_only=True, eq=False, repr=False)
class DocumentConfig(TaskConfig):
    """The keys of every document model. docs/reference.md describes those that a recipe has."""

    model_type = "hier_select"
    pipeline_tag = "text-classification"
    unit_names = ("document", "sentences")

    encoder: str = "gru"
    text_rules: int = 1  # See runtime/text/normalise.py.
    vocab_size: int = 2
    unknown_id: int = 1
    num_ngrams: int = 0
    num_question_slots: int = 1  # The shared set of weights, and one for each fixed question.
    questions: list[str] | None = None  # The training questions, if they are a fixed list.
    freeze_encoder: bool = False
    logit_gain: float = 1.0  # Calibration sets it. It multiplies the outputs of every neural head.
    shortlist: int | None = None  # How many sentences an n-gram model's pretrained part reads.
    sentence_pooling: Any = "dmis"  # A pooling's name, or its name and options.
    faithful: bool | None = None
    strict: bool = False
    per_label: bool = False
    # Two rules of n-gram models, from format 4 on. With None, the best K sentences are selected.
    # One class: the selection's mean vote aims at this multiple of the document margin.
    guide_scale: float | None = None
    # Several labels: K is an upper bound. See `without_filler` in runtime/selection.py.
    label_rule: LabelRule | None = None
    clear_excess: float = CLEAR_EXCESS
    rationale_loss: float = 0.0
    class_weights: list[float] | None = None
    target_mean: float = 0.0
    target_scale: float = 1.0
    calibrated: bool = True  # It is false if there were too few labelled rows to calibrate on.
    # Pretrained models' configs are plain data, so they can name only a built-in architecture.
    backbone: dict[str, Any] | None = None
    reader: dict[str, Any] | None = None
    sentence_pooler: dict[str, Any] | None = None  # A frozen encoder's own pooling.
    # The number of special tokens before and after each sentence.
    wrapping: list[int] = field(default_factory=lambda: [0, 0])
    # How the training data was read, so that new data is read in the same way.
    language: str = "en"  # With any region. Scans are read in it.
    text_column: list[str] = field(default_factory=lambda: ["text"])
    file_column: str | None = None
    label_column: str | list[str] = "label"
    label_separator: str | None = None
    query_column: str | None = None
    rationale_column: str = "rationales"
    hub_data: dict[str, str] | None = None
    fields: dict[str, Any] | None = None  # With their weights. See runtime/fields/storage.py.
    training_rows: dict[str, Any] | None = None  # Their summaries. See data/training_rows.py.
    data_fingerprint: str | None = None
    tokenizer_fingerprint: str | None = None

    @property
    def has_pretrained_layers(self) -> bool:
        return bool(self.backbone or self.reader)

    @property
    def is_cascade(self) -> bool:
        """Whether a reader reads the selection as a whole, so that no sentence has a vote."""
        return bool(self.reader) and not self.shortlist

    @property
    def reader_windows(self) -> list[int]:
        """A cascade's special tokens before and after a window, and its room for other tokens."""
        assert self.reader is not None
        return [*self.wrapping, window_of(self.reader) - sum(self.wrapping)]

    def check_selection(self) -> None:
        """Refuses a way of selecting sentences that would break the guarantee."""
        k = self.sentence_pooling.get("k")
        if self.strict and isinstance(k, float):
            raise InputError(
                "A strict model needs a count of sentences, since deleting one changes a share. "
                "Set model.sentence_pooling.k to a whole number."
            )
        if self.strict and self.per_label and self.sentence_pooling["name"] == "adaptive":
            raise InputError(
                "With adaptive K, a label's count would depend on sentences outside the "
                "rationale. A strict multi-label model needs model.sentence_pooling dmis."
            )
        if self.shortlist and self.strict:
            raise InputError(
                "A model with a shortlist cannot be strict, since deleting a sentence lets "
                "another into the shortlist. Remove model.strict."
            )
        if self.is_cascade and self.encoder == "ngrams" and k is None:
            raise InputError("N-grams with model.reader need a fixed K, and not adaptive pooling.")
        if self.shortlist and not (isinstance(k, int) and k <= self.shortlist):
            raise InputError(
                "model.sentence_pooling.k must be a count, of at most model.shortlist."
            )


@dataclass(kw_only=True)
class NgramConfig(DocumentConfig):
    """An n-gram model's config. `AutoConfig` reads the same file as a `HierSelectConfig`."""

    encoder: str = "ngrams"
    faithful: bool | None = True
    id2label: dict[int, str] = field(default_factory=dict)
    label2id: dict[str, int] = field(default_factory=dict)
    name_or_path: str = ""

    def __post_init__(self) -> None:
        self.check_format()
        self.check_selection()
        if self.id2label:
            self.id2label = {int(number): name for number, name in self.id2label.items()}
        else:
            self.set_label_values(self.label_values or [])

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        """Reads a saved config, without the keys that only a neural encoder uses."""
        return cls(**{key.name: saved[key.name] for key in fields(cls) if key.name in saved})

    def to_dict(self) -> dict[str, Any]:
        """The contents of config.json."""
        keys = {key: value for key, value in asdict(self).items() if key != "name_or_path"}
        return keys | {
            "model_type": self.model_type,
            "architectures": ["HierSelectForSequenceClassification"],
            "problem_type": self.task_class.problem_type,
        }
