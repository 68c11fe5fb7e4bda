"""Adds the embeddings of each document's shortlisted sentences to a fitted n-gram model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..runtime.ngram_engine import NgramWeights
from ..runtime.ragged import shares, sums
from ..runtime.selection import in_any, mean_vote, top
from ..runtime.shortlist_engine import shortlist_scores
from .calibration import USUAL_GAIN, calibrate
from .fit import Problem
from .head import HeadRows, fit_head
from .search import CrossValidation


def add_shortlist(
    problem: Problem,
    size: int,
    ngrams: NgramWeights,
    held_out: CrossValidation,
    all_lengths: np.ndarray,
    all_targets: np.ndarray,
    all_known: np.ndarray,
    embed: Callable[[np.ndarray], np.ndarray],
) -> tuple[NgramWeights, CrossValidation]:
    """`embed` gives the vectors of the training sentences that have these numbers."""
    assert held_out.votes is not None
    assert held_out.sentence_scores is not None
    task, is_held = problem.task, held_out.folds >= 0
    targets, scores = all_targets[is_held], held_out.sentence_scores
    known = all_known[is_held]
    listed = in_any(top(scores, all_lengths[is_held], size))
    vectors = embed(np.flatnonzero(np.repeat(is_held, all_lengths))[listed])
    votes, lengths = held_out.votes[listed], sums(listed.astype(int), all_lengths[is_held])

    # The head learns from what decides the answer: a label's own sentences, or the whole shortlist.
    deciding = top(scores[listed], lengths, problem.k if task.several_labels else size)
    weights = shares(deciding, lengths).reshape(len(votes), -1)
    rows = HeadRows(mean_vote(votes, weights, lengths), targets, vectors, weights, lengths, known)
    head, fold_heads = fit_head(task, rows, problem.class_weights, held_out.folds[is_held])

    # The embeddings change which sentences are selected, so the logits are calibrated again.
    logits, is_scored = np.zeros(targets.shape), np.zeros(len(targets), bool)
    for mask, own in fold_heads:
        sentences, sizes = np.repeat(mask, lengths), lengths[mask]
        mixed = own.gain * votes[sentences] + (vectors[sentences] - own.centre) @ own.weights
        mixed += own.bias
        everything = np.ones(len(mixed), bool)
        ranking = shortlist_scores(task, mixed, np.zeros_like(own.bias), everything, sizes)
        logits[mask] = mean_vote(mixed, shares(top(ranking, sizes, problem.k), sizes), sizes)
        is_scored |= mask
    unit = USUAL_GAIN if task.has_classes else 1.0  # `calibrate` expects an SVM's margins.
    margins = logits[is_scored] / unit
    found = calibrate(task, margins, targets[is_scored], problem.class_weights, known[is_scored])

    model = ngrams.rescaled(head.gain, head.bias)
    guide_bias = model.bias if task.has_classes else np.zeros_like(model.bias)
    model = replace(
        model, dense_centre=head.centre, dense_weights=head.weights, document_bias=guide_bias
    )
    model = model.rescaled(found.gain / unit, found.gain * found.shift)
    return model, held_out.with_logits(is_scored, found.apply(margins))
