"""The scikit-learn estimator for documents."""

import logging
import tempfile
from collections.abc import Collection, Iterator, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.utils.validation import check_is_fitted

from .data.columns import as_names
from .data.source import Source
from .data.tasks import Task
from .data.tasks.column import as_classes
from .data.tasks.estimator import TaskClassifier, numbered_labels
from .data.tasks.multi_label import Labels
from .migrations.models import estimator_state
from .model import Model, PredictOptions
from .output.records import Records
from .recipe import Recipe, RecipeSource, read_sections
from .runtime.examples import Example, example_batches, read_id
from .runtime.tables.rows import plain
from .training.specs import FitOptions, Spec, choose_spec, fit
from .training.train import splits_of
from .utils.errors import InputError, listing

logger = logging.getLogger(__name__)

_KEYS = {
    "encoder": "model.encoder",
    "vectors": "model.vectors",
    "sentence_embeddings": "model.sentence_embeddings",
    "strict": "model.strict",
    "k": "model.sentence_pooling.k",
    "class_weights": "model.class_weights",
    "text_column": "data.text_column",
    "language": "data.language",
    "learning_rate": "training.learning_rate",
    "num_train_epochs": "training.num_train_epochs",
    "seed": "training.seed",
}


@dataclass
class _SourceWithTargets(Source):
    """The rows of `X`, with the labels of `y` and perhaps the `groups` argument of `fit`."""

    labels: list[Any] = field(default_factory=list)
    groups: list[Any] | None = None

    def class_names(self, split: str) -> list[str]:
        """Declare the labels, which says that they are exact, as those of a `ClassLabel` are."""
        return sorted({str(label) for label in self.labels if label is not None})

    def examples(
        self, split: str, labelled: bool = False, *args: Any, amend: Any = None, **options: Any
    ) -> Iterator[Example]:
        rows = list(super().examples(split))
        for name, given in (("labels", self.labels), ("groups", self.groups)):
            if given is not None and len(given) != len(rows):
                raise InputError(f"There are {len(rows)} texts and {len(given)} {name}.")
        for number, row in enumerate(rows):
            if row.error:  # It has been logged, and `train` leaves it out too.
                continue
            group = row.group if self.groups is None else read_id(self.groups[number])
            row = row._replace(
                label=self.labels[number], group=None if group is None else str(group)
            )
            row = amend(row) if amend else row
            if row.label is not None or not labelled:
                yield row


def _is_missing(label: object) -> bool:
    return not isinstance(label, Collection) and plain(label) is None


def _is_label_sets(cells: list[Any]) -> bool:
    """Whether each row is a collection of labels, and not a row of a 0/1 matrix."""
    rows = [cell for cell in cells if isinstance(cell, Collection) and not isinstance(cell, str)]
    if not rows or any(isinstance(row, Set) for row in rows):
        return bool(rows)
    widths = {len(row) for row in rows}
    return len(widths) > 1 or (widths != {1} and any(x not in (0, 1) for r in rows for x in r))


def _read_targets(y: Any) -> tuple[np.ndarray, list[Any], str]:
    """Number the labels of `y`, whose rows may be sets of labels, or have no label."""
    if getattr(y, "ndim", 1) != 1:
        return numbered_labels(y)
    cells = list(y)
    given = [cell for cell in cells if not _is_missing(cell)]
    if _is_label_sets(given):
        rows = [[cell] if isinstance(cell, str) else cell for cell in given]
        binarizer = MultiLabelBinarizer().fit(rows)
        classes, task = binarizer.classes_, "multi_label"
        numbers = [np.flatnonzero(marks).tolist() for marks in binarizer.transform(rows)]
    else:
        classes, numbers, task = numbered_labels(given if len(given) < len(cells) else y)
    if missing := len(cells) - len(given):
        logger.warning("Rows of y that have no label: %d.", missing)
    pending = iter(numbers)
    return classes, [None if _is_missing(cell) else next(pending) for cell in cells], task


class DocumentClassifier(TaskClassifier):
    """Classifies texts, and explains its answers.

    `X` is a list or Series of texts, or a DataFrame. `y` holds one label a text or, for
    multi-label tasks, a set of labels or a row of 0/1 marks. None or NaN is a row without a
    label. After `fit`, `model_` is the Hugging Face model and
    `tokenizer_` its tokenizer.

    Args:
        recipe: A YAML file or a dict, for any key that has no parameter here.
        encoder, vectors, sentence_embeddings, strict, class_weights: The recipe's `model` keys.
            None keeps the recipe's value.
        k: How many sentences to select, or what share of them.
        text_column, language: The recipe's `data` keys.
        learning_rate, num_train_epochs, seed: The recipe's `training` keys.

    Example:
        classifier = hier_select.DocumentClassifier(k=2).fit(texts, labels)
        print(classifier.predict(new_texts), classifier.explain(new_texts)[0]["rationale"])
    """

    def __init__(
        self,
        recipe: RecipeSource = None,
        encoder: str | None = None,
        vectors: str | None = None,
        sentence_embeddings: str | None = None,
        strict: bool | None = None,
        k: float | None = None,
        class_weights: str | dict[Any, float] | None = None,
        text_column: str | list[str] | None = None,
        language: str | None = None,
        learning_rate: float | None = None,
        num_train_epochs: float | None = None,
        seed: int | None = None,
    ) -> None:
        self.recipe = recipe
        self.encoder = encoder
        self.vectors = vectors
        self.sentence_embeddings = sentence_embeddings
        self.strict = strict
        self.k = k
        self.class_weights = class_weights
        self.text_column = text_column
        self.language = language
        self.learning_rate = learning_rate
        self.num_train_epochs = num_train_epochs
        self.seed = seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        tags.classifier_tags.multi_label = True
        return tags

    def _spec(self, task: str, folder: str) -> Spec:
        given = {key: getattr(self, name) for name, key in _KEYS.items()}
        flags = {key: v.item() if isinstance(v, np.generic) else v for key, v in given.items()}
        flags = {key: value for key, value in flags.items() if value is not None}
        flags |= {"training.output_dir": folder, "training.disable_tqdm": True}
        return choose_spec(Recipe.parse(read_sections(self.recipe, flags | {"data.task": task})))

    @staticmethod
    def _texts(X: Any, columns: list[str]) -> Any:
        """A table of one column, as `ColumnTransformer` gives, holds the texts by any name."""
        if isinstance(X, str):
            raise InputError("X holds one text for each row. Put a single text in a list.")
        one_column = getattr(X, "ndim", 1) == 2 and X.shape[1] == 1 and len(columns) == 1
        if not one_column:
            return X
        return X.iloc[:, 0] if hasattr(X, "iloc") else X[:, 0]

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Trains a model. Rows that share one of `groups` stay on one side of every cut."""
        classes, numbers, task = _read_targets(y)
        # Training reads a label such as "1" or 1.0 as the number 1, in `y` as in a correction.
        values = as_classes(classes.tolist())

        def label(own: list[int] | int | None) -> object:
            if isinstance(own, list):
                return Labels(values[number] for number in own)
            return None if own is None else values[own]

        labels = list(map(label, numbers))
        with tempfile.TemporaryDirectory() as folder:
            spec = self._spec(task, folder)
            recipe = spec.recipe
            texts = self._texts(X, as_names(recipe.data.text_column))
            columns = Source.for_training(recipe.data, texts, recipe.uses_gold).columns
            columns = replace(columns, label="", group=columns.group if groups is None else None)
            own_groups = None if groups is None else list(groups)
            source = _SourceWithTargets(texts, columns, labels=labels, groups=own_groups)
            splits = splits_of(recipe, source, recipe.run.seed, Path(folder))
            model = fit(spec, splits, options=FitOptions(scratch=Path(folder))).model
        learnt = model.config.labels.values
        if unknown := [value for value in learnt if value not in values]:
            raise InputError(f"The corrections have labels that y lacks: {listing(unknown, 10)}.")
        self.classes_ = classes
        self._outputs = [values.index(value) for value in learnt]  # A label without rows has none.
        model.config.set_label_values(classes[self._outputs].tolist())
        vars(model.parts).pop("engine", None)  # A cached engine has the labels as they were read.
        self._model = Model(model.parts)
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the labelled rows that are wholly right."""
        classes, numbers, _ = _read_targets(y)
        found = [set(self.classes_[own > 0]) if np.ndim(own) else own for own in self.predict(X)]
        rows = [row for row, own in enumerate(numbers) if own is not None]
        wanted = (
            set(classes[n]) if isinstance(n, list) else classes[n] for n in numbers if n is not None
        )
        is_right = [found[row] == label for row, label in zip(rows, wanted, strict=True)]
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(np.average(is_right, weights=weights))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(estimator_state(state))

    @property
    def model_(self) -> Any:
        return self._model.model

    @property
    def tokenizer_(self) -> Any:
        return self._model.tokenizer

    @property
    def _task(self) -> Task:
        return self._model.config.labels

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        model = self._model.with_options()
        texts = self._texts(X, model.config.text_column)
        batches = example_batches(Source.for_model(model.config, texts).examples("all"))
        logits = [result.logits for batch in batches for result in model.run(batch)]
        return np.array(logits).reshape(-1, len(model.task.values))

    def explain(self, X: Any, **options: Unpack[PredictOptions]) -> Records:
        """Return each row's record. The options are those of `Model.predict`."""
        check_is_fitted(self)
        return self._model.predict(self._texts(X, self._model.config.text_column), **options)
