"""Connects the formulas to PyTorch's optimizers: their settings, their state tensors and their counts of steps."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, optim
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from netlet.engine.ir.expressions import Buffer
from netlet.engine.lower.formulas import FORMS, FORMULAS, SWITCHES, Formula, formula_for, nadam_momentum
from netlet.engine.trace.tracing import check_numbers
from netlet.errors import NotCompilable

GLOBAL_STEP_HOOKS = _global_optimizer_pre_hooks, _global_optimizer_post_hooks
_UNCOUNTED = (optim.SGD, optim.Muon)


def check_plain(optimizer: optim.Optimizer) -> None:
    """Refuse an optimizer whose step is more than its formula."""
    kind = type(optimizer)
    if kind not in FORMULAS:
        raise NotCompilable(f"the optimizer {kind.__name__} is not covered")
    own = vars(optimizer).get("step")  # a scheduler puts a wrapper here
    patched = own is not None and not (hasattr(own, "_wrapped_by_lr_sched") and own.__wrapped__ is kind.step)
    hooks = optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks, *GLOBAL_STEP_HOOKS
    if patched or any(hooks):
        raise NotCompilable("the optimizer's step has hooks, or has been replaced; do that work in the step itself")


def check_settings(optimizer: optim.Optimizer) -> None:
    parameters = [x for group in optimizer.param_groups for x in group["params"] if x.requires_grad]
    if not inspect.unwrap(type(optimizer).step).__module__.startswith("torch.optim"):
        raise NotCompilable("the optimizer's step has been replaced; do that work in the step itself")
    if len(set(parameters)) < len(parameters) or any(x.dtype != torch.float32 for x in parameters):
        raise NotCompilable("the optimizer holds a parameter twice, or one that is not float32")
    if any(group.get("differentiable") for group in optimizer.param_groups):
        raise NotCompilable("the optimizer is differentiable")
    check_numbers([float(group.get("eps", 0)) for group in optimizer.param_groups])


def mark_stepped(optimizer: optim.Optimizer) -> None:
    """Without this, a scheduler warns that it steps before its optimizer has."""
    optimizer._opt_called = True  # type: ignore[attr-defined]


def complete_state(optimizer: optim.Optimizer, parameter: Tensor, formula: Formula) -> dict[str, Any]:
    """A copy of the parameter's entry in `optimizer.state`, with what is missing as PyTorch would start it."""
    state = dict(optimizer.state.get(parameter, {}))
    if not isinstance(optimizer, _UNCOUNTED) and "step" not in state:
        state["step"] = 0 if isinstance(optimizer, optim.SparseAdam) else torch.tensor(0.0)
        state |= {"mu_product": torch.tensor(1.0)} if isinstance(optimizer, optim.NAdam) else {}
    for name in formula.states:
        if (tensor := state.get(name)) is None:
            start = optimizer.defaults["initial_accumulator_value"] if name == "sum" else 0
            state[name] = torch.full_like(parameter, start, requires_grad=False)
        elif tensor.layout != torch.strided or tensor.dtype != torch.float32 or tensor.shape != parameter.shape:
            raise NotCompilable("the optimizer's state does not match its parameters")
    return state


def progress(state: Mapping[str, Any]) -> tuple[float, float]:
    """How many steps a parameter has taken, as far as its formula cares, and NAdam's product of momenta."""
    return float(state.get("step", state.get("momentum_buffer") is not None)), float(state.get("mu_product", 1))


@dataclass
class Update:
    """The steps of one run, for parameters that share a group and an age."""

    slot: str
    optimizer: optim.Optimizer
    formula: Formula
    settings: dict[str, Any]
    ages: np.ndarray
    states: dict[Tensor, dict[str, Any]] = field(default_factory=dict)

    def numbers(self) -> np.ndarray:
        table = np.empty((len(self.ages), len(self.formula.numbers)), np.float32)
        for column, number in enumerate(self.formula.numbers.values()):
            table[:, column] = number(self.settings, self.ages)
        return table


class Updates:
    """The updates of one run, for those `parameters` that have a gradient (the others are None).

    A schedule has a column for each parameter group of each optimizer in turn.
    """

    def __init__(
        self,
        optimizers: Sequence[optim.Optimizer],
        parameters: Sequence[Tensor | None],
        steps: int,
        schedule: Mapping[str, np.ndarray],
    ) -> None:
        if shaping := schedule.keys() & {*SWITCHES, *FORMS}:
            raise NotCompilable(f"the scheduler changes the optimizer's {min(shaping)}")
        groups = [(optimizer, group) for optimizer in optimizers for group in optimizer.param_groups]
        homes = {id(x): number for number, (_, group) in enumerate(groups) for x in group["params"]}
        shared: dict[tuple[int, float, float], Update] = {}
        self.each: dict[int, tuple[Tensor, Update]] = {}
        for number, parameter in enumerate(parameters):
            if parameter is not None:
                optimizer, group = groups[home := homes[id(parameter)]]
                key = home, *progress(optimizer.state.get(parameter, {}))
                if key not in shared:
                    settings = {name: plain_setting(value) for name, value in group.items() if name != "params"}
                    settings |= {name: x[:, home].T for name, x in schedule.items() if name in group}
                    shared[key] = _update(f"update {len(shared)}", optimizer, settings, steps, *key[1:])
                shared[key].states[parameter] = complete_state(optimizer, parameter, shared[key].formula)
                self.each[number] = parameter, shared[key]
        self._distinct = list(shared.values())
        self._tensors = {
            (number, name): update.states[parameter][name]
            for number, (parameter, update) in self.each.items()
            for name in update.formula.states
        }

    def check_sparsity(self, sparse: Sequence[bool]) -> None:
        """Refuse what PyTorch refuses, or does with sparse state, so that PyTorch deals with it."""
        for number, (_, update) in self.each.items():
            plain = isinstance(update.optimizer, optim.SGD | optim.Adagrad) and not update.formula.uses("weight_decay")
            wanted = isinstance(update.optimizer, optim.SparseAdam)
            if sparse[number] != wanted and not (plain and not update.formula.uses("momentum")):
                raise NotCompilable("sparse gradients go with SparseAdam, or with plain SGD or Adagrad")

    def buffer(self, number: int, name: str) -> Buffer:
        tensor = self._tensors[number, name]
        return Buffer(tuple(tensor.shape), "float32", f"state {number} {name}", tensor.stride())

    def signature(self) -> tuple[Any, ...]:
        formulas = tuple((number, update.slot, update.formula.name) for number, (_, update) in self.each.items())
        return formulas, tuple(map(Tensor.stride, self._tensors.values()))

    def memory(self) -> dict[str, Any]:
        numbers = {update.slot: update.numbers() for update in self._distinct}
        return numbers | {f"state {number} {name}": tensor for (number, name), tensor in self._tensors.items()}

    def commit(self, steps: int) -> None:
        """Leave the optimizers as that many calls of their own `step` would have."""
        if not steps:
            return
        for update in self._distinct:
            mark_stepped(update.optimizer)
            if not update.ages[steps - 1]:  # SGD, whose momentum has been zero so far
                continue
            counts: dict[str, Any] = {"step": update.ages, "mu_product": update.settings.get("mu_product")}
            for parameter, state in update.states.items():
                for name in counts.keys() & state.keys():
                    value = counts[name][steps - 1]
                    state[name] = state[name].fill_(value) if isinstance(state[name], Tensor) else int(value)
                if state:
                    update.optimizer.state[parameter].update(state)
        torch.autograd.graph.increment_version([*self._tensors.values(), *(x for x, _ in self.each.values())])


def plain_setting(value: Any) -> Any:
    """A setting, with any tensor in it as a number."""
    return (
        tuple(map(plain_setting, value))
        if type(value) is tuple
        else value.item()
        if isinstance(value, Tensor)
        else value
    )


def _update(
    slot: str, optimizer: optim.Optimizer, settings: dict[str, Any], steps: int, age: float, product: float
) -> Update:
    formula, ages = formula_for(type(optimizer), settings), np.arange(age + 1, age + steps + 1)
    if isinstance(optimizer, optim.SGD) and formula.uses("momentum"):  # its buffer starts at the first step with any
        ages = age + np.cumsum(np.broadcast_to(np.not_equal(settings["momentum"], 0), steps))
    if isinstance(optimizer, optim.NAdam):
        settings["mu_product"] = product * np.cumprod(nadam_momentum(settings, ages))
    return Update(slot, optimizer, formula, settings, ages)
