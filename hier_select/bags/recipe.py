"""The keys of a bag recipe, with their defaults. docs/bags.md describes each."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from ..nn.pooling import resolve_pooling
from ..recipe import Seed, Share
from ..utils.options import Options

PoolingSpec = str | dict[str, Any]
VALIDATION_SHARE = 0.1  # the default when early stopping is set


def resolve_bag_pooling(spec: PoolingSpec | list[PoolingSpec]) -> Any:
    """Fills in a pooling's defaults. For bags `k` is 1, as one instance makes a bag positive."""
    if isinstance(spec, list):
        resolved = [resolve_bag_pooling(one) for one in spec]
        return resolved if len(resolved) > 1 else resolved[0]
    given = {"name": spec} if isinstance(spec, str) else spec
    default = {"k": 1} if given.get("name", "dmis") == "dmis" else {}
    return resolve_pooling(default | given)


class BagDataSettings(Options):
    """The `data` keys of a bag recipe."""

    path: str | None = None
    features_dir: str | None = None
    bag_column: str = "bag"
    label_column: str = "label"
    label_separator: str | None = None
    instance_label_column: str | None = None
    feature_columns: list[str] | None = None
    group_column: str | None = None
    task: str | None = None
    validation_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    encoding: str = "utf-8"


class BagModelSettings(Options):
    """The `model` keys of a bag recipe."""

    architecture: str = "mi_net"
    pooling: PoolingSpec | Annotated[list[PoolingSpec], Field(min_length=1)] = "dmis"
    ensemble: PositiveInt = 1
    hidden_sizes: Annotated[list[PositiveInt], Field(min_length=1)] = Field(default=[256, 128, 64])
    scaling: Literal["standard", "global", "none"] = "standard"
    clip: PositiveFloat | None = None
    dropout: Share = 0.5
    input_dropout: Share = 0.0
    soft_loss: NonNegativeFloat = 0.2
    similarity: Literal["max", "mean", "min"] = "mean"
    class_weights: Literal["balanced"] | dict[str | int, NonNegativeFloat] | None = None


class BagTrainingSettings(Options):
    """The settings of the bag training loop, named as in `TrainingArguments` where possible."""

    output_dir: str = "out/bags"
    overwrite_output_dir: bool = False
    resume_from_checkpoint: bool = False
    num_train_epochs: PositiveInt | None = None
    early_stopping_patience: PositiveInt | None = None
    similarity_epochs: PositiveInt = 10
    per_device_train_batch_size: PositiveInt = 32
    max_instances_per_step: PositiveInt | None = None
    weight_init: Literal["glorot"] | None = None
    optim: Literal["adamw_torch", "sgd", "mi_net_sgd"] = "adamw_torch"
    learning_rate: PositiveFloat = 1e-3
    lr_scheduler_type: Literal["linear", "constant"] = "linear"
    weight_decay: NonNegativeFloat = 0.01
    max_grad_norm: PositiveFloat | None = None
    seed: Seed = 42
    folds: Annotated[int, Field(ge=2)] = 10
    repeats: PositiveInt = 1
    use_cpu: bool = False
    disable_tqdm: bool = False


@dataclass
class BagRecipe:
    """A bag recipe's three sections."""

    data: BagDataSettings
    model: BagModelSettings
    training: BagTrainingSettings

    @classmethod
    def parse(cls, sections: dict[str, Any]) -> "BagRecipe":
        data = BagDataSettings.parse(sections.get("data", {}), "data")
        model = BagModelSettings.parse(sections.get("model", {}), "model")
        model.pooling = resolve_bag_pooling(model.pooling)
        training = BagTrainingSettings.parse(sections.get("training", {}), "training")
        if training.early_stopping_patience and data.validation_share is None:
            data.validation_share = VALIDATION_SHARE
        return cls(data, model, training)

    def resolved(self) -> dict[str, Any]:
        """Returns a complete recipe that trains the same model again."""
        return {
            "data": self.data.model_dump(),
            "model": self.model.model_dump(),
            "training": self.training.model_dump(
                exclude={"overwrite_output_dir", "resume_from_checkpoint"}
            ),
        }
