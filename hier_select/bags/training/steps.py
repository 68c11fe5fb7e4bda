"""Which bags, and how many instances, each training step takes."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from ...config.bags import TrainingSettings
from ...nn.ragged import ceil_div
from ..data.bagset import BagSet, cut_by_size
from ..data.feature_files import FeatureFiles

logger = logging.getLogger(__name__)

DEFAULT_STEPS = 2000
DEFAULT_CUT_STEPS = 500  # Steps that reach the bound on instances are far dearer.
STEP_NUMBERS = 1 << 24  # 64 MB of features
NARROWEST = 256  # Below this many features, the hidden layers take the memory.
NO_BAGS = np.zeros(0, dtype=np.int64)

Step = tuple[np.ndarray, ...]  # each rank's bags


@dataclass
class Steps:
    bags: BagSet
    settings: TrainingSettings
    ranks: int

    @property
    def most_instances(self) -> float:
        """In one rank's step. By default only bags in files have a bound."""
        if self.settings.max_instances_per_step:
            return self.settings.max_instances_per_step
        if isinstance(self.bags.instances, FeatureFiles):
            return STEP_NUMBERS // max(self.bags.width, NARROWEST)
        return np.inf

    @property
    def largest(self) -> float:
        """The most instances that one rank's step can hold."""
        batch = np.sort(self.bags.sizes)[-self.settings.per_device_train_batch_size :]
        return min(batch.sum(), self.most_instances)

    def warn_of_samples(self) -> None:
        if count := (self.bags.sizes > self.most_instances).sum():
            logger.warning(
                "Bags with over %s instances (training.max_instances_per_step): %d. Each step "
                "trains on a new sample of such a bag. Prediction reads all of it.",
                f"{self.most_instances:,}",
                count,
            )

    def _batches_per_epoch(self) -> int:
        return ceil_div(len(self.bags), self.settings.per_device_train_batch_size * self.ranks)

    def _epochs(self) -> Iterator[list[Step]]:
        generator = np.random.default_rng(self.settings.seed)
        sizes, most = self.bags.sizes, self.most_instances
        while True:
            steps: list[Step] = []
            order = generator.permutation(len(sizes))
            for batch in np.array_split(order, self._batches_per_epoch()):
                shares = np.array_split(batch, self.ranks)
                cut = [[rows[run] for run in cut_by_size(sizes[rows], most)] for rows in shares]
                steps += zip_longest(*cut, fillvalue=NO_BAGS)
            yield steps

    def plan(self, epochs: int | None) -> list[list[Step]]:
        """Each epoch's steps. A batch of too many instances becomes several steps."""
        endless = self._epochs()
        first = next(endless)
        if epochs is None:
            is_cut = len(first) > self._batches_per_epoch()
            wanted = DEFAULT_CUT_STEPS if is_cut else DEFAULT_STEPS
            epochs = min(50, max(3, ceil_div(wanted, len(first))))
        return [first, *(next(endless) for _ in range(epochs - 1))]

    def read(self, rows: np.ndarray, step: int) -> list[np.ndarray]:
        """These bags' instances, or a sample of a bag that is past the bound."""
        matrices, most = [self.bags.instances[row] for row in rows], self.most_instances
        for place, matrix in enumerate(matrices):
            if len(matrix) > most:
                generator = np.random.default_rng([self.settings.seed, step, rows[place]])
                matrices[place] = matrix[generator.choice(len(matrix), int(most), replace=False)]
        return matrices
