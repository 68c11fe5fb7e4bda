"""The few-shot fit for one class a document, at any balance of the classes.

The names and the labelled rows first say roughly how common each class is. Soft centroids then
cluster the rows within those limits, and an SVM learns from the result. docs/label-names.md
describes the method, and the training splits that chose its constants.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from ...data.marks import GOLD
from ...runtime.ngram_engine import NgramWeights, document_embeddings
from ...runtime.ragged import sums
from ..matrices import Matrices
from .features import Descriptions, FeatureRows, FeatureSpace, Linear, unit_rows
from .solver import SVM_C, UNCALIBRATED_GAIN, fit_correction, squared_hinge, svm_correction

# A document's words outweigh its embedding of norm 1, since they tell close classes apart.
DOCUMENT_WORDS_NORM = 1.5

# The first scores are logits: multiples of the cosines with a name's embedding and with its words.
COSINE_GAIN, SHARED_WORDS_GAIN = 50.0, 10.0
# From about this many classes, each name's scores are centred: some names are near every document.
MANY_CLASSES = 20
DOMINANT_SHARES = (0.35, 0.55)  # Centring fades as the largest class grows through this range.
CENTRED_DEVIATION = 2.0  # Of the centred scores, in logits.

NEIGHBOURS, SMOOTHING, SMOOTHING_STEPS = 10, 0.85, 3
MAX_NEIGHBOUR_CANDIDATES = 2000  # It keeps the cost linear in the rows.

# A class that the first scores give r times an even share may grow by the factor 1 + GROWTH * r².
GROWTH, SPARE_ROWS = 3.0, 2.0
# As one class's `_lead` grows through this range, the clusters are more and more its own topics.
# The others then stop growing, the centroids count less, and the shares become a prior.
DOMINANT_LEADS = (0.25, 0.5)
DOMINANT_DISCOUNT, PRIOR_WEIGHT = 0.5, 0.5
ROUNDS = 6  # Of assigning the unlabelled rows and moving the centroids. More change little.
NAME_ROWS = 2.0  # In a centroid, a label's name counts as this many rows.
HALF_WEIGHT_ROWS = 5.0  # A class of this many rows counts half, in the mean of the classes.
# The weights of the standardised centroid scores and of the smoothed first scores. The model
# cannot smooth a new document's first scores, so there they count less.
CENTROID_WEIGHT, SMOOTHED_WEIGHT, UNSMOOTHED_WEIGHT = 2.5, 0.7, 0.35

# Before the SVM's correction, an average class has minus this margin, and a row's best class 0.
PRIOR_MARGIN = 2.0
# The same for the first scores, by the labelled rows' `_lead`. Rows of mixed classes are often
# borderline ones, which must not move the shares. Rows of mostly one class do show a large class.
LABELLED_LEADS, FIRST_MARGINS = (0.3, 0.6), (1.5, 0.5)
DOUBTFUL_FRACTION = 0.3  # Self-training leaves out this share of each predicted class.
# With this many unlabelled rows a class, self-training gives half of the weights. With few, it
# only memorises its own mistakes.
HALF_SELF_TRAINING_ROWS = 50.0
SHARPNESS = 1.3  # The final scores are fitted to the softmax of this times the first scores.


class _FirstScores(NamedTuple):
    """What the names and the labelled rows say, before any clustering."""

    linear: Linear
    smoothed: np.ndarray  # [rows, labels]: its logits, averaged with those of similar rows
    centring: float  # As in `_NameCosines`.


def _neighbour_means(vectors: np.ndarray, classes: int) -> sparse.csr_array:
    """The matrix that averages each row's nearest rows, which include itself: [rows, rows]."""
    size = len(vectors)
    candidates = np.arange(size)
    if size > MAX_NEIGHBOUR_CANDIDATES:
        candidates = np.random.default_rng(0).choice(size, MAX_NEIGHBOUR_CANDIDATES, replace=False)
    count = min(int(np.clip(len(candidates) / classes / 3, 2, NEIGHBOURS)), size)
    blocks, others = np.array_split(vectors, size // 1000 + 1), -vectors[candidates].T
    nearest = np.vstack([np.argpartition(b @ others, count - 1)[:, :count].copy() for b in blocks])
    places = (candidates[nearest].ravel(), np.arange(size + 1) * count)
    links = sparse.csr_array((np.ones(size * count, np.float32), *places), (size, size))
    links = links + links.T
    return sparse.csr_array(links.multiply(1 / links.sum(axis=1)[:, None]))


def _smoothed(logits: np.ndarray, neighbours: sparse.csr_array, amount: float) -> np.ndarray:
    smoothed = logits
    for _ in range(SMOOTHING_STEPS):
        smoothed = (1 - amount) * logits + amount * (neighbours @ smoothed)
    return smoothed


def _balancing_weights(memberships: np.ndarray) -> np.ndarray:
    """Weights that sum to 1, under which all classes that occur count about equally: [rows]."""
    weights = (memberships / (memberships.sum(axis=0) + HALF_WEIGHT_ROWS)).sum(axis=1)
    return np.asarray(weights / weights.sum(), np.float32)


def _lead(sizes: np.ndarray) -> float:
    """How uneven classes are: 0 if they have the same size, and 1 if one has every row."""
    return float((sizes.max() - sizes.mean()) / (sizes.sum() - sizes.mean()))


def _deviation(scores: np.ndarray, weights: np.ndarray) -> float:
    # Where the rows are all alike, their deviation is only a rounding error.
    return max(float(np.sqrt((weights @ np.square(scores)).mean())), 0.01)


def _as_margins(linear: Linear, logits: np.ndarray, margin: float) -> tuple[Linear, float]:
    """Rescale centred logits, so that an average class gets `-margin` and the best about 0."""
    # The floor matters only for a handful of rows.
    factor = margin / max(float(logits.max(axis=1).mean()), 0.5)
    return linear.scaled(factor, -margin), factor


class _NameCosines:
    """The cosines of the names with the documents' uncentred vectors, as logits.

    Centred vectors would make every class equally common.
    """

    def __init__(self, corpus: Matrices, names: Descriptions, guide: np.ndarray | float) -> None:
        self.documents = document_embeddings(corpus.embeddings, corpus.lengths)
        cosines = self.documents @ names.embeddings.T
        # The labelled rows, or the guide, must speak for a class without a usable name.
        cosines[:, ~names.is_usable] = cosines.mean(axis=0).max()
        self.logits = COSINE_GAIN * (cosines - cosines.mean(axis=1, keepdims=True))
        centred = unit_rows(self.documents - self.documents.mean(axis=0))
        self.neighbours = _neighbour_means(centred, len(names.embeddings))
        memberships = softmax(_smoothed(self.logits, self.neighbours, SMOOTHING) + guide, axis=1)
        size, classes = memberships.shape
        largest = np.bincount(memberships.argmax(axis=1)).max() / size
        # From 0 to 1: how far the classes are many and all small, so that centring does no harm.
        self.centring = classes**2 / (classes**2 + MANY_CLASSES**2)
        self.centring *= float(np.interp(largest, DOMINANT_SHARES, [1, 0]))
        self.weights = (1 - self.centring) * _balancing_weights(memberships) + self.centring / size

    def approximation(self, rows: FeatureRows, names: Descriptions) -> Linear:
        """Return a function of the centred features that is close to `logits`."""
        spread = _deviation(self.documents - self.weights @ self.documents, self.weights)
        dense = COSINE_GAIN * spread * np.sqrt(self.documents.shape[1]) * names.embeddings.T
        weights = np.vstack([dense, np.zeros_like(names.words.T)])
        return Linear(weights, self.weights @ (self.logits - rows.dense @ dense)).centred()


def _first_scores(
    rows: FeatureRows, cosines: _NameCosines, names: Descriptions, targets: np.ndarray
) -> _FirstScores:
    (labelled, classes), weights, centring = targets.shape, cosines.weights, cosines.centring
    linear = cosines.approximation(rows, names)
    error = cosines.logits - rows.margins(linear)
    words = np.vstack([np.zeros_like(names.embeddings.T), names.words.T])
    linear = linear.plus(Linear(words, np.zeros(classes)).centred().scaled(SHARED_WORDS_GAIN))

    vectors = names.vectors(DOCUMENT_WORDS_NORM)
    scores = rows.times(vectors)
    factor = centring * CENTRED_DEVIATION / _deviation(scores - weights @ scores, weights)
    linear = linear.scaled(1 - centring).plus(Linear(vectors, -weights @ scores).scaled(factor))

    if labelled:
        lead = _lead(targets.sum(axis=0))
        margin = float(np.interp(lead, LABELLED_LEADS, FIRST_MARGINS))
        prior, factor = _as_margins(linear, rows.margins(linear), margin)
        examples, loss = rows.take(np.arange(labelled)), squared_hinge(np.where(targets, 1, -1))
        change = fit_correction(examples, examples.margins(prior), loss, SVM_C, bias_scale=1.0)
        # If most labelled rows have one class, the SVM's bias would give every row that class.
        change = change.scaled(1, -lead * weights @ rows.margins(change))
        linear = linear.plus(change.scaled(1 / factor)).centred()
    logits = rows.margins(linear) + (1 - centring) * error
    # Among many small classes, a row's neighbours are often of other classes.
    smoothed = _smoothed(logits, cosines.neighbours, SMOOTHING * (1 - centring))
    return _FirstScores(linear, smoothed, centring)


def _size_limits(sizes: np.ndarray, dominance: float, centring: float) -> np.ndarray:
    """The most rows that clustering may give each class, from the `sizes` by the first scores.

    Unchecked, it would split a large class among all the names. But it also finds the many rows
    that a weak name misses, so a class that is already common may grow far.
    """
    even = sizes.mean()
    growth = GROWTH * (1 - dominance) * np.square(sizes / even)
    limits = sizes * (1 + growth) + SPARE_ROWS + centring * even
    return np.where(sizes < sizes.max(), limits, sizes.sum())


def _centroids(
    rows: FeatureRows, names: np.ndarray, memberships: np.ndarray
) -> tuple[Linear, np.ndarray]:
    """Standardised cosines with the classes' centroids: as a function, and for the `rows`.

    A row is scored against centroids without itself, since it would otherwise stay in whichever
    small class it first fell into.
    """
    weights = _balancing_weights(memberships)
    mean = rows.weighted_sums(weights[:, None])
    totals = rows.weighted_sums(memberships) - mean * memberships.sum(axis=0) + NAME_ROWS * names
    products = rows.times(totals) - mean.T @ totals
    own = memberships * (rows.squared_norms - 2 * rows.times(mean) + np.square(mean).sum())
    squared_norms = np.square(totals).sum(axis=0).clip(min=1e-4)
    without_own = (squared_norms - memberships * (2 * products - own)).clip(min=1e-4)
    scores = (products - own) / np.sqrt(without_own)
    deviation = _deviation(scores, weights)
    linear = Linear(totals, -(mean.T @ totals)[0]).scaled(1 / (np.sqrt(squared_norms) * deviation))
    return linear, scores / deviation


def _clustered(
    rows: FeatureRows,
    names: Descriptions,
    first: _FirstScores,
    targets: np.ndarray,
    guide: np.ndarray | float,
) -> tuple[Linear, np.ndarray]:
    """Cluster the rows around the names. Return margins for new rows, and these rows' logits."""

    def assigned(logits: np.ndarray) -> np.ndarray:
        memberships = softmax(logits, axis=1).astype(np.float32)
        memberships[: len(targets)] = targets
        return np.asarray(memberships)

    memberships, vectors = assigned(first.smoothed + guide), names.vectors(words_norm=1.0)
    sizes = np.bincount(memberships.argmax(axis=1), minlength=targets.shape[1])
    dominance = float(np.interp(_lead(sizes), DOMINANT_LEADS, [0, 1]))
    trust = CENTROID_WEIGHT * (1 - DOMINANT_DISCOUNT * dominance)
    limits, bias = _size_limits(sizes, dominance, first.centring), np.zeros(len(sizes))
    for _ in range(ROUNDS):
        centroids, scores = _centroids(rows, vectors, memberships)
        logits = trust * scores + SMOOTHED_WEIGHT * first.smoothed + guide
        logits += dominance * PRIOR_WEIGHT * np.log(memberships.sum(axis=0) + 1)
        for _ in range(5):
            excess = np.log((assigned(logits + bias).sum(axis=0) + 1e-3) / limits)
            bias = np.minimum(bias - excess, 0)
        memberships = assigned(logits + bias)
    logits = logits + bias

    # The function for new rows gets the biases that give the classes the same sizes.
    linear = centroids.scaled(trust).plus(first.linear.scaled(UNSMOOTHED_WEIGHT))
    scores = trust * scores + UNSMOOTHED_WEIGHT * rows.margins(first.linear)
    for _ in range(10):
        found = softmax(scores + guide + bias, axis=1).sum(axis=0)
        bias = bias + np.log((memberships.sum(axis=0) + 0.5) / (found + 0.5))
    bias -= bias.mean()
    return _as_margins(linear.scaled(1, bias), scores + bias, PRIOR_MARGIN)[0], logits


def _self_trained(rows: FeatureRows, logits: np.ndarray, targets: np.ndarray) -> Linear:
    """Fit a new SVM to the labelled rows, and to the most confidently predicted other rows.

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


def _gain(margins: np.ndarray, probabilities: np.ndarray) -> float:
    """The factor that turns the `margins` into the logits nearest to these `probabilities`."""

    def cross_entropy(gain: float) -> float:
        return float(-(probabilities * log_softmax(gain * margins, axis=1)).sum())

    return float(minimize_scalar(cross_entropy, bounds=(1, 2 * UNCALIBRATED_GAIN)).x)


def _examples(
    space: FeatureSpace, corpus: Matrices, documents: FeatureRows, targets: np.ndarray
) -> tuple[FeatureRows, np.ndarray, np.ndarray]:
    """Return the labelled documents and marked sentences, their signs, and the latter's places."""
    examples, positives, gold = documents.take(np.arange(len(targets))), targets, np.zeros(0, int)
    if corpus.marks is not None:
        gold = np.flatnonzero((corpus.marks == GOLD).any(axis=1))
        examples = examples.followed_by(space.sentences(corpus).take(gold))
        positives = np.vstack([targets, corpus.marks[gold] == GOLD])
    return examples, np.where(positives, 1, -1), gold


def fit_one_class(
    space: FeatureSpace,
    corpus: Matrices,
    names: Descriptions,
    targets: np.ndarray,
    guide: np.ndarray | float = 0.0,
) -> NgramWeights:
    """Fit the weights whose document margins are the classes' logits.

    Args:
        space: The features.
        corpus: The labelled rows, and then the others.
        names: The labels' descriptions.
        targets: One-hot, for the labelled rows.
        guide: [rows, labels]. It is added to the logits by which unlabelled rows are assigned.
    """
    cosines = _NameCosines(corpus, names, guide)
    # The documents' own mean would lie inside a large class, and leave only its noise.
    centre = cosines.weights @ (sums(corpus.embeddings, corpus.lengths) / corpus.lengths[:, None])
    space = replace(space, base=replace(space.base, dense_centre=centre.astype(np.float32)))
    rows = space.documents(corpus)
    first = _first_scores(rows, cosines, names, targets)
    linear, logits = _clustered(rows, names, first, targets, guide)
    if len(targets):
        examples, signs, _ = _examples(space, corpus, rows, targets)
        linear = linear.plus(svm_correction(examples, linear, signs))
    gain, others = UNCALIBRATED_GAIN, slice(len(targets), None)
    if per_class := (len(rows) - len(targets)) / targets.shape[1]:
        share = per_class / (per_class + HALF_SELF_TRAINING_ROWS)
        linear = linear.scaled(1 - share).plus(_self_trained(rows, logits, targets).scaled(share))
        # Self-training makes a model sure of itself, so it is held to the first scores' doubt.
        # The labelled rows cannot show any, since it has been fitted to them.
        probabilities = softmax(SHARPNESS * first.smoothed + guide, axis=1)
        found = _gain(rows.margins(linear)[others], probabilities[others])
        gain = found + (gain - found) * len(targets) / len(rows)
    return space.weights(linear.centred().scaled(gain))


def class_correction(
    space: FeatureSpace, corpus: Matrices, targets: np.ndarray, guide_scale: float
) -> Linear:
    """Fit the smallest change to the saved model `space.base` that gives the rows their classes."""
    saved, sentences = space.base, corpus.for_runtime()
    rows, signs, gold = _examples(space, corpus, space.documents(corpus), targets)
    votes = saved.sentence_margins(sentences)[gold] + saved.bias
    logits = np.vstack([guide_scale * saved.document_margins(sentences), votes])
    log_probabilities = log_softmax(logits, axis=1)
    log_odds = log_probabilities - np.log(-np.expm1(log_probabilities.clip(max=-1e-6)))
    change = fit_correction(rows, log_odds / UNCALIBRATED_GAIN, squared_hinge(signs), SVM_C)
    # The true label rises and its rival falls, so each needs only half of the change.
    return change.centred().scaled(UNCALIBRATED_GAIN / 2 / guide_scale)
