"""An optimizer's step within a traced function: how it is recorded, lowered, and given its numbers at each call."""

import functools
import operator
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, optim

from netlet.engine.ir.expressions import Buffer
from netlet.engine.ir.program import Array, Store
from netlet.engine.lower.applying import Application
from netlet.engine.lower.formulas import AMOUNTS, FORMS, FORMULAS, SWITCHES, Formula, formula_for, nadam_momentum
from netlet.engine.lower.lowering import Lowering
from netlet.engine.lower.optimizers import check_plain, check_settings, complete_state, mark_stepped, progress
from netlet.engine.trace.python_state import PythonState
from netlet.engine.trace.recording import Interceptor, Operation
from netlet.engine.trace.sources import running_line
from netlet.engine.trace.watches import Place
from netlet.errors import NotCompilable

_LATER = 2.0  # the age of a weight whose steps are not counted: all that matters is that this is not its first


class UpdateOperation(Operation):
    """Its operator is a formula. It takes a gradient, and then the states and the weight, which it changes."""

    name = "optimizer_step"  # type: ignore[assignment]
    in_place = True  # type: ignore[assignment]
    is_random = False  # type: ignore[assignment]


class CallLowering(Lowering):
    def _run(self, operation: Operation) -> None:
        if not isinstance(operation, UpdateOperation):
            return super()._run(operation)
        formula, (gradient, *old, weight) = operation.operator, map(self.read, operation.arguments)
        states = {name: x.at for name, x in zip(formula.states, old, strict=True)}
        application = Application(self.program, formula, operation.options["slot"], weight.at, gradient, states)
        # Not in place, since the rest of the step may yet meet a fault. The pass `plan` fuses the copy where it can.
        new = [Buffer(weight.shape, "float32") for _ in operation.results]
        self.program.write(weight.shape, lambda at: list(map(Store, [x.at(at) for x in new], application.results(at))))
        for view, buffer in zip(operation.arguments[1:], new, strict=True):
            self.assign(view, Array.of(buffer))


@dataclass
class GroupStep:
    """One step of the parameters that share a group and an age."""

    slot: str
    group: dict[str, Any]
    formula: Formula
    states: list[dict[str, Any]] = field(default_factory=list)


class StepNumbers:
    """Works out a `GroupStep`'s numbers before each call, and counts the step in the optimizer's own tensors."""

    def __init__(self, step: GroupStep) -> None:
        self.slot, self._group = step.slot, step.group
        self._amounts = [(name, step.formula.uses(name)) for name in AMOUNTS if name in step.group]
        numbers = list(enumerate(step.formula.numbers.values()))
        self._steady = [x for x in numbers if x[0] in step.formula.steady]
        self._timed = [x for x in numbers if x[0] not in step.formula.steady]
        self.table = array("f", [0] * len(numbers))
        self._settings: list[Any] = []  # the very objects from which the steady numbers were worked out
        self._ages, self._products = (
            [state[name].numpy().reshape(1).data for state in step.states if name in state]
            for name in ("step", "mu_product")
        )
        self._product = 1.0  # before the last step

    def fits(self) -> bool:
        """Whether the formula is still right, and the parameters still of one age."""
        group, ages = self._group, self._ages
        if not (self._settings and all(map(operator.is_, group.values(), self._settings))):
            for name, used in self._amounts:
                if bool(group[name]) is not used:
                    return False
            for column, number in self._steady:
                self.table[column] = number(group, None)
            # A tensor or a list may be changed in place, so settings that have one are read each time.
            kinds = {*map(type, group.values()), *map(type, group.get("betas", ()))}
            self._settings = [] if Tensor in kinds or type(group.get("betas")) is list else list(group.values())
        return not ages or ages.count(ages[0]) == len(ages)

    def advance(self) -> None:
        group, table, age = self._group, self.table, _LATER
        if self._ages:
            age = self._ages[0][0] + 1
            for each in self._ages:
                each[0] = age
        if self._products:
            self._product = self._products[0][0]
            group = group | {"mu_product": float(self._product * nadam_momentum(group, age))}
            for each in self._products:
                each[0] = group["mu_product"]
        for column, number in self._timed:
            table[column] = number(group, age)

    def retreat(self) -> None:
        for age in self._ages:
            age[0] -= 1
        for product in self._products:
            product[0] = self._product


class Stepping:
    """Records the steps of the optimizers and schedulers that a function can reach, in place of taking them."""

    def __init__(self, state: PythonState) -> None:
        self.optimizers = [x for x in state.optimizers if type(x) in FORMULAS]
        self._others = [x for x in state.optimizers if isinstance(x, optim.LBFGS)]
        self._schedulers = [] if state.reads_progress else state.schedulers
        self._reads_settings = state.reads_progress
        self._states: dict[tuple[optim.Optimizer, Tensor], dict[str, Any]] = {}  # the same for each trace
        self.steps: list[GroupStep] = []
        self.scheduled: list[Any] = []  # the schedulers that the function steps, which is done after each call
        self.interceptor: Interceptor

    @contextmanager
    def intercepted(self) -> Iterator[None]:
        self.steps, self.scheduled, self._taken = [], [], Counter[tuple[optim.Optimizer, Tensor]]()
        with ExitStack() as stack:
            for optimizer in self.optimizers:
                try:
                    check_plain(optimizer)
                    check_settings(optimizer)
                    settings = [dict(group) for group in optimizer.param_groups]
                    action: Callable[..., Any] = functools.partial(self._step, optimizer, settings)
                except NotCompilable as refusal:
                    action = functools.partial(self._refuse, refusal)
                stack.enter_context(_replaced(optimizer, action))
                bypass = NotCompilable("the optimizer's step was looked up beforehand; write optimizer.step()")
                stack.enter_context(
                    optimizer.register_step_pre_hook(_Standing(functools.partial(self._refuse, bypass)))
                )
            for other in self._others:
                advice = NotCompilable("LBFGS decides from the values of the loss; compile its closure instead")
                stack.enter_context(_replaced(other, functools.partial(self._refuse, advice)))
            for scheduler in self._schedulers:
                stack.enter_context(_replaced(scheduler, functools.partial(self._schedule, scheduler)))
            yield

    def counters(self) -> list[Tensor]:
        return [state[name] for state in self._states.values() for name in ("step", "mu_product") if name in state]

    def commit(self) -> None:
        """Give the optimizers the state that their first step would."""
        for (optimizer, parameter), state in self._states.items():
            mark_stepped(optimizer)
            if state:
                optimizer.state[parameter].update(state)

    def state_tensors(self) -> list[Tensor]:
        return [x for each in self.optimizers for state in each.state.values() for x in state.values()]

    def free(self) -> Iterator[Hashable]:
        """The places that may change between calls, since they are read anew at each."""
        for scheduler in self._schedulers:
            yield from (Place(vars(scheduler), name).key for name in vars(scheduler))
        fixed = {"params", "differentiable", *SWITCHES, *FORMS}
        for group in (x for each in self.optimizers for x in each.param_groups if not self._reads_settings):
            yield from (Place(group, name).key for name in group.keys() - fixed)

    def _refuse(self, refusal: NotCompilable, *_: Any, **__: Any) -> None:
        raise self.interceptor.refuse(refusal)

    def _schedule(self, scheduler: Any, *args: Any, **kwargs: Any) -> None:
        if args or kwargs:
            self._refuse(NotCompilable("a scheduler's step is given a value; call it outside the step"))
        self.scheduled.append(scheduler)

    def _step(self, optimizer: optim.Optimizer, settings: list[dict[str, Any]], closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        groups = optimizer.param_groups
        changed = any(
            group.get(name) is not x for group, old in zip(groups, settings, strict=False) for name, x in old.items()
        )
        if changed or any(scheduler.optimizer is optimizer for scheduler in self.scheduled):
            self._refuse(NotCompilable("the step changes an optimizer's settings, then uses them; change them outside"))
        try:
            for group in groups:
                self._step_group(optimizer, group)
        except NotCompilable as refusal:
            self._refuse(refusal)
        return loss

    def _step_group(self, optimizer: optim.Optimizer, group: dict[str, Any]) -> None:
        recorder, formula = self.interceptor.recorder, formula_for(type(optimizer), group)
        shared: dict[Hashable, GroupStep] = {}
        for parameter in (x for x in group["params"] if x.grad is not None):
            with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
                state = self._state_of(optimizer, parameter, formula)
                key = progress(state), self._taken[optimizer, parameter]
            self._taken[optimizer, parameter] += 1
            if key not in shared:
                self.steps.append(shared.setdefault(key, GroupStep(f"update {len(self.steps)}", group, formula)))
            shared[key].states.append(state)
            tensors = [*(state[name] for name in formula.states), parameter]
            views = [recorder.view(tensor) for tensor in tensors]
            for view in views:
                recorder.keep_original(view)
            arguments, line = [recorder.view(parameter.grad), *views], running_line(recorder.caller)
            recorder.add(UpdateOperation(formula, arguments, {"slot": shared[key].slot}, [*views], line))
            torch.autograd.graph.increment_version(parameter)  # so that a stale graph fails as it does in PyTorch

    def _state_of(self, optimizer: optim.Optimizer, parameter: Tensor, formula: Formula) -> dict[str, Any]:
        if isinstance(optimizer, optim.SparseAdam):
            raise NotCompilable("sparse gradients are covered by netlet.fit, but not by netlet.compile")
        first = optimizer.state.get(parameter, {}).get("momentum_buffer") is None
        if first and formula.uses("dampening") and formula.uses("momentum"):
            raise NotCompilable("the first step of SGD with dampening is unlike the others", once=True)
        if (optimizer, parameter) not in self._states:
            self._states[optimizer, parameter] = complete_state(optimizer, parameter, formula)
        return self._states[optimizer, parameter]


class _Standing:
    """Stands in for a method. It has no `__dict__`, so that what it records is not taken for the step's own state."""

    __slots__ = ("__call__",)

    def __init__(self, action: Callable[..., Any]) -> None:
        self.__call__ = action  # type: ignore[method-assign]


@contextmanager
def _replaced(owner: Any, action: Callable[..., Any]) -> Iterator[None]:
    place = Place(vars(owner), "step")
    usual = place.reader()()
    place.write(_Standing(action))
    try:
        yield
    finally:
        place.write(usual)
