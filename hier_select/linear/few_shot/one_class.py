"""The few-shot fit for one class a document: soft centroids, an SVM's correction, self-training.

docs/label-names.md describes the method. The constants were chosen on held-out training rows of
AG News, Banking77 and LEDGAR.
"""

import numpy as np
from scipy.special import softmax

from ...data.marks import GOLD
from ..matrices import Matrices
from .features import FeatureSpace, Linear, Rows
from .solver import SVM_C, UNCALIBRATED_GAIN, fit_correction, squared_hinge, svm_correction

# A document's words outweigh its embedding of norm 1, since they tell close classes apart.
DOCUMENT_WORDS_NORM = 1.5
NAME_WORDS_NORM = 1.0
NAME_ROWS = 2.0  # In a centroid, a label's name counts as this many rows.
ROUNDS = 8  # Of assigning the unlabelled rows and moving the centroids. More change little.
SHARPNESS = 3.0  # Standardised scores are multiplied by it before the softmax.
# The rest of a score stays with the names and the labelled rows, so that no centroid drifts away.
MAX_UNLABELLED_SHARE = 0.85
HALF_SHARE_ROWS = 3.0  # With this many unlabelled rows a class, they get half of that share.
# Before the SVM's correction, an average class has minus this margin, and a row's best class 0.
PRIOR_MARGIN = 2.0
DOUBTFUL_FRACTION = 0.3  # Self-training leaves out this share of each predicted class.
# With this many unlabelled rows a class, self-training gives half of the weights. With few, it
# only memorises its own mistakes.
HALF_SELF_TRAINING_ROWS = 100.0


def _centroids(rows: Rows, names: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unit centroids and the rows' scores, scaled so that the scores' deviation is 1.

    `shares` is [rows, labels]. A row is scored against centroids without itself, since it would
    otherwise stay in whichever small class it first fell into.
    """
    mean = rows.mean
    sums = rows.weighted_sums(shares) - mean * shares.sum(axis=0) + NAME_ROWS * names
    products = rows.times(sums) - mean.T @ sums
    own = shares * (rows.squared_norms - 2 * rows.times(mean) + np.square(mean).sum())
    squared_norms = np.square(sums).sum(axis=0).clip(min=1e-4)
    without_own = (squared_norms - shares * (2 * products - own)).clip(min=1e-4)
    scores = (products - own) / np.sqrt(without_own)
    # Where the rows are all alike, their deviation is only a rounding error.
    deviation = max(float(np.sqrt(scores.var(axis=0).mean())), 0.01)
    return sums / (np.sqrt(squared_norms) * deviation), scores / deviation


def _soft_centroids(
    rows: Rows, names: np.ndarray, targets: np.ndarray, guide: np.ndarray | None
) -> Linear:
    labelled, labels = targets.shape
    shares = np.zeros((len(rows), labels), np.float32)
    shares[:labelled] = targets
    weights, scores = first_weights, first_scores = _centroids(rows, names, shares)
    per_class = (len(rows) - labelled) / labels
    share = MAX_UNLABELLED_SHARE * per_class / (per_class + HALF_SHARE_ROWS)
    for _ in range(ROUNDS if per_class else 0):
        logits = SHARPNESS * scores if guide is None else SHARPNESS * scores + guide
        shares[labelled:] = softmax(logits[labelled:], axis=1)
        weights, scores = _centroids(rows, names, shares)
        weights = share * weights + (1 - share) * first_weights
        scores = share * scores + (1 - share) * first_scores
    # The floor is about the least that two classes give, and matters only for a handful of rows.
    best = max(float(scores.max(axis=1).mean()), 0.5)
    return Linear(weights, -(rows.mean.T @ weights)[0]).scaled(PRIOR_MARGIN / best, -PRIOR_MARGIN)


def _self_trained(rows: Rows, logits: np.ndarray, targets: np.ndarray) -> Linear:
    """A new SVM, fitted to the labelled rows and to the most confidently predicted other rows.

    Unlike a centroid, it learns to ignore the features that vary within a class.
    """
    predicted, best_two = logits.argmax(axis=1), np.partition(logits, -2, axis=1)[:, -2:]
    leads, kept = best_two[:, 1] - best_two[:, 0], np.zeros(len(rows), bool)
    for label in np.unique(predicted):
        own = predicted == label
        kept[own] = leads[own] >= np.quantile(leads[own], DOUBTFUL_FRACTION)
    predicted[: len(targets)], kept[: len(targets)] = targets.argmax(axis=1), True
    signs = np.where(predicted[kept, None] == np.arange(logits.shape[1]), 1, -1)
    # Most rows are negatives for a label, so the margins start on that side.
    offsets, confident = np.full(signs.shape, -0.5), rows.take(np.flatnonzero(kept))
    return fit_correction(confident, offsets, squared_hinge(signs), SVM_C, bias_scale=1.0)


def examples_of(
    space: FeatureSpace, corpus: Matrices, documents: Rows, targets: np.ndarray
) -> tuple[Rows, np.ndarray, np.ndarray]:
    """The labelled documents and then the marked sentences; their signs; the sentences' places."""
    examples, positives, gold = documents.take(np.arange(len(targets))), targets, np.zeros(0, int)
    if corpus.marks is not None:
        gold = np.flatnonzero((corpus.marks == GOLD).any(axis=1))
        examples = examples.followed_by(space.sentences(corpus).take(gold))
        positives = np.vstack([targets, corpus.marks[gold] == GOLD])
    return examples, np.where(positives, 1, -1), gold


def fit_one_class(
    space: FeatureSpace,
    corpus: Matrices,
    names: np.ndarray,
    targets: np.ndarray,
    guide: np.ndarray | None = None,
) -> Linear:
    """Uncalibrated logits. `targets` is one-hot, for the first rows of `corpus`.

    `guide` is [rows, labels]. It is added to the logits by which unlabelled rows are assigned.
    """
    rows = space.documents(corpus)
    linear = _soft_centroids(rows, names, targets, guide)
    if len(targets):
        examples, signs, _ = examples_of(space, corpus, rows, targets)
        linear = linear.plus(svm_correction(examples, linear, signs))
    if per_class := (len(rows) - len(targets)) / targets.shape[1]:
        logits = UNCALIBRATED_GAIN * rows.margins(linear) + (0 if guide is None else guide)
        share = per_class / (per_class + HALF_SELF_TRAINING_ROWS)
        linear = linear.scaled(1 - share).plus(_self_trained(rows, logits, targets).scaled(share))
    return centred(linear).scaled(UNCALIBRATED_GAIN)


def centred(linear: Linear) -> Linear:
    """A softmax ignores what all classes share, so the ranking of sentences must too."""
    weights, bias = linear
    return Linear(weights - weights.mean(axis=1, keepdims=True), bias - bias.mean())
