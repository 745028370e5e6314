"""Snapshots of mutable Python objects, which tell what has changed since, and a quick test that nothing has."""

import functools
import operator
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from netlet.engine.runtime.comparing import ANYTHING, comparison
from netlet.engine.trace.addresses import words_of

SIMPLE = (bool, int, float, complex, str, bytes, type(None))
ABSENT = object()
_CHECKS_BEFORE_NATIVE = 20  # loading the native comparison takes as long as a few hundred checks without it


@dataclass(frozen=True)
class Place:
    """Where Python keeps one value: an entry of a dict, or an attribute."""

    owner: Any
    name: Any

    @property
    def key(self) -> Hashable:
        return id(self.owner), self.name

    def reader(self) -> Callable[[], Any]:
        if isinstance(self.owner, dict | type):
            entries = vars(self.owner) if isinstance(self.owner, type) else self.owner
            return functools.partial(entries.get, self.name, ABSENT)
        return functools.partial(getattr, self.owner, self.name, ABSENT)

    def write(self, value: Any) -> None:
        if isinstance(self.owner, dict):
            self.owner.pop(self.name) if value is ABSENT else self.owner.__setitem__(self.name, value)
        else:
            delattr(self.owner, self.name) if value is ABSENT else setattr(self.owner, self.name, value)


@dataclass(frozen=True)
class Change:
    name: str
    undo: Callable[[], object]
    place: Place | None = None  # if one value has taken another's place
    old: Any = None
    new: Any = None

    @classmethod
    def at(cls, place: Place, name: str, old: Any, new: Any) -> "Change":
        return cls(name, functools.partial(place.write, old), place, old, new)


def _same(first: Any, second: Any) -> bool:
    return first is second or (type(first) is type(second) and type(first) in SIMPLE and first == second)


def _all_same(first: Collection[Any], second: Collection[Any]) -> bool:
    return len(first) == len(second) and (all(map(operator.is_, first, second)) or all(map(_same, first, second)))


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(contents)


def layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride()


def _hooks(tensor: Tensor) -> int:
    return len(tensor._backward_hooks or ()) + len(tensor._post_accumulate_grad_hooks or ())


def _memory(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), *layout(tensor)


def _where(tensor: Tensor) -> tuple[int, int]:
    return tensor.data_ptr(), _hooks(tensor)


class _Tensor(NamedTuple):
    name: str
    tensor: Tensor
    memory: tuple[Any, ...]
    trained: bool
    hooks: int


class Watches:
    """Each entry has a name for messages, the thing itself, and what it held."""

    def __init__(self) -> None:
        self.places: list[tuple[str, Place, Any]] = []
        self.dicts: list[tuple[str, dict[Any, Any], dict[Any, Any]]] = []
        self.collections: list[tuple[str, Any, list[Any]]] = []
        self.tensors: list[_Tensor] = []
        self.data: dict[int, Tensor] = {}  # each tensor's, by its id: only to undo a change
        self.kept: list[Any] = []  # alive for as long as the watches are
        self.others: list[tuple[str, Callable[[], Any], Any, Callable[[], object]]] = []

    def place(self, name: str, place: Place) -> Any:
        self.places.append((name, place, value := place.reader()()))
        return value

    def container(self, name: str, container: Any) -> None:
        if isinstance(container, dict):
            self.dicts.append((name, container, dict(container)))
        else:
            self.collections.append((name, container, list(container)))

    def tensor(self, name: str, tensor: Tensor) -> None:
        self.tensors.append(_Tensor(name, tensor, _memory(tensor), tensor.requires_grad, _hooks(tensor)))
        self.data[id(tensor)] = tensor.data

    def other(self, name: str, read: Callable[[], Any], undo: Callable[[], object] = tuple) -> None:
        """Anything else. What `read` gives must stay equal."""
        self.others.append((name, read, read(), undo))

    def changes(self) -> Iterator[Change]:
        for name, place, old in self.places:
            if not _same(new := place.reader()(), old):
                yield Change.at(place, name, old, new)
        for name, current, seen in self.dicts:
            if not current and not seen:
                continue
            if not _all_same(current, seen):
                yield Change(name, functools.partial(_refill, current, seen))
            elif not _all_same(current.values(), seen.values()):
                for key in [key for key, old in seen.items() if not _same(current[key], old)]:
                    label = key if isinstance(key, str) else name
                    yield Change.at(Place(current, key), label, seen[key], current[key])
        for name, container, items in self.collections:
            if not _all_same(container, items):
                yield Change(name, functools.partial(_refill, container, items))
        for name, tensor, memory, trained, hooks in self.tensors:
            if _memory(tensor) != memory:
                yield Change.at(Place(tensor, "data"), name, self.data.get(id(tensor)), tensor.data)
            if tensor.requires_grad != trained:
                yield Change.at(Place(tensor, "requires_grad"), name, trained, not trained)
            if _hooks(tensor) != hooks:
                yield Change(f"the hooks of {name}", tuple)
        for name, read, value, undo in self.others:
            if read() != value:
                yield Change(name, undo)

    def restore(self) -> None:
        for change in list(self.changes()):
            change.undo()


class Guard:
    """Tells whether what was watched is still as it was, apart from the places whose keys are `free`.

    The tensors whose ids are `plain` are checked only for where their memory is.
    """

    def __init__(self, watches: Watches, free: Collection[Hashable] = (), plain: Collection[int] = ()) -> None:
        self._watches, self._free, self._plain = watches, free, plain
        self._checks = 0
        self._quick: Callable[[], Any] | None = None
        watches.data.clear()  # nothing is undone from here on, and they would count as sharing the tensors' memory

    def changes(self) -> Iterator[Change]:
        return (change for change in self._watches.changes() if not change.place or change.place.key not in self._free)

    def holds(self) -> bool:
        if self._quick and self._quick():
            return True
        if next(self.changes(), None):
            return False
        self._checks += 1
        if self._checks == _CHECKS_BEFORE_NATIVE:
            self._quick = self.quick_test()
        return True

    def quick_test(self) -> Callable[[], Any]:
        """A function that is true only if the guard holds, as it must now. A number's equal may make it false."""
        watches, free = self._watches, self._free
        snapshots = (
            (current, {key: ANYTHING if (id(current), key) in free else value for key, value in seen.items()})
            for _, current, seen in watches.dicts
        )
        found = [words_of(x.tensor) for x in watches.tensors]
        memory = {address: word for words in found for address, word in (words or {}).items()}
        dicts_hold = comparison(snapshots, memory, (watches, [x.tensor.untyped_storage() for x in watches.tensors]))
        asked = [x for x, words in zip(watches.tensors, found, strict=True) if words is None]
        laid_out = [x.tensor for x in watches.tensors if id(x.tensor) not in self._plain]
        # Type, shape, strides and requires_grad of all in one call; Python would take four times as long.
        layouts = torch._C._dynamo.guards.TensorGuards(*laid_out, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        layouts_hold = functools.partial(layouts.check, *laid_out)
        places = [(place.reader(), value) for _, place, value in watches.places if place.key not in free]
        readers, values = [reader for reader, _ in places], [value for _, value in places]
        empty = [container for _, container, items in watches.collections if not items]
        filled = [(container, items) for _, container, items in watches.collections if items]
        # An OrderedDict keeps an order of its own, which the native comparison does not see.
        filled += [(x, list(seen)) for _, x, seen in watches.dicts if isinstance(x, OrderedDict) and len(seen) > 1]
        others = [(read, value) for _, read, value, _ in watches.others]
        others += [(functools.partial(_where, x.tensor), (x.memory[0], x.hooks)) for x in asked]
        is_, call = operator.is_, operator.call

        def test() -> bool:
            if not (dicts_hold() and all(map(is_, map(call, readers), values))) or any(empty):
                return False
            for container, items in filled:
                if len(container) != len(items) or not all(map(is_, container, items)):
                    return False
            return layouts_hold() and (not others or all(read() == value for read, value in others))

        return test
