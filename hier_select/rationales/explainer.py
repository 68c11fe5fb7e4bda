"""The library's recorder, for a loaded model and its tokenizer."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from ..documents.batching import batches, example_batches
from ..documents.data.columns import Example
from ..documents.engines.base import TopK
from ..documents.engines.of_model import engine_of
from ..documents.modeling import HierSelectForSequenceClassification as Classifier
from ..documents.sentences import Document
from ..documents.tokenizer import HierSelectTokenizer
from ..tasks import Task
from .forking import forked_map
from .readings import Reading
from .recorder import Recorder, collector_paused
from .records import Record, Records


class Explainer(Recorder):
    """Its records remember their rows, so that a page or a notebook can show them."""

    task: Task

    def __init__(
        self,
        model: Classifier,
        tokenizer: HierSelectTokenizer,
        top_k: TopK = None,
        min_score: float | None = None,
    ) -> None:
        super().__init__(engine_of(model), tokenizer.text_encoder, top_k, min_score)
        self.model = model
        self.config = model.config
        # torch spreads a neural model over the cores. An n-gram model's time goes on Python.
        self._in_python = model.encoder.votes_itself and not self.config.has_pretrained_layers

    def _new_record(self, reading: Reading) -> Record:
        record = Record(id=reading.example.id)
        record.text, record.example = reading.encoded.visible, reading.example
        return record

    def record_batches(
        self, examples: Iterable[Example], unselected: bool, every_core: bool
    ) -> Iterator[list[Record]]:
        """The records, a batch at a time and in order."""

        def work(batch: list[Example]) -> list[Record]:
            return self.records(self.read(batch), unselected)

        workers = torch.get_num_threads() if every_core and self._in_python else 1
        return forked_map(work, example_batches(examples), workers)

    def explain(
        self,
        examples: Iterable[Example],
        unselected: bool = False,
        index: Any = None,
        every_core: bool = False,
    ) -> Records:
        records = Records(model=self, index=index)
        with collector_paused() if self._in_python else nullcontext():
            for batch in self.record_batches(examples, unselected, every_core):
                records += batch
        return records

    @property
    def give_back_k(self) -> TopK:
        """The `top_k` under which a rationale, given back, gives its answer again."""
        chooses_again = self.config.strict and self.config.per_label
        return self.top_k if chooses_again and isinstance(self.top_k, int) else "all"

    def logits_given(
        self, sentences: list[list[str]], examples: Sequence[Example], top_k: TopK
    ) -> np.ndarray:
        """Each example's logits when these sentences are its whole document."""
        pairs = zip(sentences, examples, strict=True)
        documents = [Document([given], example.document.query) for given, example in pairs]
        groups = batches(self.encoder.encode(documents), lambda document: len(document.text))
        return np.concatenate([self.engine.run(group, top_k)["logits"] for group in groups])
