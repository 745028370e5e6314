"""Turns PyTorch's learning-rate schedulers into settings for each step."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch.optim import lr_scheduler

from netlet.engine.lower.optimizers import mark_stepped
from netlet.errors import NetletError
from netlet.training.eager import Batch, Schedule

_SETTINGS = ("lr", "momentum", "betas", "weight_decay")


class Scheduling:
    """Steps a scheduler after every batch or after every epoch, as its kind is usually used unless told."""

    def __init__(self, scheduler: Any, interval: str | None, optimizer: torch.optim.Optimizer) -> None:
        if interval not in (None, "step", "epoch"):
            raise NetletError(f'scheduler_interval must be "step" or "epoch"; got {interval!r}')
        if scheduler is not None and scheduler.optimizer is not optimizer:
            raise NetletError("the scheduler belongs to another optimizer")
        self.scheduler, self.optimizer = scheduler, optimizer
        self.follows_loss = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
        usual = "step" if isinstance(scheduler, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR) else "epoch"
        self.interval = None if scheduler is None or self.follows_loss else interval or usual

    def ahead(self, epochs: int, steps_an_epoch: int) -> Schedule:
        """The settings of the coming steps. The scheduler and the optimizer end up as they will be after them."""
        if not self.interval:
            return {}
        groups = self.optimizer.param_groups
        repeats = steps_an_epoch if self.interval == "epoch" else 1
        seen: dict[str, list[Any]] = {name: [] for name in _SETTINGS if name in groups[0]}
        for _ in range(epochs * steps_an_epoch // repeats):
            for name, values in seen.items():
                values.append([_plain(group[name]) for group in groups])
            self.advance(self.interval)
        return {name: np.repeat(np.array(values, np.float64), repeats, axis=0) for name, values in seen.items()}

    def advance(self, interval: str) -> None:
        if interval == self.interval:
            mark_stepped(self.optimizer)
            self.scheduler.step()

    def stepping(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """One epoch's batches, with the scheduler advanced once each has been trained on."""
        for batch in batches:
            yield batch
            self.advance("step")
        self.advance("epoch")

    def observe(self, loss: float) -> None:
        if self.follows_loss:
            self.scheduler.step(loss)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, torch.Tensor) else value  # a tensor is changed in place
