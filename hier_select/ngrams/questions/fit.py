"""Fits a model for questions. The reader learns from selections that held-out scorers made."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..calibration import Calibration, best_threshold, calibrate
from ..corpus import Corpus, fold_numbers
from ..evidence import GOLD, top_hits
from ..features import build_vocabulary, normalise
from ..fit import MIXED
from ..linear import ngram_scales, softening_of
from ..lookup import UNKNOWN_ID
from ..model import Kind, top_k_averager
from ..solver import Line, Rows, make_solver, solve
from .model import SCORE_FEATURES, SHARED, QuestionModel, score_features, slots_of
from .pairs import Pairs, question_key
from .scorer import Features, fit_scorer, with_absent_evidence

FEWEST_ROWS = 5  # for a question to get weights of its own
MAX_OWN_SLOTS = 500
_SCORER_COSTS = (0.03, 0.005, 0.2)  # Without gold to choose by, the first.
_READER_COSTS = (0.3, 1.0)
_READER_OVERLAP_SCALE = 0.3


class Fitted(NamedTuple):
    model: QuestionModel
    folds: np.ndarray
    held_out_logits: np.ndarray  # [rows, labels]
    held_out_scores: np.ndarray  # [pairs]
    evidence_precision: float | None


@dataclass(frozen=True)
class _Lesson:
    """What the reader learns from: each row's selection, and then the gold of rows with some."""

    examples: Rows
    rows: np.ndarray  # the row of each example
    targets: np.ndarray  # [rows, labels]
    class_weights: np.ndarray


def _question_keys(pairs: Pairs) -> np.ndarray:
    counts = np.bincount(pairs.asked)
    commonest = np.argsort(-counts, kind="stable")[:MAX_OWN_SLOTS]
    own = [question_key(pairs.questions[n]) for n in commonest if counts[n] >= FEWEST_ROWS]
    return np.array(sorted([0, *own]), np.int64)


def _held_out_scores(
    features: Features, folds: np.ndarray, marks: np.ndarray, targets: np.ndarray, cost: float
) -> np.ndarray:
    scores = np.zeros(len(marks), np.float32)
    for fold, slot in np.unique(np.stack([folds, features.slots], axis=1), axis=0):
        line = fit_scorer(features, slot, folds != fold, marks, targets, cost)
        held = features.pairs_of((folds == fold) & (features.slots == slot))
        scores[held] = features.scores(line, held)
    return scores


def _averaged(weights: sparse.csr_array, features: Features) -> sparse.csr_array:
    """[rows, n-grams], from the rows' weights over their pairs."""
    places = (weights.data, features.pairs.sentences[weights.indices], weights.indptr)
    by_sentence = sparse.csr_array(places, (weights.shape[0], features.ngrams.shape[0]))
    return by_sentence @ features.ngrams


def _reader_examples(
    features: Features, scores: np.ndarray, marks: np.ndarray, k: float
) -> tuple[Rows, np.ndarray]:
    pairs = features.pairs
    selection = top_k_averager(scores, pairs.lengths, k)
    raised = np.exp(scores[selection.indices])
    owners = pairs.rows[selection.indices]
    selection.data = (raised / np.bincount(owners, raised)[owners]).astype(np.float32)
    seen = [*score_features(scores), _READER_OVERLAP_SCALE * features.overlap]
    dense = selection @ np.column_stack(seen)

    gold = np.flatnonzero(marks == GOLD)
    marked, numbers, counts = np.unique(pairs.rows[gold], return_inverse=True, return_counts=True)
    shares = (1 / counts[numbers]).astype(np.float32)
    of_gold = sparse.csr_array((shares, (numbers, gold)), (len(marked), len(marks)))
    ngrams = _averaged(sparse.vstack([selection, of_gold], format="csr"), features)
    ngrams.indices, ngrams.indptr = sparse.safely_cast_index_arrays(ngrams)
    rows = np.concatenate([np.arange(len(pairs.lengths)), marked])
    return Rows(ngrams, dense[rows]), rows


def _fit_reader(features: Features, lesson: _Lesson, rows: np.ndarray, cost: float) -> list[Line]:
    """A line for each label, from the masked `rows`."""
    wanted = np.flatnonzero(rows[lesson.rows])
    examples, lines = lesson.examples.take(wanted), []
    for target, weight in zip(lesson.targets.T, lesson.class_weights, strict=True):
        solver = make_solver(cost, features.seed, (1, weight) if target.dtype == bool else None)
        lines.append(solve(solver, examples, target[lesson.rows[wanted]], features.scales, 1))
    return lines


def _held_out_margins(
    features: Features, lesson: _Lesson, folds: np.ndarray, cost: float
) -> np.ndarray:
    margins = np.zeros(lesson.targets.shape)
    for fold, slot in np.unique(np.stack([folds, features.slots], axis=1), axis=0):
        seen = (folds != fold) & features.in_slot(slot)
        lines = _fit_reader(features, lesson, seen if seen.any() else folds != fold, cost)
        held = np.flatnonzero((folds == fold) & (features.slots == slot))
        margins[held] = np.stack([line.at(lesson.examples.take(held)) for line in lines], axis=1)
    return margins


def _slot_weights(
    scorer: Line, readers: list[Line], calibration: Calibration, centred: bool
) -> tuple[np.ndarray, ...]:
    """One slot's part of `weights`, `overlap_weights`, `score_weights` and `bias`."""
    weights, dense, bias = (np.stack(part, axis=-1) for part in zip(*readers, strict=True))
    parts = [calibration.gain * weights, calibration.gain * dense, calibration.apply(bias)]
    if centred:  # Then a vote's sign says for or against.
        parts = [part - part.mean(axis=-1, keepdims=True) for part in parts]
    weights, dense, bias = parts
    of_score, of_overlap = np.split(dense, [SCORE_FEATURES])
    return (
        np.column_stack([scorer.weights, weights]),
        np.column_stack([scorer.dense_weights, _READER_OVERLAP_SCALE * of_overlap]),
        of_score,
        np.append(scorer.bias, bias),
    )


def fit_questions(
    pairs: Pairs,
    marks: np.ndarray,
    targets: np.ndarray,
    *,
    kind: Kind,
    vocabulary_size: int,
    k: float,
    groups: np.ndarray,
    class_weights: np.ndarray,
    seed: int,
) -> Fitted:
    """`marks` has one for each pair. `targets` is [rows, labels]: booleans or standardised values.

    Ids from `vocabulary_size` on are unknown words, which can only match the question.
    """
    question_keys, labels = _question_keys(pairs), targets.shape[1]
    known = np.where(pairs.ids < vocabulary_size, pairs.ids, UNKNOWN_ID)
    keys = build_vocabulary(known, pairs.sentence_lengths, len(question_keys) * (1 + labels))
    sentences = Corpus.of(known, pairs.sentence_lengths, np.ones(len(pairs.sentence_lengths)), keys)
    scales = ngram_scales(sentences, keys, MIXED)
    softening = softening_of(sentences, scales)
    word_weights = pairs.word_weights(vocabulary_size)
    ngrams = normalise(sentences.sentences, scales, softening)
    slots = slots_of(pairs.questions, question_keys)[pairs.asked]
    features = Features(pairs, ngrams, scales, pairs.overlap(word_weights), slots, seed)
    answers = np.unique(targets, axis=0, return_inverse=True)[1]
    if kind != "values":
        marks = with_absent_evidence(marks, pairs.lengths, answers, groups)
    folds = fold_numbers(answers, groups, seed)

    has_marks = bool((marks == GOLD).any())
    costs = _SCORER_COSTS if has_marks else _SCORER_COSTS[:1]
    scored = {cost: _held_out_scores(features, folds, marks, targets, cost) for cost in costs}
    hits = {cost: top_hits(scored[cost], marks, pairs.lengths) for cost in costs}
    scorer_cost = max(costs, key=lambda cost: hits[cost].sum())

    examples, rows = _reader_examples(features, scored[scorer_cost], marks, k)
    lesson = _Lesson(examples, rows, targets, class_weights)
    margins = {cost: _held_out_margins(features, lesson, folds, cost) for cost in _READER_COSTS}
    calibrations = {c: calibrate(kind, margins[c], targets, class_weights) for c in margins}
    reader_cost = min(margins, key=lambda cost: calibrations[cost].loss)
    calibration = calibrations[reader_cost]
    logits = calibration.apply(margins[reader_cost])

    parts = []
    for slot in range(len(question_keys)):
        scorer = fit_scorer(features, slot, features.in_slot(SHARED), marks, targets, scorer_cost)
        readers = _fit_reader(features, lesson, features.in_slot(slot), reader_cost)
        parts.append(_slot_weights(scorer, readers, calibration, kind == "classes"))
    stacked = (np.stack(part, dtype=np.float32) for part in zip(*parts, strict=True))
    weights, overlap_weights, score_weights, bias = stacked
    model = QuestionModel(
        keys,
        scales,
        softening,
        word_weights,
        question_keys,
        weights.swapaxes(0, 1).reshape(-1, 1 + labels),
        overlap_weights,
        score_weights,
        bias,
        threshold=best_threshold(logits, targets) if kind == "labels" else 0.5,
    )
    precision = float(hits[scorer_cost].mean()) if has_marks else None
    return Fitted(model, folds, logits, scored[scorer_cost], precision)
