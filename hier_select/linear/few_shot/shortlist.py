"""Chooses the few sentences of long documents that are worth encoding, for a fit from names.

Each label lists the sentences that have its name's words, or related ones. Static vectors, which
are the encoder's output for each word alone, say which words are related. Those words become
weights of the model, so in prediction its n-grams make the shortlist, as in any other model.
"""

from dataclasses import replace

import numpy as np

from ...runtime.ngrams import UNKNOWN_ID
from ...runtime.selection import in_any, top
from ...storage.config import NgramConfig
from ..matrices import Matrices, count_columns
from ..tokens import TrainingTokens
from .features import Descriptions, FeatureSpace, unit_rows

LISTED_SENTENCES = 40  # Of a document, for all labels together.
FEWEST_SENTENCES = 80  # In shorter documents, a shortlist would save less than half.
RELATED_WORDS, RELATED_WEIGHT = 30, 0.6  # The nearest has this weight, where a name's own has 1.
# Only words in this many sentences get a static vector, and only the commonest of them.
_FEWEST_USES, _MAX_STATIC_VECTORS = 3, 3000
_FULL_SENTENCE_WORDS = 8  # A shorter sentence is listed later, since it may be a heading.


def with_shortlist(config: NgramConfig, lengths: np.ndarray, keeps_k: bool) -> NgramConfig:
    """Give each label a shortlist, if the documents are long. Unless `keeps_k`, K fits into it."""
    k, size = config.sentence_pooling.get("k"), max(LISTED_SENTENCES // len(config.id2label), 1)
    if not (config.per_label and isinstance(k, int) and lengths.mean() >= FEWEST_SENTENCES):
        return config
    k = k if keeps_k else min(k, size)
    pooling = config.sentence_pooling | {"k": k}
    return replace(config, shortlist=max(size, k), sentence_pooling=pooling, strict=False)


def with_related_words(
    names: Descriptions, tokens: TrainingTokens, corpus: Matrices, space: FeatureSpace
) -> Descriptions:
    """Add to each name the words of `corpus` whose static vectors are nearest to it."""
    embedder, subwords, is_feature = tokens.start.embedder, tokens.subwords, space.idf > 0
    assert embedder is not None
    assert subwords is not None
    ids, uses = space.base.keys[is_feature] - UNKNOWN_ID - 1, count_columns(corpus.sentences)
    vocabulary, uses = tokens.start.encoder.vocabulary, uses[is_feature]
    words = [number for token, number in vocabulary.items() if token.lstrip("▁Ġ").isalpha()]
    chosen = np.flatnonzero(np.isin(ids, words) & (uses >= _FEWEST_USES))
    chosen = chosen[np.argsort(-uses[chosen], kind="stable")[:_MAX_STATIC_VECTORS]]
    count = min(RELATED_WORDS, len(chosen) // 8)
    if not count:
        return names
    first = tokens.ids[: tokens.sentence_lengths[0]]
    before, after = first[: subwords.before], first[len(first) - subwords.after :]
    (vectors,) = embedder.embed([np.concatenate([before, [own], after]) for own in ids[chosen]])

    cosines = names.embeddings @ unit_rows(vectors - vectors.mean(axis=0)).T
    excess = (cosines - np.sort(cosines, axis=1)[:, [-count - 1]]).clip(min=0)
    related = RELATED_WEIGHT * excess / excess.max(axis=1, keepdims=True).clip(min=1e-6)
    idf = space.idf[is_feature]
    weights = names.words / idf
    weights /= weights.max(axis=1, keepdims=True).clip(min=1e-6)
    weights[:, chosen] = np.maximum(weights[:, chosen], related)
    return replace(names, words=unit_rows(weights * idf))


def listed_sentences(
    names: Descriptions, corpus: Matrices, space: FeatureSpace, size: int
) -> np.ndarray:
    """Return a mask of the sentences that are among a document's best `size` for some name."""
    fullness = np.minimum(np.diff(corpus.sentences.indptr) / _FULL_SENTENCE_WORDS, 1)
    scores = fullness[:, None] * (space.ngrams(corpus.sentences) @ names.words.T)
    return in_any(top(scores, corpus.lengths, size))
