"""The optimizers' updates, one function each, working on the optimizer's own state tensors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, optim

from netlet.engine.ir.expressions import Buffer, Expression, apply, maximum
from netlet.engine.ir.indexing import STEP, UNBOUNDED, Index
from netlet.engine.ir.program import external
from netlet.errors import NotCompilable

WEIGHT, GRADIENT = external("weight", (), "float32"), external("gradient", (), "float32")


class Update:
    """One step for parameters that share a group and an age, as expressions in stand-ins for their elements.

    The numbers are worked out in NumPy and read at run time, so only `choices` and the formula shape the code.
    """

    def __init__(self, name: str, formula: Callable[..., Expression], settings: Mapping[str, Any], ages: np.ndarray):
        self.name, self.settings = name, settings
        self.ages = ages  # of each step to come: 1 for a parameter's first
        self.numbers: dict[str, np.ndarray] = {}
        self.choices: list[object] = [formula.__name__]
        self.states: dict[str, tuple[Buffer, Expression]] = {}
        gradient = GRADIENT.at(())
        self.weight = formula(self, WEIGHT.at(()), -gradient if self.uses("maximize") else gradient)

    def __getitem__(self, name: str) -> np.ndarray:
        """A setting, with a value for each step if it is scheduled."""
        return np.asarray(self.settings.get(name, 0), np.float64)

    def uses(self, name: str) -> bool:
        self.choices.append(bool(self[name].any()))
        return bool(self.choices[-1])

    def number(self, values: np.ndarray) -> Expression:
        slot, changing = f"{self.name} number {len(self.numbers)}", np.ndim(values) > 0
        self.numbers[slot] = np.array(values, np.float32)
        self.choices.append(changing)
        return external(slot, [UNBOUNDED], "float32").at([Index.of(STEP) if changing else Index()])

    def renew(self, name: str, change: Callable[[Expression], Expression]) -> Expression:
        old = external(name, (), "float32")
        self.states[name] = old, change(old.at(()))
        return self.states[name][1]

    def blend(self, name: str, value: Expression, keep: np.ndarray) -> Expression:
        return self.renew(name, lambda old: old * self.number(keep) + value * self.number(1 - keep))

    def decayed(self, weight: Expression, gradient: Expression) -> Expression:
        return gradient + weight * self.number(self["weight_decay"]) if self.uses("weight_decay") else gradient

    def correction(self, beta: np.ndarray) -> np.ndarray:
        """`1 - beta**age`, without the slow underflow of a late power."""
        return 1 - np.exp(np.maximum(self.ages * np.log(np.maximum(beta, 1e-300)), -60))


def _root(value: Expression) -> Expression:
    return apply("sqrt", value)


def _sgd(update: Update, weight: Expression, gradient: Expression) -> Expression:
    step = gradient = update.decayed(weight, gradient)
    if update.uses("momentum"):
        momentum, share = update.number(update["momentum"]), gradient
        if update.uses("dampening"):
            share = gradient * update.number(1 - update["dampening"] * (update.ages > 1))
        step = update.renew("momentum_buffer", lambda old: old * momentum + share)
        if update.uses("nesterov"):
            step = gradient + step * momentum
    return weight + step * update.number(-update["lr"])


def _adam(update: Update, weight: Expression, gradient: Expression) -> Expression:
    if not update.uses("decoupled_weight_decay"):
        gradient = update.decayed(weight, gradient)
    elif update.uses("weight_decay"):
        weight = weight * update.number(1 - update["lr"] * update["weight_decay"])
    first, second = update["betas"].T
    mean, square = update.blend("exp_avg", gradient, first), update.blend("exp_avg_sq", gradient * gradient, second)
    largest = update.renew("max_exp_avg_sq", lambda old: maximum(old, square)) if update.uses("amsgrad") else square
    denominator = _root(largest) * update.number(update.correction(second) ** -0.5) + update.number(update["eps"])
    return weight + mean / denominator * update.number(-update["lr"] / update.correction(first))


def _sparse_adam(update: Update, weight: Expression, gradient: Expression) -> Expression:
    first, second = update["betas"].T
    mean, square = update.blend("exp_avg", gradient, first), update.blend("exp_avg_sq", gradient * gradient, second)
    rate = update["lr"] * np.sqrt(update.correction(second)) / update.correction(first)
    return weight + mean / (_root(square) + update.number(update["eps"])) * update.number(-rate)


def _adagrad(update: Update, weight: Expression, gradient: Expression) -> Expression:
    gradient = update.decayed(weight, gradient)
    total = update.renew("sum", lambda old: old + gradient * gradient)
    rate = update["lr"] / (1 + (update.ages - 1) * update["lr_decay"])
    return weight + gradient / (_root(total) + update.number(update["eps"])) * update.number(-rate)


def _rmsprop(update: Update, weight: Expression, gradient: Expression) -> Expression:
    gradient = update.decayed(weight, gradient)
    square = update.blend("square_avg", gradient * gradient, update["alpha"])
    if update.uses("centered"):
        mean = update.blend("grad_avg", gradient, update["alpha"])
        square = square - mean * mean
    step = scaled = gradient / (_root(square) + update.number(update["eps"]))
    if update.uses("momentum"):
        step = update.renew("momentum_buffer", lambda old: old * update.number(update["momentum"]) + scaled)
    return weight + step * update.number(-update["lr"])


_FORMULAS = {
    optim.SGD: _sgd,
    optim.Adam: _adam,
    optim.AdamW: _adam,
    optim.SparseAdam: _sparse_adam,
    optim.Adagrad: _adagrad,
    optim.RMSprop: _rmsprop,
}


def trained_parameters(optimizer: optim.Optimizer) -> list[Tensor]:
    """The parameters to take gradients for, once it is clear that the optimizer's step is just its formula."""
    if type(optimizer) not in _FORMULAS:
        raise NotCompilable(f"the optimizer {type(optimizer).__name__} is not covered")
    parameters = [x for group in optimizer.param_groups for x in group["params"] if x.requires_grad]
    patched = "step" in vars(optimizer) and not hasattr(optimizer.step, "_wrapped_by_lr_sched")
    hooks = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
    if patched or hooks or any(x._post_accumulate_grad_hooks for x in parameters):
        raise NotCompilable("the optimizer's step has hooks")
    if len(set(parameters)) < len(parameters) or any(x.dtype != torch.float32 for x in parameters):
        raise NotCompilable("the optimizer holds a parameter twice, or one that is not float32")
    return parameters


def mark_stepped(optimizer: optim.Optimizer) -> None:
    """Without this, a scheduler warns that it steps before its optimizer has."""
    optimizer._opt_called = True  # type: ignore[attr-defined]


class Updates:
    """The updates of one run, for those `parameters` that have a gradient (the others are None)."""

    def __init__(
        self,
        optimizer: optim.Optimizer,
        parameters: Sequence[Tensor | None],
        steps: int,
        schedule: Mapping[str, np.ndarray],
    ) -> None:
        self.optimizer = optimizer
        groups = {id(x): number for number, group in enumerate(optimizer.param_groups) for x in group["params"]}
        shared: dict[tuple[int, float], Update] = {}
        self.each: dict[int, tuple[Tensor, Update]] = {}
        for number, parameter in enumerate(parameters):
            if parameter is not None:
                state = optimizer.state.get(parameter, {})
                group, age = groups[id(parameter)], float(state.get("step", state.get("momentum_buffer") is not None))
                if (group, age) not in shared:
                    settings = optimizer.param_groups[group] | {key: x[:, group] for key, x in schedule.items()}
                    ages = np.arange(age + 1, age + steps + 1)
                    shared[group, age] = Update(f"update {len(shared)}", _FORMULAS[type(optimizer)], settings, ages)
                self.each[number] = parameter, shared[group, age]
        self._distinct = list(shared.values())
        self._states: dict[tuple[int, str], Tensor] = {}
        for number, (parameter, update) in self.each.items():
            for name in update.states:
                tensor = optimizer.state.get(parameter, {}).get(name)
                self._states[number, name] = torch.zeros_like(parameter) if tensor is None else tensor

    def check_sparsity(self, sparse: Sequence[bool]) -> None:
        """Refuse what PyTorch refuses, or does with sparse state, so that PyTorch deals with it."""
        for number, (_, update) in self.each.items():
            plain = isinstance(self.optimizer, optim.SGD | optim.Adagrad) and not update["weight_decay"].any()
            wanted = isinstance(self.optimizer, optim.SparseAdam)
            if sparse[number] != wanted and not (plain and not update["momentum"].any()):
                raise NotCompilable("sparse gradients go with SparseAdam, or with plain SGD or Adagrad")

    def buffer(self, number: int, name: str) -> Buffer:
        tensor = self._states[number, name]
        if (
            tensor.layout != torch.strided
            or tensor.dtype != torch.float32
            or tensor.shape != self.each[number][0].shape
        ):
            raise NotCompilable("the optimizer's state does not match its parameters")
        return Buffer(tuple(tensor.shape), "float32", f"state {number} {name}", tensor.stride())

    def signature(self) -> str:
        layouts = [(key, x.dtype, x.shape, x.layout == torch.strided and x.stride()) for key, x in self._states.items()]
        return repr(([update.name for _, update in self.each.values()], [x.choices for x in self._distinct], layouts))

    def memory(self) -> dict[str, Any]:
        numbers = {slot: values for update in self._distinct for slot, values in update.numbers.items()}
        return numbers | {f"state {number} {name}": tensor for (number, name), tensor in self._states.items()}

    def commit(self, steps: int) -> None:
        """Leave the optimizer as that many calls of its own `step` would have."""
        if not steps:
            return
        mark_stepped(self.optimizer)
        for (number, name), tensor in self._states.items():
            self.optimizer.state[self.each[number][0]][name] = tensor
        if not isinstance(self.optimizer, optim.SGD):
            for parameter, update in self.each.values():
                age = int(update.ages[steps - 1])
                counted = age if isinstance(self.optimizer, optim.SparseAdam) else torch.tensor(float(age))
                self.optimizer.state[parameter]["step"] = counted
