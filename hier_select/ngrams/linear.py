"""Fits the weights, by one linear support vector machine a label. Nothing is calibrated yet."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC, LinearSVR

from .corpus import Corpus, count_columns
from .features import damp_repeats, is_word, normalise, with_values
from .model import Kind, NgramModel, document_vectors, top_k_averager
from .prior import Prior

_CONTRAST_SMOOTHING = 4.0
_MAX_SOLVER_VALUES = 35_000_000  # The solver and its copies take about 32 bytes for each.
_FEW_ROWS = 50  # below this, an n-gram of one document is too precious to drop


@dataclass(frozen=True)
class Weighting:
    """What kind of feature is expected to matter. Cross-validation chooses among a few."""

    name: str
    phrase_scale: float  # of 2- and 3-grams, against 1 for words
    rarity_power: float  # of the inverse document frequency
    contrast_power: float  # of the naive Bayes log ratio (Wang and Manning, 2012)
    cost: float  # the solver's C
    repeat_weight: float = 1.0  # 0 counts an n-gram once however often a document repeats it
    dense_scale: float = 1.0  # of sentence embeddings, against 1 for all n-grams together
    head_start: float = 0.0  # taken off its held-out loss a row, in a large corpus


@dataclass(frozen=True)
class Problem:
    """What stays the same in every fold."""

    kind: Kind
    strict: bool
    k: float
    keys: np.ndarray
    class_weights: np.ndarray  # [labels]
    seed: int
    prior: Prior | None = None  # with these `keys`


class _Rows(NamedTuple):
    ngrams: sparse.csr_array
    dense: np.ndarray


class _Line(NamedTuple):
    """One label's linear function."""

    weights: np.ndarray
    dense_weights: np.ndarray
    bias: float


def _scales(corpus: Corpus, keys: np.ndarray, weighting: Weighting) -> np.ndarray:
    rows, counts = len(corpus.lengths), corpus.document_counts
    rarity = 1 + np.log((1 + rows) / (1 + counts))
    scales = rarity**weighting.rarity_power * np.where(is_word(keys), 1, weighting.phrase_scale)
    scales[counts < (1 if rows < _FEW_ROWS else 2)] = 0
    return scales.astype(np.float32)


def _softening(corpus: Corpus, scales: np.ndarray) -> float:
    """The median sentence's squared length."""
    squared_lengths = corpus.sentences @ scales**2
    return max(float(np.median(squared_lengths)), 1.0)


def _contrast(corpus: Corpus, positive: np.ndarray) -> np.ndarray:
    """How unevenly each n-gram falls between the positive documents and the others."""
    inside = count_columns(corpus.documents[positive])
    outside = corpus.document_counts - inside
    share = (inside.sum() + 1) / (corpus.document_counts.sum() + 2)
    inside_rate = inside / share + _CONTRAST_SMOOTHING
    outside_rate = outside / (1 - share) + _CONTRAST_SMOOTHING
    return np.abs(np.log(inside_rate / outside_rate))


def _solver(
    problem: Problem, targets: np.ndarray, label: int, cost: float
) -> LinearSVC | LinearSVR:
    # Held-out accuracy settles long before the solver's own default tolerance is met.
    shared = {"C": cost, "dual": True, "tol": 0.03, "max_iter": 100, "random_state": problem.seed}
    if problem.kind == "values":
        return LinearSVR(loss="squared_epsilon_insensitive", **shared)

    rows, positives = len(targets), targets[:, label].sum()
    if problem.kind == "classes" and targets.shape[1] > 2:
        positive_weight = rows / (targets.any(axis=0).sum() * positives)
        negative_weight = 1.0
    else:
        positive_weight = rows / (2 * positives)
        negative_weight = rows / (2 * (rows - positives))
        if problem.kind == "classes":
            negative_weight *= problem.class_weights[0]
    positive_weight *= problem.class_weights[label]
    return LinearSVC(class_weight={True: positive_weight, False: negative_weight}, **shared)


def _solve_at_once(
    solver: LinearSVC | LinearSVR,
    rows: _Rows,
    target: np.ndarray,
    emphasis: np.ndarray,
    dense_scale: float,
) -> _Line:
    """Fits on features stretched by `emphasis`, which eases the penalty on their weights."""
    values = emphasis[rows.ngrams.indices]
    values *= rows.ngrams.data
    # Rows of about unit length give the cost the same meaning on every corpus.
    typical_length = np.sqrt(values @ values / len(target)) or 1.0
    values /= typical_length
    features = with_values(rows.ngrams, values)
    if np.count_nonzero(values) < len(values) / 2:
        features = features.copy()
        features.eliminate_zeros()
    if rows.dense.shape[1]:
        dense = sparse.csr_array(rows.dense * dense_scale)
        features = sparse.hstack([features, dense], format="csr")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        solver.fit(features, target)
    weights, dense_weights = np.split(solver.coef_.ravel(), [len(emphasis)])
    return _Line(
        (weights * emphasis / typical_length).astype(np.float32),
        (dense_weights * dense_scale).astype(np.float32),
        float(solver.intercept_[0]),
    )


def _solve(
    solver: LinearSVC | LinearSVR,
    rows: _Rows,
    target: np.ndarray,
    emphasis: np.ndarray,
    dense_scale: float,
) -> _Line:
    """A very large corpus is fitted in parts, whose lines are averaged, to bound the memory."""
    parts = 1 + rows.ngrams.nnz // _MAX_SOLVER_VALUES
    if target.dtype == bool:  # Every part needs a row from each side.
        parts = min(parts, target.sum(), (~target).sum())
    if parts == 1:
        return _solve_at_once(solver, rows, target, emphasis, dense_scale)
    solver = clone(solver).set_params(C=solver.C * parts)  # The penalty stays the whole's.
    by_target = np.argsort(target, kind="stable")
    lines = []
    for part in range(parts):
        dealt = by_target[part::parts]
        some = _Rows(rows.ngrams[dealt], rows.dense[dealt])
        lines.append(_solve_at_once(solver, some, target[dealt], emphasis, dense_scale))
    return _mean_line(lines)


def _selected_rows(sentences: _Rows, lengths: np.ndarray, line: _Line, k: float) -> _Rows:
    """Each document as the mean of the k sentences that vote most for the label."""
    votes = sentences.ngrams @ line.weights + sentences.dense @ line.dense_weights
    averager = top_k_averager(votes, lengths, k)
    return _Rows(averager @ sentences.ngrams, averager @ sentences.dense)


def _mean_line(lines: list[_Line]) -> _Line:
    weights, dense_weights, bias = (np.mean(part, axis=0) for part in zip(*lines, strict=True))
    return _Line(weights, dense_weights, float(bias))


def _with_old_votes(rows: _Rows, old_weights: np.ndarray) -> _Rows:
    return _Rows(rows.ngrams, np.hstack([rows.dense, rows.ngrams @ old_weights]))


def fit_linear(
    problem: Problem, weighting: Weighting, corpus: Corpus, targets: np.ndarray
) -> NgramModel:
    """`targets` is [documents, labels]: booleans, or one column of standardised values."""
    scales = _scales(corpus, problem.keys, weighting)
    if problem.prior:
        scales = problem.prior.kept_in(scales)
    softening = _softening(corpus, scales)
    centre = corpus.dense.mean(axis=0)
    documents = _Rows(
        normalise(damp_repeats(corpus.documents, weighting.repeat_weight), scales, softening),
        document_vectors(corpus, centre),
    )
    sentences = None
    if problem.kind == "labels":
        sentences = _Rows(normalise(corpus.sentences, scales, softening), corpus.dense - centre)

    old_weights = np.zeros((len(scales), 0), np.float32)
    if problem.prior:
        old_weights = problem.prior.standardised(documents.ngrams)
        documents = _with_old_votes(documents, old_weights)
        sentences = sentences and _with_old_votes(sentences, old_weights)

    def fit_label(label: int) -> _Line:
        target = targets[:, label]
        if (target == target[0]).all():
            constant = target[0] if problem.kind == "values" else 2.0 * target[0] - 1
            return _Line(np.zeros_like(scales), np.zeros_like(documents.dense[0]), float(constant))
        emphasis = scales * _contrast(corpus, target > 0) ** weighting.contrast_power
        solver = _solver(problem, targets, label, weighting.cost)
        line = _solve(solver, documents, target, emphasis, weighting.dense_scale)
        if sentences is None:
            return line
        # The label will be judged on its best sentences, so it also learns from those: there
        # the near misses of negative documents are not drowned out by the rest of the text.
        selected = _selected_rows(sentences, corpus.lengths, line, problem.k)
        return _mean_line([line, _solve(solver, selected, target, emphasis, weighting.dense_scale)])

    if problem.kind == "classes" and targets.shape[1] == 2:
        second = fit_label(1)
        lines = [_Line(-second.weights, -second.dense_weights, -second.bias), second]
    else:
        lines = [fit_label(label) for label in range(targets.shape[1])]

    weights = np.stack([line.weights for line in lines], axis=1)
    dense_weights = np.stack([line.dense_weights for line in lines], axis=1)
    dense_weights, of_old_votes = np.split(dense_weights, [len(centre)])
    weights += old_weights @ of_old_votes
    bias = np.array([line.bias for line in lines], np.float32)
    if problem.kind == "classes":
        # A softmax ignores what all classes share, so the ranking of sentences must too.
        weights -= weights.mean(axis=1, keepdims=True)
        dense_weights -= dense_weights.mean(axis=1, keepdims=True)
    return NgramModel(
        kind=problem.kind,
        strict=problem.strict,
        k=problem.k,
        keys=problem.keys,
        scales=scales,
        softening=softening,
        weights=weights,
        dense_centre=centre,
        dense_weights=dense_weights,
        bias=bias,
        verdict_bias=bias if problem.kind == "classes" else np.zeros_like(bias),
        repeat_weight=weighting.repeat_weight,
    )
