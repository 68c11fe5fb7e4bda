"""The `rationale-classification` pipeline."""

from collections.abc import Mapping
from typing import Any

from transformers import Pipeline

from ..documents.corpus import Example
from ..documents.inference import batches
from ..documents.sentences import Document
from ..errors import InputError, unknown
from ..tables import column_key, keyed
from .records import Explainer, Records

OPTIONS = ("top_k", "all_sentences", "unselected")


class RationalePipeline(Pipeline):
    """A string gives one record, and a list gives one for each item.

    An item is a string, a list of sentences taken as given, or a dict with the model's text
    columns and perhaps an `id`. `top_k` replaces K, `all_sentences=True` says that every given
    sentence is selected, and `unselected=True` lists the other sentences too.
    """

    _load_processor = _load_image_processor = _load_feature_extractor = False
    _load_video_processor = False
    _load_tokenizer = True
    model: Any
    tokenizer: Any

    def _sanitize_parameters(self, **options: Any) -> tuple[dict[str, Any], ...]:
        for name in options.keys() - {*OPTIONS, "batch_size"}:
            raise unknown("pipeline option", name, OPTIONS)
        selection = {name: options[name] for name in OPTIONS[:2] if name in options}
        return {}, selection, {name: options[name] for name in OPTIONS[2:] if name in options}

    def _example(self, number: int, item: Any) -> Example:
        if isinstance(item, Mapping):
            columns = self.model.config.text_column
            row = keyed(item, f"Item {number}", columns)
            example = Example(
                row.get("id", number),
                Document.of(Document([row[column_key(c)] or "" for c in columns])),
            )
        else:
            example = Example(number, Document.of(item))
        example.document.check_length(example.id)
        return example

    def preprocess(self, input_: Any, **options: Any) -> Any:
        return {"examples": input_, "encoded": Explainer(self.model, self.tokenizer).encode(input_)}

    def _forward(self, input_tensors: Any, **options: Any) -> Any:
        top_k = "all" if options.get("all_sentences") else options.get("top_k")
        return Explainer(self.model, self.tokenizer, top_k).read(**input_tensors)

    def postprocess(self, model_outputs: Any, **options: Any) -> Any:
        return Explainer(self.model, self.tokenizer).records(model_outputs, **options)

    def __call__(self, inputs: Any, **options: Any) -> Any:
        """Batches by text length, whatever `batch_size` is: nothing is padded."""
        if self.model.config.model_type != "hier_select":
            raise InputError(
                "rationale-classification needs a document model trained by hier_select."
            )
        _, selection, listing = self._sanitize_parameters(**options)
        single = isinstance(inputs, str | Mapping)
        examples = (self._example(*pair) for pair in enumerate([inputs] if single else inputs))
        records = Records()
        for batch in batches(examples, lambda example: len(example.document.text)):
            readings = self._forward(
                self.preprocess(batch), **{**self._forward_params, **selection}
            )
            records += self.postprocess(readings, **{**self._postprocess_params, **listing})
        return records[0] if single else records
