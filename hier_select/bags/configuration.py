"""The bag model's configuration."""

from dataclasses import field
from typing import Any

from ..errors import InputError, unknown
from ..nn.pooling import pooling_class, resolve_pooling
from ..pretrained import Config

ARCHITECTURES = ("mi_net", "instance", "ds", "rc", "bsn")


class HierSelectBagsConfig(Config):
    """Keys that a recipe also has are described in docs/bags.md."""

    model_type = "hier_select_bags"
    keys_to_ignore_at_inference = ["weights", "scores"]  # noqa: RUF012

    num_features: int = 1
    feature_names: list[str] | None = None
    bag_column: str = "bag"
    label_column: str = "label"
    architecture: str = "mi_net"
    pooling: Any = "dmis"
    hidden_sizes: list[int] = field(default_factory=lambda: [256, 128, 64])
    scaling: str = "standard"
    clip: float | None = None
    dropout: float = 0.5
    input_dropout: float = 0.0
    soft_loss: float = 0.0
    similarity: str = "mean"
    reference_lengths: list[int] | None = None  # of a similarity network's training bags

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.pooling = resolve_pooling(self.pooling)
        if self.architecture not in ARCHITECTURES:
            raise unknown("architecture", self.architecture, ARCHITECTURES)
        if self.architecture == "rc" and len(set(self.hidden_sizes)) > 1:
            raise InputError(
                "rc sums its layers, so model.hidden_sizes must be equal: [128, 128, 128]."
            )

    @property
    def faithful(self) -> bool:
        return self.architecture in ("mi_net", "instance") and pooling_class(self.pooling).selects
