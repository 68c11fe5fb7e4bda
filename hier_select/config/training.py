"""A whole document recipe."""

from dataclasses import dataclass
from typing import Any

from .documents import DataSettings, ModelSettings
from .run import RunSettings


def _run_settings(training: dict[str, Any], section: str) -> RunSettings:
    own = {key: value for key, value in training.items() if key in RunSettings.model_fields}
    return RunSettings.parse(own, section)


def _training_keys(given: dict[str, Any], section: str) -> dict[str, Any]:
    training = dict(given)
    if isinstance(training.get("resume_from_checkpoint"), bool):
        training["resume_from_checkpoint"] = str(training["resume_from_checkpoint"]).lower()
    checked = _run_settings(training, section).given()
    if checked.keys() == training.keys():
        return checked
    from .arguments import parse_arguments  # Only the other keys need transformers.

    return parse_arguments(training, section)


@dataclass
class Recipe:
    data: DataSettings
    model: ModelSettings
    # Only the keys that were given, since the defaults depend on the data and the encoder.
    training: dict[str, Any]

    @classmethod
    def parse(cls, sections: dict[str, Any]) -> "Recipe":
        model = ModelSettings.parse(sections["model"], "model")
        if model.selector_training:
            keys = _training_keys(model.selector_training, "model.selector_training")
            model.selector_training = {key: getattr(v, "value", v) for key, v in keys.items()}
        data = DataSettings.parse(sections["data"], "data")
        return cls(data, model, _training_keys(sections["training"], "training"))

    @property
    def run(self) -> RunSettings:
        return _run_settings(self.training, "training")

    @property
    def needs_trainer(self) -> bool:
        """Whether anything is trained by gradient descent. `model.encoder` must be settled."""
        model = self.model
        is_frozen = model.freeze_encoder and not self.data.query_column
        return model.encoder != "ngrams" or (bool(model.reader) and not is_frozen)

    @property
    def uses_gold(self) -> bool:
        """Whether training reads the evidence that people marked."""
        if self.model.encoder != "ngrams" or "rationale_loss" in self.model.model_fields_set:
            return self.model.rationale_loss > 0
        return "rationale_column" in self.data.model_fields_set or bool(self.data.query_column)
