"""The `rationale-classification` pipeline."""

from collections.abc import Mapping
from typing import Any

from transformers import Pipeline

from ..documents.data.source import Source
from ..documents.inference import check_tokenizer
from ..errors import InputError, memory_errors, unknown
from .explainer import Explainer

OPTIONS = ("top_k", "all_sentences", "unselected", "min_score")
MEMORY_ADVICE = "Split the longest documents, or use a device with more memory."


def pandas_index(data: Any) -> Any:
    return data.index if hasattr(data, "iloc") else None


class RationalePipeline(Pipeline):
    """A string gives one record. A list, a Series or a table gives one for each row.

    An item is a string, a list of sentences taken as given, or a dict with the model's text
    columns, perhaps an `id`, and a `query` if the model takes questions. The options are those of
    `hier_select.predict` that choose sentences:
    `top_k`, `all_sentences`, `unselected` and `min_score`. Threads may share one.
    """

    _load_processor = _load_image_processor = _load_feature_extractor = False
    _load_video_processor = False
    _load_tokenizer = True
    model: Any
    tokenizer: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.model.config.model_type != "hier_select":
            raise InputError(
                "rationale-classification needs a document model trained by hier_select."
            )
        check_tokenizer(self.model, self.tokenizer)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], ...]:
        options.pop("batch_size", None)  # Batches go by text length, since nothing is padded.
        for name in options:
            if name not in OPTIONS:
                raise unknown("pipeline option", name, OPTIONS)
        return {}, options, {}

    def explainer(self, **options: Any) -> Explainer:
        top_k = "all" if options.get("all_sentences") else options.get("top_k")
        return Explainer(self.model, self.tokenizer, top_k, options.get("min_score"))

    def preprocess(self, input_: Any, **options: Any) -> Any:
        return Source.for_model(self.model.config, input_).examples("all")

    def _forward(self, input_tensors: Any, **options: Any) -> Any:
        unselected, index = options.get("unselected", False), options.get("index")
        with memory_errors(MEMORY_ADVICE):
            return self.explainer(**options).explain(input_tensors, unselected, index)

    def postprocess(self, model_outputs: Any, **options: Any) -> Any:
        return model_outputs

    def __call__(self, inputs: Any, **options: Any) -> Any:
        options = {**self._forward_params, **self._sanitize_parameters(**options)[1]}
        single = inputs is None or isinstance(inputs, str | float | Mapping)
        examples = self.preprocess([inputs] if single else inputs)
        records = self._forward(examples, **options, index=pandas_index(inputs))
        return records[0] if single else records
