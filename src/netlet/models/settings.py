"""The options of an estimator, checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from netlet.errors import NetletError
from netlet.system import usable_cpus
from netlet.training.choosing import ENGINES
from netlet.training.devices import named_device
from netlet.training.epochs import OPTIMIZERS

CHOICES = {
    "effort": ("quick", "normal", "best"),
    "engine": ENGINES,
    "model": ("auto", "mlp", "linear"),
    "activation": (None, "relu", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "tanh", "sigmoid"),
    "optimizer": (None, *OPTIMIZERS),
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
            named_device(self.device)
        if self.model != "linear" and (self.polynomial > 1 or self.sinusoids):
            raise NetletError("Polynomial and sinusoid features belong to the linear model: add --model linear.")
        if self.model == "linear" and (self.hidden or self.activation):
            raise NetletError("A linear model has no hidden layers: leave out hidden and activation.")

    def overrides(self, hyperparameters: Any, network: str) -> dict[str, Any]:
        """What the user chose among the fields of a recipe's dataclass of hyperparameters."""
        known = [each.name for each in fields(hyperparameters)]
        if unknown := sorted(self.options.keys() - set(known)):
            raise NetletError(f"A {network} network has no option {unknown[0]!r}. It has: {', '.join(known)}.")
        own = {name: getattr(self, name) for name in ("hidden", "activation", "lr", "batch_size")}
        return {**self.options, **{name: value for name, value in own.items() if value is not None}}


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn, -1 is all CPUs and -2 all but one. None is all, too."""
    if n_jobs == 0 or not isinstance(n_jobs, int | np.integer | None):
        raise NetletError(f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(usable_cpus() + 1 + (n_jobs or -1), 1)


def seed_from(random_state: int | np.random.RandomState | np.random.Generator | None) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, int | np.integer) and random_state < 0:
        raise NetletError(f"The seed must not be negative, but is {random_state}.")
    return int(np.random.default_rng(random_state).integers(2**31))
