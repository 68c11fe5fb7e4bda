"""Fits the n-gram weights, with one linear SVM for each label. They are not yet calibrated."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from ..data.tasks import Task
from ..runtime.ngram_engine import NgramWeights, document_embeddings
from ..runtime.ngrams import PADDING_KEY, is_word
from ..runtime.selection import LabelRule
from ..utils.processes import forked_map, training_workers
from .evidence import fit_evidence
from .features import damp_repeats, normalise, top_k_averager
from .label_names import name_weights, with_hint
from .matrices import Matrices, count_columns
from .solver import (
    Features,
    LinearWeights,
    average,
    centroid_scores,
    hard_rows,
    is_rare,
    make_solver,
    solve,
)
from .weightings import Weighting

if TYPE_CHECKING:
    from .solver import Solver

_SMALLEST_SCALE = 1e-3
COUNT_SMOOTHING = 4.0  # It is added to both counts of a log-count ratio, to damp rare n-grams.
EPSILON_QUANTILE = 0.5  # `norm_epsilon` is this quantile of the sentences' squared norms.
# Each label averages two fits, so each can stop earlier. CUAD's folds have the same loss at 0.1.
_SEVERAL_LABELS_TOLERANCE = 0.3
_WORK_FOR_WORKERS = 10_000_000  # With fewer values times labels, starting processes does not pay.
_EVIDENCE_C = 0.25
# The share of the weights fitted to marked sentences, against those fitted to documents.
_EVIDENCE_SHARES = (0.3, 0.7, 1.0)


@dataclass(frozen=True)
class Prior:
    """The weights of `model.init_from`, whose votes become features of a new fit.

    They are linear in the same n-grams, so they can be added to the new weights afterwards. The
    solver decides how much they count, and the labels do not have to be the same.
    """

    keys: np.ndarray  # [n-grams], sorted
    weights: np.ndarray  # [n-grams, the saved model's labels]

    def with_keys(self, new_keys: np.ndarray) -> "Prior":
        """The same model over its own n-grams and these."""
        keys = np.union1d(self.keys, new_keys)
        weights = np.zeros((len(keys), self.weights.shape[1]), np.float32)
        weights[np.searchsorted(keys, self.keys)] = self.weights
        return Prior(keys, weights)

    def nonzero_scales(self, scales: np.ndarray) -> np.ndarray:
        """Raises the scale of each saved n-gram above 0, so that the new model keeps it."""
        return np.where(
            (scales == 0) & self.weights.any(axis=1), np.float32(_SMALLEST_SCALE), scales
        )


def _standardised(weights: np.ndarray, documents: sparse.csr_array) -> np.ndarray:
    """The weights, scaled so that these documents' votes have a norm of about 1."""
    size = np.linalg.norm(documents @ weights) / np.sqrt(documents.shape[0])
    return np.asarray(weights / (size or 1.0), np.float32)


@dataclass(frozen=True)
class LinearProblem:
    """The settings that are the same in every fold."""

    task: Task
    strict: bool
    k: float
    keys: np.ndarray
    class_weights: np.ndarray  # [labels]
    seed: int
    prior: Prior | None = None  # It has the same `keys`.
    name_words: list[np.ndarray] | None = None  # The words that resemble each label's name.
    punctuation: np.ndarray | None = None  # A mask of the keys that are punctuation marks.
    is_quiet: bool | None = None  # Whether progress bars are hidden.
    is_guided: bool = False  # Whether the model selects with `guided_top`.
    label_rule: LabelRule | None = None  # As in the config.

    @property
    def deciding_k(self) -> float:
        """How many of a label's best sentences decide whether it is predicted."""
        return 1 if self.label_rule == "best" else self.k

    @property
    def has_one_class(self) -> bool:
        return self.task.has_classes and not self.task.several_labels


class Variant(NamedTuple):
    """Names one of the models that a call of `fit_weights` gives."""

    evidence_share: float
    uses_hints: bool


def ngram_scales(corpus: Matrices, keys: np.ndarray, weighting: Weighting) -> np.ndarray:
    """Each n-gram's scale, from its IDF. It is 0 for a phrase that is in under two documents."""
    rows, counts, words = len(corpus.lengths), corpus.document_counts, is_word(keys)
    idf = 1 + np.log((1 + rows) / (1 + counts))
    scales = idf**weighting.idf_power * np.where(words, 1, weighting.phrase_scale)
    return np.where(counts >= np.where(words, 1, 2), scales, 0).astype(np.float32)


def norm_epsilon_of(corpus: Matrices, scales: np.ndarray) -> float:
    """The constant that is added to each squared norm: a typical sentence's own."""
    return max(float(np.quantile(corpus.sentences @ scales**2, EPSILON_QUANTILE)), 1.0)


def _solver(problem: LinearProblem, targets: np.ndarray, label: int, C: float) -> "Solver":
    """The SVM for one label, with classes that are balanced and then weighted as asked."""
    if not problem.task.has_classes:
        return make_solver(C, problem.seed, None)
    rows, positives = len(targets), targets[:, label].sum()
    if positives in (0, rows):  # There is nothing to fit.
        return make_solver(C, problem.seed, (1, 1))
    if problem.has_one_class and targets.shape[1] > 2:
        positive_weight = rows / (targets.any(axis=0).sum() * positives)
        negative_weight = 1.0
    else:
        positive_weight = rows / (2 * positives)
        negative_weight = rows / (2 * (rows - positives))
        if problem.has_one_class:
            negative_weight *= problem.class_weights[0]
    positive_weight *= problem.class_weights[label]
    return make_solver(C, problem.seed, (negative_weight, positive_weight))


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    """The columns as one matrix. Copying in blocks is four times as fast as `np.stack`."""
    blocks = (slice(first, first + 4096) for first in range(0, len(columns[0]), 4096))
    return np.concatenate([np.stack([own[rows] for own in columns], axis=1) for rows in blocks])


class _Fit:
    """The features of one corpus under one weighting, and the SVMs that are fitted to them."""

    def __init__(
        self, problem: LinearProblem, weighting: Weighting, corpus: Matrices, targets: np.ndarray
    ) -> None:
        self.problem, self.weighting = problem, weighting
        self.corpus, self.targets = corpus, targets
        scales = ngram_scales(corpus, problem.keys, weighting)
        if problem.punctuation is not None:
            scales[problem.punctuation] *= weighting.punctuation_scale
        if problem.prior:
            scales = problem.prior.nonzero_scales(scales)
        self.all_scales, self.epsilon = scales, norm_epsilon_of(corpus, scales)
        # The features are the n-grams that have a scale. With the commonest first, the weights that
        # the solver needs most stay in the CPU's cache, which makes it twice as fast.
        used = np.flatnonzero((scales > 0) | (problem.keys == PADDING_KEY))
        self.columns = used[np.argsort(-corpus.document_counts[used], kind="stable")]
        self.scales = scales[self.columns]
        self.document_counts = corpus.document_counts[self.columns]
        self.centre = corpus.embeddings.mean(axis=0)
        counts = damp_repeats(corpus.documents[:, self.columns], weighting.repeat_weight)
        ngrams = normalise(counts, self.scales, self.epsilon)
        self.prior_weights = np.zeros((len(self.scales), 0), np.float32)
        if problem.prior:
            self.prior_weights = _standardised(problem.prior.weights[self.columns], ngrams)
        dense = document_embeddings(corpus.embeddings - self.centre, corpus.lengths)
        self.documents = self._with_prior_votes(Features(ngrams, dense))

    def _with_prior_votes(self, rows: Features) -> Features:
        if not self.problem.prior:
            return rows
        return Features(rows.ngrams, np.hstack([rows.dense, rows.ngrams @ self.prior_weights]))

    @cached_property
    def sentences(self) -> Features:
        ngrams = normalise(self.corpus.sentences[:, self.columns], self.scales, self.epsilon)
        return self._with_prior_votes(Features(ngrams, self.corpus.embeddings - self.centre))

    @cached_property
    def name_similarity(self) -> sparse.csc_array:
        assert self.problem.name_words is not None
        names = name_weights(self.problem.keys, self.all_scales, self.problem.name_words)
        return sparse.csc_array(self.sentences.ngrams @ names[self.columns])

    def _log_count_ratios(self, positive: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """Each feature's absolute naive Bayes log-count ratio, of these documents to the rest."""
        documents, sizes = self.documents.ngrams, np.diff(self.corpus.documents.indptr)
        share = float((sizes[positive].sum() + 1) / (sizes[answered].sum() + 2))
        inside = count_columns(documents[positive]).astype(np.float32)
        counts = self.document_counts if answered.all() else count_columns(documents[answered])
        outside = counts.astype(np.float32) - inside
        return np.abs(
            np.log((inside / share + COUNT_SMOOTHING) / (outside / (1 - share) + COUNT_SMOOTHING))
        )

    def fit_label(self, label: int, hint_options: Sequence[bool]) -> list[LinearWeights]:
        """One label's weights, for each of `hint_options`."""
        problem, weighting, target = self.problem, self.weighting, self.targets[:, label]
        answered = self.corpus.answered(label)
        ratios = self._log_count_ratios(target > 0, answered)
        solver = _solver(problem, self.targets[answered], label, weighting.C)
        scales = self.scales * ratios**weighting.log_count_ratio_power

        def fit(rows: Features, own_target: np.ndarray) -> LinearWeights:
            return solve(solver, rows, own_target, scales, weighting.dense_scale)

        if not problem.task.several_labels:
            return [fit(self.documents, target)]
        solver.set_params(tol=_SEVERAL_LABELS_TOLERANCE)
        rows, target = np.flatnonzero(answered), target[answered]
        documents = self.documents if answered.all() else self.documents.take(rows)
        if is_rare(target):
            kept = hard_rows(target, centroid_scores(documents.ngrams, target, scales))
            on_documents = fit(documents.take(kept), target[kept])
        else:
            on_documents = fit(documents, target)
        # A label is predicted from its best sentences, so it is fitted again on those. There the
        # best sentences of negative documents are not outweighed by the rest of their text.
        margins = on_documents.margins(self.sentences)

        @cache
        def refit(uses_hint: bool) -> LinearWeights:
            scores = with_hint(margins, self.name_similarity, label) if uses_hint else margins
            averager = top_k_averager(scores, self.corpus.lengths, problem.k)[rows]
            kept = hard_rows(target, averager @ scores)
            on_sentences = fit(self.sentences.averaged(averager[kept]), target[kept])
            return average([on_documents, on_sentences])

        has_hint = bool(problem.name_words and len(problem.name_words[label]))
        return [refit(wanted and has_hint) for wanted in hint_options]

    def _fit_marks(self, column: int, guess: LinearWeights) -> LinearWeights:
        corpus, sentences = self.corpus, self.sentences
        assert corpus.marks is not None
        answered = np.repeat(corpus.answered(column), corpus.lengths)
        data = (corpus.lengths, corpus.marks[:, column], answered, guess.margins(sentences))
        settings = (self.scales, _EVIDENCE_C, self.problem.seed, self.weighting.dense_scale)
        return fit_evidence(sentences, *data, *settings) or guess

    def fit_evidence(self, from_labels: list[LinearWeights], workers: int) -> list[LinearWeights]:
        """For each label, the weights that tell its marked sentences from the others."""
        if not self.problem.task.has_classes:  # The two columns mark low values and high values.
            low = self._fit_marks(0, from_labels[0].negated())
            return [average([low.negated(), self._fit_marks(1, from_labels[0])])]

        def work(label: int) -> LinearWeights:
            return self._fit_marks(label, from_labels[label])

        return list(forked_map(work, range(len(from_labels)), workers, own_items=1))

    def model(self, labels: Sequence[LinearWeights]) -> NgramWeights:
        """Joins the labels' linear functions into one model."""
        weights = _side_by_side([label.weights for label in labels])
        dense_weights = np.stack([label.dense_weights for label in labels], axis=1)
        dense_weights, of_prior_votes = np.split(dense_weights, [len(self.centre)])
        if self.problem.prior:
            weights += self.prior_weights @ of_prior_votes
        bias = np.array([label.bias for label in labels], np.float32)
        if self.problem.has_one_class:
            # A softmax ignores what all classes share, so the ranking of sentences must too.
            weights -= weights.mean(axis=1, keepdims=True)
            dense_weights -= dense_weights.mean(axis=1, keepdims=True)
        all_weights = np.zeros((len(self.all_scales), len(labels)), np.float32)
        all_weights[self.columns] = weights
        return NgramWeights(
            keys=self.problem.keys,
            scales=self.all_scales,
            norm_epsilon=self.epsilon,
            weights=all_weights,
            bias=bias,
            dense_centre=self.centre,
            dense_weights=dense_weights,
            document_bias=bias if self.problem.has_one_class else np.zeros_like(bias),
            repeat_weight=self.weighting.repeat_weight,
        )


def workers_for(corpus: Matrices, fits: int) -> int:
    """The number of processes for this many fits to the corpus."""
    return training_workers() if corpus.documents.nnz * fits > _WORK_FOR_WORKERS else 1


def fit_weights(
    problem: LinearProblem,
    weighting: Weighting,
    corpus: Matrices,
    targets: np.ndarray,
    hint_options: Sequence[bool] = (True,),
) -> Iterator[tuple[Variant, NgramWeights]]:
    """Fits a model for each of `hint_options` and, with marked evidence, for each share of that.

    `targets` is [documents, labels]: booleans, or one column of standardised values.
    """
    fit = _Fit(problem, weighting, corpus, targets)
    labels = targets.shape[1]
    workers = workers_for(corpus, labels)
    if problem.has_one_class and labels == 2:
        (second,) = fit.fit_label(1, hint_options)
        by_label = [[second.negated()], [second]]
    else:
        work = partial(fit.fit_label, hint_options=hint_options)
        by_label = list(forked_map(work, range(labels), workers, own_items=1))
    from_marks = None
    if corpus.marks is not None:
        from_marks = fit.fit_evidence([own[0] for own in by_label], workers)
    for uses_hints, from_labels in zip(hint_options, zip(*by_label, strict=True), strict=True):
        if from_marks is None:
            yield Variant(0, uses_hints), fit.model(from_labels)
            continue
        for share in _EVIDENCE_SHARES:
            pairs = zip(from_labels, from_marks, strict=True)
            mixed = [average(list(pair), [1 - share, share]) for pair in pairs]
            yield Variant(share, uses_hints), fit.model(mixed)
