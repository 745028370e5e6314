"""Counts and skewed amounts: a log link and Poisson's loss, which fit effects that multiply and still give the mean."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from netlet.columns.privacy import SHARED_ROWS
from netlet.learners.base import Job
from netlet.learners.loop import Schedule
from netlet.nets.registry import Config, build_network
from netlet.sampling import subsample
from netlet.tasks.losses import Loss

LEAST_SKEW = 0.9  # below this, a log link was of no help on held-out rows
LEAST_HEIGHT = 1e-4  # of the mean above the floor. A constant's rounding errors may all lie above their mean.
MOST_ROWS = 100_000
GRID = 32  # steps in a standard deviation, to which the floor is rounded, since it may be one row's own target


def is_skewed(job: Job) -> bool:
    """Whether each target has a long upper tail, and a floor below its mean. They are standardised."""
    target = job.target[subsample(job.fold.train, MOST_ROWS)]
    skews = np.power(target, 3, dtype=float).mean(0)
    return bool(((skews > LEAST_SKEW) & (target.min(0) < -LEAST_HEIGHT)).all())


@dataclass(frozen=True)
class PoissonSchedule(Schedule):
    heights: Tensor | None = None

    def objective(self, loss: Loss) -> Callable[..., Tensor]:
        return _PoissonLoss(self.heights)


class _PoissonLoss(nn.Module):
    heights: Tensor

    def __init__(self, heights: Tensor | None) -> None:
        super().__init__()
        self.register_buffer("heights", heights)

    def forward(self, output: Tensor, target: Tensor, weight: Tensor | None = None) -> Tensor:
        """The deviance, at the scale of a squared error."""
        mean, amount = ((each / self.heights + 1).clamp(min=1e-6) for each in (output, target))
        losses = (2 * self.heights.square() * (mean - amount + amount * (amount / mean).log())).mean(1)
        return (losses if weight is None else losses * weight).mean()


@torch.no_grad()
def with_log_link(inner: nn.Module, config: Config, job: Job, schedule: Schedule) -> tuple[nn.Module, Config, Schedule]:
    target = job.target[job.fold.train]
    config = {"type": "log link", "inner": config, "outputs": target.shape[1]}
    network, floors = build_network(config), target.min(0)
    heights = -np.where((target == floors).sum(0) >= SHARED_ROWS, floors, np.floor(floors * GRID) / GRID)
    network.inner = inner
    network.height[:] = torch.from_numpy(heights)
    network.gain[:] = torch.from_numpy(np.minimum(1 / heights, 1))  # so that training starts at the usual pace
    network.ceiling[:] = torch.from_numpy(np.ceil(2 * np.log(target.max(0) / heights + 1)) / 2 + 0.25)
    return network, config, PoissonSchedule(**vars(schedule), heights=network.height.clone())
