"""A neural document model as ONNX graphs, with the selection between them in numpy."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..cascade import cascade_logits, read_together
from ..decisions import Decision
from ..engine import Engine, ModelInfo, Network, Outputs, Tokens, flat
from ..ragged import distinct, split, sums
from ..selection import TopK


class NeuralEngine(Engine):
    """The engine of an exported neural model.

    `windows` is for a cascade: the last three arguments of `reader_windows`.
    """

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

    def run(self, documents: Sequence[Tokens], top_k: TopK = None) -> Outputs:
        ids, sentence_lengths, lengths = flat(documents)
        sentences = split(ids, sentence_lengths)
        encoded, places = distinct(sentences)
        vectors, weights = self.graphs["sentences"](encoded)
        by_sentence = split(weights, np.array([len(sentence) for sentence in encoded]))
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
            read = read_together(self.graphs["reader"], sentences, lengths, chosen, self.windows)
            outputs = outputs._replace(logits=cascade_logits(outputs.logits, read))
        return outputs._replace(word_weights=word_weights)
