"""The scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..data.tasks import Task
from ..data.tasks.classification import Classification
from ..data.tasks.estimator import TaskClassifier, numbered_labels
from .bagset import BagSet
from .fitting import build_config, fit
from .recipe import BagModelSettings, BagRecipe


class BagClassifier(TaskClassifier):
    """Classifies bags of feature vectors.

    `X` is a list of arrays, each instances × features. `y` holds one label a bag or, for
    multi-label tasks, a row of 0/1 marks. The fitted Hugging Face model is `model_`.

    Args:
        Each parameter is the `model` or `training` key of that name in a bag recipe. None is the
        recipe's default.

    Example:
        scores = cross_val_score(BagClassifier(pooling="attention"), bags, labels, cv=5)
    """

    def __init__(
        self,
        architecture: str | None = None,
        pooling: str | dict[str, Any] | list[Any] | None = None,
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
        ensemble: int | None = None,
        class_weights: str | dict[Any, float] | None = None,
    ) -> None:
        self.architecture = architecture
        self.pooling = pooling
        self.hidden_sizes = hidden_sizes
        self.scaling = scaling
        self.clip = clip
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.soft_loss = soft_loss
        self.similarity = similarity
        self.num_train_epochs = num_train_epochs
        self.per_device_train_batch_size = per_device_train_batch_size
        self.optim = optim
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.seed = seed
        self.ensemble = ensemble
        self.class_weights = class_weights

    def fit(self, X: Any, y: Any) -> Self:
        given = {key: value for key, value in self.get_params().items() if value is not None}
        model = {key: given.pop(key) for key in BagModelSettings.model_fields if key in given}
        self.classes_, labels, _ = numbered_labels(y)
        if isinstance(self.class_weights, dict):  # Training knows the classes by their numbers.
            weights = Classification(self.classes_.tolist()).class_weights(self.class_weights, y)
            model["class_weights"] = dict(enumerate(weights or []))
        recipe = BagRecipe.parse({"model": model, "training": given})
        bags = BagSet.of(X, labels)
        config = build_config(recipe, bags)
        # The outputs follow `classes_`, even for a label that no training bag has.
        config.set_label_values(list(range(len(self.classes_))))
        (self.model_,) = fit(config, bags, recipe.training)
        self.model_.config.set_label_values(self.classes_.tolist())
        self.n_features_in_ = bags.width
        return self

    def _logits(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return np.stack([output[0] for output in self.model_.outputs(BagSet.from_any(X))])

    @property
    def _task(self) -> Task:
        return self.model_.config.labels
