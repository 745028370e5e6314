"""Training steps in plain PyTorch: for GPUs, for very short jobs, and for what the engine cannot compile."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from netlet.engine.bags import Input
from netlet.engine.lower.updating import Clipping
from netlet.engine.trace.tracing import GLOBAL_RANDOMNESS

Schedule = Mapping[str, np.ndarray]
"""An optimizer setting such as "lr", and its values, shaped (steps, parameter groups)."""
Batch = tuple[Sequence[Input], Sequence[Tensor]]


def set_settings(optimizer: torch.optim.Optimizer, settings: Mapping[str, Sequence[object]]) -> None:
    """Give each parameter group its value of each setting."""
    for name, values in settings.items():
        for group, value in zip(optimizer.param_groups, values, strict=True):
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


@dataclass
class EagerTraining:
    module: nn.Module
    loss: Callable[..., Tensor]
    optimizer: torch.optim.Optimizer
    clipping: Clipping

    def step(self, inputs: Sequence[Input], targets: Sequence[Tensor]) -> Tensor:
        def evaluate() -> Tensor:
            self.optimizer.zero_grad()
            with torch.enable_grad():
                value = self.loss(self.module(*inputs), *targets)
            value.backward()
            parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
            if self.clipping.value is not None:
                nn.utils.clip_grad_value_(parameters, self.clipping.value)
            if self.clipping.norm is not None:
                nn.utils.clip_grad_norm_(parameters, self.clipping.norm)
            return value.detach().reshape(())

        if isinstance(self.optimizer, torch.optim.LBFGS):  # which evaluates several times a step
            return self.optimizer.step(evaluate)
        value = evaluate()
        self.optimizer.step()
        return value

    def run(self, batches: Iterable[Batch], schedule: Schedule) -> np.ndarray:
        usual = {name: [group[name] for group in self.optimizer.param_groups] for name in schedule}
        losses = []  # kept as tensors, so that a GPU is never waited for
        try:
            for number, batch in enumerate(batches):
                set_settings(self.optimizer, {name: values[number].tolist() for name, values in schedule.items()})
                losses.append(self.step(*batch))
        finally:
            set_settings(self.optimizer, usual)
        return torch.stack(losses).float().numpy(force=True) if losses else np.empty(0, np.float32)
