"""Hard selection: Gumbel top-k with straight-through gradients, and its adaptive variant."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ..runtime.selection import count_or_share
from ..utils.errors import InputError
from .pooling import Pooled, Pooling, register_pooling
from .ragged import Ragged
from .soft import Scorer

Fraction = Annotated[float, Field(gt=0, le=1)]
Normalization = bool | Literal["instance_norm"]

# Both bound the gradient, which is otherwise inversely proportional to the scores' deviation.
MIN_DEVIATION = 0.01  # for `normalize: true`
VARIANCE_EPSILON = 0.01  # for `normalize: instance_norm`


def gumbel_like(scores: Tensor) -> Tensor:
    """Draws Gumbel noise in float32. In half precision some draws would be infinite."""
    uniform = torch.rand(scores.shape, device=scores.device, dtype=torch.float32)
    return -(-uniform.clamp(1e-10, 1 - 1e-7).log()).log()


def standardise(scores: Tensor, bags: Ragged, min_deviation: float = 0.0) -> Tensor:
    """Centres each bag's scores and divides them by their detached standard deviation.

    The divisor is at least `min_deviation`. Scores that differ only by rounding are not divided.
    """
    centred = scores - bags.spread(bags.mean(scores))
    deviation = bags.mean(centred.detach().square()).sqrt()
    divisor = deviation.clamp(min=min_deviation) if min_deviation else deviation
    return centred / bags.spread(torch.where(deviation > 1e-5, divisor, 1.0))


def instance_norm(scores: Tensor, bags: Ragged) -> Tensor:
    """(s - mean) / sqrt(variance + epsilon) in each bag, with gradients through the variance."""
    centred = scores - bags.spread(bags.mean(scores))
    return centred * bags.spread((bags.mean(centred.square()) + VARIANCE_EPSILON).rsqrt())


@register_pooling("dmis")
class Dmis(Pooling):
    """DMIS-GS-K: the mean of the K instances with the highest s + g, g ~ Gumbel(0, noise).

    Gradients follow softmax((s + g) / T). While T is above `soft_above` that softmax is the
    forward pass too, which keeps the scorer from locking onto a wrong instance early.
    Evaluation is always hard and has no noise.
    """

    selects = True
    stackable = True
    may_be_soft = True
    _counts_own_steps = False
    temperature: Tensor

    def __init__(
        self,
        dim: int,
        k: int | float = 3,
        hidden: PositiveInt = 100,
        normalize: Normalization = False,
        temperature: PositiveFloat = 10.0,
        decay: Fraction = 0.98,
        min_temperature: PositiveFloat = 1.0,
        decay_every: Literal["step", "epoch"] = "step",
        soft_above: PositiveFloat | None = 1.0,
        noise: NonNegativeFloat = 0.3,
    ) -> None:
        super().__init__(dim)
        self.k = count_or_share(k)
        self.scorer = Scorer(dim, hidden)
        self.normalize, self.soft_above, self.noise = normalize, soft_above, noise
        self.start, self.decay, self.floor = temperature, decay, min_temperature
        self.decay_every = decay_every
        self.register_buffer("temperature", torch.tensor(float(temperature)))

    def follow_own_schedule(self) -> None:
        """Supports a loop that never calls `set_progress`, such as the stock `Trainer`'s.

        Each training call then decays the temperature. Selection is hard from the first step,
        because a soft start needs the run's length to end in time.
        """
        self._counts_own_steps = True
        self.may_be_soft = False

    def set_progress(self, epoch: int, step: int) -> None:
        self._counts_own_steps = False
        decays = step if self.decay_every == "step" else epoch
        self.temperature.fill_(max(self.floor, self.start * self.decay**decays))

    def forward(self, values: Tensor, bags: Ragged, keys: Tensor | None = None) -> Pooled:
        return self.select(values, bags, self.scorer(values if keys is None else keys))

    def normalized(self, scores: Tensor, bags: Ragged) -> Tensor:
        """The scores to which training adds the noise."""
        if self.normalize == "instance_norm":
            return instance_norm(scores, bags)
        return standardise(scores, bags, MIN_DEVIATION) if self.normalize else scores

    def choose(self, values: Tensor, bags: Ragged, scores: Tensor) -> Tensor:
        """The mask of instances that evaluation keeps."""
        return bags.top(scores, self.k)

    def select(self, values: Tensor, bags: Ragged, scores: Tensor) -> Pooled:
        scores = scores.float()
        if self.training:
            if self._counts_own_steps and self.decay_every == "step":
                self.temperature = (self.temperature * self.decay).clamp(min=self.floor)
            perturbed = self.normalized(scores, bags)
            perturbed = perturbed + self.noise * gumbel_like(perturbed)
            soft = bags.softmax(perturbed / self.temperature)
            weights = bags.share(bags.top(perturbed.detach(), self.k)) + (soft - soft.detach())
            if self.soft_above is not None and self.may_be_soft:
                weights = torch.where(self.temperature > self.soft_above, soft, weights)
        else:
            weights = bags.share(self.choose(values, bags, scores))
        return Pooled(bags.weighted_sum(values, weights), weights, scores)


@register_pooling("adaptive")
class Adaptive(Dmis):
    """Selects instances in order of score until the norm of their sum reaches a threshold.

    In a faithful model the values are votes, so a clear document stops at one sentence and a
    mixed one needs more. The threshold is set so that the mean count equals `budget`. Training
    is DMIS with one instance more than the budget, so that runners-up are learnt too.
    """

    stackable = False
    threshold: Tensor

    def __init__(
        self,
        dim: int,
        budget: Annotated[float, Field(ge=1)] = 2.0,
        max_k: PositiveInt = 8,
        hidden: PositiveInt = 100,
        normalize: Normalization = False,
        temperature: PositiveFloat = 10.0,
        decay: Fraction = 0.98,
        min_temperature: PositiveFloat = 1.0,
        decay_every: Literal["step", "epoch"] = "step",
        soft_above: PositiveFloat | None = 1.0,
        noise: NonNegativeFloat = 0.3,
    ) -> None:
        if budget > max_k:
            raise InputError(f"A budget of {budget} needs a max_k at least as large, not {max_k}.")
        schedule = (temperature, decay, min_temperature, decay_every, soft_above, noise)
        super().__init__(dim, math.floor(budget) + 1, hidden, normalize, *schedule)
        self.budget, self.max_k = budget, max_k
        self.register_buffer("threshold", torch.tensor(0.0))
        self._seen: list[Tensor] | None = None

    @contextmanager
    def calibrating(self) -> Iterator[None]:
        """Sets the threshold so that the bags evaluated inside the block keep to the budget."""
        self._seen = []
        try:
            yield
            self.threshold.copy_(self.threshold_for(torch.cat(self._seen)))
        finally:
            self._seen = None

    def evidence(self, values: Tensor, bags: Ragged, scores: Tensor) -> Tensor:
        """The largest norm that the best 1, 2, ... instances reach, as [B, max_k - 1].

        It is infinite where no instance is left to add.
        """
        slot = bags.index * self.max_k + bags.rank(scores).clamp(max=self.max_k - 1)
        table = values.new_zeros(len(bags) * self.max_k, values.shape[1], dtype=torch.float32)
        table = table.index_add(0, slot, values.detach().float()).view(len(bags), self.max_k, -1)
        reached = table[:, :-1].cumsum(1).norm(dim=2).cummax(1).values
        taken = torch.arange(1, self.max_k, device=values.device)
        return reached.masked_fill(taken >= bags.lengths.unsqueeze(1), torch.inf)

    def threshold_for(self, evidence: Tensor) -> Tensor:
        """The highest threshold at which these bags keep to the budget."""
        ordered = torch.cat([evidence.flatten().sort().values, evidence.new_full((1,), torch.inf)])
        ceiling = ordered.nan_to_num(posinf=0.0).max() * 2
        return torch.minimum(ordered[int((self.budget - 1) * len(evidence))], ceiling)

    def choose(self, values: Tensor, bags: Ragged, scores: Tensor) -> Tensor:
        evidence = self.evidence(values, bags, scores)
        if self._seen is not None:
            self._seen.append(evidence)
        count = 1 + (evidence < self.threshold).sum(1)
        return bags.rank(scores) < bags.spread(count)

    def select(self, values: Tensor, bags: Ragged, scores: Tensor) -> Pooled:
        if self.training:
            target = self.threshold_for(self.evidence(values, bags, scores.detach()))
            self.threshold.lerp_(target.to(self.threshold.dtype), 0.1)
        return super().select(values, bags, scores)


def set_progress(model: nn.Module, epoch: int, step: int, steps: int) -> None:
    """Advances every pooling's schedule.

    A soft start lasts at most a third of the run: a head that has only seen soft averages is
    badly calibrated for the hard selection that evaluation gives it.
    """
    for module in model.modules():
        if isinstance(module, Pooling):
            module.set_progress(epoch, step)
        if isinstance(module, Dmis):
            module.may_be_soft = 3 * step < steps
