"""Loads a saved model. An n-gram model loads without torch or transformers."""

import os
from typing import TYPE_CHECKING, Any

from .errors import InputError
from .explainer import Explainer, check_options
from .linear.model import NgramModel, load_without_torch
from .storage.loading import saved_config

if TYPE_CHECKING:
    from .neural.pipeline import RationalePipeline

BAG_MODEL_TYPE = "hier_select_bags"


class NgramPipeline:
    """An n-gram model that is called like the `rationale-classification` pipeline.

    The first use of any other attribute of that pipeline, such as `.model` or `.tokenizer`, builds
    it. From then on it makes the predictions too, so that changes to `.model` take effect.
    """

    def __init__(self, ngrams: NgramModel) -> None:
        self._ngrams = ngrams
        self._pipeline: RationalePipeline | None = None

    def explainer(self, **options: Any) -> Explainer:
        if self._pipeline is not None:
            return self._pipeline.explainer(**options)
        model = self._ngrams
        return Explainer(model.config, model.engine, model.encoder, **options)

    def __call__(self, inputs: Any, **options: Any) -> Any:
        return self.explainer(**check_options(options))(inputs)

    def predict(self, X: Any) -> Any:
        return self(X)

    transform = predict

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pickle and notebooks probe for such names.
            raise AttributeError(name)
        if self._pipeline is None:
            from .neural.ngram_conversion import to_torch

            self._pipeline = torch_pipeline(*to_torch(self._ngrams), "cpu")
        return getattr(self._pipeline, name)


def _default_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def torch_pipeline(model: object, tokenizer: object, device: object) -> "RationalePipeline":
    from .neural.pipeline import TASK, RationalePipeline

    return RationalePipeline(model, tokenizer, device=device, task=TASK)


def load_document_model(name: str, device: object = None) -> "NgramPipeline | RationalePipeline":
    if ngrams := load_without_torch(name, saved_config(name)):
        return NgramPipeline(ngrams)
    from .neural.loading import load

    return torch_pipeline(*load(name), device or _default_device())


def is_bag_model(model: object) -> bool:
    """It does not import `BagModel`, which would import torch."""
    config = None if isinstance(model, NgramPipeline) else getattr(model, "config", None)
    return getattr(config, "model_type", None) == BAG_MODEL_TYPE


def load(model: Any, device: object = None) -> Any:
    """Loads a saved model once, for many calls.

    A document model comes as its `rationale-classification` pipeline, which has `.model` and
    `.tokenizer`. A bag model comes as itself. Both have `.predict(data)`.

    Args:
        model: A model folder, a checkpoint or a Hub id.
        device: Such as "cpu" or "cuda". By default, a CUDA device if there is one. An n-gram
            model always runs on the CPU.

    Example:
        model = hier_select.load("out/reviews")
        record = model("The soup was awful.")
    """
    if hasattr(type(model), "explainer") or is_bag_model(model):
        return model
    if not isinstance(model, str | os.PathLike):
        raise InputError("A model is a folder, a Hub id, or what hier_select.load returned.")
    name = os.fspath(model)
    if saved_config(name).get("model_type") != BAG_MODEL_TYPE:
        return load_document_model(name, device)
    from .bags.modeling import BagModel

    return BagModel.load(name).to(device or _default_device())
