"""`netlet.compile`: a function of tensors, such as one's own training step, as native code."""

import functools
import threading
import types
from collections.abc import Callable, Hashable
from typing import Any, overload

import torch
from torch import Tensor

from netlet.engine.calls.arguments import NUMBERS, take_apart
from netlet.engine.calls.later import attach_graph
from netlet.engine.calls.running import STALE, UNFIT, CompiledCall
from netlet.engine.calls.tracing import Call, trace_call
from netlet.engine.targets import uses_bfloat16
from netlet.engine.trace.python_state import Wrapper
from netlet.engine.trace.sources import failing_line, is_library, located
from netlet.engine.trace.watches import Place
from netlet.errors import NetletError, NotCompilable, Unprofitable
from netlet.training.choosing import Estimate, check_engine, fall_back

# A trace costs about ten plain calls, and a compilation hundreds. So traces are rationed: a function starts with some,
# and earns more as it is called. These are round figures, not measured.
_FIRST_TRACES = 16
_NATIVE_CALLS_A_TRACE = 100
_PLAIN_CALLS_A_TRACE = 2_000
_MOST_VERSIONS = 8  # for arguments of one kind
_MOST_KINDS = 64
_is_traced, _is_transformed = torch._C._len_torch_dispatch_stack, torch._C._are_functorch_transforms_active
_MODES = torch.is_grad_enabled, torch.is_inference_mode_enabled, torch.get_default_dtype


class CompiledFunction(Wrapper):
    """Calls native code where it has some that is right for the call, makes it where it can, and else calls PyTorch."""

    def __init__(
        self,
        function: Callable[..., Any],
        engine: str = "auto",
        precision: str = "float32",
        planned_calls: int | None = None,
        *,
        quiet: bool = False,
    ) -> None:
        check_engine(engine)
        if not callable(function):
            raise NetletError(f"netlet.compile takes a function; got a {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._options, self._quiet = (engine, precision), quiet
        self._bfloat16, self._planned_calls = uses_bfloat16(precision), planned_calls
        self._lock = threading.RLock()
        self._versions: dict[Hashable, list[CompiledCall]] = {}
        self._refusals: dict[Hashable, NotCompilable] = {}
        self._refusal: NotCompilable | None = None  # of all calls
        if engine == "torch":
            self._refusal = Unprofitable('engine="torch" was asked for')
        self._varying: set[int] = set()
        self._places: dict[Hashable, Place] = {}
        self._takes_stand_ins = True
        self._traces, self._native_calls, self._plain_calls = 0, 0, 0
        self.reason: str | None = None
        """Why the last call ran in PyTorch, if it did."""

    @property
    def engine(self) -> str:
        return "torch" if self.reason else "native"

    @property
    def precision(self) -> str:
        return "bfloat16" if self._bfloat16 and not self.reason else "float32"

    def __get__(self, owner: Any, kind: type | None = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    def __reduce__(self) -> Any:
        function = self.__wrapped__
        if isinstance(function, types.FunctionType) and function.__globals__.get(function.__name__) is self:
            return function.__name__
        return CompiledFunction, (function, *self._options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _is_traced() or _is_transformed():  # as a part of another step
            return self.__wrapped__(*args, **kwargs)
        key, tensors, numbers = _described(args, kwargs)
        with self._lock:
            self._call = args, kwargs
            try:
                for version in self._versions.get(key, ()):
                    if (result := version.run(tensors, numbers, self._attach)) is not STALE:
                        break
                else:
                    result = self._find(key, tensors, numbers)
            finally:
                self._call = (), {}
            if result is not UNFIT and type(result) is not _Refused:
                self._native_calls += 1
                self.reason = None
                return result
        return self._plain(args, kwargs, result.refusal if type(result) is _Refused else None, key)

    def _find(self, key: Hashable, tensors: list[Tensor], numbers: list[Any]) -> Any:
        """The result from code that is made now, or found by a closer look."""
        if refusal := self._refusal or self._refusals.get(key):
            return _Refused(refusal)
        why = "the step's arguments keep changing in shape or in kind; pad them, and pass tensors and numbers"
        for newest in self._versions.get(key, [])[:1]:
            if newest.guard.holds() and (result := newest.run(tensors, numbers, self._attach, True)) is not STALE:
                return result
            why = self._learn(newest, numbers)
        earned = self._native_calls / _NATIVE_CALLS_A_TRACE + self._plain_calls / _PLAIN_CALLS_A_TRACE
        if self._traces >= _FIRST_TRACES + earned:
            return _Refused(NotCompilable(why))
        try:
            version = self._compile(key, *self._call)
        except NotCompilable as refusal:
            return _Refused(refusal)
        result = version.run(tensors, numbers, self._attach, True)
        return UNFIT if result is STALE else result

    def _learn(self, version: CompiledCall, numbers: list[Any]) -> str:
        """Note which numbers have changed, so that the next trace leaves them open. Says what keeps changing."""
        self._varying |= {n for n, (now, then) in enumerate(zip(numbers, version.numbers, strict=True)) if now != then}
        why = "the step needs the very value of a number that keeps changing; pass it as a tensor"
        for change in version.guard.changes():
            why = f"{change.name} keeps changing between calls; pass it as an argument, or change it in place"
            if change.place and type(change.old) is type(change.new) and type(change.new) in NUMBERS:
                self._places[change.place.key] = change.place
        return why

    def _compile(self, key: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> CompiledCall:
        self._traces += 1
        calls = [Call(self.__wrapped__, args, kwargs)]
        if self._takes_stand_ins and (self._varying or self._places):
            places = [place for place in self._places.values() if type(place.reader()()) in NUMBERS]
            calls.insert(0, Call(self.__wrapped__, args, kwargs, self._varying, places))
        for call in calls:
            try:
                judge = Estimate(self._planned_calls) if self._options[0] == "auto" else None
                version = CompiledCall(call, trace_call(call, judge), torch.get_num_threads(), self._bfloat16)
                break
            except Exception as error:
                if call is calls[-1]:
                    raise self._as_refusal(error) from (error.__cause__ if isinstance(error, NotCompilable) else error)
        self._takes_stand_ins &= call is calls[0]
        version.numbers = _described(args, kwargs)[2]
        self._versions[key] = [version, *self._versions.pop(key, [])][:_MOST_VERSIONS]
        if len(self._versions) > _MOST_KINDS:
            del self._versions[next(iter(self._versions))]
        return version

    def _as_refusal(self, error: Exception) -> NotCompilable:
        refusal = error if isinstance(error, NotCompilable) else _TraceFailed(f"tracing the step fails ({error!r})")
        code = getattr(getattr(self.__wrapped__, "__func__", self.__wrapped__), "__code__", None)
        if isinstance(refusal, Unprofitable) or is_library(getattr(self.__wrapped__, "__module__", None)):
            return refusal
        return located(refusal, failing_line(error) or (code and (code.co_filename, code.co_firstlineno)))

    def _plain(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], refusal: NotCompilable | None, key: Hashable
    ) -> Any:
        """The call in PyTorch. If the fault was the caller's, PyTorch raises its own error, and nothing is noted."""
        demanded = self._options[0] == "native"
        if demanded and refusal and not refusal.once and type(refusal) is not _TraceFailed:
            raise refusal
        result = self.__wrapped__(*args, **kwargs)
        with self._lock:
            self._plain_calls += 1
            if refusal and refusal.once:
                key = _described(args, kwargs)[0]
                try:
                    self._compile(key, args, kwargs)
                    self.reason = None
                    return result
                except NotCompilable as again:
                    refusal, again.once = again, False
            if refusal and refusal.__traceback__:  # it came from a trace, which need not be made again
                self._refusals[key] = refusal.with_traceback(None)
                refusal.__cause__ = refusal.__context__ = None
            self._note(refusal or NotCompilable("a call has values that only PyTorch accepts, or tensors that overlap"))
        return result

    def _note(self, refusal: NotCompilable) -> None:
        self.reason = str(refusal)
        if self._options[0] == "native" or not (self._quiet or isinstance(refusal, Unprofitable)):
            self._quiet = True
            fall_back(self._options[0], refusal)

    def _attach(self, version: CompiledCall, outputs: list[Tensor]) -> None:
        args, kwargs = self._call
        numbers = [read() for read, _ in version.readers]

        def again() -> Any:
            if not version.guard.holds() or numbers != [read() for read, _ in version.readers]:
                raise NetletError(
                    "a module has changed between a compiled call and the backward pass through its result"
                )
            self._versions.clear()
            self._refusal = NotCompilable("a backward pass runs through the step's result; make it part of the step")
            self._note(self._refusal)
            return self.__wrapped__(*args, **kwargs)

        attach_graph(outputs, version.live, version.sources, again, _described(args, kwargs)[1] + version.constants)


class _TraceFailed(NotCompilable):
    """The step raised an error while it was traced, which it may well raise untraced too."""


class _Refused:
    def __init__(self, refusal: NotCompilable) -> None:
        self.refusal = refusal


def _described(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Hashable, list[Tensor], list[Any]]:
    grad, inference, dtype = _MODES
    key: list[Any] = [grad(), inference(), dtype(), torch.is_autocast_enabled("cpu"), *kwargs]
    tensors: list[Tensor] = []
    numbers: list[Any] = []
    take_apart((*args, *kwargs.values()) if kwargs else args, key, tensors, numbers)
    return tuple(key), tensors, numbers


@overload
def compile(function: Callable[..., Any], *, engine: str = ..., precision: str = ...) -> CompiledFunction: ...


@overload
def compile(*, engine: str = ..., precision: str = ...) -> Callable[[Callable[..., Any]], CompiledFunction]: ...


def compile(function: Callable[..., Any] | None = None, *, engine: str = "auto", precision: str = "float32") -> Any:
    """Run `function` as native code: its forward and backward passes, its optimizers' steps and its edits of weights.

    Modules, optimizers and gradients end as the plain call leaves them, to rounding. What cannot be compiled runs in
    PyTorch with one warning, or raises NotCompilable with `engine="native"`. The result's `engine` and `reason` tell
    how its last call ran.
    """
    if function is None:
        check_engine(engine)
        return functools.partial(compile, engine=engine, precision=precision)
    return CompiledFunction(function, engine, precision)
