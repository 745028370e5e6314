"""A module's outputs for many rows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from netlet.engine.bags import Column


def predict(
    module: nn.Module, inputs: Column | Sequence[Column], *, engine: str = "auto", threads: int | None = None
) -> Tensor:
    """Return `module(*inputs)` in evaluation mode, without gradients, a batch at a time."""
    columns = list(inputs) if isinstance(inputs, Sequence) else [inputs]
    was_training = module.training
    module.eval()
    with torch.no_grad():
        parts = [module(*(x[start : start + 512] for x in columns)) for start in range(0, len(columns[0]), 512)]
    module.train(was_training)
    return torch.cat(parts)
