"""Table 3's key-instance detectors, implemented from their outlines without the original papers.

Each takes training bags, their 0/1 labels and the held-out bags, and scores the held-out
instances. The settings are fixed: nothing here is tuned. docs/bags.md lists our choices.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

Bags = list[np.ndarray]
CUTTING_PLANES = 5
KERNEL_ROUNDS = 5
NEIGHBOURS = 20
REJECTION_ROUNDS = 5


def _by_bag(scores: np.ndarray, bags: Bags) -> Bags:
    return np.split(scores, np.cumsum([len(bag) for bag in bags])[:-1])


def _mix_kernels(kernels: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Multiple kernel learning: each kernel's share, and each bag's signed weight in the SVM."""
    shares = np.full(len(kernels), 1 / len(kernels))
    for _ in range(KERNEL_ROUNDS):
        svm = SVC(C=10, kernel="precomputed").fit(np.tensordot(shares, kernels, 1), labels)
        weights = np.zeros(len(labels))
        weights[svm.support_] = svm.dual_coef_[0]
        norms = shares * np.sqrt(kernels @ weights @ weights)
        shares = norms / norms.sum()
    return shares, weights


def ki_svm(train: Bags, labels: np.ndarray, test: Bags) -> Bags:
    """Bag-level KI-SVM (Li et al. 2009).

    A choice of one key instance in each positive bag, with each negative bag's mean, gives one
    kernel among the bags. The SVM learns a mixture of such kernels, and each round adds the choice
    that the current SVM scores highest. The first choice is the instances least similar to the
    negative bags.
    """
    rows, sizes = np.concatenate(train), np.array([len(bag) for bag in train])
    gamma = 1 / (rows.shape[1] * rows.var())
    kernel, starts = rbf_kernel(rows, gamma=gamma), sizes.cumsum() - sizes
    bag_index = np.repeat(np.arange(len(train)), sizes)
    negative = labels[bag_index] == 0
    scores, choices, kernels = -(negative.astype(kernel.dtype) @ kernel), [], []
    for _ in range(CUTTING_PLANES):
        best = starts + [bag.argmax() for bag in _by_bag(scores, train)]
        mixture = negative / sizes[bag_index]  # each instance's weight in its bag's representative
        mixture[best[labels > 0]] = 1
        choice = sparse.csr_array((mixture.astype(kernel.dtype), (bag_index, np.arange(len(rows)))))
        choice.eliminate_zeros()
        choices.append(choice)
        kernels.append(choice @ (choice @ kernel).T)
        shares, weights = _mix_kernels(np.array(kernels), labels)
        by_instance = sum(s * (weights @ c) for s, c in zip(shares, choices, strict=True))
        scores = by_instance.astype(kernel.dtype) @ kernel
    return _by_bag(rbf_kernel(np.concatenate(test), rows, gamma=gamma) @ by_instance, test)


def voting(train: Bags, labels: np.ndarray, test: Bags, rejection_rounds: int) -> Bags:
    """The voting framework (Liu et al. 2012), on a graph of citers.

    A training instance votes on its nearest neighbours in other bags, weighted by their inner
    product: for them if its own bag is positive, and against them if not. In each rejection
    round, instances with a negative total become negative voters, except the best of each bag.
    """
    rows, sizes = np.concatenate(train), np.array([len(bag) for bag in train])
    starts, products = sizes.cumsum() - sizes, rows @ rows.T
    for start, size in zip(starts, sizes, strict=True):
        products[start : start + size, start : start + size] = -np.inf
    nearest = torch.from_numpy(products).topk(NEIGHBOURS)  # many times as fast as numpy's
    weights, neighbours = nearest.values.numpy(), nearest.indices.numpy()
    in_favour = np.repeat(labels, sizes) > 0
    for _ in range(rejection_rounds):
        votes = (in_favour - in_favour.mean())[:, None] * weights  # Both sides sum to equal weight.
        scores = np.bincount(neighbours.ravel(), votes.ravel(), len(rows))
        kept = scores > 0
        kept[starts + [bag.argmax() for bag in _by_bag(scores, train)]] = True
        in_favour &= kept
    # A voter cites a held-out instance that is nearer than its farthest training neighbour.
    products = rows @ np.concatenate(test).T
    cited = np.where(products > weights[:, -1:], products, 0)
    return _by_bag((in_favour - in_favour.mean()) @ cited, test)


DETECTORS: dict[str, Callable[[Bags, np.ndarray, Bags], Bags]] = {
    "KI-SVM": ki_svm,
    "VF": partial(voting, rejection_rounds=0),
    "VFr": partial(voting, rejection_rounds=REJECTION_ROUNDS),
}
