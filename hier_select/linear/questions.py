"""Trains the n-gram model for questions: a scorer ranks sentences, and a classifier answers.

The classifier trains on the selections of scorers that did not see its rows.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..data.corpus import Corpus
from ..data.marks import GOLD, NOT_GOLD, UNKNOWN, has_gold, sentence_marks, top_hits
from ..data.tasks import Task
from ..data.token_rows import TokenRow
from ..recipe import Recipe
from ..runtime.ngrams import UNKNOWN_ID, word_count
from ..runtime.question_engine import (
    READER_SHARE,
    SCORE_FEATURES,
    SHARED,
    QuestionWeights,
    score_features,
    slots_of,
)
from ..runtime.question_pairs import Pairs, question_key
from ..runtime.ragged import starts_of
from ..runtime.text.encoder import Encoded
from ..storage.data_config import FIXED_QUESTION_ROWS
from .calibration import Calibration, calibrate
from .evidence import fit_marked, sample_of, with_guesses
from .features import build_vocabulary, normalise, sentence_matrix, top_k_averager
from .fit import ngram_scales, norm_epsilon_of
from .matrices import Matrices, inner_folds
from .model import NgramModel, subwords_of
from .preparation import (
    Start,
    class_weights_of,
    fold_groups,
    new_config,
    solver_targets,
    usual_k,
)
from .progress import encode_with_progress
from .search import CrossValidation
from .solver import Features, LinearWeights, make_solver, solve
from .training import finish
from .weightings import MIXED

_SCORE_SCALE = 3.0  # Converts margins to scores, whose softmax weights the selected sentences.
_OVERLAP_SCALE = 2.0  # The factor for the overlap features. For all n-grams together it is 1.
_NEGATIVE_SENTENCES = 100_000  # A sample of this size bounds the time of a fit.
_FEWEST_UNMARKED_ROWS = 5
MAX_OWN_SLOTS = 500
_SCORER_C = (0.03, 0.005, 0.2)  # Without gold to choose by, the first is used.
_CLASSIFIER_C = (0.3, 1.0)
_CLASSIFIER_OVERLAP_SCALE = 0.3
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PairMatrices:
    """The features of every training pair of a question and a sentence."""

    pairs: Pairs
    ngrams: sparse.csr_array  # [distinct sentences, n-grams], normalised
    scales: np.ndarray
    overlap: np.ndarray  # [pairs, features]
    slots: np.ndarray  # [rows]
    seed: int

    def of(self, pairs: np.ndarray) -> Features:
        return Features(self.ngrams[self.pairs.sentences[pairs]], self.overlap[pairs])

    def pairs_of(self, rows: np.ndarray) -> np.ndarray:
        """The numbers of the pairs of the rows where the mask `rows` is true."""
        return np.flatnonzero(rows[self.pairs.rows])

    def in_slot(self, slot: int) -> np.ndarray:
        """A mask of a slot's training rows. The shared slot trains on every row."""
        return (self.slots == slot) | (slot == SHARED)

    def scores(self, scorer: LinearWeights, pairs: np.ndarray) -> np.ndarray:
        of_sentences = (self.ngrams @ scorer.weights)[self.pairs.sentences[pairs]]
        return of_sentences + self.overlap[pairs] @ scorer.dense_weights + scorer.bias


def with_absent_evidence(
    marks: np.ndarray, lengths: np.ndarray, answers: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Marks as not gold the sentences of rows whose answer, such as "not mentioned", has none.

    Such an answer is recognised by having no marks even in documents where other answers do.
    """
    marked = has_gold(marks, lengths)
    is_reviewed = np.isin(groups, groups[marked])
    marks = marks.copy()
    for answer in np.unique(answers):
        seen = marked[is_reviewed & (answers == answer)]
        if len(seen) >= _FEWEST_UNMARKED_ROWS and seen.mean() < 0.1:
            marks[np.repeat((answers == answer) & ~marked, lengths)] = NOT_GOLD
    return marks


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _guessed_marks(features: PairMatrices, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Pseudo-evidence: the sentence with the highest question overlap and absolute vote."""
    pairs, lengths = features.pairs_of(rows), features.pairs.lengths[rows]
    places = (np.ones(len(pairs), np.float32), features.pairs.sentences[pairs], starts_of(lengths))
    summing = sparse.csr_array(places, (len(lengths), features.ngrams.shape[0]))
    documents = sparse.diags_array(lengths**-0.5, dtype=np.float32) @ summing @ features.ngrams
    documents.indices, documents.indptr = sparse.safely_cast_index_arrays(documents)
    whole = Features(sparse.csr_array(documents), np.zeros((len(lengths), 0), np.float32))
    abs_votes = np.zeros(features.ngrams.shape[0])
    for target in targets[rows].T:
        solver = make_solver(1, features.seed, (1, 1) if target.dtype == bool else None)
        abs_votes += np.abs(
            features.ngrams @ solve(solver, whole, target, features.scales, 0).weights
        )
    guesses = _standardised(abs_votes[features.pairs.sentences[pairs]])
    guesses += _standardised(features.overlap[pairs, 0])
    marks = with_guesses(np.full(len(pairs), UNKNOWN), guesses, lengths)
    return np.where(marks == GOLD, GOLD, NOT_GOLD)


def _fit_slot(
    features: PairMatrices, rows: np.ndarray, marks: np.ndarray, targets: np.ndarray, C: float
) -> LinearWeights | None:
    pairs = features.pairs_of(rows)
    own = marks[pairs] if (marks[pairs] == GOLD).any() else _guessed_marks(features, rows, targets)
    # Hard negatives would have a high overlap, and would teach the scorer to avoid that.
    kept = sample_of(own, _NEGATIVE_SENTENCES, features.seed)
    sentences, gold = features.of(pairs[kept]), own[kept] == GOLD
    return fit_marked(sentences, gold, features.scales, C, features.seed, _OVERLAP_SCALE)


def fit_scorer(
    features: PairMatrices,
    slot: int,
    rows: np.ndarray,
    marks: np.ndarray,
    targets: np.ndarray,
    C: float,
) -> LinearWeights:
    """One slot's scorer, fitted to its training rows among the masked `rows`."""
    rows = rows & features.in_slot(slot)
    scorer = _fit_slot(features, rows, marks, targets, C) if rows.any() else None
    if scorer is None:  # There is nothing to learn from, so the overlap alone ranks.
        by_overlap = np.eye(features.overlap.shape[1], dtype=np.float32)[0]
        scorer = LinearWeights(np.zeros_like(features.scales), by_overlap, -1.0)
    return LinearWeights(
        _SCORE_SCALE * scorer.weights,
        _SCORE_SCALE * scorer.dense_weights,
        _SCORE_SCALE * scorer.bias,
    )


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


def train(
    recipe: Recipe, task: Task, rows: Corpus, start: Start
) -> tuple[NgramModel, CrossValidation]:
    """Trains an n-gram model for questions. A reader, if the recipe has one, is added later."""
    config, marks = new_config(recipe, task, rows, start), []

    def documents() -> Iterator[Encoded]:
        for example, document in encode_with_progress(rows, start.encoder, recipe):
            marks.append(sentence_marks(document, example.gold))
            yield document

    subwords = subwords_of(config)
    pairs = Pairs.of(documents(), subwords)
    logger.info(
        "Questions: %s distinct, %s. Rows with evidence: %s.",
        f"{len(pairs.questions):,}",
        "a fixed list" if config.questions else "not a fixed list",
        f"{sum(GOLD in row for row in marks):,}",
    )
    weights, held_out = fit_questions(
        pairs,
        np.concatenate(marks),
        solver_targets(config, rows),
        task=task,
        vocabulary_size=word_count(config.vocab_size, subwords),
        k=usual_k(config),
        groups=fold_groups(rows),
        class_weights=class_weights_of(config),
        seed=recipe.run.seed,
    )
    config.num_question_slots = len(weights.question_keys)
    mean, scale = config.target_mean, config.target_scale
    share = 1 - READER_SHARE if config.reader else 1
    held_out = replace(held_out, logits=held_out.logits * scale + mean)
    weights = weights.rescaled(share * scale, share * mean)
    return finish(config, start, weights, rows, held_out), held_out


def shortlisted(rows: Iterable[TokenRow], scores: np.ndarray, size: int) -> Iterator[TokenRow]:
    """Keeps each row's best sentences by the held-out `scores`, and its best gold sentence."""
    first = 0
    for row in rows:
        own = scores[first : first + len(row.lengths)].copy()
        first += len(row.lengths)
        if GOLD in row.marks:
            own[np.where(row.marks == GOLD, own, -np.inf).argmax()] = np.inf
        yield row.keeping(np.sort(np.argsort(-own, kind="stable")[:size]))
