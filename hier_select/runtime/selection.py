"""Selects sentences or instances by their scores. Of equal scores, the first wins."""

from itertools import combinations
from typing import Any, Literal, TypeVar

import numpy as np

from .errors import InputError
from .ragged import maxima, owners_of, shares, sigmoid, starts_of, sums

TopK = float | str | None  # A count, a share, "all", or None for the model's own K.
Count = TypeVar("Count", bound=Any)  # An int, an array or a tensor.
_FEW_SENTENCES = 8

LabelRule = Literal["best", "several"]  # How many of its sentences decide a label.
NEAR_MISS = 0.01  # A label that is not predicted is quoted if its best vote gives this probability.
_VOTE_GAP = 1.0  # In logits. Chosen on the folds of CUAD.
CLEAR_EXCESS = 6.0  # The least, in logits over a label's sentences. Chosen on the folds of Reuters.

# `guided_top` fills its last two places from the next best sentences and the worst ones.
_FREE_PLACES, _NEXT_BEST, _WORST = 2, 6, 4
_STRENGTH_WEIGHT = 0.5  # It favours a sentence that takes a side over one that only dilutes.
_CANDIDATES = np.arange(_NEXT_BEST + _WORST)
# [choices, candidates]: every way to fill up to that many places, with the best candidates first.
_CHOICES = np.array(
    [
        np.isin(_CANDIDATES, choice)
        for size in range(_FREE_PLACES + 1)
        for choice in combinations(_CANDIDATES, size)
    ]
)


def ceil_div(dividend: Count, divisor: int) -> Count:
    """Whole-number division that rounds up."""
    return (dividend + divisor - 1) // divisor


def count_of(k: float, size: Count) -> Count | int:
    """How many of `size` items to select: `k` if it is an int, or else that share, rounded up."""
    # It uses integers, since 0.3 * 10 in floating point may round up to 4.
    return k if isinstance(k, int) else ceil_div(size * max(1, round(k * 1e6)), 1_000_000)


def count_or_share(k: object) -> float:
    """Checks a K, which is a count (an int), a share (a float up to 1.0), or "all" (1.0)."""
    if k == "all":
        return 1.0
    if (type(k) is int and k >= 1) or (type(k) is float and 0 < k <= 1):
        return k
    raise InputError(f"K is a count such as 3, a share such as 0.3, or all. It cannot be {k!r}.")


def parse_top_k(text: str) -> TopK:
    """Reads the value of `--top-k`."""
    if text == "all":
        return text
    return int(text) if text.isdigit() else float(text)


def is_all(k: object) -> bool:
    """Whether `k` selects everything. The share 1.0 does, and the count 1 does not."""
    return k == "all" or (isinstance(k, float) and k == 1)


def best_rows(scores: np.ndarray, lengths: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The sorted indices of the `counts[i]` best sentences of each document i."""
    starts = starts_of(lengths)[:-1]
    if counts.max() > _FEW_SENTENCES:
        owners = owners_of(lengths)
        order = np.lexsort((-scores, owners))
        return np.sort(order[np.arange(len(order)) - starts[owners] < counts[owners]])
    # Finding the maximum a few times is much faster than sorting.
    remaining = scores.copy()
    rounds = []
    for rank in range(counts.max()):
        best_scores = np.maximum.reduceat(remaining, starts)
        best = np.flatnonzero(remaining == np.repeat(best_scores, lengths))
        first_best = best[np.searchsorted(best, starts[counts > rank])]
        remaining[first_best] = -np.inf
        rounds.append(first_best)
    return np.sort(np.concatenate(rounds))


def top_counts(scores: np.ndarray, lengths: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A mask of each document's `counts` best sentences, for each column of scores.

    `counts` may have a column for each label too.
    """
    columns = scores.reshape(len(scores), -1).T
    wanted = np.broadcast_to(counts.T, (len(columns), len(lengths))).ravel()
    bags = np.tile(lengths, len(columns))
    mask = np.zeros(columns.size, bool)
    mask[best_rows(columns.ravel(), bags, np.minimum(bags, wanted))] = True
    return mask.reshape(columns.shape).T.reshape(scores.shape)


def counts_of(k: float | str, lengths: np.ndarray) -> np.ndarray:
    """How many sentences each document selects, for a `k` that is a count, a share or "all"."""
    return np.minimum(count_of(count_or_share(k), lengths), lengths)


def top(scores: np.ndarray, lengths: np.ndarray, k: float | str) -> np.ndarray:
    """A mask of each document's best `k` sentences, for each column of scores."""
    return top_counts(scores, lengths, counts_of(k, lengths))


def lead(logits: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """How far each answer's logit is above the best other one. Classes are on the last axis."""
    by_class = np.moveaxis(logits, -1, 0).copy()  # numpy reduces a short last axis slowly.
    is_answer = np.equal.outer(
        np.arange(len(by_class)), np.broadcast_to(answers, logits.shape[:-1])
    )
    own = np.where(is_answer, by_class, 0).sum(axis=0)
    return np.asarray(own - np.where(is_answer, -np.inf, by_class).max(axis=0))


def guided_top(
    votes: np.ndarray, guide: np.ndarray, lengths: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """A mask of `counts` sentences whose mean vote is about as sure as the logits `guide`.

    The best sentences for the guide's answer are always taken. The last two places go to those
    candidates that keep the answer, bring its lead near to the guide's, and have strong votes. A
    mixed document therefore gets a low score, and often a sentence against its answer.
    """
    selected, has_choice = np.repeat(counts == lengths, lengths), counts < lengths
    if has_choice.any():
        own = (guide[has_choice], lengths[has_choice], counts[has_choice])
        selected[~selected] = _guided_choice(votes[~selected], *own)
    return selected


def _guided_choice(
    votes: np.ndarray, guide: np.ndarray, lengths: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    owners, starts = owners_of(lengths), starts_of(lengths)[:-1, None]
    answers, sentences = guide.argmax(axis=1), np.arange(len(votes))
    best_first = np.lexsort((-votes[sentences, answers[owners]], owners))
    own_leads = lead(votes, answers[owners])
    worst_first = np.lexsort((own_leads, owners))
    ranks = np.empty_like(sentences)
    ranks[best_first] = sentences - starts[owners, 0]
    fixed = np.maximum(counts - _FREE_PLACES, 1)
    selected = ranks < fixed[owners]

    # A short document has too few candidates, so its last sentence stands in for those it lacks.
    last, fixed = lengths[:, None] - 1, fixed[:, None]
    next_ranks, worst_ranks = fixed + np.arange(_NEXT_BEST), np.arange(_WORST)
    next_best = best_first[starts + np.minimum(next_ranks, last)]
    worst = worst_first[starts + np.minimum(worst_ranks, last)]
    is_new = (worst_ranks <= last) & (ranks[worst] >= fixed + _NEXT_BEST)
    candidates, exists = np.hstack([next_best, worst]), np.hstack([next_ranks <= last, is_new])
    is_possible = (fixed + _CHOICES.sum(axis=1) == counts[:, None]) & ~(~exists @ _CHOICES.T)

    totals = sums(votes * selected[:, None], lengths)[:, None] + _CHOICES @ votes[candidates]
    leads = lead(totals, answers[:, None]) / counts[:, None]
    keeps_answer = is_possible & (leads > 0)
    is_allowed = np.where(keeps_answer.any(axis=1, keepdims=True), keeps_answer, is_possible)
    misses = np.abs(leads - lead(guide, answers)[:, None])
    strengths = np.abs(own_leads[candidates]) @ _CHOICES.T / counts[:, None]
    costs = np.where(is_allowed, misses - _STRENGTH_WEIGHT * strengths, np.inf)
    selected[candidates[_CHOICES[costs.argmin(axis=1)]]] = True
    return selected


def without_filler(
    votes: np.ndarray,
    chosen: np.ndarray,
    lengths: np.ndarray,
    cuts: np.ndarray,
    rule: LabelRule,
    clear_excess: float,
) -> np.ndarray:
    """Narrows each label's `chosen` sentences, [S, labels], to those that carry the label.

    A sentence carries a label if its vote reaches the label's logit threshold in `cuts`.

    With "best", a label keeps its best sentence, and the others that carry it about as strongly.
    With "several", it keeps those that carry it if they pass the cut by `clear_excess` in all, and
    otherwise keeps all. Neither rule depends on the sentences that it drops, so a strict model
    stays strict.
    """
    excess = np.where(chosen, votes - cuts, -np.inf)
    if rule == "best":
        floors = np.repeat(maxima(excess, lengths) - _VOTE_GAP, lengths, axis=0).clip(min=0)
        return np.asarray(top(excess, lengths, 1) | (excess >= floors))
    is_clear = np.repeat(sums(excess.clip(min=0), lengths) >= clear_excess, lengths, axis=0)
    return np.where(is_clear, excess >= 0, chosen)


def _norms_reached(
    votes: np.ndarray, scores: np.ndarray, lengths: np.ndarray, most: int
) -> np.ndarray:
    """The largest norm of the sum of the best 1, 2, ... votes, as [documents, most - 1]."""
    owners = owners_of(lengths)
    order = np.lexsort((-scores, owners))
    ranks = np.arange(len(order)) - starts_of(lengths)[owners]
    table = np.zeros((len(lengths), most, votes.shape[1]), np.float32)
    table[owners[ranks < most], ranks[ranks < most]] = votes[order[ranks < most]]
    norms = np.maximum.accumulate(np.linalg.norm(table[:, :-1].cumsum(1), axis=2), axis=1)
    # Where no sentence is left to add, any threshold counts as reached.
    return np.where(np.arange(1, most) < lengths[:, None], norms, np.inf)


def _each_ranking(votes: np.ndarray, scores: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The votes and scores of each ranking. With a column of scores a label, each has its own."""
    if scores.ndim == 1:
        return [(votes, scores)]
    return list(zip(votes.T[:, :, None], scores.T, strict=True))


def adaptive_top(
    votes: np.ndarray, scores: np.ndarray, lengths: np.ndarray, threshold: float, most: int
) -> np.ndarray:
    """A mask of the best sentences, taken until the norm of their summed votes is `threshold`."""
    norms = [_norms_reached(*ranking, lengths, most) for ranking in _each_ranking(votes, scores)]
    return top_counts(scores, lengths, 1 + (np.stack(norms, axis=1) < threshold).sum(axis=2))


def adaptive_threshold(
    votes: np.ndarray, scores: np.ndarray, lengths: np.ndarray, budget: float, most: int
) -> float:
    """The highest threshold at which `adaptive_top` takes `budget` sentences on average."""
    rankings = _each_ranking(votes, scores)
    norms = np.concatenate([_norms_reached(*ranking, lengths, most) for ranking in rankings])
    ordered = np.append(np.sort(norms, axis=None), np.inf)
    ceiling = 2 * ordered.max(where=np.isfinite(ordered), initial=0)
    return float(min(ordered[int((budget - 1) * len(norms))], ceiling))


def in_any(mask: np.ndarray) -> np.ndarray:
    """Whether any label selects each sentence, from a mask that may have a column for each."""
    return np.asarray(mask.reshape(len(mask), -1).any(axis=1))


def others_below(scores: np.ndarray, listed: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Lowers the scores that are not `listed` to below the others, and keeps their order."""
    mask = listed if scores.ndim == 1 else listed[:, None]
    lowest_listed = -maxima(np.where(mask, -scores, -np.inf), lengths)
    drop = maxima(scores, lengths) - lowest_listed + 1
    return np.where(mask, scores, scores - np.repeat(drop, lengths, axis=0))


def mean_vote(votes: np.ndarray, weights: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Each document's logits. `weights` is [sentences], or [sentences, labels]."""
    return sums(votes * weights.reshape(len(votes), -1), lengths)


def within_rationale(
    votes: np.ndarray,
    chosen: np.ndarray,
    lengths: np.ndarray,
    thresholds: list[float] | None,
    with_near_misses: bool = False,
) -> np.ndarray:
    """A strict multi-label model's mask [S, labels], from each label's own selection.

    The rationale is the sentences of the predicted labels, and perhaps of the near misses. The
    other labels then select only among those. That can only lower their logits, so no decision
    changes, and every probability comes from the rationale.
    """
    cuts = np.asarray(thresholds or 0.5)
    if with_near_misses:
        logits, cuts = maxima(np.where(chosen, votes, -np.inf), lengths), cuts.clip(max=NEAR_MISS)
    else:
        logits = mean_vote(votes, shares(chosen, lengths), lengths)
    given = sigmoid(logits.astype(np.float64)) >= cuts
    without_any = np.flatnonzero(~given.any(axis=1))
    given[without_any, logits[without_any].argmax(axis=1)] = True
    rationale = (chosen & np.repeat(given, lengths, axis=0)).any(axis=1)
    sizes, counts = sums(rationale.astype(int), lengths), sums(chosen.astype(int), lengths)
    mask = np.zeros_like(chosen)
    mask[rationale] = top_counts(votes[rationale], sizes, counts)
    return mask
