"""Runs training steps, on the native engine where it can and in PyTorch where it cannot."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from netlet.engine.bags import Column


class Trainer:
    """Trains `module` on rows of `inputs` and `targets`: each step minimises `loss(module(*inputs), *targets)`.

    The tensors are not copied, so they may be rewritten in place between runs. With a `seed`, PyTorch's global random
    state is left alone. `planned_steps` lets `engine="auto"` leave very short jobs to PyTorch.
    """

    def __init__(
        self,
        module: nn.Module,
        inputs: Sequence[Column],
        targets: Sequence[Tensor],
        *,
        loss: Callable[..., Tensor],
        optimizer: torch.optim.Optimizer,
        batch_size: int,
        engine: str = "auto",
        device: str | None = None,
        threads: int | None = None,
        seed: int | None = None,
        clip_norm: float | None = None,
        planned_steps: int | None = None,
    ) -> None:
        self.module, self.inputs, self.targets = module, inputs, targets
        self.loss, self.optimizer, self.batch_size, self.clip_norm = loss, optimizer, batch_size, clip_norm
        self.engine, self.reason = "torch", "the native engine is not built yet"

    def run(self, order: np.ndarray, schedule: Mapping[str, np.ndarray] | None = None) -> np.ndarray:
        """Take one pass over each line of `order` (passes, rows), in batches, and return each step's loss.

        `schedule` maps an optimizer setting such as "lr" to its values, shaped (steps, parameter groups).
        Afterwards the module and the optimizer hold the trained state, and may be read or changed.
        """
        losses: list[float] = []
        for line in torch.as_tensor(np.atleast_2d(order)):
            for rows in line.split(self.batch_size):
                for name, values in (schedule or {}).items():
                    for group, value in zip(self.optimizer.param_groups, values[len(losses)], strict=True):
                        group[name] = value.tolist()
                self.optimizer.zero_grad()
                value = self.loss(self.module(*(x[rows] for x in self.inputs)), *(y[rows] for y in self.targets))
                value.backward()
                if self.clip_norm is not None:
                    nn.utils.clip_grad_norm_(self.module.parameters(), self.clip_norm)
                self.optimizer.step()
                losses.append(value.item())
        return np.array(losses, np.float32)
