"""Our transformers pipeline, and the registration of it and the models with the Auto classes."""

from pathlib import Path
from typing import Any

from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Pipeline,
    PreTrainedModel,
)
from transformers.pipelines import PIPELINE_REGISTRY

from .bags import kernel, networks  # noqa: F401  (they register)
from .bags.modeling import HierSelectForBagClassification
from .model import Model, call_options
from .neural.configuration import HierSelectConfig
from .neural.engine import TorchModel, text_encoder_of
from .neural.modeling import HierSelectForSequenceClassification
from .neural.tokenizer import HierSelectTokenizer
from .storage.loading import check_tokenizer
from .utils.errors import InputError
from .utils.processes import choose_device

TASK = "rationale-classification"


class RationalePipeline(Pipeline):
    """The `rationale-classification` pipeline, which is called as a `Model` is.

    A string gives one record. A list, a Series or a table gives one for each row. An item is a
    string, a list of sentences, or a dict with the model's text columns, perhaps an `id`, and a
    `query` if the model takes questions. The options are `top_k`, `all_sentences`, `unselected`
    and `min_score`. Threads can share one pipeline.
    """

    _load_processor = _load_image_processor = _load_feature_extractor = False
    _load_video_processor = False
    _load_tokenizer = True

    def __init__(self, model: PreTrainedModel, *args: Any, **kwargs: Any) -> None:
        if model.config.model_type != "hier_select":
            raise InputError(f"{TASK} needs a document model trained by hier_select.")
        if model.config.encoder == "ngrams" and not model.config.has_pretrained_layers:
            kwargs["device"] = "cpu"  # numpy runs this model, and would copy it back on each call.
        elif kwargs.get("device") is None and model.device.type == "cpu":
            kwargs["device"] = choose_device()
        super().__init__(model, *args, **kwargs)
        check_tokenizer(self.model.config, text_encoder_of(self.tokenizer))

    def as_model(self) -> Model:
        return Model(TorchModel(self.model, self.tokenizer))

    def _sanitize_parameters(self, **options: Any) -> tuple[Any, ...]:
        return {}, call_options(options), {}

    def __call__(self, inputs: Any, **options: Any) -> Any:
        return self._forward(inputs, **self._forward_params | call_options(options))

    def _forward(self, input_tensors: Any, **options: Any) -> Any:
        return self.as_model()(input_tensors, **options)

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        """Save the model and the tokenizer. The inherited method would copy our code too."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.tokenizer.save_pretrained(save_directory)

    # The model tokenises and builds the records, so these two steps have nothing to do.

    def preprocess(self, input_: Any, **options: Any) -> Any:
        return input_

    def postprocess(self, model_outputs: Any, **options: Any) -> Any:
        return model_outputs


for _model in (HierSelectForSequenceClassification, HierSelectForBagClassification):
    AutoConfig.register(_model.config_class.model_type, _model.config_class)
    AutoModel.register(_model.config_class, _model)
    AutoModelForSequenceClassification.register(_model.config_class, _model)
AutoTokenizer.register(HierSelectConfig, tokenizer_class=HierSelectTokenizer)
PIPELINE_REGISTRY.register_pipeline(
    TASK,
    pipeline_class=RationalePipeline,
    pt_model=AutoModelForSequenceClassification,
    type="text",
)
