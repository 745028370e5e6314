"""Python numbers that differ from call to call, such as a schedule's, so that a new value needs no new trace.

While a step is traced, a `Number` stands in for each. Arithmetic on it is noted, to be done again before each call.
Where it meets a tensor, it becomes one. Any other use, such as a comparison, becomes a condition for using the code.
"""

import operator
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from netlet.engine.trace.recording import READ_IN_PYTHON
from netlet.errors import NotCompilable

Compute = Callable[[Sequence[Any]], Any]
"""Works out a value from all the numbers of a call."""
# These do with a tensor of no dimensions what they do with a number. In-place and reflected forms count too.
_TAKE_TENSORS = {"add", "sub", "mul", "div", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne", "lerp", "where"}
_TAKE_TENSORS |= {"clamp", "clip", "clamp_min", "clamp_max", "masked_fill", "fill", "addcmul", "addcdiv"}
_REFLECTED = {"radd", "rsub", "rmul", "rdiv", "rtruediv", "rpow", "iadd", "isub", "imul", "idiv", "itruediv"}


class Numbers:
    """What one trace has done with its stand-ins."""

    def __init__(self) -> None:
        self.count = 0
        self.conditions: list[tuple[Compute, Any]] = []
        self.tensors: dict[int, tuple[Compute, Tensor]] = {}  # by the id of the number
        self._derived: dict[Any, Number] = {}

    @property
    def has_stand_ins(self) -> bool:
        return bool(self._derived)

    def enter(self, value: Any, *, varies: bool = True, late: bool = False) -> Any:
        """The next of a call's numbers. A `late` one is known only after the call, as is the result of `.item()`."""
        compute = operator.itemgetter(self.count)
        self.count += 1
        if not varies:
            self.conditions.append((compute, value))
            return value
        return self._derived.setdefault(self.count, Number(self, value, compute, late))

    def derive(self, function: Callable[..., Any], *operands: Any) -> "Number":
        key = function, *(id(x) if type(x) is Number else (type(x), x) for x in operands)
        if key not in self._derived:
            first, *second = (x.compute if type(x) is Number else _constant(x) for x in operands)
            compute = _of_two(function, first, *second) if second else lambda numbers: function(first(numbers))
            value = function(*(x.value if type(x) is Number else x for x in operands))
            self._derived[key] = Number(self, value, compute, any(type(x) is Number and x.late for x in operands))
        return self._derived[key]

    def settled(self, thing: Any) -> Any:
        """A plain value, which later calls must then share."""
        if type(thing) is not Number:
            return thing
        _check_known(thing)
        self.conditions.append((thing.compute, thing.value))
        return thing.value

    def tensor(self, thing: Any) -> Any:
        if type(thing) is not Number:
            return thing
        _check_known(thing)
        if id(thing) not in self.tensors:
            with torch._C._DisableTorchDispatch(), torch.inference_mode(False):
                dtype = torch.int64 if isinstance(thing.value, Integral) else torch.float32
                self.tensors[id(thing)] = thing.compute, torch.tensor(thing.value, dtype=dtype)
        return self.tensors[id(thing)][1]

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tensor | None:
        """The result of a function of PyTorch's with tensors for the stand-ins, or None if it needs their values."""
        name = function.__name__.strip("_")
        if name in ("tensor", "as_tensor", "scalar_tensor") and type(args[0]) is Number and len(args) == 1:
            return function(args[0].value, **kwargs).copy_(self.tensor(args[0]))
        if name in ("full", "full_like") and len(args) == 2 and type(args[0]) not in (list, tuple):
            return function(args[0], _value(args[1]), **kwargs).fill_(self.tensor(args[1]))
        if name not in _TAKE_TENSORS | _REFLECTED or kwargs.get("rounding_mode"):
            return None
        args, kwargs = [self.tensor(x) for x in args], {key: self.tensor(x) for key, x in kwargs.items()}
        if name in ("clamp", "clip"):  # whose bounds must both be tensors
            args, kwargs = [_as_tensor(x) for x in args], {key: _as_tensor(x) for key, x in kwargs.items()}
        elif isinstance(factor := kwargs.get("value" if name.startswith("addc") else "alpha"), Tensor):
            args[1], kwargs = args[1] * factor, {key: x for key, x in kwargs.items() if x is not factor}
        return function(*args, **kwargs)


def _value(thing: Any) -> Any:
    return thing.value if type(thing) is Number else thing


def _as_tensor(thing: Any) -> Any:
    return torch.tensor(thing) if isinstance(thing, int | float) else thing


def _constant(value: Any) -> Compute:
    return lambda _: value


def _of_two(function: Callable[..., Any], first: Compute, second: Compute) -> Compute:
    return lambda numbers: function(first(numbers), second(numbers))


def _check_known(number: "Number") -> None:
    if number.late:
        raise NotCompilable(READ_IN_PYTHON.format(".item(), for more than to return it"))


def _arithmetic(function: Callable[..., Any], *, reflected: bool = False, settles: bool = False) -> Callable[..., Any]:
    def method(self: "Number", *other: Any) -> Any:
        if not all(isinstance(x, Real) for x in other):
            if isinstance(other[0], Tensor):
                return NotImplemented
            self = self.numbers.settled(self)
            return function(*other, self) if reflected else function(self, *other)
        result = self.numbers.derive(function, *((*other, self) if reflected else (self, *other)))
        return self.numbers.settled(result) if settles else result

    return method


def _settling(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: function(self.numbers.settled(self), *others)


class Number:
    """Not a subclass of float, whose value C code would read unseen; but `isinstance` takes it for one."""

    __slots__ = ("compute", "late", "numbers", "value")
    __array_ufunc__ = None

    def __init__(self, numbers: Numbers, value: Any, compute: Compute, late: bool) -> None:
        self.numbers, self.value, self.compute, self.late = numbers, value, compute, late

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # type: ignore[override]
        return type(self.value)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Having this makes PyTorch accept a stand-in, and pass it to the tracer. Here, it has slipped past that."""
        raise NotCompilable(f"a number that changes between calls reaches {function.__name__}")

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self.value, name):
            raise AttributeError(name)
        return getattr(self.numbers.settled(self), name)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    setattr(Number, f"__{_name}__", _arithmetic(getattr(operator, _name)))
    setattr(Number, f"__r{_name}__", _arithmetic(getattr(operator, _name), reflected=True))
for _name in ("neg", "pos", "abs"):
    setattr(Number, f"__{_name}__", _arithmetic(getattr(operator, _name)))
for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Number, f"__{_name}__", _arithmetic(getattr(operator, _name), settles=True))
for _function in (bool, int):
    setattr(Number, f"__{_function.__name__}__", _arithmetic(_function, settles=True))
for _function in (float, operator.index, hash, round, format, repr, str):  # type: ignore[assignment]
    setattr(Number, f"__{_function.__name__}__", _settling(_function))
