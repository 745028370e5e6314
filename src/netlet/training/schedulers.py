"""Turns PyTorch's learning-rate schedulers into settings for each step."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.optim import lr_scheduler

from netlet.engine.lower.optimizers import mark_stepped, plain_setting
from netlet.errors import NetletError
from netlet.training.eager import Batch, Schedule, parameter_groups


class Scheduling:
    """Steps a scheduler after every batch or after every epoch, as its kind is usually used unless told."""

    def __init__(self, scheduler: Any, interval: str | None, optimizers: Sequence[torch.optim.Optimizer]) -> None:
        if interval not in (None, "step", "epoch"):
            raise NetletError(f'scheduler_interval must be "step" or "epoch"; got {interval!r}')
        if scheduler is not None and not hasattr(scheduler, "optimizer"):
            raise NetletError(f"scheduler must be one of torch.optim.lr_scheduler; got a {type(scheduler).__name__}")
        if scheduler is not None and scheduler.optimizer not in optimizers:
            raise NetletError("the scheduler belongs to another optimizer")
        self.scheduler, self.optimizers = scheduler, optimizers
        self.follows_loss = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
        usual = "step" if isinstance(scheduler, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR) else "epoch"
        self.interval = None if scheduler is None or self.follows_loss else interval or usual

    def ahead(self, epochs: int, steps_an_epoch: int) -> Schedule:
        """The settings of the coming steps. The scheduler and the optimizer end up as they will be after them."""
        if not self.interval:
            return {}
        groups = parameter_groups(self.optimizers)
        repeats = steps_an_epoch if self.interval == "epoch" else 1
        # Any number may be scheduled. A group that lacks one borrows another's value, which nothing then reads.
        fillers = {name: x for group in groups for name, x in group.items() if _is_numeric(x)}

        def settings() -> list[list[Any]]:
            return [[plain_setting(group.get(name, x)) for group in groups] for name, x in fillers.items()]

        seen = []
        for _ in range(epochs * steps_an_epoch // repeats):
            seen.append(settings())
            self.advance(self.interval)
        return {
            name: np.repeat(np.array(values, np.float64), repeats, axis=0)
            for name, last, values in zip(fillers, settings(), zip(*seen, strict=True), strict=True)
            if any(x != last for x in values)
        }

    def advance(self, interval: str) -> None:
        if interval == self.interval:
            mark_stepped(self.scheduler.optimizer)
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


def _is_numeric(setting: Any) -> bool:
    return all(isinstance(x, int | float | torch.Tensor) for x in (setting if type(setting) is tuple else [setting]))
