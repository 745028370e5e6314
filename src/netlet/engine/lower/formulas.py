"""The optimizers' updates, one function each, as expressions in stand-ins for the elements of a weight and its state.

Their numbers are worked out in Python and read at run time, so only the options in use shape the code.
"""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import optim

from netlet.engine.ir.expressions import Buffer, Expression, apply, maximum, where
from netlet.engine.ir.program import Array, Program, external
from netlet.engine.lower.muon import orthogonalized

WEIGHT, GRADIENT = external("weight", (), "float32"), external("gradient", (), "float32")
Number = Callable[[Mapping[str, Any], Any], Any]
"""From a parameter group and the weight's age, 1 at its first step. Either may hold an array over the steps."""
AMOUNTS = ("weight_decay", "momentum", "dampening")
"""Options that are in use unless they are zero."""
SWITCHES = ("maximize", "nesterov", "amsgrad", "centered", "decoupled_weight_decay")
FORMS = ("ns_steps", "ns_coefficients", "adjust_lr_fn")
"""Options whose very values shape the code."""


class Formula:
    """One step of one kind of optimizer, with some options in use."""

    def __init__(self, function: Callable[..., Expression], options: tuple[Any, ...]) -> None:
        self.options = dict(zip(AMOUNTS + SWITCHES + FORMS, options, strict=True))
        self.name = f"{function.__name__} {options}"
        self.numbers: dict[Buffer, Number] = {}
        self.steady: set[int] = set()  # which of the numbers do not depend on the age
        self.states: dict[str, tuple[Buffer, Expression]] = {}
        self.wholes: dict[Buffer, tuple[Expression, Callable[..., Array]]] = {}
        gradient = GRADIENT.at(())
        self.weight = function(self, WEIGHT.at(()), -gradient if self.uses("maximize") else gradient)

    def __repr__(self) -> str:
        return self.name

    def uses(self, name: str) -> bool:
        return bool(self.options[name])

    def timed(self, number: Number) -> Expression:
        stand_in = external("number", (), "float32")
        self.numbers[stand_in] = number
        return stand_in.at(())

    def number(self, number: Callable[[Mapping[str, Any]], Any]) -> Expression:
        """One that depends on the settings alone."""
        self.steady.add(len(self.numbers))
        return self.timed(lambda group, _: number(group))

    def setting(self, name: str) -> Expression:
        return self.number(lambda group: group[name])

    def renew(self, name: str, change: Callable[[Expression], Expression]) -> Expression:
        old = external(name, (), "float32")
        self.states[name] = old, change(old.at(()))
        return self.states[name][1]

    def blend(self, name: str, value: Expression, setting: str, which: int | None = None) -> Expression:
        """A moving average. The setting, or one of its pair, is the share of the old value that stays."""
        if which is None:
            kept, added = self.setting(setting), self.number(lambda group: 1 - group[setting])
        else:
            kept = self.number(lambda group: group[setting][which])
            added = self.number(lambda group: 1 - group[setting][which])
        return self.renew(name, lambda old: old * kept + value * added)

    def whole(self, value: Expression, function: Callable[..., Array]) -> Expression:
        """An element of `function(program, array, number)`, where the array holds `value` for each of the weight's."""
        stand_in = external("whole", (), "float32")
        self.wholes[stand_in] = value, function
        return stand_in.at(())

    def decayed(self, weight: Expression, gradient: Expression) -> tuple[Expression, Expression]:
        """Both, after weight decay."""
        if not self.uses("weight_decay"):
            return weight, gradient
        if self.uses("decoupled_weight_decay"):
            return weight * self.number(lambda group: 1 - group["lr"] * group["weight_decay"]), gradient
        return weight, gradient + weight * self.setting("weight_decay")

    def moments(self, gradient: Expression) -> tuple[Expression, Expression]:
        return self.blend("exp_avg", gradient, "betas", 0), self.blend("exp_avg_sq", gradient * gradient, "betas", 1)

    def with_momentum(self, step: Expression, share: Expression) -> Expression:
        """PyTorch leaves the buffer alone at a step whose momentum is zero, as it may be under a schedule."""
        momentum = self.setting("momentum")
        off = momentum.equals(0)
        return where(off, step, self.renew("momentum_buffer", lambda old: where(off, old, old * momentum + share)))

    def descent(self) -> Expression:
        return self.number(lambda group: -group["lr"])


def _correction(beta: Any, age: Any) -> Any:
    """`1 - beta**age`; for many steps, without the slow underflow of a late power."""
    if type(age) is float:
        return 1 - beta**age
    return 1 - np.exp(np.maximum(age * np.log(np.maximum(beta, 1e-300)), -60))


def _root(value: Expression) -> Expression:
    return apply("sqrt", value)


def _denominator(formula: Formula, square: Expression) -> Expression:
    scale = formula.timed(lambda group, age: _correction(group["betas"][1], age) ** -0.5)
    return _root(square) * scale + formula.setting("eps")


def _corrected_descent(formula: Formula) -> Expression:
    return formula.timed(lambda group, age: -group["lr"] / _correction(group["betas"][0], age))


def _sgd(formula: Formula, weight: Expression, gradient: Expression) -> Expression:
    weight, gradient = formula.decayed(weight, gradient)
    step = share = gradient
    if formula.uses("momentum"):
        if formula.uses("dampening"):
            share = gradient * formula.timed(lambda group, age: 1 - group["dampening"] * (age > 1))
        step = formula.with_momentum(gradient, share)
        if formula.uses("nesterov"):
            step = gradient + step * formula.setting("momentum")
    return weight + step * formula.descent()


def _adam(formula: Formula, weight: Expression, gradient: Expression) -> Expression:
    weight, gradient = formula.decayed(weight, gradient)
    mean, square = formula.moments(gradient)
    largest = formula.renew("max_exp_avg_sq", lambda old: maximum(old, square)) if formula.uses("amsgrad") else square
    return weight + mean / _denominator(formula, largest) * _corrected_descent(formula)


def _sparse_adam(formula: Formula, weight: Expression, gradient: Expression) -> Expression:
    def rate(group: Mapping[str, Any], age: Any) -> Any:
        return -group["lr"] * _correction(group["betas"][1], age) ** 0.5 / _correction(group["betas"][0], age)

    mean, square = formula.moments(gradient)
    return weight + mean / (_root(square) + formula.setting("eps")) * formula.timed(rate)


def _adamax(formula: Formula, weight: Expression, gradient: Expression) -> Expression:
    weight, gradient = formula.decayed(weight, gradient)
    mean, kept = formula.blend("exp_avg", gradient, "betas", 0), formula.number(lambda group: group["betas"][1])
    largest = formula.renew("exp_inf", lambda old: maximum(old * kept, abs(gradient) + formula.setting("eps")))
    return weight + mean / largest * _corrected_descent(formula)


def nadam_momentum(group: Mapping[str, Any], age: Any) -> Any:
    """The optimizer keeps the product of these so far. The numbers find it in the group, as "mu_product"."""
    return group["betas"][0] * (1 - 0.5 * 0.96 ** (age * group["momentum_decay"]))


def _nadam(formula: Formula, weight: Expression, gradient: Expression) -> Expression:
    def now(group: Mapping[str, Any], age: Any) -> Any:
        return -group["lr"] * (1 - nadam_momentum(group, age)) / (1 - group["mu_product"])

    def ahead(group: Mapping[str, Any], age: Any) -> Any:
        following = nadam_momentum(group, age + 1)
        return -group["lr"] * following / (1 - group["mu_product"] * following)

    weight, gradient = formula.decayed(weight, gradient)
    mean, square = formula.moments(gradient)
    return weight + (gradient * formula.timed(now) + mean * formula.timed(ahead)) / _denominator(formula, square)


def _radam(formula: Formula, weight: Expression, gradient: Expression) -> Expression:
    def rectification(group: Mapping[str, Any], age: Any) -> Any:
        """Zero while the variance is too uncertain to be used."""
        correction, most = _correction(group["betas"][1], age), 2 / (1 - group["betas"][1]) - 1
        length = most - 2 * age * (1 - correction) / correction
        if not np.any(used := length > 5):
            return 0.0
        return used * abs(correction * (length - 4) * (length - 2) * most / ((most - 4) * (most - 2) * length)) ** 0.5

    weight, gradient = formula.decayed(weight, gradient)
    (mean, square), factor = formula.moments(gradient), formula.timed(rectification)
    scale = where(factor > 0, factor / (_root(square) + formula.setting("eps")), 1)
    return weight + mean * scale * _corrected_descent(formula)


def _adagrad(formula: Formula, weight: Expression, gradient: Expression) -> Expression:
    weight, gradient = formula.decayed(weight, gradient)
    total = formula.renew("sum", lambda old: old + gradient * gradient)
    rate = formula.timed(lambda group, age: -group["lr"] / (1 + (age - 1) * group["lr_decay"]))
    return weight + gradient / (_root(total) + formula.setting("eps")) * rate


def _adadelta(formula: Formula, weight: Expression, gradient: Expression) -> Expression:
    weight, gradient = formula.decayed(weight, gradient)
    square, eps = formula.blend("square_avg", gradient * gradient, "rho"), formula.setting("eps")
    kept, added = formula.setting("rho"), formula.number(lambda group: 1 - group["rho"])
    moved = external("acc_delta", (), "float32")
    step = _root((moved.at(()) + eps) / (square + eps)) * gradient
    formula.states["acc_delta"] = moved, moved.at(()) * kept + step * step * added
    return weight + step * formula.descent()


def _rmsprop(formula: Formula, weight: Expression, gradient: Expression) -> Expression:
    weight, gradient = formula.decayed(weight, gradient)
    square = formula.blend("square_avg", gradient * gradient, "alpha")
    if formula.uses("centered"):
        mean = formula.blend("grad_avg", gradient, "alpha")
        square = square - mean * mean
    step = gradient / (_root(square) + formula.setting("eps"))
    return weight + (formula.with_momentum(step, step) if formula.uses("momentum") else step) * formula.descent()


def _muon(formula: Formula, weight: Expression, gradient: Expression) -> Expression:
    momentum, eps = formula.setting("momentum"), formula.setting("eps")

    def direction(program: Program, matrix: Array, number: Callable[[Expression], Expression]) -> Array:
        rows, columns = matrix.shape
        rules = {"original": math.sqrt(max(1, rows / columns)), "match_rms_adamw": 0.2 * math.sqrt(max(rows, columns))}
        scale = rules.get(formula.options["adjust_lr_fn"] or "original", 1.0)
        steps, coefficients = formula.options["ns_steps"], formula.options["ns_coefficients"]
        result = orthogonalized(program, matrix, steps, coefficients, number(eps))
        return Array(result.shape, result.dtype, lambda place: result.at(place) * scale)

    mean = formula.blend("momentum_buffer", gradient, "momentum")
    step = formula.whole(gradient + (mean - gradient) * momentum if formula.uses("nesterov") else mean, direction)
    return weight * formula.number(lambda group: 1 - group["lr"] * group["weight_decay"]) + step * formula.descent()


FORMULAS: dict[type, Callable[..., Expression]] = {
    optim.SGD: _sgd,
    optim.Adam: _adam,
    optim.AdamW: _adam,
    optim.SparseAdam: _sparse_adam,
    optim.Adamax: _adamax,
    optim.NAdam: _nadam,
    optim.RAdam: _radam,
    optim.Adagrad: _adagrad,
    optim.Adadelta: _adadelta,
    optim.RMSprop: _rmsprop,
    optim.Muon: _muon,
}
_made = functools.lru_cache(maxsize=256)(Formula)


def formula_for(kind: type, group: Mapping[str, Any]) -> Formula:
    """An amount that is scheduled counts as in use if it is at any step."""
    used = (x.any() if isinstance(x, np.ndarray) else x for x in map(group.get, AMOUNTS + SWITCHES))
    forms = (tuple(x) if isinstance(x, list) else x for x in map(group.get, FORMS))
    return _made(FORMULAS[kind], (*map(bool, used), *forms))
