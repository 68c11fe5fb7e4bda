"""The entry points, one for each kind of target.

Each takes every sentence's word `ids` end to end, the tokens in each sentence, and the sentences
in each document. `dense` is an optional [sentences, d] matrix of unit vectors. Rows that share a
value in `groups` stay on one side of every fold. `k` is a count of sentences or, as a float, a
share. `prior` is a saved model to go on from. `marks` is [sentences, labels], as in evidence.py;
for values it has a column for the low ones and a column for the high ones.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .corpus import Corpus, held_out_masks
from .features import build_vocabulary
from .linear import Problem, Weighting
from .prior import Prior
from .search import Fitted, rescale, search

DEFAULT_K = 3

# Topics show in rare words; opinions show in common phrases that fall mostly on one side.
WORDS = Weighting("words", phrase_scale=0, rarity_power=1, contrast_power=0, cost=1)
MIXED = Weighting("mixed", phrase_scale=0.5, rarity_power=1, contrast_power=0.5, cost=1)
# In a large corpus, held-out rows often share a source with training rows, which flatters rare
# words such as names. This weighting leans on them least, so there it wins a close contest.
PHRASES = Weighting(
    "phrases",
    phrase_scale=1,
    rarity_power=0,
    contrast_power=1,
    cost=0.5,
    repeat_weight=0,
    head_start=0.015,
)
# A low cost spreads a label's weight over all of its cues, which finds better sentences.
CUES = Weighting("cues", phrase_scale=0.3, rarity_power=1, contrast_power=0.5, cost=0.3)
_DENSE_SCALES = (0.4, 1.0)


def _candidates(weightings: Sequence[Weighting], dense: np.ndarray | None) -> list[Weighting]:
    if dense is None:
        return list(weightings)
    return [replace(each, dense_scale=scale) for each in weightings for scale in _DENSE_SCALES]


def _keys(
    ids: np.ndarray, sentence_lengths: np.ndarray, labels: int, prior: Prior | None
) -> tuple[np.ndarray, Prior | None]:
    keys = build_vocabulary(ids, sentence_lengths, labels)
    if prior is None:
        return keys, None
    prior = prior.with_keys(keys)
    return prior.keys, prior


def fit_classes(
    ids: np.ndarray,
    sentence_lengths: np.ndarray,
    document_lengths: np.ndarray,
    targets: np.ndarray,
    *,
    classes: int | None = None,
    k: float = DEFAULT_K,
    strict: bool = False,
    seed: int = 0,
    dense: np.ndarray | None = None,
    class_weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    prior: Prior | None = None,
    marks: np.ndarray | None = None,
) -> Fitted:
    """One class a document. `targets` holds class numbers, each below `classes`."""
    classes = classes or int(targets.max()) + 1
    if class_weights is None:
        class_weights = np.ones(classes)
    masks = list(held_out_masks(targets, groups, seed))
    keys, prior = _keys(ids, sentence_lengths, classes, prior)
    corpus = Corpus.of(ids, sentence_lengths, document_lengths, keys, dense, marks)
    problem = Problem("classes", strict, k, keys, class_weights, seed, prior)
    one_hot = targets[:, None] == np.arange(classes)
    weightings = _candidates([MIXED, WORDS, PHRASES], dense)
    return search(problem, weightings, corpus, one_hot, masks)


def fit_values(
    ids: np.ndarray,
    sentence_lengths: np.ndarray,
    document_lengths: np.ndarray,
    targets: np.ndarray,
    *,
    k: float = DEFAULT_K,
    strict: bool = False,
    seed: int = 0,
    dense: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    prior: Prior | None = None,
    marks: np.ndarray | None = None,
) -> Fitted:
    """One number a document. Votes and logits have one column, in the units of `targets`."""
    masks = list(held_out_masks(targets, groups, seed))
    keys, prior = _keys(ids, sentence_lengths, 1, prior)
    corpus = Corpus.of(ids, sentence_lengths, document_lengths, keys, dense, marks)
    problem = Problem("values", strict, k, keys, np.ones(1), seed, prior)
    mean, deviation = float(targets.mean()), float(targets.std()) or 1.0
    standardised = (targets[:, None] - mean) / deviation
    weightings = _candidates([MIXED, WORDS, PHRASES], dense)
    fitted = search(problem, weightings, corpus, standardised, masks)
    return replace(
        fitted,
        model=rescale(fitted.model, deviation, mean),
        held_out_logits=fitted.held_out_logits * deviation + mean,
    )


def fit_labels(
    ids: np.ndarray,
    sentence_lengths: np.ndarray,
    document_lengths: np.ndarray,
    targets: np.ndarray,
    *,
    k: float = DEFAULT_K,
    seed: int = 0,
    dense: np.ndarray | None = None,
    class_weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    prior: Prior | None = None,
    marks: np.ndarray | None = None,
    name_words: list[np.ndarray] | None = None,
) -> Fitted:
    """Any number of labels a document, always strict. `targets` is [documents, labels] of 0 or 1.

    A class weight multiplies a label's positives. `name_words` is from `names.words_like`.
    """
    targets = targets.astype(bool)
    labels = targets.shape[1]
    if class_weights is None:
        class_weights = np.ones(labels)
    masks = list(held_out_masks(_rarest_labels(targets), groups, seed))
    keys, prior = _keys(ids, sentence_lengths, labels, prior)
    corpus = Corpus.of(ids, sentence_lengths, document_lengths, keys, dense, marks)
    problem = Problem("labels", True, k, keys, class_weights, seed, prior, name_words)
    return search(problem, _candidates([CUES], dense), corpus, targets, masks)


def _rarest_labels(targets: np.ndarray) -> np.ndarray:
    """Each row's rarest label, or -1 for none: the one that the folds most need to share."""
    rarity = targets / targets.sum(axis=0).clip(min=1)
    return np.where(targets.any(axis=1), rarity.argmax(axis=1), -1)
