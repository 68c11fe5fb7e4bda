"""The scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ..errors import InputError
from .bagset import BagSet
from .fitting import build_config, fit
from .settings import ModelSettings, Recipe


class BagClassifier(ClassifierMixin, BaseEstimator):
    """`X` is a list of arrays, each instances × features. `y` holds one label a bag or, for
    multi-label, a row of 0/1 marks.

    The parameters are a bag recipe's keys, and None is the recipe's default. The fitted
    Hugging Face model is `model_`.
    """

    def __init__(
        self,
        architecture: str | None = None,
        pooling: str | dict[str, Any] | None = None,
        hidden_sizes: list[int] | tuple[int, ...] | None = None,
        scaling: str | None = None,
        clip: float | None = None,
        dropout: float | None = None,
        input_dropout: float | None = None,
        soft_loss: float | None = None,
        similarity: str | None = None,
        num_train_epochs: int | None = None,
        per_device_train_batch_size: int | None = None,
        optim: str | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        seed: int | None = None,
    ) -> None:
        self.architecture, self.pooling, self.hidden_sizes = architecture, pooling, hidden_sizes
        self.scaling, self.dropout, self.input_dropout = scaling, dropout, input_dropout
        self.soft_loss, self.similarity = soft_loss, similarity
        self.num_train_epochs, self.optim, self.seed = num_train_epochs, optim, seed
        self.per_device_train_batch_size = per_device_train_batch_size
        self.learning_rate, self.weight_decay, self.clip = learning_rate, weight_decay, clip

    def fit(self, X: Any, y: Any) -> Self:
        given = {key: value for key, value in self.get_params().items() if value is not None}
        model = {key: given.pop(key) for key in ModelSettings.__dataclass_fields__ if key in given}
        recipe = Recipe.parse({"model": model, "training": given})
        targets = np.asarray(y)
        if targets.ndim == 2 and targets.shape[1] > 1:
            if not np.isin(targets, (0, 1)).all():
                raise InputError(
                    "Multi-label y is a matrix of 0 and 1, as MultiLabelBinarizer gives."
                )
            self.classes_ = np.arange(targets.shape[1])
            bags = BagSet.of(X, map(np.flatnonzero, targets))
        else:
            self.classes_, numbers = np.unique(targets.ravel(), return_inverse=True)
            bags = BagSet.of(X, numbers)
        config = build_config(recipe, bags)
        # The outputs follow `classes_`, even for a label that no training bag has.
        config.label_values = list(range(len(self.classes_)))
        config.num_labels = len(self.classes_)
        config.id2label = dict(enumerate(map(str, config.label_values)))
        (self.model_,) = fit(config, bags, recipe.training)
        self.model_.config.label_values = self.classes_.tolist()
        self.model_.config.id2label = dict(enumerate(map(str, self.classes_.tolist())))
        self.model_.config.label2id = {name: i for i, name in self.model_.config.id2label.items()}
        self.n_features_in_ = bags.width
        return self

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.stack([output[0] for output in self.model_.outputs(BagSet.of(X))])

    def predict_proba(self, X: Any) -> np.ndarray:
        logits = self._logits(X)
        return self.model_.config.labels.probabilities(logits)

    def predict(self, X: Any) -> np.ndarray:
        logits = self._logits(X)
        decided = self.model_.config.labels.decide(logits)
        return decided.astype(int) if decided.ndim == 2 else np.asarray(self.classes_[decided])
