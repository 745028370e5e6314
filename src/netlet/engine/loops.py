"""Loops over arrays of integers, written with Python's operators and run as native code."""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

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

    def loop(
        self, start: "IntExpr | int", body: Callable[..., Sequence["IntExpr"]], *carried: "IntExpr | int"
    ) -> list["IntExpr"]:
        """Run `body(turn, *carried)` from `start` up to this number. What it returns is carried on, and out."""

        def turn(*values: Value) -> list[Value]:
            return [each.value for each in body(*map(self.result, values))]

        return list(map(self.result, self.function.loop(_value(start), self.value, turn, list(map(_value, carried)))))

    def _intrinsic(self, name: str, *flags: Value) -> "IntExpr":
        call = self.function.call("i64", f"llvm.{name}.i64", self.value, *flags)
        return self.result(self.function.pure("int64", 1, call, self.value))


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


def _value(number: IntExpr | int) -> Value:
    return number.value if isinstance(number, IntExpr) else constant(number)
