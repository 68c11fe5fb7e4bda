"""The few-shot fit for several labels a document: sentence retrieval, then an SVM's correction.

docs/label-names.md describes the method. The constants were chosen on training documents of CUAD
and of the unfair terms of service.
"""

import numpy as np

from ...data.marks import GOLD, NOT_GOLD, best_of_each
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
MARGIN_PER_DEVIATION = 0.5  # A sentence two deviations past the threshold has the SVM's margin.
# A heading often is the label's very name, but is no evidence. It is taken to be a sentence with
# less than this share of the median number of words, and loses this many deviations.
HEADING_LENGTH, HEADING_PENALTY = 1 / 3, 3.0
HARD_NEGATIVES = 5  # Of a marked document's other sentences, only the best can displace the gold.


def _standardised(sentences: FeatureRows, weights: np.ndarray) -> Linear:
    scores = sentences.times(weights)
    # Where the sentences are all alike, their deviation is only a rounding error.
    return Linear(weights, -scores.mean(axis=0)).scaled(1 / scores.std(axis=0).clip(min=0.01))


def _heading_margins(sentences: FeatureRows, corpus: Matrices) -> Linear:
    """One function, which is about 1 for a heading and 0 for any other sentence."""
    word_counts = np.diff(corpus.sentences.indptr)[:, None]
    is_heading = word_counts < HEADING_LENGTH * np.median(word_counts)
    return fit_correction(
        sentences, np.zeros(is_heading.shape), squared_error(is_heading), 1.0, 1.0
    )


def _retrieval(
    sentences: FeatureRows, corpus: Matrices, names: np.ndarray, signs: np.ndarray, k: float
) -> Linear:
    """Margins from the names, the marked sentences and feedback, but not yet from the SVM."""
    lengths, labels = corpus.lengths, names.shape[1]
    has = np.zeros((len(lengths), labels))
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
    threshold = votes.mean(axis=1) + DOCUMENT_DEVIATIONS * votes.std(axis=1)
    threshold = threshold.clip(max=SENTENCE_DEVIATIONS)
    return linear.scaled(MARGIN_PER_DEVIATION, -MARGIN_PER_DEVIATION * threshold)


def _correction(
    sentences: FeatureRows,
    corpus: Matrices,
    margins: np.ndarray,
    signs: np.ndarray,
    label: int,
    k: float,
) -> Linear:
    """A labelled document is an example by the sentences that it selects for the label."""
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
    """The smallest change to the sentences' `margins` that gives the documents their `signs`."""
    parts = [
        _correction(sentences, corpus, margins[:, label], signs[:, label], label, k)
        for label in range(signs.shape[1])
    ]
    return Linear(*map(np.hstack, zip(*parts, strict=True)))


def fit_several_labels(
    space: FeatureSpace, corpus: Matrices, names: Descriptions, signs: np.ndarray, k: float
) -> Linear:
    """Uncalibrated logits. `signs` is [rows, labels], for the first rows of `corpus`.

    A sign is 1 for yes, -1 for no, and 0 where the answer is not known.
    """
    linear = _retrieval(space.sentences(corpus), corpus, names.vectors(NAME_WORDS_NORM), signs, k)
    if len(signs):
        labelled = corpus.take(np.arange(len(corpus.lengths)) < len(signs))
        sentences = space.sentences(labelled)
        margins = sentences.margins(linear)
        linear = linear.plus(label_corrections(sentences, labelled, margins, signs, k))
    return linear.scaled(UNCALIBRATED_GAIN)
