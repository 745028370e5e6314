"""Notices when the Python objects that a step can reach have changed, and puts them back.

A compiled step never runs Python again, so it is only right if running it left Python as it was.
"""

import dis
import functools
import itertools
import operator
import random
import sys
import threading
import types
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from netlet.errors import NotCompilable

_SIMPLE = (bool, int, float, complex, str, bytes, type(None))
_LIBRARIES = sys.stdlib_module_names | {"torch", "numpy", "netlet", "pandas", "polars", "scipy", "sklearn"}
_DRAWING = {"random", "numpy", "pandas", "scipy", "sklearn"}
_HOLDERS = (torch.nn.Module, torch.distributions.Distribution, types.SimpleNamespace, Namespace)  # though a library's
_PROGRESS = {"param_groups", "last_epoch", "get_last_lr"}  # these move between steps, where no Python runs
_LARGEST_ARRAY = 64 << 20  # bytes, copied and compared at each run: a round limit, not measured
_ABSENT = object()


@dataclass
class _Watch:
    """One mutable thing: `read` gives what must stay the same, and `undo` puts back what was first seen."""

    name: str
    read: Callable[[], Iterable[Any]]
    undo: Callable[[], object]

    def __post_init__(self) -> None:
        self.seen = tuple(self.read())

    def changed(self) -> bool:
        now = tuple(self.read())
        if len(now) != len(self.seen):
            return True
        return not all(map(operator.is_, now, self.seen)) and not all(map(_same, now, self.seen))


def _same(first: Any, second: Any) -> bool:
    return first is second or (type(first) is type(second) and isinstance(first, _SIMPLE) and first == second)


def _refill(container: Any, contents: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(contents)


def _set_attribute(owner: Any, name: str, value: Any) -> None:
    setattr(owner, name, value) if value is not _ABSENT else delattr(owner, name)


def _package(thing: Any) -> str:
    """The package that a module, function or object comes from."""
    module = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", "")
    return str(module).partition(".")[0]


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[str, ...]:
    """The globals that the code, or code nested in it, may touch."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")]
    nested = [name for inner in code.co_consts if isinstance(inner, types.CodeType) for name in _names(inner)]
    return tuple(dict.fromkeys(own + nested))


class PythonState:
    """A snapshot of attributes, containers, closures, globals and random generators, as reached from the roots."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.watches: list[_Watch] = []
        self.empty: list[Any] = []  # most of a module's containers; checked together, for speed
        self.may_draw = False
        seen: dict[int, Any] = {}
        pending = list(roots.items())
        while pending:
            name, thing = pending.pop()
            if not isinstance(thing, _SIMPLE) and id(thing) not in seen:
                seen[id(thing)] = thing
                self.may_draw |= _package(thing) in _DRAWING
                pending.extend(self._visit(name, thing))

    def changed(self) -> str | None:
        """The name of something that has changed, if anything has."""
        if any(self.empty):
            return "a container that was empty"
        return next((watch.name for watch in self.watches if watch.changed()), None)

    def restore(self) -> None:
        for container in self.empty:
            container.clear()
        for watch in self.watches:
            if watch.changed():
                watch.undo()

    def _watch(self, name: str, read: Callable[[], Iterable[Any]], undo: Callable[..., object], *old: Any) -> None:
        self.watches.append(_Watch(name, read, functools.partial(undo, *old)))

    def _visit(self, name: str, thing: Any) -> Iterator[tuple[str, Any]]:
        """Watch `thing`, and yield what it leads to."""
        if isinstance(thing, torch.Tensor):
            if torch.nn.parameter.is_lazy(thing):
                raise NotCompilable("the module has lazy parameters; call it once before training")
            if thing.layout == torch.strided:
                self._watch_tensor(name, thing)
                yield from ((name, part) for part in (thing._backward_hooks, vars(thing)))
        elif isinstance(thing, getattr(torch.jit, "ScriptModule", ())):  # which PyTorch is phasing out
            raise NotCompilable("the step can reach a TorchScript module, whose state cannot be watched")
        elif isinstance(thing, dict | list | set | deque):
            if thing:
                read = thing.values if isinstance(thing, dict) else thing.__iter__
                self._watch(name, read, _refill, thing, dict(thing) if isinstance(thing, dict) else list(thing))
                yield from ((name, item) for item in read())
            else:
                self.empty.append(thing)
        elif isinstance(thing, tuple | frozenset):
            yield from ((name, item) for item in thing)
        elif isinstance(thing, np.ndarray):
            if thing.nbytes > _LARGEST_ARRAY:
                raise NotCompilable(f"the step can reach a NumPy array that is too large to watch (in {name})")
            self._watch(name, lambda: [thing.tobytes()], np.copyto, thing, thing.copy())
        elif isinstance(thing, random.Random | np.random.RandomState | np.random.Generator):
            self._watch_generator(name, thing)
        elif isinstance(thing, types.FunctionType):
            yield from self._visit_function(thing)
        elif isinstance(thing, types.MethodType | types.BuiltinMethodType):
            yield from ((name, part) for part in (thing.__self__, getattr(thing, "__func__", None)))
        elif isinstance(thing, functools.partial):
            yield name, (thing.func, thing.args, thing.keywords)
        elif isinstance(thing, staticmethod | classmethod | property):
            yield name, thing.fget if isinstance(thing, property) else thing.__func__
        elif isinstance(thing, Iterator) and type(thing).__module__ in ("builtins", itertools.__name__):
            raise NotCompilable(f"the step can reach an iterator, whose state cannot be watched (in {name})")
        elif isinstance(thing, type):
            if not _is_library(thing.__module__):
                yield thing.__name__, thing.__bases__
                yield from self._visit_attributes(thing, [key for key in vars(thing) if not key.startswith("__")])
                yield thing.__name__, vars(thing).get("__call__")
        elif not isinstance(thing, types.ModuleType):
            yield from self._visit_instance(thing)
        elif not _is_library(thing.__name__):  # a file of settings
            plain = [key for key, x in vars(thing).items() if isinstance(x, _SIMPLE) and not key.startswith("__")]
            yield from self._visit_attributes(thing, plain)

    def _visit_instance(self, thing: Any) -> Iterator[tuple[str, Any]]:
        kind = type(thing)
        if isinstance(thing, _HOLDERS) or not _is_library(kind.__module__):
            yield kind.__name__, kind
            yield f"an attribute of {kind.__name__}", getattr(thing, "__dict__", None)
            yield from self._visit_attributes(thing, getattr(kind, "__slots__", ()))

    def _visit_attributes(self, owner: Any, names: Iterable[str]) -> Iterator[tuple[str, Any]]:
        for name in names:
            look = functools.partial(_attribute, owner, name)
            self._watch(name, look, _set_attribute, owner, name, *look())
            yield name, look()

    def _visit_function(self, function: types.FunctionType) -> Iterator[tuple[str, Any]]:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # a cell that is not filled yet
                yield name, cell.cell_contents
                self._watch(
                    name, functools.partial(_contents, cell), setattr, cell, "cell_contents", cell.cell_contents
                )
        if _is_library(function.__module__):
            return
        if not _PROGRESS.isdisjoint(function.__code__.co_names):
            raise NotCompilable(f"the step can read the progress of an optimizer or scheduler (in {function.__name__})")
        yield function.__name__, (function.__defaults__, function.__kwdefaults__, vars(function))
        scope = function.__globals__
        self.may_draw |= any(name.partition(".")[0] in _DRAWING for name in function.__code__.co_names)
        for name in _names(function.__code__):
            value = scope.get(name, _ABSENT)
            undo = (scope.pop, name) if value is _ABSENT else (scope.__setitem__, name, value)
            self._watch(name, functools.partial(_entry, scope, name), *undo)
            yield name, value
            if isinstance(value, types.ModuleType) and not _is_library(value.__name__):
                yield from self._visit_attributes(value, [n for n in function.__code__.co_names if n in vars(value)])

    def _watch_tensor(self, name: str, tensor: torch.Tensor) -> None:
        def undo(data: torch.Tensor, requires_grad: bool) -> None:
            tensor.data, tensor.requires_grad = data, requires_grad

        def read() -> tuple[int, ...]:
            hooks = len(tensor._backward_hooks or ())
            return tensor.data_ptr(), tensor.requires_grad, hooks, *tensor.shape, *tensor.stride()

        self._watch(name, read, undo, tensor.detach(), tensor.requires_grad)

    def _watch_generator(self, name: str, generator: Any) -> None:
        if isinstance(generator, random.SystemRandom):
            raise NotCompilable("the step can draw Python random numbers")
        if isinstance(generator, np.random.Generator):
            generator = np.random.RandomState(generator.bit_generator)
        if isinstance(generator, random.Random):
            self._watch(name, lambda: [hash(generator.getstate())], generator.setstate, generator.getstate())
        else:
            state = functools.partial(generator.get_state, legacy=False)
            self._watch(name, lambda: _flatten(state()), generator.set_state, state())


def global_generators(step: PythonState) -> PythonState:
    """A snapshot of what `random.random()` and `numpy.random.rand()` draw from.

    Other threads, such as a server's, draw from them too. Beside those, only a step that names a way to draw is blamed.
    """
    if threading.active_count() > 1 and not step.may_draw:
        return PythonState({})
    return PythonState({"Python's random numbers": random.random, "NumPy's random numbers": np.random.mtrand._rand})


def _attribute(owner: Any, name: str) -> tuple[Any]:
    return (vars(owner).get(name, _ABSENT) if isinstance(owner, type) else getattr(owner, name, _ABSENT),)


def _contents(cell: types.CellType) -> tuple[Any]:
    return (cell.cell_contents,)


def _entry(scope: dict[str, Any], name: str) -> tuple[Any]:
    return (scope.get(name, _ABSENT),)


def _flatten(state: dict[str, Any]) -> Iterator[Any]:
    for value in state.values():
        if isinstance(value, dict):
            yield from _flatten(value)
        else:
            yield value.tobytes() if isinstance(value, np.ndarray) else value
