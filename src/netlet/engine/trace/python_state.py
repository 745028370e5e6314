"""Finds the Python objects that a step can reach, and watches them.

A compiled step never runs Python again, so it is only right while they stay as they were when it was traced.
"""

import abc
import collections
import dis
import enum
import functools
import itertools
import random
import threading
import types
import typing
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn, optim

from netlet.engine.trace.sources import Line, is_library
from netlet.engine.trace.sparse import sparse_parts
from netlet.engine.trace.watches import ABSENT, SIMPLE, Guard, Place, Watches, layout
from netlet.errors import NotCompilable

Found = Iterator[tuple[str, Any]]
_DRAWING = {"random", "numpy", "pandas", "scipy", "sklearn"}
_OPEN = {"torch", "netlet", "types", "argparse", "collections"}  # libraries whose objects are plain attributes
_VALUES = (
    *SIMPLE,
    torch.dtype,
    torch.device,
    torch.layout,
    torch.memory_format,
    enum.Enum,
    range,
    np.generic,
    np.dtype,
)
# What a step does with these libraries does not depend on the world outside, as it may with others, or by these names.
_SELF_CONTAINED = _OPEN | {"builtins", "math", "numpy", "functools", "itertools", "operator", "_operator", "contextlib"}
_OUTSIDE = {"open", "environ", "getenv", "load", "loadtxt"}
_USUALLY_EMPTY = {dict, collections.OrderedDict, set}
_CONTAINERS = (dict, list, set, collections.deque, tuple, frozenset)
_EMPTY_BASES = (object, abc.ABC, typing.Generic)  # which read no attribute of their own accord
_REFLECTION = {"getattr", "setattr", "vars", "__dict__", "attrgetter", "methodcaller", "asdict", "astuple", "copy"}
_REFLECTION |= {"deepcopy", "replace", "__getattribute__"}
_MAKING = {"__init__", "__post_init__", "__new__"}
_NOT_RUN = {*_MAKING, "__repr__", "__str__", "__eq__", "__hash__", "__getstate__", "__setstate__", "__del__"}
_PROGRESS = {"param_groups", "last_epoch", "get_last_lr"}  # these move between steps, where no Python runs
_GLOBAL_HOOKS = tuple(x for name, x in vars(nn.modules.module).items() if name.startswith("_global") and x is not None)
_LARGEST_ARRAY = 64 << 20  # bytes, copied and compared at each run: a round limit, not measured


class Wrapper:
    """A function of netlet's that, while a step is traced, only calls `__wrapped__`."""

    __wrapped__: Callable[..., Any]


def _package(thing: Any) -> str:
    """The package that a module, function or object comes from."""
    module = thing.__name__ if isinstance(thing, types.ModuleType) else getattr(thing, "__module__", "")
    return str(module).partition(".")[0]


def _with_nested(code: types.CodeType) -> list[types.CodeType]:
    return [code, *(x for inner in code.co_consts if isinstance(inner, types.CodeType) for x in _with_nested(inner))]


@functools.lru_cache(maxsize=1024)
def _names(code: types.CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that the code may touch, and all the names and strings in it."""
    codes = _with_nested(code)
    used = [step.argval for each in codes for step in dis.get_instructions(each) if step.opname.endswith("_GLOBAL")]
    words = [word for each in codes for word in (*each.co_names, *each.co_consts)]
    words += [word for listed in words if isinstance(listed, tuple) for word in listed]
    return tuple(dict.fromkeys(used)), frozenset(word for word in words if isinstance(word, str))


def _library_bases(kind: type) -> list[type]:
    return [base for base in kind.__mro__ if is_library(base.__module__) and base not in _EMPTY_BASES]


def accumulator_hooks(tensor: Tensor) -> tuple[Any, list[Any]]:
    """The node that adds to a weight's gradient, and its hooks. They last only as long as someone holds the node."""
    with torch.inference_mode(False), torch.enable_grad():
        node = torch.autograd.graph.get_gradient_edge(tensor).node
    hooks = []
    for register in (node.register_prehook, node.register_hook):
        with register(print) as handle:
            hooks.append(handle.hooks_dict_ref())
    return node, hooks


class PythonState:
    """A snapshot of attributes, containers, closures, globals and random generators, as reached from the roots.

    Of the user's own plain objects, only the attributes count that the reached code names. So an agent's counters and
    its replay memory may change freely beside a step that never mentions them.
    """

    def __init__(self, roots: dict[str, Any], *, accumulators: bool = False) -> None:
        self.watches = Watches()
        self.optimizers: list[optim.Optimizer] = []
        self.schedulers: list[optim.lr_scheduler.LRScheduler] = []
        self.may_draw = False
        self.description: list[Hashable] | None = []
        """Equal for two states in which a step would do the same to other tensors. None if that cannot be told."""
        self._with_accumulators = accumulators
        self._words: set[str] = set()
        self._codes: list[types.CodeType] = []
        self._unnamed: list[tuple[Any, str]] = []  # attributes that no reached code has named so far
        self._storages: dict[int, int] = {}
        self._seen: dict[int, tuple[int, Any]] = {}
        pending = list(roots.items())
        while pending:
            self._walk(pending)
            pending = list(self._newly_named())

    @property
    def tensors(self) -> list[Tensor]:
        return [entry.tensor for entry in self.watches.tensors]

    @property
    def reads_progress(self) -> bool:
        """Whether the step may read an optimizer's settings, or how far a scheduler has come."""
        return not _PROGRESS.isdisjoint(self._words)

    def guard(self, free: Iterable[Hashable] = (), plain: Iterable[int] = ()) -> Guard:
        return Guard(self.watches, set(free), set(plain))

    def line_naming(self, *names: str) -> Line | None:
        """A line of the reached code that has one of these names: one that assigns to it, if there is any."""
        found = [
            (not step.opname.startswith("STORE"), number, (code.co_filename, step.positions.lineno))
            for number, code in enumerate(x for outer in self._codes for x in _with_nested(outer))
            for step in dis.get_instructions(code)
            if isinstance(step.argval, str) and step.argval in names and step.positions and step.positions.lineno
        ]
        return min(found)[2] if found else None

    def progress_line(self) -> Line | None:
        return self.line_naming(*_PROGRESS)

    def _describe(self, *facts: Any) -> None:
        if self.description is not None:
            self.description.append(facts)

    def _walk(self, pending: list[tuple[str, Any]]) -> None:
        while pending:
            name, thing = pending.pop()
            if issubclass(type(thing), _VALUES) or thing is ABSENT:  # not isinstance, which a stand-in number passes
                self._describe(type(thing), repr(thing) if isinstance(thing, float | np.generic) else thing)
            elif id(thing) in self._seen:
                self._describe("again", self._seen[id(thing)][0])
            elif type(thing) in _USUALLY_EMPTY and not thing:  # most of what a module holds, so it gets a short cut
                self._seen[id(thing)] = len(self._seen), thing
                self.watches.container(name, thing)
                self._describe(type(thing))
            else:
                self._seen[id(thing)] = len(self._seen), thing
                pending.extend(self._visit(name, thing))

    def _newly_named(self) -> Found:
        waiting, self._unnamed = self._unnamed, []
        everything = not _REFLECTION.isdisjoint(self._words)
        for owner, name in waiting:
            if everything or name in self._words:
                yield from self._visit_attributes(owner, [name])
            else:
                self._unnamed.append((owner, name))

    def _visit(self, name: str, thing: Any) -> Found:
        """Watch `thing`, and yield what it leads to."""
        if isinstance(thing, _CONTAINERS):
            yield from self._visit_container(name, thing)
            return
        package = _package(thing)
        self.may_draw |= package in _DRAWING
        if is_library(package) and package not in _SELF_CONTAINED:
            self.description = None
        if isinstance(thing, Tensor):
            yield from self._visit_tensor(name, thing)
        elif isinstance(thing, types.FunctionType):
            yield from self._visit_function(thing)
        elif isinstance(thing, type):
            yield from self._visit_class(thing, made=True)
        elif isinstance(thing, types.ModuleType):
            self._describe("module", thing.__name__)
            if not is_library(thing.__name__):  # such as a file of settings
                self._unnamed += [(vars(thing), key) for key in vars(thing) if not key.startswith("__")]
        elif parts := _parts_of_callable(thing):
            self._describe(type(thing), getattr(thing, "__qualname__", None))
            yield from ((name, part) for part in parts)
        elif isinstance(thing, np.ndarray):
            if thing.nbytes > _LARGEST_ARRAY:
                raise NotCompilable(f"the step can reach a NumPy array that is too large to watch (in {name})")
            self.watches.other(name, thing.tobytes, functools.partial(np.copyto, thing, thing.copy()))
            self.description = None
        elif isinstance(thing, random.Random | np.random.RandomState | np.random.Generator):
            self._watch_generator(name, thing)
            self.description = None
        elif isinstance(thing, getattr(torch.jit, "ScriptModule", ())):  # which PyTorch is phasing out
            raise NotCompilable("the step can reach a TorchScript module, whose state cannot be watched")
        elif isinstance(thing, Iterator) and type(thing).__module__ in ("builtins", itertools.__name__):
            raise NotCompilable(
                f"the step can reach an iterator, whose state cannot be watched (in {name}); pass its items instead"
            )
        else:
            yield from self._visit_instance(thing)

    def _visit_container(self, name: str, container: Any) -> Found:
        if not isinstance(container, tuple | frozenset):
            self.watches.container(name, container)
        kind = type(container)
        if isinstance(container, dict):
            self._describe(kind, *(key if isinstance(key, _VALUES) else None for key in container))
            yield from ((key if isinstance(key, str) else name, value) for key, value in container.items())
            yield from ((name, key) for key in container if not isinstance(key, _VALUES))
        else:
            self._describe(kind, len(container))
            yield from ((name, item) for item in container)
        if not is_library(kind.__module__):
            yield from self._visit_instance(container)

    def _visit_tensor(self, name: str, tensor: Tensor) -> Found:
        if nn.parameter.is_lazy(tensor):
            raise NotCompilable("the module has lazy parameters; call it once before training", once=True)
        if tensor.layout != torch.strided:
            self.watches.other(name, lambda: [(x.data_ptr(), x.shape) for x in sparse_parts(tensor)])
            self.description = None
            return
        self.watches.tensor(name, tensor)
        storage = tensor.untyped_storage()
        memory = self._storages.setdefault(storage._cdata, len(self._storages)), storage.nbytes(), tensor.device
        self._describe(
            type(tensor), layout(tensor), tensor.storage_offset(), tensor.requires_grad, tensor.is_leaf, memory
        )
        yield from ((name, part) for part in (tensor._backward_hooks, tensor._post_accumulate_grad_hooks, vars(tensor)))
        if self._with_accumulators and tensor.requires_grad and tensor.is_leaf:
            node, hooks = accumulator_hooks(tensor)
            self.watches.kept.append(node)
            yield from ((f"the hooks of {name}", each) for each in hooks)

    def _visit_class(self, kind: type, *, made: bool) -> Found:
        """`made` is for a class that the step names itself, and so may make an object of."""
        self._describe(weakref.ref(kind), id(getattr(kind, "forward", None)))
        if (id(kind), made) in self._seen:  # type: ignore[comparison-overlap]
            return
        self._seen[id(kind), made] = len(self._seen), kind  # type: ignore[index]
        bases = _library_bases(kind)
        for owner in (base for base in kind.__mro__ if not is_library(base.__module__)):
            for name, value in list(vars(owner).items()):
                if name.startswith("__"):
                    runs = isinstance(value, types.FunctionType) and (
                        name not in _NOT_RUN or (made and name in _MAKING)
                    )
                    yield from self._visit_attributes(owner, [name] * runs)
                elif name != "_abc_impl" and any(hasattr(base, name) for base in bases):  # the library may call it
                    yield from self._visit_attributes(owner, [name])
                elif name != "_abc_impl" and not isinstance(value, types.MemberDescriptorType):
                    self._unnamed.append((owner, name))

    def _visit_instance(self, thing: Any) -> Found:
        kind = type(thing)
        if is_library(kind.__module__) and (_package(kind) not in _OPEN or not hasattr(thing, "__dict__")):
            self.description = None
            return
        yield from self._visit_class(kind, made=False)
        for base in (base for base in kind.__mro__ if "__slots__" in vars(base)):
            yield from self._visit_attributes(thing, [name for name, x in vars(base).items() if _is_slot(name, x)])
        if isinstance(thing, optim.Optimizer):
            self.optimizers.append(thing)
        elif isinstance(thing, optim.lr_scheduler.LRScheduler):
            self.schedulers.append(thing)
        elif isinstance(thing, nn.Module):
            yield "a hook on all modules", _GLOBAL_HOOKS
        if type(thing) is optim.LBFGS:  # whose state moves between the calls of a closure, which cannot take its step
            yield "the parameters of LBFGS", thing.param_groups[0]["params"]
            return
        if (attributes := getattr(thing, "__dict__", None)) is None:
            return
        bases = _library_bases(kind)
        if bases == [nn.Module] and (aside := [name for name, x in attributes.items() if _is_aside(name, x)]):
            self.watches.container(f"an attribute of {kind.__name__}", attributes)
            self._describe(*attributes)
            self._unnamed += [(attributes, name) for name in aside]
            yield from ((name, value) for name, value in attributes.items() if name not in aside)
        elif bases:
            yield f"an attribute of {kind.__name__}", attributes
        else:
            self._describe(*attributes)
            undo = functools.partial(_keep_only, attributes, set(attributes))
            self.watches.other(f"an attribute of {kind.__name__}", attributes.__len__, undo)
            self._unnamed += [(attributes, name) for name in attributes]

    def _visit_attributes(self, owner: Any, names: Iterable[str]) -> Found:
        for name in names:
            self._describe(name)
            yield name, self.watches.place(name, Place(owner, name))

    def _visit_function(self, function: types.FunctionType) -> Found:
        self._describe(function.__code__, function.__module__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            if _is_filled(cell) and name != "__class__":
                yield name, self.watches.place(name, Place(cell, "cell_contents"))
        if is_library(function.__globals__.get("__name__")):
            return
        yield function.__name__, (function.__defaults__, function.__kwdefaults__, vars(function))
        used, words = _names(function.__code__)
        self._codes.append(function.__code__)
        self._words |= words
        if not _OUTSIDE.isdisjoint(words):
            self.description = None
        self.may_draw |= any(word.partition(".")[0] in _DRAWING for word in words)
        yield from self._visit_attributes(function.__globals__, used)

    def _watch_generator(self, name: str, generator: Any) -> None:
        if isinstance(generator, random.SystemRandom):
            raise NotCompilable("the step can draw Python random numbers; draw them with torch.rand")
        if isinstance(generator, np.random.Generator):
            generator = np.random.RandomState(generator.bit_generator)
        if isinstance(generator, random.Random):
            self.watches.other(name, generator.getstate, functools.partial(generator.setstate, generator.getstate()))
        else:
            state = functools.partial(generator.get_state, legacy=False)
            self.watches.other(name, lambda: list(_flatten(state())), functools.partial(generator.set_state, state()))


def global_generators(step: PythonState) -> PythonState:
    """A snapshot of what `random.random()` and `numpy.random.rand()` draw from.

    Other threads, such as a server's, draw from them too. Beside those, only a step that names a way to draw is blamed.
    """
    if threading.active_count() > 1 and not step.may_draw:
        return PythonState({})
    return PythonState({"Python's random numbers": random.random, "NumPy's random numbers": np.random.mtrand._rand})


def _parts_of_callable(thing: Any) -> tuple[Any, ...]:
    if isinstance(thing, types.MethodType | types.BuiltinMethodType):
        return getattr(thing, "__func__", None), None if isinstance(thing.__self__, type) else thing.__self__
    if isinstance(thing, functools.partial):
        return thing.func, thing.args, thing.keywords
    if isinstance(thing, staticmethod | classmethod | Wrapper):
        return (thing.__wrapped__,)
    if isinstance(thing, property):
        return thing.fget, thing.fset
    if isinstance(thing, functools.cached_property):
        return (thing.func,)
    if isinstance(thing, types.MethodDescriptorType | types.WrapperDescriptorType):
        return (None,)
    return (thing(),) if isinstance(thing, weakref.ref) else ()


def _is_aside(name: str, value: Any) -> bool:
    """Whether a module's attribute is one that PyTorch itself would not look into, such as a replay memory."""
    return not (name.startswith("_") or callable(value) or issubclass(type(value), (Tensor, *_VALUES)))


def _is_slot(name: str, descriptor: Any) -> bool:
    return isinstance(descriptor, types.MemberDescriptorType) and not name.startswith("__")


def _is_filled(cell: types.CellType) -> bool:
    return cell != types.CellType()


def _keep_only(attributes: dict[str, Any], names: set[str]) -> None:
    for name in attributes.keys() - names:
        del attributes[name]


def _flatten(state: dict[str, Any]) -> Iterator[Any]:
    for value in state.values():
        if isinstance(value, dict):
            yield from _flatten(value)
        else:
            yield value.tobytes() if isinstance(value, np.ndarray) else value
