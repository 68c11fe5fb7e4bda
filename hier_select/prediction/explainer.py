"""Makes the records that the library returns, which remember their rows and their model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..data.source import Source
from ..errors import memory_errors, unknown
from ..hub.config import DocumentConfig
from ..runtime.engine import Engine
from ..runtime.examples import Example, batches, example_batches
from ..runtime.recorder import Recorder
from ..runtime.results import Result
from ..runtime.selection import TopK
from ..runtime.text.encoder import TextEncoder
from ..runtime.text.sentences import Document, visible
from ..tasks import Task
from . import formats  # noqa: F401  (It registers the output formats for documents.)
from .records import Record, Records
from .workers import forked_map

OPTIONS = ("top_k", "all_sentences", "unselected", "min_score")
MEMORY_ADVICE = "Split the longest documents, or use a device with more memory."


def check_options(options: dict[str, Any]) -> dict[str, Any]:
    """A pipeline's options. `batch_size` is dropped, since batches are limited by their text."""
    for name in options.keys() - {*OPTIONS, "batch_size"}:
        raise unknown("pipeline option", name, OPTIONS)
    return {name: value for name, value in options.items() if name in OPTIONS}


def pandas_index(data: Any) -> Any:
    return data.index if hasattr(data, "iloc") else None


class Explainer(Recorder):
    """A model, with the options of one call. They are those of `hier_select.predict`."""

    task: Task

    def __init__(
        self,
        config: DocumentConfig,
        engine: Engine,
        encoder: TextEncoder,
        top_k: TopK = None,
        all_sentences: bool = False,
        unselected: bool = False,
        min_score: float | None = None,
    ) -> None:
        super().__init__(engine, encoder, "all" if all_sentences else top_k, min_score)
        self.config = config
        self.unselected = unselected

    def __call__(self, inputs: Any) -> Any:
        """One text or dict gives one record, and anything else gives a list of records."""
        single = inputs is None or isinstance(inputs, str | float | Mapping)
        examples = Source.for_model(self.config, [inputs] if single else inputs).examples("all")
        records = self.explain(examples, self.unselected, pandas_index(inputs))
        return records[0] if single else records

    def _new_record(self, result: Result) -> Record:
        record = Record(id=result.example.id)
        record.text = visible(result.encoded.text, self.encoder.options.backslash_escapes)
        record.example = result.example
        return record

    def record_batches(
        self, examples: Iterable[Example], unselected: bool, workers: int | None = 1
    ) -> Iterator[list[Any]]:
        """The records in order, a batch at a time. With `workers` None, every core is used."""
        # torch already uses every core, and cannot be forked safely.
        if self.config.encoder != "ngrams" or self.config.has_pretrained_layers:
            workers = 1
        return forked_map(
            lambda batch: self.records(self.run(batch), unselected),
            example_batches(examples),
            workers,
        )

    def explain(
        self, examples: Iterable[Example], unselected: bool, index: Any = None, workers: int = 1
    ) -> Records:
        with memory_errors(MEMORY_ADVICE):
            parts = self.record_batches(examples, unselected, workers)
            return Records([record for part in parts for record in part], self, index)

    @property
    def give_back_k(self) -> TopK:
        """The `top_k` with which a rationale, given back to the model, reproduces its answer."""
        selects_again = self.config.strict and self.config.per_label
        return self.top_k if selects_again and isinstance(self.top_k, int) else "all"

    def logits_given(
        self, sentences: list[list[str]], examples: Sequence[Example], top_k: TopK
    ) -> np.ndarray:
        """Each example's logits when these sentences are its whole document."""
        pairs = zip(sentences, examples, strict=True)
        documents = [Document([given], example.document.query) for given, example in pairs]
        groups = batches(self.encoder.encode(documents), lambda document: len(document.text))
        return np.concatenate([self.engine.run(group, top_k).logits for group in groups])
