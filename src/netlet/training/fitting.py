"""`netlet.fit`: the usual PyTorch training loop, as one call."""

import copy
import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netlet.errors import NetletError
from netlet.training.datasets import TrainingData, training_data
from netlet.training.prediction import Predictor, evaluating
from netlet.training.schedulers import Scheduling
from netlet.training.trainer import Trainer

# When no one waits for the end of an epoch, these bound the order's and the schedule's memory. Not measured.
_ROWS_AT_ONCE = 1 << 21
_STEPS_AT_ONCE = 1 << 13
_ROWS_COMPARED = 100  # unlike the predictor's batch, so that outputs which depend on other rows differ


@dataclass
class History:
    losses: list[float] = field(default_factory=list, repr=False)
    """One for each step."""
    validation_losses: list[float] = field(default_factory=list, repr=False)
    """One for each epoch."""
    epochs: int = 0
    best_epoch: int | None = None
    """The epoch with the least validation loss, counted from 1."""
    engine: str = "native"
    reason: str | None = None
    """Why the engine is "torch"."""
    precision: str = "float32"
    """It is "bfloat16" if that was asked for, and the engine ran on a processor that has it."""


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
    precision: str = "float32",
    device: str | torch.device | None = None,
    scheduler: Any = None,
    scheduler_interval: str | None = None,
    clip_norm: float | None = None,
    clip_value: float | None = None,
    validation: Any = None,
    patience: int | None = None,
    callback: Callable[[History], object] | None = None,
) -> History:
    """Train `module` in place to minimise `loss(module(X), y)`, as the plain PyTorch loop would.

    `X` and `y` are tensors or arrays, or tuples of them; or `X` alone is a Dataset or a DataLoader. `validation` takes
    the same forms, as `(X, y)` or alone. With `patience`, training ends after that many epochs without a better
    validation loss, and the best weights are put back. `callback(history)` runs after each epoch; True stops training.
    """
    _check_count("epochs", epochs, 0)
    _check_count("batch_size", batch_size, 1)
    if patience is not None:
        _check_count("patience", patience, 1)
        if validation is None:
            raise NetletError("patience needs validation data")
    data = training_data(X, y, int(batch_size), shuffle)
    scheduling = Scheduling(scheduler, scheduler_interval, optimizer)
    steps_an_epoch = math.ceil(data.rows_a_pass / data.batch_size)
    trainer = Trainer(
        module,
        data.inputs,
        data.targets,
        loss=loss,
        optimizer=optimizer,
        batch_size=data.batch_size,
        engine=engine,
        precision=precision,
        device=device,
        clip_norm=clip_norm,
        clip_value=clip_value,
        planned_steps=epochs * steps_an_epoch,
    )
    if data.loader is not None:
        trainer.refuse("Python makes each batch; give tensors or a TensorDataset")
    elif not steps_an_epoch:
        raise NetletError("the data has too few rows for one batch")
    validator = None if validation is None else _Validation(module, loss, validation, trainer, epochs)
    watched = validator or callback or scheduling.follows_loss or data.loader is not None
    at_once = 1 if watched else _epochs_at_once(data, steps_an_epoch)
    history, best = History(engine=trainer.engine, reason=trainer.reason), None
    while history.epochs < epochs:
        count = min(at_once, epochs - history.epochs)
        losses = _train(trainer, data, scheduling, count, steps_an_epoch)
        history.losses += losses.tolist()
        history.epochs += count
        history.engine, history.reason, history.precision = trainer.engine, trainer.reason, trainer.precision
        if validator and validator.improves(history) and patience:
            best = copy.deepcopy(module.state_dict())
        if scheduling.follows_loss:
            scheduling.observe(history.validation_losses[-1] if validator else float(losses.mean()))
        stop = callback(history) if callback else False
        if stop is True or stop is np.True_ or (patience and history.epochs - (history.best_epoch or 0) >= patience):
            break
    if best:
        module.load_state_dict(best)
    optimizer.zero_grad()
    return history


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise NetletError(f"{name} must be a whole number, at least {least}; got {value!r}")


def _epochs_at_once(data: TrainingData, steps_an_epoch: int) -> int:
    return max(min(_ROWS_AT_ONCE // data.rows_a_pass, _STEPS_AT_ONCE // steps_an_epoch), 1)


def _train(
    trainer: Trainer, data: TrainingData, scheduling: Scheduling, epochs: int, steps_an_epoch: int
) -> np.ndarray:
    if data.loader is not None:
        losses = trainer.eager.run(scheduling.stepping(data.batches(trainer.device)), {})
        if not len(losses):
            raise NetletError("the data gave no batch")
        return losses
    schedule = scheduling.ahead(epochs, steps_an_epoch)
    if data.sampler is not None:
        order = np.stack([data.rows[np.fromiter(data.sampler, np.int64)] for _ in range(epochs)])
    elif data.shuffle:
        order = trainer.shuffled(data.rows, epochs, schedule)
    else:
        order = np.broadcast_to(data.rows, (epochs, len(data.rows)))
    return trainer.run(order[:, : data.rows_a_pass], schedule)


class _Validation:
    def __init__(self, module: nn.Module, loss: Callable[..., Tensor], given: Any, trainer: Trainer, epochs: int):
        pair = given if isinstance(given, tuple | list) else (given, None)
        if len(pair) != 2:
            raise NetletError("validation must be (X, y), a Dataset or a DataLoader")
        self.data = training_data(*pair, batch_size=1024, shuffle=False)  # type: ignore[misc]
        self.module, self.loss, self.trainer = module, loss, trainer
        rows = torch.from_numpy(self.data.rows)
        self.inputs, self.targets = (
            [x[rows].to(trainer.device) for x in group] for group in (self.data.inputs, self.data.targets)
        )
        self.predictor = Predictor(module, planned_calls=epochs)
        self.rowwise: bool | None = None  # whether each row's output depends on it alone, as the predictor assumes

    def _agrees(self, outputs: Tensor) -> bool:
        expected = self.module(*(x[:_ROWS_COMPARED] for x in self.inputs))
        found, margin = outputs[:_ROWS_COMPARED], 1e-4 * float(expected.abs().max())
        return found.shape == expected.shape and torch.allclose(found, expected, 0, margin)

    def _loss(self) -> float:
        if self.data.loader is None and self.trainer.engine == "native" and self.rowwise is not False:
            outputs = self.predictor.natively(self.inputs)
            if outputs is not None and self.rowwise is None:
                self.rowwise = self._agrees(outputs)
            if outputs is not None and self.rowwise:
                return float(self.loss(outputs, *self.targets))
        batches = self.data.batches(self.trainer.device) if self.data.loader else [(self.inputs, self.targets)]
        scores = [(float(self.loss(self.module(*x), *y)), len(x[0])) for x, y in batches]
        return sum(score * rows for score, rows in scores) / sum(rows for _, rows in scores)

    def improves(self, history: History) -> bool:
        with evaluating(self.module):
            value = self._loss()
        better = value < (history.validation_losses[history.best_epoch - 1] if history.best_epoch else math.inf)
        history.validation_losses.append(value)
        history.best_epoch = history.epochs if better else history.best_epoch
        return better
