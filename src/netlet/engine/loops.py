"""Loops over arrays, written with Python's operators and run as native code."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from netlet.engine.codegen.assembly import Function, Value, constant
from netlet.engine.runtime import jit


def _operator(name: str) -> Callable[["IntExpr", "IntExpr | int"], "IntExpr"]:
    return lambda left, right: left.result(left.function.operate(name, left.value, _value(right)))


@dataclass(frozen=True)
class IntExpr:
    """An array, or a 64-bit integer that wraps around, in a loop that is being written. Comparisons give 0 or 1."""

    function: Function
    value: Value

    __add__ = _operator("add")
    __sub__ = _operator("subtract")
    __mul__ = _operator("multiply")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shift_left")
    __rshift__ = _operator("shift_right")
    __lt__ = _operator("less")
    equals = _operator("equal")

    def __gt__(self, other: "IntExpr | int") -> "IntExpr":
        return self.result(self.function.operate("less", _value(other), self.value))

    def result(self, value: Value) -> "IntExpr":
        return IntExpr(self.function, self.function.cast(value, "int64"))

    def choose(self, then: "IntExpr | int", otherwise: "IntExpr | int") -> "IntExpr":
        flag = self.function.cast(self.value, "bool")
        return self.result(self.function.operate("where", flag, _value(then), _value(otherwise)))

    def choose_float(self, then: "FloatExpr", otherwise: "FloatExpr") -> "FloatExpr":
        return then.operate("where", self.function.cast(self.value, "bool"), then.value, otherwise.value)

    def at_most(self, limit: int) -> "IntExpr":
        return (self < limit).choose(self, limit)

    def has(self, flag: int) -> "IntExpr":
        return (self >> (flag.bit_length() - 1)) & 1

    def ones(self) -> "IntExpr":
        return self._intrinsic("ctpop")

    def leading_zeros(self) -> "IntExpr":
        return self._intrinsic("ctlz", Value("false", "bool"))

    def high_product(self, other: "IntExpr") -> "IntExpr":
        """The upper 64 bits of the product, with both taken as unsigned."""
        product = self.function.operate(
            "multiply", *(self.function.convert("zext", x.value, "int128") for x in (self, other))
        )
        return self.result(self.function.operate("shift_right", product, constant(64, "int128")))

    def read(self, index: "IntExpr | int", dtype: str = "int32") -> "IntExpr":
        address = self.function.offset(self.value, dtype, _value(index))
        return self.result(self.function.load(address, dtype, pinned=True))

    def write(self, index: "IntExpr", number: "IntExpr | int", dtype: str = "int32") -> None:
        address = self.function.offset(self.value, dtype, index.value)
        self.function.store(self.function.cast(_value(number), dtype), address)

    def read_float(self, index: "IntExpr | int", lanes: int = 1) -> "FloatExpr":
        address = self.function.offset(self.value, "float32", _value(index))
        return FloatExpr(self.function, self.function.load(address, "float32", lanes, pinned=True))

    def write_float(self, index: "IntExpr", number: "FloatExpr | float") -> None:
        self.function.store(_value(number), self.function.offset(self.value, "float32", index.value))

    def loop(self, start: "IntExpr | int", body: Callable[..., Sequence[Any]], *carried: Any) -> list[Any]:
        """Run `body(turn, *carried)` from `start` up to this number. What it returns is carried on, and out."""

        def wrapped(value: Value) -> IntExpr | FloatExpr:
            return FloatExpr(self.function, value) if value.dtype == "float32" else self.result(value)

        def turn(*values: Value) -> list[Value]:
            return [each.value for each in body(*map(wrapped, values))]

        return list(map(wrapped, self.function.loop(_value(start), self.value, turn, list(map(_value, carried)))))

    def _intrinsic(self, name: str, *flags: Value) -> "IntExpr":
        call = self.function.call("i64", f"llvm.{name}.i64", self.value, *flags)
        return self.result(self.function.pure("int64", 1, call, self.value))


def _float_operator(name: str) -> Callable[["FloatExpr", "FloatExpr"], "FloatExpr"]:
    return lambda left, right: left.operate(name, left.value, right.value)


@dataclass(frozen=True)
class FloatExpr:
    """A float32 in such a loop, or a vector of them."""

    function: Function
    value: Value

    __add__ = _float_operator("add")
    __sub__ = _float_operator("subtract")
    __mul__ = _float_operator("multiply")
    __truediv__ = _float_operator("divide")

    def __lt__(self, other: "FloatExpr") -> IntExpr:
        return IntExpr(self.function, self.function.cast(self.operate("less", self.value, other.value).value, "int64"))

    def filled(self, number: float, lanes: int) -> "FloatExpr":
        return FloatExpr(self.function, self.function.widen(constant(number, "float32"), lanes))

    def sum(self) -> "FloatExpr":
        """Of the lanes, which are a power of two."""
        if (half := self.value.width // 2) == 0:
            return self
        halves = (self.function.shuffle(self.value, self.value, range(first, first + half)) for first in (0, half))
        return self.operate("add", *halves).sum()

    def operate(self, operation: str, *operands: Value) -> "FloatExpr":
        return FloatExpr(self.function, self.function.operate(operation, *operands))


def run(kernel: Callable[..., None], count: int, *arrays: np.ndarray) -> None:
    """Run what `kernel(count, *arrays)` writes, without the GIL. The arrays are contiguous, and no bound is checked."""
    _compiled(kernel, len(arrays))[0](count, *(array.ctypes.data for array in arrays))


@cache
def _compiled(kernel: Callable[..., None], arrays: int) -> tuple[Callable[..., None], jit.Code]:
    """The function to call, and the code that must stay alive for it."""
    declarations: dict[str, None] = {}
    function = Function(declarations)
    arguments = [Value("%count", "int64"), *(Value(f"%array{index}", "pointer") for index in range(arrays))]
    kernel(*(IntExpr(function, argument) for argument in arguments))
    text = "\n".join([function.text(f"void @kernel({', '.join(map(str, arguments))})"), *declarations])
    code = jit.load(text, lambda _: (text, {}))
    return ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * arrays)(code.address("kernel")), code


def _value(number: IntExpr | FloatExpr | float) -> Value:
    if isinstance(number, IntExpr | FloatExpr):
        return number.value
    return constant(number, "float32" if isinstance(number, float) else "int64")
