"""Divides the bags into batches, with an optional limit on the instances in each."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from ..data.folds import stratum
from ..nn.ragged import ceil_div
from .bagset import BagSet, FeatureFiles, cut_by_size
from .recipe import BagTrainingSettings

logger = logging.getLogger(__name__)

DEFAULT_STEPS = 2000
DEFAULT_SIZE_LIMITED_STEPS = 500  # Steps that reach the instance limit cost far more.
MAX_STEP_VALUES = 1 << 24  # 64 MB of features
MIN_WIDTH = 256  # With fewer features than this, the hidden layers dominate memory.
NO_BAGS = np.zeros(0, dtype=np.int64)

Step = tuple[np.ndarray, ...]  # each rank's bags


def interleave(labels: Sequence[object], generator: np.random.Generator) -> np.ndarray:
    """A random order in which each label's bags are evenly spaced.

    Large bags have nearly equal means. In a small batch, the gradient from a label imbalance would
    outweigh the gradient from the rare instances that distinguish the labels.
    """
    _, strata = np.unique([stratum(label) for label in labels], return_inverse=True)
    positions = np.zeros(len(labels))
    for number, count in enumerate(np.bincount(strata)):
        positions[strata == number] = (generator.permutation(count) + generator.random()) / count
    return positions.argsort()


@dataclass
class Steps:
    """Plans and reads the batches of a run on `ranks` processes."""

    bags: BagSet
    settings: BagTrainingSettings
    ranks: int

    @property
    def max_instances(self) -> float:
        """The instance limit of one rank's step. By default only bags in files have one."""
        if self.settings.max_instances_per_step:
            return self.settings.max_instances_per_step
        if isinstance(self.bags.instances, FeatureFiles):
            return MAX_STEP_VALUES // max(self.bags.width, MIN_WIDTH)
        return np.inf

    @property
    def _largest_batch(self) -> int:
        return int(np.sort(self.bags.sizes)[-self.settings.per_device_train_batch_size :].sum())

    @property
    def size_limited(self) -> bool:
        """Whether a batch can reach the instance limit before it reaches the batch size."""
        return self._largest_batch > self.max_instances

    @property
    def largest_step(self) -> float:
        """The most instances that one rank's step can hold."""
        return min(self._largest_batch, self.max_instances)

    def warn_of_subsampling(self) -> None:
        if count := (self.bags.sizes > self.max_instances).sum():
            logger.warning(
                "Bags with over %s instances (training.max_instances_per_step): %d. Each step "
                "trains on a new sample of such a bag. Prediction reads all of it.",
                f"{self.max_instances:,}",
                count,
            )

    def _batches(self, generator: np.random.Generator) -> list[Step]:
        """Batches all the bags, so that a fold gets the same steps whether stacked or not."""
        count = ceil_div(len(self.bags), self.settings.per_device_train_batch_size * self.ranks)
        batches = np.array_split(generator.permutation(len(self.bags)), count)
        return [tuple(np.array_split(batch, self.ranks)) for batch in batches]

    def _size_limited_batches(self, generator: np.random.Generator, rows: np.ndarray) -> list[Step]:
        order = rows[interleave([self.bags.labels[row] for row in rows], generator)]
        # Counting each bag as at least this size keeps the steps within the batch size.
        min_size = self.max_instances / self.settings.per_device_train_batch_size
        runs = cut_by_size(np.maximum(self.bags.sizes[order], min_size), self.max_instances)
        by_rank = [[order[run] for run in runs[rank :: self.ranks]] for rank in range(self.ranks)]
        return list(zip_longest(*by_rank, fillvalue=NO_BAGS))

    def plan(self, epochs: int | None, rows: np.ndarray) -> list[list[Step]]:
        """Each epoch's steps. `rows` are the bags that some model trains on."""
        generator, size_limited = np.random.default_rng(self.settings.seed), self.size_limited

        def epoch() -> list[Step]:
            return (
                self._size_limited_batches(generator, rows)
                if size_limited
                else self._batches(generator)
            )

        first = epoch()
        target_steps = DEFAULT_SIZE_LIMITED_STEPS if size_limited else DEFAULT_STEPS
        epochs = epochs or min(50, max(3, ceil_div(target_steps, len(first))))
        return [first, *(epoch() for _ in range(epochs - 1))]

    def read(self, rows: np.ndarray, step: int) -> list[np.ndarray]:
        """Returns these bags' instances. A bag above the instance limit is subsampled."""
        matrices, limit = [self.bags.instances[row] for row in rows], self.max_instances
        for index, matrix in enumerate(matrices):
            if len(matrix) > limit:
                generator = np.random.default_rng([self.settings.seed, step, rows[index]])
                matrices[index] = matrix[generator.choice(len(matrix), int(limit), replace=False)]
        return matrices
