"""A neural document model as ONNX graphs, with the selection between them in numpy."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...arrays.ragged import owners_of, split, sums
from ...documents.encoding import Encoded
from ...documents.engines.base import Engine, Facts, Outputs, TopK, flat
from ...documents.engines.linear import Transformer
from ...tasks.decisions import Decision


class NeuralEngine(Engine):
    """`windows` is for a cascade: its special tokens before and after, and the room between."""

    def __init__(
        self,
        facts: Facts,
        task: Decision,
        graphs: Mapping[str, Transformer],
        windows: Sequence[int] | None,
    ) -> None:
        super().__init__(facts, task)
        self.graphs = graphs
        self.windows = windows

    def _with_questions(
        self, documents: Sequence[Encoded], vectors: np.ndarray, word_weights: np.ndarray
    ) -> np.ndarray:
        """Each sentence's vector, its question's vector, and its matches with the question."""
        _, sentence_lengths, lengths = flat(documents)
        asked: list[Any] = [document.query for document in documents]
        questions = np.repeat(self.graphs["sentences"](asked)[0], lengths, axis=0)
        matched = np.concatenate([np.isin(d.ids, q) for d, q in zip(documents, asked, strict=True)])
        matches = sums(np.stack([matched, matched * word_weights], axis=1), sentence_lengths)
        return np.hstack([vectors, questions, matches])

    def _read(self, sentences: list[np.ndarray], lengths: np.ndarray, chosen: Any) -> np.ndarray:
        """A cascade reader's logits for each document's selected sentences, joined."""
        assert self.windows is not None
        before, after, room = self.windows
        opening, closing = sentences[0][:before], sentences[0][len(sentences[0]) - after :]
        selected: list[list[np.ndarray]] = [[] for _ in lengths]
        for number, row in zip(np.flatnonzero(chosen), owners_of(lengths)[chosen], strict=True):
            selected[row].append(sentences[number][before : len(sentences[number]) - after])
        windows, counts = [], []
        for text in map(np.concatenate, selected):
            parts = np.split(text, range(room, len(text), room))
            windows += [np.concatenate([opening, part, closing]) for part in parts]
            counts.append(len(parts))
        sizes = np.array([[len(window)] for window in windows], np.float32)
        (logits,) = self.graphs["reader"](windows)
        return sums(logits * sizes, np.array(counts)) / sums(sizes, np.array(counts))

    def run(self, documents: Sequence[Encoded], top_k: TopK) -> Outputs:
        ids, sentence_lengths, lengths = flat(documents)
        sentences = split(ids, sentence_lengths)
        numbers: dict[bytes, int] = {}  # Each distinct sentence is encoded once.
        places = [numbers.setdefault(sentence.tobytes(), len(numbers)) for sentence in sentences]
        distinct = [np.frombuffer(key, ids.dtype) for key in numbers]
        vectors, weights = self.graphs["sentences"](distinct)
        by_sentence = split(weights, np.array([len(sentence) for sentence in distinct]))
        vectors, word_weights = vectors[places], np.concatenate([by_sentence[i] for i in places])
        if self.facts.query_column:
            vectors = self._with_questions(documents, vectors, word_weights)

        votes, scores, *pooled = self.graphs["documents"](split(vectors, lengths))
        if pooled:  # A soft pooling is in the graph.
            outputs = {**self.mix(votes, scores, pooled[0], lengths), "logits": pooled[1]}
        else:
            chosen = self.choose(votes, scores, lengths, top_k)
            outputs = self.mix(votes, scores, chosen, lengths)
        if self.windows:
            outputs["logits"] = (outputs["logits"] + self._read(sentences, lengths, chosen)) / 2
        return {**outputs, "word_weights": word_weights}
