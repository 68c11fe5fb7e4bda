"""Fits one field's weights: the likelihood of the right values' mentions, with an L2 penalty."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from ...runtime.fields.features import Candidates
from ...runtime.fields.reader import log_sums
from ...runtime.ragged import owners_of, sigmoid, starts_of

PENALTY = 0.3  # on the weights of words
PRIOR_PENALTY = 1.0  # on the distance of the general weights from the prior
_CALIBRATION_PENALTIES = np.array([12, 0.9])  # on the change of the slope, and on the shift
_STEPS = 60
_COMMON = 30  # A feature that no right mention has is kept only if this many mentions have it.


class Bag(NamedTuple):
    """A document's candidates, and the probability that each of their values is right."""

    candidates: Candidates
    targets: np.ndarray
    weight: float = 1.0
    soft_targets: np.ndarray | None = None  # They replace `targets` in calibration.


def _loss(
    logits: np.ndarray, targets: np.ndarray, bags: np.ndarray, weights: np.ndarray, several: bool
) -> tuple[float, np.ndarray]:
    """The cross-entropy of the values' logits, and its gradient. `bags` are their documents."""
    if several:
        losses = np.logaddexp(0, logits) - targets * logits
        return float(weights[bags] @ losses), weights[bags] * (sigmoid(logits) - targets)
    totals = np.logaddexp(0, log_sums(logits, bags, len(weights)))
    loss = weights @ totals - (weights[bags] * targets) @ logits
    return float(loss), weights[bags] * (np.exp(logits - totals[bags]) - targets)


class Problem:
    """The bags of one field as one matrix, which every fold shares."""

    def __init__(self, bags: Sequence[Bag], several: bool) -> None:
        self.several = several
        self.lengths = np.array([len(bag.candidates.values) for bag in bags])
        counts = np.array([len(bag.targets) for bag in bags])
        self.bags, self.weights = owners_of(counts), np.array([bag.weight for bag in bags])
        self.targets = np.concatenate([bag.targets for bag in bags])
        self.soft_targets = np.concatenate(
            [bag.targets if bag.soft_targets is None else bag.soft_targets for bag in bags]
        )
        parts = [bag.candidates for bag in bags]
        self.values = np.concatenate([part.values for part in parts])
        self.values = self.values + np.repeat(starts_of(counts)[:-1], self.lengths)
        self.general = np.concatenate([part.general for part in parts]).astype(np.float64)
        firsts = starts_of(self.lengths).astype(np.int32)
        rows = np.concatenate([p.owners + first for p, first in zip(parts, firsts, strict=False)])
        self.keys, columns = np.unique(np.concatenate([p.keys for p in parts]), return_inverse=True)
        amounts = np.concatenate([part.amounts for part in parts])
        shape = len(self.values), len(self.keys)
        self.words = sparse.csr_array((amounts, (rows, columns.astype(np.int32))), shape)

    def fit(self, prior: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The general weights and those of `keys`, from the bags of the mask `kept`."""
        weights = self.weights * kept
        rows = np.flatnonzero(np.repeat(weights > 0, self.lengths))
        words, general = self.words[rows], self.general[rows]
        own, values = np.unique(self.values[rows], return_inverse=True)
        targets, bags = self.targets[own], self.bags[own]
        is_used = np.bincount(words.indices, minlength=len(self.keys)) >= _COMMON
        is_used[words[np.flatnonzero(targets[values] > 0.1)].indices] = True
        words = words[:, np.flatnonzero(is_used)]
        size = len(prior)
        penalties = np.repeat([PRIOR_PENALTY, PENALTY], [size, words.shape[1]])

        def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
            logits = general @ (prior + change[:size]) + words @ change[size:].astype(np.float32)
            totals = log_sums(logits, values, len(own))
            loss, slopes = _loss(totals, targets, bags, weights, self.several)
            slopes = slopes[values] * np.exp(logits - totals[values])
            gradient = np.concatenate([slopes @ general, words.T @ slopes.astype(np.float32)])
            return loss + penalties @ change**2 / 2, gradient + penalties * change

        options = {"maxiter": _STEPS, "ftol": 1e-5}
        start = np.zeros(len(penalties))
        change = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
        word_weights = np.zeros(len(self.keys), np.float32)
        word_weights[is_used] = change[size:]
        return prior + change[:size], word_weights

    def logits(self, general: np.ndarray, word_weights: np.ndarray) -> np.ndarray:
        """Every mention's logit."""
        return self.general @ general + self.words @ word_weights

    def calibrate(self, logits: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        """The slope and shift that fit held-out `logits` best. Few rows leave them near 1 and 0."""
        totals = log_sums(logits, self.values, len(self.targets))

        def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = (1 + change[0]) * totals + change[1]
            loss, slopes = _loss(scaled, self.soft_targets, self.bags, weights, self.several)
            penalties = _CALIBRATION_PENALTIES
            gradient = np.array([slopes @ totals, slopes.sum()]) + penalties * change
            return loss + penalties @ change**2 / 2, gradient

        bounds = [(-0.9, 2), (None, None)]
        change = optimize.minimize(objective, np.zeros(2), jac=True, bounds=bounds).x
        return 1 + float(change[0]), float(change[1])
