"""The question-answering model that teaches the fields which have few filled rows."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from tokenizers import Tokenizer

from ..data.cache import cache_entry, files_of, read_entry, write_entry
from ..frozen_encoder import cached_graph
from ..linear.fields.teacher import SpanLogits

if TYPE_CHECKING:
    from ..neural.graphs.stages import Stage

_MOST_TOKENS = 256
_FILE = "tokenizer.json"


def _tokenizer(name: str) -> Tokenizer:
    files = files_of(name)
    entry = cache_entry("tokenizers", files) if files else None
    if tokenizer := read_entry(entry, lambda folder: Tokenizer.from_file(str(folder / _FILE))):
        return tokenizer
    from ..neural.answers import load_pair_tokenizer

    loaded = load_pair_tokenizer(name)
    loaded.no_padding()
    loaded.enable_truncation(_MOST_TOKENS)
    if files := files_of(name):
        write_entry(cache_entry("tokenizers", files), lambda own: loaded.save(str(own / _FILE)))
    return loaded


class AnswerModel:
    """Scores the spans of a passage as answers to a question. `name` is a Hub id or a folder.

    Where it can, it runs in 8 bits on a cached graph. It only teaches, and is in no saved model.
    """

    def __init__(self, name: str, device: str = "cpu") -> None:
        self._name, self._tokenizer = name, _tokenizer(name)
        files = files_of(name)
        network = cached_graph(["answers", files], self._stage, device, True) if files else None
        if network is None:
            from ..neural.answers import SpanScorer

            network = SpanScorer(name).to(device).read
        self._network = network

    def _stage(self) -> "Stage":
        from ..neural.answers import SpanScorer
        from ..neural.graphs.stages import span_stage

        return span_stage(SpanScorer(self._name))

    def __call__(self, question: str, passage: str) -> SpanLogits:
        pair = self._tokenizer.encode(question, passage)
        (logits,) = self._network([np.array([pair.ids, pair.type_ids], np.int64).T])
        in_passage = np.array([side == 1 for side in pair.sequence_ids])
        starts, ends = (logits - logits[0])[in_passage].T  # The first token stands for "no answer".
        return SpanLogits(np.array(pair.offsets)[in_passage], starts, ends)


load_answer_model = lru_cache(maxsize=1)(AnswerModel)  # A review fits again after each answer.
