"""Fits the feature scaling in chunks, so that the bags need not fit in memory."""

import numpy as np
import torch

from .bagset import BagSet


def centre_and_spread(bags: BagSet, scaling: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns each feature's offset and divisor."""
    if scaling == "none":
        return np.zeros(bags.width), np.ones(bags.width)
    counts, means, variances, extremes = [], [], [], []
    for instances, _ in bags.chunks(torch.device("cpu")):
        rows = instances.numpy()
        counts.append(len(rows))
        means.append(rows.mean(0, dtype=np.float64))
        variances.append(rows.var(0, dtype=np.float64))
        extremes += [rows.min(0), rows.max(0)]
    mean = np.average(means, axis=0, weights=counts)
    # The total variance is the variance within chunks plus the variance between them.
    variance = np.average(variances + np.square(means - mean), axis=0, weights=counts)
    if scaling == "global":
        root_mean_square = np.sqrt(np.mean(variance + np.square(mean)))
        return np.zeros(bags.width), np.full(bags.width, root_mean_square or 1.0)
    return mean, np.where(np.ptp(extremes, axis=0) > 0, np.sqrt(variance), 1)
