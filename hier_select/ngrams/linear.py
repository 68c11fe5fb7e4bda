"""Fits the weights, by one linear support vector machine a label. Nothing is calibrated yet."""

from dataclasses import dataclass

import numpy as np
from sklearn.svm import LinearSVC, LinearSVR

from .corpus import Corpus, count_columns
from .evidence import evidence_line
from .features import damp_repeats, normalise
from .lookup import is_word
from .model import Kind, NgramModel, top_k_averager
from .names import name_echoes, with_hint
from .prior import Prior
from .ranking import document_vectors
from .solver import Line, Rows, make_solver, mean_line, solve

_CONTRAST_SMOOTHING = 4.0
_EVIDENCE_COST = 0.25
_EVIDENCE_SHARES = (0.3, 0.7, 1.0)  # of the marked sentences' line, against the documents'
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
    name_words: list[np.ndarray] | None = None  # the words that each label's name points to


def ngram_scales(corpus: Corpus, keys: np.ndarray, weighting: Weighting) -> np.ndarray:
    rows, counts = len(corpus.lengths), corpus.document_counts
    rarity = 1 + np.log((1 + rows) / (1 + counts))
    scales = rarity**weighting.rarity_power * np.where(is_word(keys), 1, weighting.phrase_scale)
    scales[counts < (1 if rows < _FEW_ROWS else 2)] = 0
    return scales.astype(np.float32)


def softening_of(corpus: Corpus, scales: np.ndarray) -> float:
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
    if problem.kind == "values":
        return make_solver(cost, problem.seed, None)

    rows, positives = len(targets), targets[:, label].sum()
    if positives in (0, rows):  # There is nothing to fit.
        return make_solver(cost, problem.seed, (1, 1))
    if problem.kind == "classes" and targets.shape[1] > 2:
        positive_weight = rows / (targets.any(axis=0).sum() * positives)
        negative_weight = 1.0
    else:
        positive_weight = rows / (2 * positives)
        negative_weight = rows / (2 * (rows - positives))
        if problem.kind == "classes":
            negative_weight *= problem.class_weights[0]
    positive_weight *= problem.class_weights[label]
    return make_solver(cost, problem.seed, (negative_weight, positive_weight))


def _with_old_votes(rows: Rows, old_weights: np.ndarray) -> Rows:
    return Rows(rows.ngrams, np.hstack([rows.dense, rows.ngrams @ old_weights]))


def _marked_lines(
    problem: Problem,
    weighting: Weighting,
    corpus: Corpus,
    sentences: Rows,
    scales: np.ndarray,
    lines: list[Line],
) -> list[Line]:
    """For each label, a line that tells its marked sentences from the others."""
    assert corpus.marks is not None
    marks = corpus.marks

    def marked_line(column: int, guess: Line) -> Line:
        found = evidence_line(
            sentences,
            corpus.lengths,
            marks[:, column],
            guess.at(sentences),
            scales,
            _EVIDENCE_COST,
            problem.seed,
            weighting.dense_scale,
        )
        return found or guess

    if problem.kind == "values":  # The marks' two columns are for low and for high values.
        low, high = marked_line(0, lines[0].opposite()), marked_line(1, lines[0])
        return [mean_line([low.opposite(), high])]
    return [marked_line(label, line) for label, line in enumerate(lines)]


def fit_linear(
    problem: Problem, weighting: Weighting, corpus: Corpus, targets: np.ndarray
) -> list[NgramModel]:
    """One model or, with marks, a few that follow them more or less closely.

    `targets` is [documents, labels]: booleans, or one column of standardised values.
    """
    scales = ngram_scales(corpus, problem.keys, weighting)
    if problem.prior:
        scales = problem.prior.kept_in(scales)
    softening = softening_of(corpus, scales)
    centre = corpus.dense.mean(axis=0)
    documents = Rows(
        normalise(damp_repeats(corpus.documents, weighting.repeat_weight), scales, softening),
        document_vectors(corpus.dense - centre, corpus.lengths),
    )
    sentences = None
    if problem.kind == "labels" or corpus.marks is not None:
        sentences = Rows(normalise(corpus.sentences, scales, softening), corpus.dense - centre)

    echoes = None
    if sentences is not None and problem.name_words:
        echoes = name_echoes(sentences.ngrams, problem.keys, scales, problem.name_words)

    old_weights = np.zeros((len(scales), 0), np.float32)
    if problem.prior:
        old_weights = problem.prior.standardised(documents.ngrams)
        documents = _with_old_votes(documents, old_weights)
        sentences = sentences and _with_old_votes(sentences, old_weights)

    def fit_label(label: int) -> Line:
        target = targets[:, label]
        emphasis = scales * _contrast(corpus, target > 0) ** weighting.contrast_power
        solver = _solver(problem, targets, label, weighting.cost)
        line = solve(solver, documents, target, emphasis, weighting.dense_scale)
        if sentences is None or problem.kind != "labels":
            return line
        # The label will be judged on its best sentences, so it also learns from those: there
        # the near misses of negative documents are not drowned out by the rest of the text.
        scores = line.at(sentences)
        if echoes is not None:
            scores = with_hint(scores, echoes, label)
        selected = sentences.averaged(top_k_averager(scores, corpus.lengths, problem.k))
        return mean_line([line, solve(solver, selected, target, emphasis, weighting.dense_scale)])

    if problem.kind == "classes" and targets.shape[1] == 2:
        second = fit_label(1)
        lines = [second.opposite(), second]
    else:
        lines = [fit_label(label) for label in range(targets.shape[1])]
    options = [lines]
    if sentences is not None and corpus.marks is not None:
        marked = _marked_lines(problem, weighting, corpus, sentences, scales, lines)
        options = [
            [mean_line(list(pair), [1 - share, share]) for pair in zip(lines, marked, strict=True)]
            for share in _EVIDENCE_SHARES
        ]

    def model_of(lines: list[Line]) -> NgramModel:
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

    return [model_of(lines) for lines in options]
