"""`netlet.fit`: the usual PyTorch training loop, as one call."""

import copy
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from netlet.errors import NetletError
from netlet.training.choosing import warn
from netlet.training.datasets import TrainingData, training_data
from netlet.training.eager import parameter_groups
from netlet.training.objectives import own_loss
from netlet.training.optimizers import as_optimizers
from netlet.training.schedulers import Scheduling
from netlet.training.trainer import Trainer, in_order
from netlet.training.validation import Validation

# When no one waits for the end of an epoch, these bound the order's and the schedule's memory. Not measured.
_ROWS_AT_ONCE = 1 << 21
_STEPS_AT_ONCE = 1 << 13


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
    loss: Callable[..., Tensor] | None = None,
    optimizer: torch.optim.Optimizer | Sequence[torch.optim.Optimizer],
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

    `X` and `y` are tensors or arrays, or tuples of them; or `X` alone is a dict, a Dataset or a DataLoader. Without
    `loss`, the module returns its own. `validation` takes the same forms, as `(X, y)` or alone.
    With `patience`, training ends after that many epochs without a better
    validation loss, and the best weights are put back. `callback(history)` runs after each epoch; True stops training.
    """
    _check_count("epochs", epochs, 0)
    _check_count("batch_size", batch_size, 1)
    if patience is not None:
        _check_count("patience", patience, 1)
        if validation is None:
            raise NetletError("patience needs validation data")
    loss, optimizers = own_loss if loss is None else loss, as_optimizers(optimizer)
    data = training_data(X, y, module, loss, batch_size=int(batch_size), shuffle=shuffle)
    scheduling = Scheduling(scheduler, scheduler_interval, optimizers)
    steps_an_epoch = math.ceil(data.rows_a_pass / data.batch_size)
    if data.loader is None and not steps_an_epoch:
        raise NetletError("the data has too few rows for one batch")
    trainer = Trainer(
        data.module,
        data.inputs,
        data.targets,
        loss=loss,
        optimizer=optimizers,
        batch_size=data.batch_size,
        engine=engine,
        precision=precision,
        device=device,
        clip_norm=clip_norm,
        clip_value=clip_value,
        planned_steps=_planned_steps(data, epochs),
    )
    validator = None if validation is None else Validation(validation, module, loss, trainer, epochs)
    watched = validator or callback or scheduling.follows_loss or data.loader is not None
    at_once = 1 if watched else _epochs_at_once(data, steps_an_epoch)
    history, best, warned = History(engine=trainer.engine, reason=trainer.reason), None, False
    while history.epochs < epochs:
        count = min(at_once, epochs - history.epochs)
        losses = _train(trainer, data, scheduling, count, steps_an_epoch)
        warned = warned or _warn_of_nan(losses, history)
        history.losses += losses.tolist()
        history.epochs += count
        history.engine, history.reason, history.precision = trainer.engine, trainer.reason, trainer.precision
        if validator and _improves(history, validator()) and patience:
            best = copy.deepcopy(module.state_dict())
        if scheduling.follows_loss:
            scheduling.observe(history.validation_losses[-1] if validator else float(losses.mean()))
        stop = callback(history) if callback else False
        if stop is True or stop is np.True_ or (patience and history.epochs - (history.best_epoch or 0) >= patience):
            break
    if best:
        module.load_state_dict(best)
    for parameter in (x for group in parameter_groups(optimizers) for x in group["params"]):
        parameter.grad = None
    return history


def _improves(history: History, value: float) -> bool:
    better = value < (history.validation_losses[history.best_epoch - 1] if history.best_epoch else math.inf)
    history.validation_losses.append(value)
    history.best_epoch = history.epochs if better else history.best_epoch
    return better


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise NetletError(f"{name} must be a whole number, at least {least}; got {value!r}")


def _epochs_at_once(data: TrainingData, steps_an_epoch: int) -> int:
    return max(min(_ROWS_AT_ONCE // data.rows_a_pass, _STEPS_AT_ONCE // steps_an_epoch), 1)


def _train(
    trainer: Trainer, data: TrainingData, scheduling: Scheduling, epochs: int, steps_an_epoch: int
) -> np.ndarray:
    if data.loader is not None:
        losses = trainer.run_batches(scheduling.stepping(data.batches(trainer.device)))
        if not len(losses):
            raise NetletError("the data gave no batch")
        return losses
    schedule = scheduling.ahead(epochs, steps_an_epoch)
    if data.sampler is not None:
        order = np.stack([data.rows[np.fromiter(data.sampler, np.int64)] for _ in range(epochs)])
    elif data.shuffle:
        order = trainer.shuffled(data.rows, epochs)
    else:
        order = in_order(data.rows, epochs)
    return trainer.run(order[:, : data.rows_a_pass], schedule)


def _planned_steps(data: TrainingData, epochs: int) -> int | None:
    if data.loader is None:
        return epochs * math.ceil(data.rows_a_pass / data.batch_size)
    try:
        return epochs * len(data.loader)
    except TypeError:  # a stream of unknown length
        return None


def _warn_of_nan(losses: np.ndarray, history: History) -> bool:
    if not math.isnan(losses.max()):
        return False
    warn(
        f"the loss is NaN at step {len(history.losses) + losses.argmax() + 1}, and the weights may now be too. "
        "Look for NaN in the data, a log or a root of a negative number, or too high a learning rate."
    )
    return True
