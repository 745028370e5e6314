"""A loop in Python, step by step: for GPUs, very short jobs, hand-written data sets and what cannot be compiled."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netlet.engine.bags import Input
from netlet.engine.lower.updating import Clipping
from netlet.engine.trace.tracing import GLOBAL_RANDOMNESS
from netlet.errors import NetletError

Schedule = Mapping[str, np.ndarray]
"""An optimizer setting such as "lr", and its values, shaped (steps, parameter groups)."""
Batch = tuple[Sequence[Input], Sequence[Tensor]]


def parameter_groups(optimizers: Sequence[torch.optim.Optimizer]) -> list[dict[str, Any]]:
    return [group for optimizer in optimizers for group in optimizer.param_groups]


def set_settings(groups: Sequence[dict[str, Any]], settings: Mapping[str, Sequence[object]]) -> None:
    """Give each parameter group its value of each setting that it has."""
    for name, values in settings.items():
        for group, value in zip(groups, values, strict=True):
            if name in group:
                group[name] = tuple(value) if isinstance(value, list) else value


@contextmanager
def seeded(seed: int | None) -> Iterator[None]:
    """Draw from `seed`, and leave PyTorch's global generator as it was. With None, just draw from that generator."""
    if seed is None:
        yield
        return
    with GLOBAL_RANDOMNESS, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@dataclass(frozen=True)
class Objective:
    """A loss and its gradients. Each of its methods is a step that `netlet.compile` can take."""

    module: nn.Module
    loss: Callable[..., Tensor]
    clipping: Clipping

    def evaluate(self, inputs: Sequence[Any], targets: Sequence[Any], parameters: Sequence[Tensor]) -> Tensor:
        for parameter in parameters:
            parameter.grad = None
        with torch.enable_grad():
            value = self.loss(self.module(*inputs), *targets)
        value.backward()
        if self.clipping.value is not None:
            nn.utils.clip_grad_value_(parameters, self.clipping.value)
        if self.clipping.norm is not None:
            nn.utils.clip_grad_norm_(parameters, self.clipping.norm)
        return value.detach().reshape(())

    def step(self, inputs: Sequence[Any], targets: Sequence[Any], *optimizers: torch.optim.Optimizer) -> Tensor:
        value = self.evaluate(inputs, targets, [x for group in parameter_groups(optimizers) for x in group["params"]])
        for optimizer in optimizers:
            optimizer.step()
        return value


class StepByStep:
    """Takes one step for each batch. `function` is the part that may be replaced by a compiled one."""

    def __init__(self, objective: Objective, optimizers: Sequence[torch.optim.Optimizer]) -> None:
        self.optimizers = optimizers
        self.searches = any(isinstance(x, torch.optim.LBFGS) for x in optimizers)  # with several evaluations a step
        if self.searches and len(optimizers) > 1:
            raise NetletError("LBFGS must be the only optimizer")
        self.function: Callable[..., Tensor] = objective.evaluate if self.searches else objective.step

    def step(self, inputs: Sequence[Any], targets: Sequence[Any]) -> Tensor:
        if not self.searches:
            return self.function(inputs, targets, *self.optimizers)
        parameters = self.optimizers[0].param_groups[0]["params"]
        return self.optimizers[0].step(lambda: self.function(inputs, targets, parameters))  # type: ignore[arg-type, return-value]

    def run(self, batches: Iterable[Batch], schedule: Schedule) -> np.ndarray:
        groups = parameter_groups(self.optimizers)
        usual = {name: [group.get(name) for group in groups] for name in schedule}
        losses = []  # kept as tensors, so that a GPU is never waited for
        try:
            for number, batch in enumerate(batches):
                set_settings(groups, {name: values[number].tolist() for name, values in schedule.items()})
                losses.append(self.step(*batch))
        finally:
            set_settings(groups, usual)
        return torch.stack(losses).float().numpy(force=True) if losses else np.empty(0, np.float32)
