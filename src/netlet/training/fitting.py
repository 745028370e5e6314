"""`netlet.fit`: the usual PyTorch training loop, as one call."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from netlet.training.trainer import Trainer


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    engine: str = "torch"
    reason: str | None = None
    epochs: int = 0


def fit(
    module: nn.Module,
    X: Any,
    y: Any = None,
    *,
    loss: Callable[..., Tensor],
    optimizer: torch.optim.Optimizer,
    epochs: int = 1,
    batch_size: int = 32,
    shuffle: bool = True,
    engine: str = "auto",
    callback: Callable[[History], object] | None = None,
) -> History:
    X, y = X.tensors if y is None else (X, y)
    trainer = Trainer(module, [X], [y], loss=loss, optimizer=optimizer, batch_size=batch_size, engine=engine)
    history = History()
    for _ in range(epochs):
        history.losses += trainer.run((torch.randperm if shuffle else torch.arange)(len(X)).numpy()).tolist()
        history.epochs += 1
        if callback:
            callback(history)
    return history
