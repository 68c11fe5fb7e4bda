"""Fits the weights for questions. The classifier trains on selections by held-out scorers."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ...data.marks import GOLD, top_hits
from ...data.tasks import Task
from ...runtime.ngrams import UNKNOWN_ID
from ...runtime.question_engine import (
    SCORE_FEATURES,
    SHARED,
    QuestionWeights,
    score_features,
    slots_of,
)
from ...runtime.question_pairs import Pairs, question_key
from ...storage.data_config import FIXED_QUESTION_ROWS
from ..calibration import Calibration, calibrate
from ..features import build_vocabulary, normalise, sentence_matrix, top_k_averager
from ..fit import ngram_scales, norm_epsilon_of
from ..matrices import Matrices, inner_folds
from ..search import CrossValidation
from ..solver import Features, LinearWeights, make_solver, solve
from ..weightings import MIXED
from .scorer import PairMatrices, fit_scorer, with_absent_evidence

MAX_OWN_SLOTS = 500
_SCORER_C = (0.03, 0.005, 0.2)  # Without gold to choose by, the first is used.
_CLASSIFIER_C = (0.3, 1.0)
_CLASSIFIER_OVERLAP_SCALE = 0.3


@dataclass(frozen=True)
class _TrainingSet:
    """The classifier's examples: each row's selected sentences, and then each row's gold ones."""

    examples: Features
    rows: np.ndarray  # the row of each example
    targets: np.ndarray  # [rows, labels]
    class_weights: np.ndarray


def _question_keys(pairs: Pairs) -> np.ndarray:
    counts = np.bincount(pairs.asked)
    commonest = np.argsort(-counts, kind="stable")[:MAX_OWN_SLOTS]
    own = [question_key(pairs.questions[n]) for n in commonest if counts[n] >= FIXED_QUESTION_ROWS]
    return np.array(sorted([0, *own]), np.int64)


def _held_out_scores(
    features: PairMatrices, folds: np.ndarray, marks: np.ndarray, targets: np.ndarray, C: float
) -> np.ndarray:
    scores = np.zeros(len(marks), np.float32)
    for fold, slot in np.unique(np.stack([folds, features.slots], axis=1), axis=0):
        weights = fit_scorer(features, slot, folds != fold, marks, targets, C)
        held = features.pairs_of((folds == fold) & (features.slots == slot))
        scores[held] = features.scores(weights, held)
    return scores


def _averaged(weights: sparse.csr_array, features: PairMatrices) -> sparse.csr_array:
    """The weighted mean of each row's sentences, as [rows, n-grams]."""
    places = (weights.data, features.pairs.sentences[weights.indices], weights.indptr)
    by_sentence = sparse.csr_array(places, (weights.shape[0], features.ngrams.shape[0]))
    return by_sentence @ features.ngrams


def _classifier_examples(
    features: PairMatrices, scores: np.ndarray, marks: np.ndarray, k: float
) -> tuple[Features, np.ndarray]:
    pairs = features.pairs
    selection = top_k_averager(scores, pairs.lengths, k)
    raised = np.exp(scores[selection.indices])
    owners = pairs.rows[selection.indices]
    selection.data = (raised / np.bincount(owners, raised)[owners]).astype(np.float32)
    seen = [*score_features(scores), _CLASSIFIER_OVERLAP_SCALE * features.overlap]
    dense = selection @ np.column_stack(seen)

    gold = np.flatnonzero(marks == GOLD)
    marked, numbers, counts = np.unique(pairs.rows[gold], return_inverse=True, return_counts=True)
    shares = (1 / counts[numbers]).astype(np.float32)
    of_gold = sparse.csr_array((shares, (numbers, gold)), (len(marked), len(marks)))
    ngrams = _averaged(sparse.vstack([selection, of_gold], format="csr"), features)
    ngrams.indices, ngrams.indptr = sparse.safely_cast_index_arrays(ngrams)
    rows = np.concatenate([np.arange(len(pairs.lengths)), marked])
    return Features(ngrams, dense[rows]), rows


def _fit_classifier(
    features: PairMatrices, training: _TrainingSet, rows: np.ndarray, C: float
) -> list[LinearWeights]:
    """Each label's weights, fitted to the masked `rows`."""
    wanted = np.flatnonzero(rows[training.rows])
    examples, fitted = training.examples.take(wanted), []
    for target, weight in zip(training.targets.T, training.class_weights, strict=True):
        solver = make_solver(C, features.seed, (1, weight) if target.dtype == bool else None)
        fitted.append(solve(solver, examples, target[training.rows[wanted]], features.scales, 1))
    return fitted


def _held_out_margins(
    features: PairMatrices, training: _TrainingSet, folds: np.ndarray, C: float
) -> np.ndarray:
    margins = np.zeros(training.targets.shape)
    for fold, slot in np.unique(np.stack([folds, features.slots], axis=1), axis=0):
        seen = (folds != fold) & features.in_slot(slot)
        fitted = _fit_classifier(features, training, seen if seen.any() else folds != fold, C)
        held = np.flatnonzero((folds == fold) & (features.slots == slot))
        margins[held] = np.stack(
            [weights.margins(training.examples.take(held)) for weights in fitted], axis=1
        )
    return margins


def _slot_weights(
    scorer: LinearWeights, classifiers: list[LinearWeights], calibration: Calibration, centred: bool
) -> tuple[np.ndarray, ...]:
    """One slot's part of `weights`, `overlap_weights`, `score_weights` and `bias`."""
    weights, dense, bias = (np.stack(part, axis=-1) for part in zip(*classifiers, strict=True))
    parts = [calibration.gain * weights, calibration.gain * dense, calibration.apply(bias)]
    if centred:  # A positive vote is then for its class.
        parts = [part - part.mean(axis=-1, keepdims=True) for part in parts]
    weights, dense, bias = parts
    of_score, of_overlap = np.split(dense, [SCORE_FEATURES])
    return (
        np.column_stack([scorer.weights, weights]),
        np.column_stack([scorer.dense_weights, _CLASSIFIER_OVERLAP_SCALE * of_overlap]),
        of_score,
        np.append(scorer.bias, bias),
    )


def fit_questions(
    pairs: Pairs,
    marks: np.ndarray,
    targets: np.ndarray,
    *,
    task: Task,
    vocabulary_size: int,
    k: float,
    groups: np.ndarray,
    class_weights: np.ndarray,
    seed: int,
) -> tuple[QuestionWeights, CrossValidation]:
    """Fits the scorer and the classifier, and chooses their penalties by cross-validation.

    `marks` has one for each pair. `targets` is [rows, labels]: booleans or standardised values.

    Ids from `vocabulary_size` on are unknown words, which can only match the question.
    """
    question_keys, labels = _question_keys(pairs), targets.shape[1]
    known = np.where(pairs.ids < vocabulary_size, pairs.ids, UNKNOWN_ID)
    keys = build_vocabulary(known, pairs.sentence_lengths, len(question_keys) * (1 + labels))
    count = len(pairs.sentence_lengths)  # For the IDF, each sentence counts as a document.
    matrix = sentence_matrix(known, pairs.sentence_lengths, keys)
    sentences = Matrices(matrix, np.zeros((count, 0)), np.ones(count, np.int64))
    scales = ngram_scales(sentences, keys, MIXED)
    norm_epsilon = norm_epsilon_of(sentences, scales)
    word_weights = pairs.word_weights(vocabulary_size)
    ngrams = normalise(sentences.sentences, scales, norm_epsilon)
    slots = slots_of(pairs.questions, question_keys)[pairs.asked]
    features = PairMatrices(pairs, ngrams, scales, pairs.overlap(word_weights), slots, seed)
    answers = np.unique(targets, axis=0, return_inverse=True)[1]
    if task.has_classes:
        marks = with_absent_evidence(marks, pairs.lengths, answers, groups)
    folds = inner_folds(answers * task.has_classes, groups, seed)

    has_marks = bool((marks == GOLD).any())
    values_of_c = _SCORER_C if has_marks else _SCORER_C[:1]
    scored = {C: _held_out_scores(features, folds, marks, targets, C) for C in values_of_c}
    hits = {C: top_hits(scored[C], marks, pairs.lengths) for C in values_of_c}
    scorer_c = max(values_of_c, key=lambda C: hits[C].sum())

    examples, rows = _classifier_examples(features, scored[scorer_c], marks, k)
    training = _TrainingSet(examples, rows, targets, class_weights)
    margins = {C: _held_out_margins(features, training, folds, C) for C in _CLASSIFIER_C}
    calibrations = {c: calibrate(task, margins[c], targets, class_weights) for c in margins}
    classifier_c = min(margins, key=lambda C: calibrations[C].loss)
    calibration = calibrations[classifier_c]
    logits = calibration.apply(margins[classifier_c])

    parts, has_one_class = [], task.has_classes and not task.several_labels
    for slot in range(len(question_keys)):
        scorer = fit_scorer(features, slot, features.in_slot(SHARED), marks, targets, scorer_c)
        classifiers = _fit_classifier(features, training, features.in_slot(slot), classifier_c)
        parts.append(_slot_weights(scorer, classifiers, calibration, has_one_class))
    stacked = (np.stack(part, dtype=np.float32) for part in zip(*parts, strict=True))
    weights, overlap_weights, score_weights, bias = stacked
    model = QuestionWeights(
        keys=keys,
        scales=scales,
        norm_epsilon=norm_epsilon,
        weights=weights.swapaxes(0, 1).reshape(-1, 1 + labels),
        bias=bias,
        word_weights=word_weights,
        question_keys=question_keys,
        overlap_weights=overlap_weights,
        score_weights=score_weights,
    )
    precision = float(hits[scorer_c].mean()) if has_marks else None
    return model, CrossValidation(folds, logits, precision, scored[scorer_c])
