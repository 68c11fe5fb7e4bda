"""A neural document model as ONNX graphs, with the selection between them in numpy."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..cascade import cascade_logits, reader_windows
from ..decisions import Decision
from ..engine import Engine, ModelInfo, Network, Outputs, Tokens, flat
from ..ragged import split, sums
from ..selection import TopK


class NeuralEngine(Engine):
    """`windows` is for a cascade: the last three arguments of `reader_windows`."""

    def __init__(
        self,
        info: ModelInfo,
        task: Decision,
        graphs: Mapping[str, Network],
        windows: Sequence[int] | None,
    ) -> None:
        super().__init__(info, task)
        self.graphs = graphs
        self.windows = windows

    def _with_questions(
        self, documents: Sequence[Tokens], vectors: np.ndarray, word_weights: np.ndarray
    ) -> np.ndarray:
        """Each sentence's vector, its question's vector, and its matches with the question."""
        _, sentence_lengths, lengths = flat(documents)
        asked = [document.query for document in documents if document.query is not None]
        questions = np.repeat(self.graphs["sentences"](asked)[0], lengths, axis=0)
        matched = np.concatenate([np.isin(d.ids, q) for d, q in zip(documents, asked, strict=True)])
        matches = sums(np.stack([matched, matched * word_weights], axis=1), sentence_lengths)
        return np.hstack([vectors, questions, matches])

    def _read(
        self, sentences: list[np.ndarray], lengths: np.ndarray, chosen: np.ndarray
    ) -> np.ndarray:
        """A cascade reader's logits for each document's selected sentences, joined."""
        assert self.windows is not None
        windows, counts = reader_windows(sentences, lengths, chosen, *self.windows)
        sizes = np.array([[len(window)] for window in windows], np.float32)
        (logits,) = self.graphs["reader"](windows)
        return sums(logits * sizes, np.array(counts)) / sums(sizes, np.array(counts))

    def run(self, documents: Sequence[Tokens], top_k: TopK = None) -> Outputs:
        ids, sentence_lengths, lengths = flat(documents)
        sentences = split(ids, sentence_lengths)
        numbers: dict[bytes, int] = {}  # Each distinct sentence is encoded once.
        places = [numbers.setdefault(sentence.tobytes(), len(numbers)) for sentence in sentences]
        distinct = [np.frombuffer(key, ids.dtype) for key in numbers]
        vectors, weights = self.graphs["sentences"](distinct)
        by_sentence = split(weights, np.array([len(sentence) for sentence in distinct]))
        vectors, word_weights = vectors[places], np.concatenate([by_sentence[i] for i in places])
        if self.info.query_column:
            vectors = self._with_questions(documents, vectors, word_weights)

        votes, scores, *pooled = self.graphs["documents"](split(vectors, lengths))
        if pooled:  # A soft pooling is in the graph.
            outputs = self.pool(votes, scores, pooled[0], lengths)._replace(logits=pooled[1])
        else:
            chosen = self.select(votes, scores, lengths, top_k)
            outputs = self.pool(votes, scores, chosen, lengths)
        if self.windows:
            logits = cascade_logits(outputs.logits, self._read(sentences, lengths, chosen))
            outputs = outputs._replace(logits=logits)
        return outputs._replace(word_weights=word_weights)
