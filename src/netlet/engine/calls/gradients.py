"""Leaves each `.grad` as the plain call would."""

import operator
import sys
from collections.abc import Sequence

import torch
from torch import Tensor

from netlet.engine.calls.tracing import Gradients

_gradient_of = operator.attrgetter("grad")
_holders_of = Tensor._use_count  # type: ignore[attr-defined]
_users_of = torch._C._storage_Use_Count


class GradientKeeper:
    """PyTorch makes new gradients at each step. Here the last call's are written over, if nobody else has kept them."""

    def __init__(self, gradients: Gradients, templates: Sequence[Tensor]) -> None:
        self._all = gradients
        self._templates = [templates[output] for output in gradients.made.values()]
        self._made = list(gradients.made)
        self._reusable = gradients.read.keys().isdisjoint(self._made) and max(self._made, default=-1) < len(
            gradients.holders
        )
        self.tensors: list[Tensor] = []
        self._storages: list[torch.UntypedStorage] = []
        self._handles: list[int] = []
        self._usage_alone: object = None  # when nothing holds the tensors, and when only the holders do
        self._usage_attached: object = None
        self._last: list[int] = []  # the ids of all gradients after the last call
        self._attached = False
        self.holders = gradients.holders

    def begin(self, arguments: Sequence[Tensor]) -> list[Tensor | None] | None:
        """The present gradients, or None if the code was made for others. `tensors` is empty if it must be renewed."""
        usage = self._usage()
        if self._all.arguments:
            self.holders = self._all.holders + [arguments[number] for number in self._all.arguments]
        found = list(map(_gradient_of, self.holders))
        self._attached = usage == self._usage_attached and list(map(id, found)) == self._last
        if not self._attached:
            if [x is None for x in found] != self._all.absent:
                return None
            if usage != self._usage_alone:
                self._attached = usage == self._usage_attached and all(
                    found[number] is x for number, x in zip(self._made, self.tensors, strict=True)
                )
                self.tensors = self.tensors if self._attached else []
        if not self._reusable:
            self.tensors, self._attached = [], False
        return found

    def renew(self) -> None:
        self.tensors = list(map(torch.empty_like, self._templates))
        self._storages = [x.untyped_storage() for x in self.tensors]
        self._handles = [x._cdata for x in self._storages]
        self._usage_alone, self._usage_attached = self._usage(), None

    def end(self) -> None:
        holders = self.holders
        for number in self._all.dropped:
            holders[number].grad = None
        if not self._attached:
            for place, number in enumerate(self._made):
                holders[number].grad = self.tensors[place]
            self._usage_attached = self._usage_attached or self._usage()
            # The short cut in `begin` is for a call that leaves the gradients as it needs to find them.
            found = list(map(_gradient_of, holders))
            self._last = list(map(id, found)) if [x is None for x in found] == self._all.absent else []

    def _usage(self) -> object:
        """Changes when anything refers to one of the tensors, from Python or from C++, or shares its memory."""
        tensors = self.tensors
        return [*map(sys.getrefcount, tensors), *map(_holders_of, tensors), *map(_users_of, self._handles)]
