"""The few-shot fit for several labels a document: sentence retrieval, then an SVM's correction.

docs/label-names.md describes the method, and the training splits that chose its constants.
"""

import numpy as np

from ...data.marks import GOLD, NOT_GOLD, best_of_each
from ...runtime.ragged import maxima
from ..features import top_k_averager
from ..matrices import Matrices
from .features import Descriptions, FeatureRows, FeatureSpace, Linear
from .solver import SVM_C, UNCALIBRATED_GAIN, fit_correction, squared_error, squared_hinge

NAME_WORDS_NORM = 3.0  # A clause often has its label's very words, so they outweigh the embedding.
# Pseudo-relevance feedback (Rocchio) takes each label's best sentence from this many documents.
FEEDBACK_DOCUMENTS = 15
MAX_FEEDBACK_FRACTION = 1 / 3  # In a small collection, the others would hardly have the label.
FEEDBACK_SHARE = 0.7  # The rest of a score is the similarity to the name.
FEEDBACK_WORDS_FACTOR = 3.0  # As for a name, the words outweigh the embedding.
# A document has a label if its best sentences are this many deviations above the average sentence.
# Short documents seldom are, so it is enough to be half a deviation above the average document.
SENTENCE_DEVIATIONS, DOCUMENT_DEVIATIONS = 3.0, 0.5
# A document may have a label if that is the nearest name of one of its sentences, and its cosine
# reaches both this value and this ratio of any label's.
POSSIBLE_COSINE, POSSIBLE_RATIO = 0.2, 0.5
GROWTH = 3.0  # A label that a share p of the documents may have is given to 1 + GROWTH * p as many.
# A document of up to this many sentences is about its nearest name, if their cosine reaches the
# first value. A lone name has no rival to beat, so it needs the second.
TOPIC_LENGTH, TOPIC_COSINE, LONE_TOPIC_COSINE = 50, 0.1, 0.3
MARGIN_PER_DEVIATION = 0.5  # A sentence two deviations past the threshold has the SVM's margin.
# A heading often is the label's very name, but is no evidence. It is taken to be a sentence with
# less than this share of the median number of words, and loses this many deviations.
HEADING_LENGTH, HEADING_PENALTY = 1 / 3, 3.0
HARD_NEGATIVES = 5  # Of a marked document's other sentences, only the best can displace the gold.


def _standardised(sentences: FeatureRows, weights: np.ndarray) -> Linear:
    """Scale and shift `weights`, so that the sentences' scores have mean 0 and deviation 1."""
    scores = sentences.times(weights)
    variance, is_encoded = scores.var(axis=0), sentences.dense.any(axis=1)
    if is_encoded.any() and not is_encoded.all():  # Those outside a shortlist would vary as much.
        dense_scores = sentences.dense[is_encoded] @ weights[: sentences.dense.shape[1]]
        variance += (1 - is_encoded.mean()) * dense_scores.var(axis=0)
    # Where the sentences are all alike, their deviation is only a rounding error.
    return Linear(weights, -scores.mean(axis=0)).scaled(1 / np.sqrt(variance).clip(min=0.01))


def _heading_margins(sentences: FeatureRows, corpus: Matrices) -> Linear:
    """Fit one function, which is about 1 for a heading and 0 for any other sentence."""
    word_counts = np.diff(corpus.sentences.indptr)[:, None]
    is_heading = word_counts < HEADING_LENGTH * np.median(word_counts)
    return fit_correction(
        sentences, np.zeros(is_heading.shape), squared_error(is_heading), 1.0, 1.0
    )


def _likely_counts(
    corpus: Matrices, names: Descriptions, has: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The fewest and the most documents that may have each label, by the names' plain cosines.

    Standardised scores cannot tell, since some documents stand out for any name. `has` is
    [documents, labels]: 1 for yes, -1 for no, and otherwise 0.
    """
    cosines = corpus.embeddings @ names.embeddings.T
    best = maxima(cosines, corpus.lengths)
    of_any_label = best.max(axis=1, keepdims=True)
    is_nearest = maxima(cosines - cosines.max(axis=1, keepdims=True), corpus.lengths) >= 0
    is_possible = is_nearest & (best > np.maximum(POSSIBLE_COSINE, POSSIBLE_RATIO * of_any_label))
    floor = TOPIC_COSINE if names.is_usable.sum() > 1 else LONE_TOPIC_COSINE
    is_topic = (best == of_any_label) & (best > floor) & (corpus.lengths <= TOPIC_LENGTH)[:, None]
    fewest, most = (np.where(has, has > 0, own).sum(axis=0) for own in (is_topic, is_possible))
    most = np.rint(most * (1 + GROWTH * most / len(has))).astype(int)
    return fewest, np.where(names.is_usable, most, len(has))


def _thresholds(votes: np.ndarray, fewest: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Each label's threshold on the documents' `votes`, which are [labels, documents]."""
    usual = votes.mean(axis=1) + DOCUMENT_DEVIATIONS * votes.std(axis=1)
    ranked = -np.sort(-votes, axis=1)
    ranked = np.hstack([ranked[:, :1] + 2, ranked, ranked[:, -1:] - 2])
    cuts = (ranked[:, :-1] + ranked[:, 1:]) / 2  # `cuts[label, n]` gives it to n documents.
    labels, size = np.arange(len(votes)), votes.shape[1]
    lowest = np.where(most < size, cuts[labels, most.clip(max=size)], -np.inf)
    highest = np.where(fewest > 0, cuts[labels, fewest], np.inf)
    return np.asarray(np.minimum(usual.clip(max=SENTENCE_DEVIATIONS).clip(min=lowest), highest))


def _retrieval(
    sentences: FeatureRows,
    corpus: Matrices,
    descriptions: Descriptions,
    signs: np.ndarray,
    k: float,
) -> Linear:
    """Fit margins to the names, the marked sentences and feedback. The SVM corrects them later."""
    lengths, names = (
        corpus.lengths,
        descriptions.vectors(NAME_WORDS_NORM, corpus.embeddings.mean(axis=0)),
    )
    has = np.zeros((len(lengths), names.shape[1]))
    has[: len(signs)] = signs
    by_name = _standardised(sentences, names)
    against_headings = _heading_margins(sentences, corpus).scaled(-HEADING_PENALTY)
    count = min(FEEDBACK_DOCUMENTS, int(np.ceil(MAX_FEEDBACK_FRACTION * len(lengths))))
    scores = sentences.margins(by_name.plus(against_headings))
    chosen = np.zeros_like(scores)
    for label, own in enumerate(scores.T):
        if corpus.marks is not None:
            own = np.where(corpus.marks[:, label] == GOLD, np.inf, own)
        best = best_of_each(own, lengths)
        if not names[:, label].any():  # Without a name, any sentence of a positive may be the one.
            chosen[:, label] = np.repeat((has[:, label] > 0) / lengths, lengths)
            continue
        ranking = np.lexsort((-own[best], -has[:, label]))[:count]
        chosen[best[ranking], label] = has[ranking, label] >= 0
    feedback = sentences.weighted_sums(chosen) - sentences.mean * chosen.sum(axis=0)
    feedback[sentences.dense.shape[1] :] *= FEEDBACK_WORDS_FACTOR
    linear = by_name.scaled(1 - FEEDBACK_SHARE).plus(
        _standardised(sentences, feedback).scaled(FEEDBACK_SHARE)
    )
    linear = linear.plus(against_headings)
    votes = np.stack([top_k_averager(own, lengths, k) @ own for own in sentences.margins(linear).T])
    thresholds = _thresholds(votes, *_likely_counts(corpus, descriptions, has))
    return linear.scaled(MARGIN_PER_DEVIATION, -MARGIN_PER_DEVIATION * thresholds)


def _correction(
    sentences: FeatureRows,
    corpus: Matrices,
    margins: np.ndarray,
    signs: np.ndarray,
    label: int,
    k: float,
) -> Linear:
    """Fit one label's change. A document is an example by the sentences that it selects."""
    gold = np.zeros(len(margins), bool) if corpus.marks is None else corpus.marks[:, label] == GOLD
    averager = top_k_averager(np.where(gold, np.inf, margins), corpus.lengths, k)
    rows, offsets = sentences.averaged(averager), averager @ margins
    if corpus.marks is not None:
        best = best_of_each(margins, corpus.lengths, HARD_NEGATIVES)
        marked = np.union1d(np.flatnonzero(gold), best[corpus.marks[best, label] == NOT_GOLD])
        rows = rows.followed_by(sentences.take(marked))
        offsets = np.concatenate([offsets, margins[marked]])
        signs = np.concatenate([signs, np.where(gold[marked], 1, -1)])
    return fit_correction(rows, offsets[:, None], squared_hinge(signs[:, None]), SVM_C)


def label_corrections(
    sentences: FeatureRows, corpus: Matrices, margins: np.ndarray, signs: np.ndarray, k: float
) -> Linear:
    """Fit the smallest change to the sentences' `margins` that gives the rows their `signs`."""
    parts = [
        _correction(sentences, corpus, margins[:, label], signs[:, label], label, k)
        for label in range(signs.shape[1])
    ]
    return Linear(*map(np.hstack, zip(*parts, strict=True)))


def fit_several_labels(
    space: FeatureSpace, corpus: Matrices, names: Descriptions, signs: np.ndarray, k: float
) -> Linear:
    """Fit a function from a sentence's features to its votes.

    `signs` is [rows, labels], for the first rows of `corpus`: 1 for yes, -1 for no, and 0 where
    the answer is not known.
    """
    linear = _retrieval(space.sentences(corpus), corpus, names, signs, k)
    if len(signs):
        labelled = corpus.take(np.arange(len(corpus.lengths)) < len(signs))
        sentences = space.sentences(labelled)
        margins = sentences.margins(linear)
        linear = linear.plus(label_corrections(sentences, labelled, margins, signs, k))
    return linear.scaled(UNCALIBRATED_GAIN)
