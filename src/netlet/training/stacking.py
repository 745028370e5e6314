"""Predicting natively with an ensemble of many small networks, as one network with an axis for the members.

It compiles as quickly as one member does, and is kept for as long as the ensemble lives.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from functools import partial
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.func import functional_call

from netlet.engine.bags import Input
from netlet.engine.native import NativeForward
from netlet.errors import NotCompilable
from netlet.nets.ensemble import Ensemble

# Between these, PyTorch is done before the engine has compiled. A server's single rows repay it many times over.
FEW_ROWS, MANY_MEMBER_ROWS = 4, 60_000
BATCH = 64


class _Stack(nn.Module):
    """Members of one design. Their tensors move into stacked ones, so that later changes to them still count."""

    def __init__(self, members: list[nn.Module], places: list[int]) -> None:
        super().__init__()
        self.design, self.places = deepcopy(members[0]).eval(), torch.tensor(places)
        states = [dict([*member.named_parameters(), *member.named_buffers()]) for member in members]
        self.state = {name: torch.stack([state[name].detach() for state in states]) for name in states[0]}
        for place, state in enumerate(states):
            for name, tensor in state.items():
                # By way of NumPy, since the pickle of a view would hold the whole stack.
                tensor.data = torch.from_numpy(self.state[name].numpy()[place, ...])

    def forward(self, weights: Tensor, *inputs: Input) -> Tensor:
        outputs = torch.vmap(partial(functional_call, self.design, args=inputs))(self.state)
        return (weights[self.places][:, None] * outputs).sum(0)


class _Stacked(nn.Module):
    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        designs = defaultdict(list)
        for place, member in enumerate(ensemble.members):
            designs[_design(member)].append(place)
        self.stacks = nn.ModuleList(_Stack([ensemble.members[at] for at in own], own) for own in designs.values())
        self.weights, self.offset = ensemble.weights, ensemble.offset

    def forward(self, *inputs: Input) -> Tensor:
        return sum((stack(self.weights, *inputs) for stack in self.stacks), self.offset)


def _design(member: nn.Module) -> str:
    """All but its weights, and its dropout, which does nothing in prediction."""
    plain = str | int | float | tuple | list
    settings = [
        (
            type(part),
            [(key, value) for key, value in vars(part).items() if isinstance(value, plain) and key != "dropout"],
        )
        for part in member.modules()
    ]
    return repr([settings, [(name, tensor.shape) for name, tensor in member.state_dict().items()]])


class _Runner:
    def __init__(self, ensemble: Ensemble) -> None:
        self.module, self.lock = _Stacked(ensemble).eval(), Lock()
        self.forwards: dict[tuple[int, int], NativeForward] = {}
        # PyTorch's own walk over the tensors would take longer than a row does.
        parts = list(ensemble.modules())
        self.holders: list[Any] = [each for part in parts for each in (part._parameters, part._buffers) if each]
        self.children = [part._modules for part in parts if part._modules]
        self.seen = self.addresses()

    def addresses(self) -> list[int]:
        tensors = [tensor.data_ptr() for holder in self.holders for tensor in holder.values() if tensor is not None]
        return tensors + [id(child) for children in self.children for child in children.values()]

    def run(self, inputs: Sequence[Input], batch: int, threads: int) -> Tensor | None:
        with self.lock:  # there is one workspace
            if (batch, threads) not in self.forwards:
                self.forwards[batch, threads] = NativeForward(self.module, inputs, batch, threads)
            return self.forwards[batch, threads].run(inputs)


_runners: WeakKeyDictionary[Ensemble, _Runner] = WeakKeyDictionary()
_building = Lock()


def stacked_outputs(ensemble: Ensemble, inputs: Sequence[Input], threads: int) -> Tensor | None:
    """The ensemble's outputs, or None where the usual way is as quick or the only one."""
    rows, members = len(inputs[0]), len(ensemble.members)
    few = 0 < rows <= FEW_ROWS and members > 1
    if not (few or rows * members >= MANY_MEMBER_ROWS) or not ensemble.offset.is_cpu:
        return None
    with _building:
        if (runner := _runners.get(ensemble)) is None or runner.addresses() != runner.seen:
            runner = _runners[ensemble] = _Runner(ensemble)
    try:
        return runner.run(inputs, 1, 1) if few else runner.run(inputs, BATCH, threads)
    except NotCompilable:
        return None
