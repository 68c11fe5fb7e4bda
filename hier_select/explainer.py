"""Builds the records that the library returns, with references to their rows and their model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .data.source import Source
from .data.tasks import Task
from .errors import InputError, memory_errors, unknown
from .output import (
    formats,  # noqa: F401  (They register the output formats for documents.)
    workbook,  # noqa: F401  (They register the output formats for documents.)
)
from .output.records import Record, Records
from .processes import forked_map
from .runtime.engine import Engine
from .runtime.examples import Example, batches, example_batches
from .runtime.record_columns import Table
from .runtime.recorder import Recorder
from .runtime.results import Result
from .runtime.selection import TopK
from .runtime.text.encoder import TextEncoder
from .runtime.text.sentences import Document, visible
from .storage.config import DocumentConfig

Batch = TypeVar("Batch")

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
        source = Source.for_model(self.config, [inputs] if single else inputs)
        source.columns.file = None  # The inputs may be untrusted, so no string is read as a path.
        records = self.explain(source.examples("all"), self.unselected, pandas_index(inputs))
        return records[0] if single and len(records) == 1 else records

    def run(self, examples: Sequence[Example]) -> list[Result]:
        for example in examples:
            if example.error:  # The model would give a confident answer for the empty text.
                raise InputError(example.error)
        return super().run(examples)

    def _new_record(self, example: Example, keys: dict[str, Any]) -> Record:
        record, document = Record(keys), example.document
        escapes = self.encoder.options.backslash_escapes and document.may_have_escapes
        record.text = visible(document.text, escapes)
        record.example = example
        return record

    def _unreadable_record(self, example: Example, unselected: bool) -> Record:
        """It has the keys of any other record, so that tables keep their columns."""
        record = self._new_record(example, {"id": example.id})
        if self.info.query_column:
            record["query"] = example.document.query
        probabilities = dict.fromkeys(self.task.names if self.task.has_classes else [])
        record.update(label=None, score=None, probabilities=probabilities, **self._guarantees())
        record["rationale"] = []
        if self.info.per_label:
            record["label_rationales"] = {}
        if self.min_score is not None:
            record["abstained"] = True
        record["warning"] = example.error
        if unselected:
            record["unselected"] = []
        return record

    def batch_records(self, examples: Sequence[Example], unselected: bool) -> list[Any]:
        """One record for each example, including those whose file could not be read."""
        readable = [example for example in examples if not example.error]
        records = iter(self.records(self.run(readable), unselected) if readable else [])
        return [
            self._unreadable_record(example, unselected)
            if example.error
            else self._new_record(example, next(records))
            for example in examples
        ]

    def batch_columns(self, examples: Sequence[Example], unselected: bool) -> Table | list[Any]:
        """The records as columns. A batch with an unreadable file gives records instead."""
        if any(example.error for example in examples):
            return self.batch_records(examples, unselected)
        return self.columns(self.run(examples), unselected)

    def map_batches(
        self,
        work: Callable[[Sequence[Example]], Batch],
        examples: Iterable[Example],
        workers: int | None = 1,
    ) -> Iterator[Batch]:
        """What `work` gives for each batch, in order. With `workers` None, every core is used."""
        # torch already uses every core, and cannot be forked safely.
        if self.config.encoder != "ngrams" or self.config.has_pretrained_layers:
            workers = 1
        return forked_map(work, example_batches(examples), workers)

    def explain(
        self, examples: Iterable[Example], unselected: bool, index: Any = None, workers: int = 1
    ) -> Records:
        with memory_errors(MEMORY_ADVICE):
            work = partial(self.batch_records, unselected=unselected)
            parts = self.map_batches(work, examples, workers)
            records = [record for part in parts for record in part]
        if index is not None and len(index) != len(records):
            index = None  # Each file was asked several questions.
        return Records(records, self, index)

    @property
    def give_back_k(self) -> TopK:
        """The `top_k` with which a rationale, given back to the model, reproduces its answer."""
        selects_again = self.info.has_one_rationale
        return self.top_k if selects_again and isinstance(self.top_k, int) else "all"

    def logits_given(
        self, sentences: list[list[str]], examples: Sequence[Example], top_k: TopK
    ) -> np.ndarray:
        """Each example's logits when these sentences are its whole document."""
        pairs = zip(sentences, examples, strict=True)
        documents = [Document([given], example.document.query) for given, example in pairs]
        groups = batches(self.encoder.encode(documents), lambda document: len(document.text))
        return np.concatenate([self.engine.run(group, top_k).logits for group in groups])
