"""The `rationale-classification` pipeline of transformers."""

from pathlib import Path
from typing import Any

from transformers import Pipeline, PreTrainedModel

from ..errors import InputError
from ..explainer import Explainer, check_options
from ..storage.loading import check_tokenizer
from .engine import engine_of
from .loading import text_encoder_of

TASK = "rationale-classification"


class RationalePipeline(Pipeline):
    """A string gives one record. A list, a Series or a table gives one for each row.

    An item is a string, a list of sentences, or a dict with the model's text columns, perhaps an
    `id`, and a `query` if the model takes questions. The options are `top_k`, `all_sentences`,
    `unselected` and `min_score`, as in `hier_select.predict`. It is thread-safe.
    """

    _load_processor = _load_image_processor = _load_feature_extractor = False
    _load_video_processor = False
    _load_tokenizer = True

    def __init__(self, model: PreTrainedModel, *args: Any, **kwargs: Any) -> None:
        if model.config.model_type != "hier_select":
            raise InputError(f"{TASK} needs a document model trained by hier_select.")
        if model.config.encoder == "ngrams" and not model.config.has_pretrained_layers:
            kwargs["device"] = "cpu"  # numpy runs this model, and would copy it back on each call.
        super().__init__(model, *args, **kwargs)
        check_tokenizer(self.model.config, text_encoder_of(self.tokenizer))

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], ...]:
        return {}, check_options(options), {}

    def explainer(self, **options: Any) -> Explainer:
        encoder = self.tokenizer.text_encoder
        return Explainer(self.model.config, engine_of(self.model), encoder, **options)

    def __call__(self, inputs: Any, **options: Any) -> Any:
        return self._forward(inputs, **self._forward_params | check_options(options))

    def _forward(self, input_tensors: Any, **options: Any) -> Any:
        return self.explainer(**options)(input_tensors)

    def save_pretrained(self, save_directory: str | Path, **kwargs: Any) -> None:
        """The inherited method would copy this module into the folder, which holds no code."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.tokenizer.save_pretrained(save_directory)

    # The explainer tokenises and builds the records, so these two steps have nothing to do.

    def preprocess(self, input_: Any, **options: Any) -> Any:
        return input_

    def postprocess(self, model_outputs: Any, **options: Any) -> Any:
        return model_outputs
