"""Turns the loaded models and the estimators in earlier releases' pickles into today's."""

from typing import Any

from ..frozen_encoder import FrozenEncoder
from ..model import Model, load


class NgramPipeline:
    """What `load` returned for an n-gram model of format 3. It becomes a `Model`."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        pipeline = state["_pipeline"]
        parts = pipeline.as_model().parts if pipeline else state["_ngrams"]
        if not pipeline and parts.embedder:  # It is a torch module.
            module, config = parts.embedder, parts.config
            weights = {name: w.numpy(force=True) for name, w in module.state_dict().items()}
            parts.embedder = FrozenEncoder(config.backbone, module.pooler, weights, module.width)
        vars(self).update(vars(Model(parts)))
        self.__class__ = Model  # type: ignore[assignment]


def estimator_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return a pickled `DocumentClassifier`'s attributes, with its model as a `Model`."""
    if "model_" in state:  # Format 2
        from ..neural.engine import TorchModel

        state["_model"] = Model(TorchModel(state.pop("model_"), state.pop("tokenizer_")))
    elif "_pipeline" in state:  # Format 3
        state["_model"] = load(state.pop("_pipeline"))
    return state
