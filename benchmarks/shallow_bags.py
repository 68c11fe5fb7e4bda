"""Shallow baselines on scikit-learn, with fixed settings: nothing here is tuned.

Each takes standardised training bags, their 0/1 labels and the held-out bags, and returns the
held-out decisions and, if it scores instances, their scores.
"""

from collections.abc import Callable

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import normalize
from sklearn.svm import SVC, LinearSVC

Bags = list[np.ndarray]
Result = tuple[np.ndarray, Bags | None]
ROUNDS = 5


def _instance_svm(train: Bags, labels: np.ndarray, test: Bags, witness_only: bool) -> Result:
    """Alternates between fitting an RBF SVM and relabelling the positive bags' instances."""
    rows, sizes = np.concatenate(train), list(map(len, train))
    gamma, positive = 1 / (rows.shape[1] * rows.var()), np.repeat(labels, sizes) > 0
    kernel, starts = rbf_kernel(rows, gamma=gamma), np.cumsum(sizes) - sizes
    instance_labels, used = positive, np.ones(len(rows), dtype=bool)
    for _ in range(ROUNDS):
        svm = SVC(C=10, kernel="precomputed").fit(kernel[np.ix_(used, used)], instance_labels[used])
        support, weights = np.flatnonzero(used)[svm.support_], svm.dual_coef_[0]
        scores = weights @ kernel[support] + svm.intercept_
        best = np.zeros(len(rows), dtype=bool)
        best[
            [
                start + scores[start : start + size].argmax()
                for start, size in zip(starts, sizes, strict=True)
            ]
        ] = True
        new = positive & (best if witness_only else best | (scores > 0))
        if (new == instance_labels).all():
            break
        instance_labels, used = new, new | ~positive if witness_only else used
    test_scores = (
        rbf_kernel(np.concatenate(test), rows[support], gamma=gamma) @ weights + svm.intercept_
    )
    by_bag = np.split(test_scores, np.cumsum(list(map(len, test)))[:-1])
    return np.array([scores.max() > 0 for scores in by_bag]), by_bag


def mi_graph(train: Bags, labels: np.ndarray, test: Bags) -> Result:
    """A set kernel that weights each instance by the inverse of its neighbour count in its bag."""
    bags, rows = train + test, np.concatenate(train + test)
    bag_weights, start = np.zeros((len(bags), len(rows)), dtype=np.float32), 0
    for number, bag in enumerate(bags):
        distances = euclidean_distances(bag)
        weights = 1 / (distances <= distances.mean()).sum(1)
        bag_weights[number, start : start + len(bag)] = weights / weights.sum()
        start += len(bag)
    kernel = (
        bag_weights
        @ rbf_kernel(rows, gamma=1 / (rows.shape[1] * np.concatenate(train).var()))
        @ bag_weights.T
    )
    kernel /= np.sqrt(np.outer(kernel.diagonal(), kernel.diagonal()))
    count = len(train)
    return SVC(C=10, kernel="precomputed").fit(kernel[:count, :count], labels).predict(
        kernel[count:, :count]
    ), None


def _svm_on_descriptors(
    describe: Callable[[np.ndarray], np.ndarray], train: Bags, labels: np.ndarray, test: Bags
) -> Result:
    vectors = np.stack([describe(bag) for bag in train + test])
    vectors = normalize(np.sign(vectors) * np.sqrt(np.abs(vectors)))
    return LinearSVC(random_state=0).fit(vectors[: len(train)], labels).predict(
        vectors[len(train) :]
    ), None


def mi_vlad(train: Bags, labels: np.ndarray, test: Bags) -> Result:
    centres = KMeans(2, n_init=1, random_state=0).fit(np.concatenate(train)).cluster_centers_

    def describe(bag: np.ndarray) -> np.ndarray:
        nearest = euclidean_distances(bag, centres).argmin(1)
        return np.concatenate(
            [(bag[nearest == k] - centre).sum(0) for k, centre in enumerate(centres)]
        )

    return _svm_on_descriptors(describe, train, labels, test)


def mi_fv(train: Bags, labels: np.ndarray, test: Bags) -> Result:
    rows = np.concatenate(train, dtype=np.float64)
    pca = PCA(0.99, svd_solver="covariance_eigh").fit(rows)
    mixture = GaussianMixture(2, covariance_type="diag", random_state=0).fit(pca.transform(rows))

    def describe(bag: np.ndarray) -> np.ndarray:
        points = pca.transform(bag)
        shares = mixture.predict_proba(points)[..., None] / np.sqrt(mixture.weights_)[:, None]
        z = (points[:, None] - mixture.means_) / np.sqrt(mixture.covariances_)
        return np.concatenate(
            [(shares * z).mean(0), (shares * (z**2 - 1)).mean(0) / 2**0.5]
        ).ravel()

    return _svm_on_descriptors(describe, train, labels, test)


def extra_trees(train: Bags, labels: np.ndarray, test: Bags) -> Result:
    """200 trees on each feature's mean, maximum and minimum."""
    rows = [np.concatenate([bag.mean(0), bag.max(0), bag.min(0)]) for bag in train + test]
    trees = ExtraTreesClassifier(200, random_state=0).fit(rows[: len(train)], labels)
    return trees.predict(rows[len(train) :]), None


BASELINES: dict[str, Callable[[Bags, np.ndarray, Bags], Result]] = {
    "mi-SVM": lambda *fold: _instance_svm(*fold, witness_only=False),
    "MI-SVM": lambda *fold: _instance_svm(*fold, witness_only=True),
    "mi-Graph": mi_graph,
    "miVLAD": mi_vlad,
    "miFV": mi_fv,
    "trees": extra_trees,
}
