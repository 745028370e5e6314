"""The options of an estimator, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import torch

from netlet.errors import NetletError

CHOICES = {
    "effort": ("quick", "normal", "best"),
    "engine": ("auto", "native", "torch"),
    "model": ("auto", "mlp", "linear"),
    "activation": (None, "relu", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "tanh", "sigmoid"),
    "optimizer": (None, "sgd", "adam", "adamw", "adagrad", "rmsprop"),
}


@dataclass(frozen=True)
class Settings:
    """What the user asked for. Where an option is None, the recipe chooses."""

    effort: str = "normal"
    model: str = "auto"
    hidden: Sequence[int] | None = None
    activation: str | None = None
    optimizer: str | None = None
    lr: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    polynomial: int = 1
    sinusoids: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)  # a recipe's own hyperparameters, by name
    drop: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    engine: str = "auto"
    device: str | None = None

    def __post_init__(self) -> None:
        for name, allowed in CHOICES.items():
            if (value := getattr(self, name)) not in allowed:
                raise NetletError(f"{name} must be one of {', '.join(filter(None, allowed))}, not {value!r}.")
        for name, least in {"epochs": 1, "batch_size": 1, "polynomial": 1, "sinusoids": 0}.items():
            if (value := getattr(self, name)) is not None and not (isinstance(value, Integral) and int(value) >= least):
                raise NetletError(f"{name} must be a whole number of at least {least}, not {value!r}.")
        if self.lr is not None and not (isinstance(self.lr, Real) and 0 < float(self.lr) < 1e30):
            raise NetletError(f"lr must be a positive number, not {self.lr!r}.")
        if self.hidden is not None and not all(isinstance(width, Integral) and width > 0 for width in self.hidden):
            raise NetletError(f"hidden must list the layers' widths, such as (64, 32), not {self.hidden!r}.")
        if self.device not in (None, "cpu"):
            try:
                torch.empty(0, device=self.device)
            except (RuntimeError, AssertionError, ImportError) as error:  # which one depends on PyTorch's build
                raise NetletError(f"PyTorch has no device {self.device!r} on this machine.") from error
        if self.model != "linear" and (self.polynomial > 1 or self.sinusoids):
            raise NetletError("Polynomial and sinusoid features belong to the linear model: add --model linear.")
        if self.model == "linear" and (self.hidden or self.activation):
            raise NetletError("A linear model has no hidden layers: leave out hidden and activation.")
