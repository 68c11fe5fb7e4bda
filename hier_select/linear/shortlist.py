"""Adds the embeddings of each document's shortlisted sentences to a fitted n-gram model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..runtime.ngram_engine import NgramWeights
from ..runtime.ragged import shares, sums
from ..runtime.selection import in_any, mean_vote, top
from ..runtime.shortlist_engine import shortlist_ranking
from .calibration import USUAL_GAIN, calibrate, guide_scale, guided_logits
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
    deciding = top(scores[listed], lengths, problem.deciding_k if task.several_labels else size)
    weights = shares(deciding, lengths).reshape(len(votes), -1)
    rows = HeadRows(mean_vote(votes, weights, lengths), targets, vectors, weights, lengths, known)
    head, fold_heads = fit_head(task, rows, problem.class_weights, held_out.folds[is_held])

    # The embeddings change which sentences are selected, so the logits are calibrated again.
    mixed, is_scored = np.zeros_like(votes), np.zeros(len(targets), bool)
    for mask, own in fold_heads:
        rows_of_fold = np.repeat(mask, lengths)
        of_vectors = (vectors[rows_of_fold] - own.centre) @ own.weights + own.bias
        mixed[rows_of_fold] = own.gain * votes[rows_of_fold] + of_vectors
        is_scored |= mask
    mixed, sizes = mixed[np.repeat(is_scored, lengths)], lengths[is_scored]
    no_bias, everything = np.zeros(mixed.shape[1]), np.ones(len(mixed), bool)
    _, ranking, guide = shortlist_ranking(task, mixed, no_bias, no_bias, everything, sizes)
    scale = None
    if problem.is_guided and guide is not None:
        scale = guide_scale(mixed, guide, sizes, problem.k)
        logits = guided_logits(mixed, scale * guide, sizes, problem.k)
    else:
        logits = mean_vote(mixed, shares(top(ranking, sizes, problem.deciding_k), sizes), sizes)
    unit = USUAL_GAIN if task.has_classes else 1.0  # `calibrate` expects an SVM's margins.
    margins = logits / unit
    found = calibrate(task, margins, targets[is_scored], problem.class_weights, known[is_scored])

    model = ngrams.rescaled(head.gain, head.bias)
    guide_bias = model.bias if task.has_classes else np.zeros_like(model.bias)
    model = replace(
        model, dense_centre=head.centre, dense_weights=head.weights, document_bias=guide_bias
    )
    model = model.rescaled(found.gain / unit, found.gain * found.shift)
    if scale is not None:  # The guide is shifted with the votes, so that the selection stays.
        shift = found.gain * found.shift / scale
        model = replace(model, document_bias=(model.document_bias + shift).astype(np.float32))
    return model, replace(held_out.with_logits(is_scored, found.apply(margins)), guide_scale=scale)
