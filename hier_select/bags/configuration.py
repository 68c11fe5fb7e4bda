"""The bag model's configuration, and the registry of the architectures that it can name."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

from ..nn.pooling import pooling_class
from ..storage.model import Config
from ..utils.registry import Class, Registry
from .recipe import BagDataSettings, BagModelSettings, resolve_bag_pooling

ARCHITECTURES: Registry[Any] = Registry("architecture")
_DATA, _MODEL = BagDataSettings(), BagModelSettings()


def register_architecture(name: str) -> Callable[[Class], Class]:
    """Makes a `BagModel` subclass available as `model.architecture`.

    Args:
        name: The name that recipes and saved models use.

    Example:
        @register_architecture("first_layer")
        class FirstLayer(BagModel):
            def build(self):
                self.add_level(self.config.hidden_sizes[0])

            def classify(self, layers, bags, top_k):
                pooled = self.poolings[0](layers[0], bags)
                return Verdict(self.heads[0](pooled.vectors), pooled.weights, pooled.scores)
    """
    return ARCHITECTURES.register(name)


class HierSelectBagsConfig(Config):
    """The config of a bag model. docs/bags.md describes the keys that it shares with recipes."""

    model_type = "hier_select_bags"
    pipeline_tag = "other"
    unit_names = ("bag", "instances")
    keys_to_ignore_at_inference = ["weights", "scores"]  # noqa: RUF012

    num_features: int = 1
    feature_names: list[str] | None = None
    bag_column: str = _DATA.bag_column
    label_column: str = _DATA.label_column
    architecture: str = _MODEL.architecture
    pooling: Any = _MODEL.pooling
    ensemble: int = _MODEL.ensemble
    hidden_sizes: list[int] = field(default_factory=lambda: list(_MODEL.hidden_sizes))
    scaling: str = _MODEL.scaling
    clip: float | None = _MODEL.clip
    dropout: float = _MODEL.dropout
    input_dropout: float = _MODEL.input_dropout
    soft_loss: float = _MODEL.soft_loss
    similarity: str = _MODEL.similarity
    class_weights: Any = _MODEL.class_weights
    reference_lengths: list[int] | None = None  # sizes of the bags that bsn and kernel store

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.pooling = resolve_bag_pooling(self.pooling)
        ARCHITECTURES[self.architecture].check(self)

    @property
    def faithful(self) -> bool:
        if isinstance(self.pooling, list):
            return False
        can_be_faithful = ARCHITECTURES[self.architecture].can_be_faithful
        return bool(can_be_faithful and pooling_class(self.pooling).selects)

    @property
    def stackable(self) -> bool:
        """Whether several such models can train as one stack."""
        specs = self.pooling if isinstance(self.pooling, list) else [self.pooling]
        parts = [ARCHITECTURES[self.architecture], *map(pooling_class, specs)]
        return all(part.stackable for part in parts)
