"""The few-shot fit for several labels a document: sentence retrieval, then an SVM's correction.

docs/label-names.md describes the method, and the training splits that chose its constants.
"""

import numpy as np

from ...data.marks import GOLD, NOT_GOLD, best_of_each
from ...runtime.ragged import maxima
from ..features import top_k_averager
from ..matrices import Matrices
from .features import Descriptions, FeatureRows, FeatureSpace, Linear
from .one_class import fit_one_class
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
# In documents of up to this many sentences on average, a fit for one class gives this share of the
# scores. More would suit labels that exclude each other, and less those that often occur together.
TOPIC_LENGTH, TOPIC_SHARE = 50, 0.6
ROWS_PER_TOPIC_ROW = 5  # A label is given to at most this many times the rows that are about it.
LONE_TOPIC_COSINE = 0.3
MARGIN_PER_DEVIATION = 0.5  # A sentence two deviations past the threshold has the SVM's margin.
# A heading often is the label's very name, but is no evidence. It is taken to be a sentence with
# less than this share of the median number of words, and loses this many deviations.
HEADING_LENGTH, HEADING_PENALTY = 1 / 3, 3.0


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


def _most_documents(corpus: Matrices, names: Descriptions, has: np.ndarray) -> np.ndarray:
    """The most documents that may have each label, by the names' plain cosines.

    Standardised scores cannot tell, since some documents stand out for any name. `has` is
    [documents, labels]: 1 for yes, -1 for no, and otherwise 0.
    """
    cosines = corpus.embeddings @ names.embeddings.T
    best = maxima(cosines, corpus.lengths)
    is_nearest = maxima(cosines - cosines.max(axis=1, keepdims=True), corpus.lengths) >= 0
    floors = np.maximum(POSSIBLE_COSINE, POSSIBLE_RATIO * best.max(axis=1, keepdims=True))
    counts = np.where(has, has > 0, is_nearest & (best > floors)).sum(axis=0)
    counts = np.rint(counts * (1 + GROWTH * counts / len(has))).astype(int)
    return np.where(names.is_usable, counts, len(has)).clip(max=len(has))


def _document_votes(votes: np.ndarray, lengths: np.ndarray, k: float) -> np.ndarray:
    """The mean of each label's `k` best votes: [labels, documents]."""
    return np.stack([top_k_averager(own, lengths, k) @ own for own in votes.T])


def _thresholds_for(counts: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """The thresholds on the documents' `votes` that give each label to `counts` of them."""
    ranked, labels = -np.sort(-votes, axis=1), np.arange(len(votes))
    ranked = np.hstack([ranked[:, :1] + 2, ranked, ranked[:, -1:] - 2])
    return np.asarray((ranked[labels, counts] + ranked[labels, counts + 1]) / 2)


def _topics(
    space: FeatureSpace, corpus: Matrices, names: Descriptions
) -> tuple[np.ndarray, np.ndarray]:
    """Take the labels for topics, one a document. Return their weights, and their counts.

    Retrieval finds what stands out, and so misses a label that most documents have.
    """
    labels = len(names.embeddings)
    if labels == 1:  # With no rival to beat, only a high cosine shows a topic.
        best = maxima(corpus.embeddings @ names.embeddings.T, corpus.lengths)
        return np.zeros((1, 1), np.float32), (best > LONE_TOPIC_COSINE).sum(axis=0)
    model = fit_one_class(space, corpus, names, np.zeros((0, labels), bool))
    answers = model.document_margins(corpus.for_runtime()).argmax(axis=1)
    words = model.weights[space.idf > 0] / space.idf[space.idf > 0, None]
    return np.vstack([model.dense_weights, words]), np.bincount(answers, minlength=labels)


def _retrieval(
    sentences: FeatureRows, corpus: Matrices, descriptions: Descriptions, has: np.ndarray
) -> Linear:
    """Fit standardised scores to the names, the marked sentences and feedback."""
    lengths = corpus.lengths
    names = descriptions.vectors(NAME_WORDS_NORM, corpus.embeddings.mean(axis=0))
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
    return linear.plus(against_headings)


def _first_margins(
    space: FeatureSpace, corpus: Matrices, names: Descriptions, signs: np.ndarray, k: float
) -> Linear:
    """Fit the margins that the SVM will correct, with a threshold for each label's share."""
    sentences, lengths = space.sentences(corpus), corpus.lengths
    has = np.pad(signs, ((0, len(lengths) - len(signs)), (0, 0)))
    linear = _retrieval(sentences, corpus, names, has)
    votes = _document_votes(sentences.margins(linear), lengths, k)
    usual = votes.mean(axis=1) + DOCUMENT_DEVIATIONS * votes.std(axis=1)
    lowest = _thresholds_for(_most_documents(corpus, names, has), votes)
    thresholds = np.maximum(usual.clip(max=SENTENCE_DEVIATIONS), lowest)
    if lengths.mean() <= TOPIC_LENGTH and names.is_usable.all():
        weights, fewest = _topics(space, corpus, names)
        counts = np.maximum((votes > thresholds[:, None]).sum(axis=1), fewest)
        if weights.any():
            counts = np.minimum(counts, ROWS_PER_TOPIC_ROW * (fewest + 1))
            factor = TOPIC_SHARE / max(float(sentences.times(weights).std()), 0.01)
            topics = Linear(weights, np.zeros_like(linear.bias)).scaled(factor)
            linear = linear.scaled(1 - TOPIC_SHARE).plus(topics)
        thresholds = _thresholds_for(counts, _document_votes(sentences.margins(linear), lengths, k))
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
        # Only the best sentence counts against the label. The next ones are often more of a clause
        # of which one sentence was ticked, and as negatives they would make the label ever rarer.
        best = best_of_each(margins, corpus.lengths)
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
    linear = _first_margins(space, corpus, names, signs, k)
    if len(signs):
        labelled = corpus.take(np.arange(len(corpus.lengths)) < len(signs))
        sentences = space.sentences(labelled)
        margins = sentences.margins(linear)
        linear = linear.plus(label_corrections(sentences, labelled, margins, signs, k))
    return linear.scaled(UNCALIBRATED_GAIN)
