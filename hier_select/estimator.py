"""The scikit-learn estimator for documents."""

import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from . import api
from .config.recipe import RecipeSource, read_sections
from .config.training import Recipe, build_arguments, training_values
from .documents.batching import example_batches
from .documents.data.columns import Columns, as_names
from .documents.data.source import Source
from .documents.training.factory import with_encoder
from .documents.training.run import fit, splits_of
from .errors import InputError
from .rationales.pipeline import RationalePipeline
from .tasks.targets import numbered_labels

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


class DocumentClassifier(ClassifierMixin, BaseEstimator):
    """Classifies texts, and explains its answers.

    `X` is a list or Series of texts, or a DataFrame. `y` holds one label a text or, for
    multi-label tasks, a row of 0/1 marks. After `fit`, `model_` is the Hugging Face model and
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

    def _recipe(self, task: str, folder: str) -> Recipe:
        given = {key: getattr(self, name) for name, key in _KEYS.items()}
        flags = {key: v.item() if isinstance(v, np.generic) else v for key, v in given.items()}
        flags = {key: value for key, value in flags.items() if value is not None}
        flags |= {"training.output_dir": folder, "training.disable_tqdm": True}
        flags |= {"data.label_column": "label", "data.label_separator": None, "data.task": task}
        recipe = with_encoder(Recipe.parse(read_sections(self.recipe, flags)))
        if isinstance(weights := recipe.model.class_weights, dict):  # Training sees numbers.
            numbers = {str(label): number for number, label in enumerate(self.classes_.tolist())}
            recipe.model.class_weights = {numbers.get(str(n), n): w for n, w in weights.items()}
        return recipe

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
        self.classes_, labels, task = numbered_labels(y)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            recipe = self._recipe(task, folder)
            columns, query = as_names(recipe.data.text_column), recipe.data.query_column
            source = Source(self._texts(X, columns), Columns(columns, query=query))
            documents = [example.document for example in source.examples("all", quiet=True)]
            if len(documents) != len(labels):
                raise InputError(f"There are {len(documents)} texts and {len(labels)} labels.")
            recipe.data.group_column = None if groups is None else "group"
            groups = [None] * len(labels) if groups is None else groups
            rows = [
                dict(zip(columns, document.cells, strict=False))
                | {"label": label, "group": group}
                | ({query: document.query} if query else {})
                for document, label, group in zip(documents, labels, groups, strict=True)
            ]
            arguments = build_arguments(training_values(recipe.training))
            splits = splits_of(recipe, rows, arguments.seed, Path(folder))
            fitted = fit(recipe, splits, arguments, Path(folder))
        self.model_, self.tokenizer_ = fitted.model.eval(), fitted.tokenizer
        # A label that no training row has gets no output.
        self._outputs = list(self.model_.config.labels.values)
        self.model_.config.set_label_values(self.classes_[self._outputs].tolist())
        return self

    def _pipeline(self) -> RationalePipeline:
        check_is_fitted(self)
        return RationalePipeline(self.model_, self.tokenizer_, device=self.model_.device)

    def _logits(self, X: Any) -> np.ndarray:
        explainer, config = self._pipeline().explainer(), self.model_.config
        examples = Source.for_model(config, self._texts(X, config.text_column)).examples("all")
        readings = (r for batch in example_batches(examples) for r in explainer.read(batch))
        return np.array([reading.logits for reading in readings]).reshape(-1, config.num_labels)

    def _by_class(self, values: np.ndarray) -> np.ndarray:
        table = np.zeros((len(values), len(self.classes_)), dtype=values.dtype)
        table[:, self._outputs] = values
        return table

    def predict_proba(self, X: Any) -> np.ndarray:
        """[rows, classes], in the order of `classes_`."""
        logits = self._logits(X)
        return self._by_class(self.model_.config.labels.probabilities(logits))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's label or, for a multi-label task, its 0/1 marks."""
        logits = self._logits(X)
        decided = self.model_.config.labels.decide(logits)
        if decided.ndim == 2:
            return self._by_class(decided.astype(int))
        return np.asarray(self.classes_[self._outputs][decided])

    def explain(self, X: Any, **options: Any) -> Any:
        """Each row's record. The options are `hier_select.predict`'s."""
        pipeline = self._pipeline()
        return api.predict(pipeline, self._texts(X, self.model_.config.text_column), **options)
