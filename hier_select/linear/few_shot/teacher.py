"""The model that has the sentence encoder. It is either the result, or teaches a student."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...runtime.ngram_engine import NgramWeights
from ..matrices import Matrices
from . import one_class, several_labels
from .features import FeatureSpace
from .inputs import Tokenised, description_keys, description_vectors


@dataclass(frozen=True)
class Teacher:
    """What every fit to these rows shares. None of it depends on the rows' labels."""

    tokens: Tokenised
    corpus: Matrices
    space: FeatureSpace
    names: np.ndarray  # [features, labels]
    per_label: bool
    k: float
    known: np.ndarray | None = None  # [labelled rows, labels], if some labels were not answered.

    @classmethod
    def of(
        cls, tokens: Tokenised, descriptions: Sequence[str], per_label: bool, k: float
    ) -> "Teacher":
        keys = np.union1d(
            tokens.word_keys(len(descriptions)), description_keys(descriptions, tokens)
        )
        corpus = tokens.matrices(keys, tokens.embeddings())
        space = FeatureSpace.of(corpus, keys, per_label)
        if not per_label:
            space = replace(space, idf=space.idf * np.float32(one_class.DOCUMENT_WORDS_NORM))
        words_norm = several_labels.NAME_WORDS_NORM if per_label else one_class.NAME_WORDS_NORM
        names = description_vectors(descriptions, tokens, space, words_norm)
        return cls(tokens, corpus, space, names, per_label, k)

    def fit(
        self, kept: np.ndarray, targets: np.ndarray, guide: np.ndarray | None = None
    ) -> NgramWeights:
        """Fits on the rows of the mask `kept`. `targets` are those of its labelled rows."""
        inputs = (self.space, self.corpus.take(kept), self.names)
        if not self.per_label:
            return self.space.weights(one_class.fit_one_class(*inputs, targets, guide))
        signs = np.where(targets, 1, -1)
        if self.known is not None:
            signs *= self.known[kept[: len(self.known)]]
        return self.space.weights(several_labels.fit_several_labels(*inputs, signs, self.k))
