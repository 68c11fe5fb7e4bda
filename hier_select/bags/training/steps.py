"""Which bags, and how many instances, each training step takes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from ...config.bags import TrainingSettings
from ...data.folds import stratum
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


def interleave(labels: Sequence[object], generator: np.random.Generator) -> np.ndarray:
    """A random order in which each label's bags are evenly spaced.

    Large bags have nearly equal means. In a step of a few, an excess of one label would drown the
    gradient from the rare instances that tell the labels apart.
    """
    _, strata = np.unique([stratum(label) for label in labels], return_inverse=True)
    places = np.zeros(len(labels))
    for number, count in enumerate(np.bincount(strata)):
        places[strata == number] = (generator.permutation(count) + generator.random()) / count
    return places.argsort()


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
    def _largest_batch(self) -> int:
        return int(np.sort(self.bags.sizes)[-self.settings.per_device_train_batch_size :].sum())

    @property
    def are_cut(self) -> bool:
        """Whether the bound on instances, and not the batch size, can end a step."""
        return self._largest_batch > self.most_instances

    @property
    def largest(self) -> float:
        """The most instances that one rank's step can hold."""
        return min(self._largest_batch, self.most_instances)

    def warn_of_samples(self) -> None:
        if count := (self.bags.sizes > self.most_instances).sum():
            logger.warning(
                "Bags with over %s instances (training.max_instances_per_step): %d. Each step "
                "trains on a new sample of such a bag. Prediction reads all of it.",
                f"{self.most_instances:,}",
                count,
            )

    def _batches(self, generator: np.random.Generator) -> list[Step]:
        """All the bags, so that a fold's steps are the same in a stack and alone."""
        count = ceil_div(len(self.bags), self.settings.per_device_train_batch_size * self.ranks)
        batches = np.array_split(generator.permutation(len(self.bags)), count)
        return [tuple(np.array_split(batch, self.ranks)) for batch in batches]

    def _cut_batches(self, generator: np.random.Generator, rows: np.ndarray) -> list[Step]:
        order = rows[interleave([self.bags.labels[row] for row in rows], generator)]
        # A small bag counts for enough that no step has more bags than the batch size.
        least = self.most_instances / self.settings.per_device_train_batch_size
        runs = cut_by_size(np.maximum(self.bags.sizes[order], least), self.most_instances)
        by_rank = [[order[run] for run in runs[rank :: self.ranks]] for rank in range(self.ranks)]
        return list(zip_longest(*by_rank, fillvalue=NO_BAGS))

    def plan(self, epochs: int | None, rows: np.ndarray) -> list[list[Step]]:
        """Each epoch's steps. `rows` are the bags that some model trains on."""
        generator, are_cut = np.random.default_rng(self.settings.seed), self.are_cut

        def epoch() -> list[Step]:
            return self._cut_batches(generator, rows) if are_cut else self._batches(generator)

        first = epoch()
        wanted = DEFAULT_CUT_STEPS if are_cut else DEFAULT_STEPS
        epochs = epochs or min(50, max(3, ceil_div(wanted, len(first))))
        return [first, *(epoch() for _ in range(epochs - 1))]

    def read(self, rows: np.ndarray, step: int) -> list[np.ndarray]:
        """These bags' instances, or a sample of a bag that is past the bound."""
        matrices, most = [self.bags.instances[row] for row in rows], self.most_instances
        for place, matrix in enumerate(matrices):
            if len(matrix) > most:
                generator = np.random.default_rng([self.settings.seed, step, rows[place]])
                matrices[place] = matrix[generator.choice(len(matrix), int(most), replace=False)]
        return matrices
