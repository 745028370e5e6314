"""What the user asked for, checked. The rules also serve each learner's own options."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from math import inf
from numbers import Integral, Real
from typing import Annotated, Any, TypeVar

import numpy as np

from netlet.errors import NetletError
from netlet.system import usable_cpus
from netlet.terms import option

Options = TypeVar("Options")
MOST_WIDTH, MOST_LAYERS = 16_384, 100


@dataclass(frozen=True)
class Rule:
    """What a field's value must be. It stands in the field's annotation."""

    wording: str
    holds: Callable[[Any], bool]


def one_of(*names: str) -> Rule:
    return Rule(f"one of {', '.join(names)}", lambda value: isinstance(value, str) and value in names)


def is_whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def is_list(value: Any, holds: Callable[[Any], bool]) -> bool:
    return isinstance(value, list | tuple | np.ndarray) and all(map(holds, value))


def _between(wording: str, low: float, high: float) -> Rule:
    return Rule(wording, lambda value: isinstance(value, Real) and low <= float(value) < high)


COUNT = Rule("a whole number of at least 1", lambda value: is_whole(value, 1))
POSITIVE = _between("a positive number", 1e-300, 1e30)
WIDTHS = Rule("the layers' widths, such as (64, 32)", lambda value: is_list(value, COUNT.holds))
NARROW = Rule(f"at most {MOST_WIDTH:,} wide", lambda value: bool(np.all(np.array(value, object) <= MOST_WIDTH)))
SHALLOW = Rule(f"at most {MOST_LAYERS} layers", lambda value: len(value) <= MOST_LAYERS)
ACTIVATION = one_of("relu", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "tanh", "sigmoid")
COSTS = Rule(
    "a positive number for each label that it names",
    lambda value: isinstance(value, Mapping) and all(map(POSITIVE.holds, value.values())),
)
ENGINE = one_of("auto", "native", "torch")

Count = Annotated[int, COUNT]
CountOrZero = Annotated[int, Rule("a whole number of at least 0", lambda value: is_whole(value, 0))]
Positive = Annotated[float, POSITIVE]
Amount = Annotated[float, _between("a number of at least 0", 0, inf)]
Share = Annotated[float, _between("a number from 0 up to, but not including, 1", 0, 1)]
Flag = Annotated[bool, Rule("True or False", lambda value: isinstance(value, bool | np.bool_))]
Size = Annotated[int, COUNT, NARROW]
SizeOrZero = Annotated[CountOrZero, NARROW]
Widths = Annotated[Sequence[int], WIDTHS, NARROW, SHALLOW]
Activation = Annotated[str, ACTIVATION]


def check_fields(values: Any, spelled: Callable[[str], str] = option) -> None:
    """Hold each field of a dataclass to the rule in its annotation. None passes where it is the default."""
    for each in fields(values):
        value = getattr(values, each.name)
        for rule in getattr(each.type, "__metadata__", ()):
            if not (value is each.default or rule.holds(value)):
                raise NetletError(f"{spelled(each.name)} must be {rule.wording}, not {value!r}.")


@dataclass(frozen=True)
class Settings:
    """The parameters of an estimator. Where one is None, the learner chooses."""

    effort: Annotated[str, one_of("quick", "normal", "best")] = "normal"
    model: Annotated[str, one_of("auto", "mlp", "linear")] = "auto"
    encoder: Annotated[str, Rule("auto, none, a name or a folder", lambda x: isinstance(x, str) and x != "")] = "auto"
    hidden: Annotated[Sequence[int] | None, WIDTHS] = None
    activation: Annotated[str | None, ACTIVATION] = None
    optimizer: Annotated[str | None, one_of("sgd", "adam", "adamw", "adagrad", "rmsprop")] = None
    lr: Annotated[float | None, POSITIVE] = None
    epochs: Annotated[int | None, COUNT] = None
    batch_size: Annotated[int | None, COUNT] = None
    polynomial: Count = 1
    sinusoids: CountOrZero = 0
    options: Mapping[str, Any] = field(default_factory=dict)  # a learner's own hyperparameters, by name
    drop: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    class_weight: str | Mapping[Any, float] | None = None
    cost: Annotated[Mapping[Any, float] | None, COSTS] = None
    engine: Annotated[str, ENGINE] = "auto"
    device: str | None = None
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        if self.model != "linear" and self.adds_terms:
            raise NetletError(
                f"Polynomial and sinusoid features belong to the linear model: add {option('model', 'linear')}."
            )
        if self.cost and self.class_weight is not None:
            raise NetletError(
                f"{option('cost')} needs true probabilities, and {option('class_weight')} bends them. "
                f"Give only one of the two; {option('cost')} alone already catches more of a class."
            )
        if self.model == "linear" and (self.hidden or self.activation):
            raise NetletError(
                f"A linear model has no hidden layers: leave out {option('hidden')} and {option('activation')}."
            )

    @property
    def adds_terms(self) -> bool:
        return self.polynomial > 1 or self.sinusoids > 0

    @property
    def shapes_the_network(self) -> bool:
        """Whether the user asked for a certain network, which then gets no helpers."""
        chosen = (self.hidden, self.activation, self.optimizer, self.lr, self.epochs, self.batch_size)
        return any(each is not None for each in chosen) or self.model != "auto" or bool(self.options)

    def plain(self) -> "Settings":
        """For a helping learner, to which the user's choices for the network do not apply."""
        return Settings(self.effort, engine=self.engine, device=self.device)

    def applied_to(self, defaults: Options, subject: str) -> Options:
        """A learner's dataclass of options, with whatever the user chose."""
        known = [each.name for each in fields(defaults)]  # type: ignore[arg-type]
        for name in self.options.keys() - set(known):
            nearest = "".join(f" Did you mean {each!r}?" for each in get_close_matches(str(name), known, 1))
            raise NetletError(
                f"There is no option {name!r} for {subject}.{nearest} It has: {', '.join(known) or 'none'}."
            )
        own = {name: getattr(self, name) for name in ("hidden", "activation", "lr", "batch_size") if name in known}
        own = {name: value for name, value in own.items() if value is not None}
        chosen = replace(defaults, **dict(self.options, **own))  # type: ignore[type-var]
        check_fields(chosen, lambda name: option(name) if name in own else f"options[{name!r}]")
        return chosen

    def seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        if isinstance(self.random_state, int | np.integer) and self.random_state < 0:
            raise NetletError(f"{option('random_state')} must not be negative, but is {self.random_state}.")
        return int(np.random.default_rng(self.random_state).integers(2**31))


def thread_count(n_jobs: int | None) -> int:
    """As in scikit-learn, -1 is all CPUs and -2 all but one. None is all, too."""
    if n_jobs == 0 or not isinstance(n_jobs, int | np.integer | None):
        raise NetletError(f"n_jobs must be a number of threads, or -1 for all, not {n_jobs!r}.")
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    return max(usable_cpus() + 1 + (n_jobs or -1), 1)
