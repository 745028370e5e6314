"""Writes LLVM functions as text, sharing repeated instructions and lifting them out of loops as it goes."""

import itertools
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

_TYPES = {"bool": "i1", "uint8": "i8", "int8": "i8", "int16": "i16", "int32": "i32", "int64": "i64"}
_TYPES |= {"int128": "i128", "float32": "float", "float64": "double", "bfloat16": "bfloat", "pointer": "ptr"}
_FLOAT_OPERATIONS = {
    "add": "fadd contract",
    "subtract": "fsub contract",
    "multiply": "fmul contract",
    "divide": "fdiv",
    "less": "fcmp olt",
    "less_equal": "fcmp ole",
    "equal": "fcmp oeq",
}
_INTEGER_OPERATIONS = {
    **{name: name for name in ("add", "and", "or", "xor")},
    "subtract": "sub",
    "multiply": "mul",
    "divide": "sdiv",
    "less": "icmp slt",
    "less_equal": "icmp sle",
    "equal": "icmp eq",
    "shift_left": "shl",
    "shift_right": "lshr",
}
_UNSIGNED_OPERATIONS = _INTEGER_OPERATIONS | {"divide": "udiv", "less": "icmp ult", "less_equal": "icmp ule"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "round": "rint", "trunc": "trunc"}


def type_name(dtype: str, width: int) -> str:
    return _TYPES[dtype] if width == 1 else f"<{width} x {_TYPES[dtype]}>"


def _bit_count(dtype: str) -> int:
    return int(dtype[5:] if dtype.startswith("float") else _TYPES[dtype][1:])


def _suffix(dtype: str, width: int) -> str:
    return (f"v{width}" if width > 1 else "") + ("f" if dtype.startswith("float") else "i") + str(_bit_count(dtype))


class Value(NamedTuple):
    name: str
    dtype: str
    width: int = 1
    depth: int = 0  # of the innermost loop that it depends on

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def _literal(number: float, dtype: str) -> str:
    if dtype.startswith("float"):
        with np.errstate(over="ignore"):
            return "0x" + struct.pack(">d", np.dtype(dtype).type(number)).hex()
    half = 1 << _bit_count(dtype) - 1
    return str((int(number) + half) % (2 * half) - half)


def constant(number: float, dtype: str = "int64") -> Value:
    return Value(_literal(number, dtype), dtype)


def constants(numbers: Sequence[float], dtype: str) -> Value:
    return Value(f"<{', '.join(f'{_TYPES[dtype]} {_literal(n, dtype)}' for n in numbers)}>", dtype, len(numbers))


@dataclass
class _Scope:
    block: str
    lines: list[str] = field(default_factory=list)
    known: dict[str, Value] = field(default_factory=dict)


class Function:
    def __init__(self, declarations: dict[str, None]) -> None:
        self.declarations = declarations
        self._scopes = [_Scope("start")]
        self._numbers = itertools.count()

    def text(self, header: str) -> str:
        return "\n".join([f"define {header} nounwind noinline {{", "start:", *self._scopes[0].lines, "ret void", "}"])

    def pure(self, dtype: str, width: int, instruction: str, *operands: Value, pinned: bool = False) -> Value:
        """An instruction that goes in the outermost loop that has its operands, once, unless it is `pinned` here."""
        depth = len(self._scopes) - 1 if pinned else max((operand.depth for operand in operands), default=0)
        scope = self._scopes[depth]
        if pinned or instruction not in scope.known:
            scope.known[instruction] = Value(f"%v{next(self._numbers)}", dtype, width, depth)
            scope.lines.append(f"{scope.known[instruction].name} = {instruction}")
        return scope.known[instruction]

    def effect(self, instruction: str) -> None:
        self._scopes[-1].lines.append(instruction)

    def call(self, result: str, name: str, *arguments: Value) -> str:
        self.declarations[f"declare {result} @{name}({', '.join(value.type for value in arguments)})"] = None
        return f"call {result} @{name}({', '.join(map(str, arguments))})"

    def loop(
        self, start: Value, stop: Value, body: Callable[..., Sequence[Value] | None], carried: Sequence[Value] = ()
    ) -> list[Value]:
        """Run `body(turn, *carried)` for each turn; what it returns is carried to the next, and out."""
        outer, number, depth = self._scopes[-1], next(self._numbers), len(self._scopes)
        known = "%" not in start.name + stop.name and int(start.name) < int(stop.name)  # that it runs at least once
        entered = None if known else self.operate("less", start, stop)
        inner = _Scope(f"loop{number}")
        self._scopes.append(inner)
        state = [x._replace(name=f"%v{next(self._numbers)}", depth=depth) for x in (start, *carried)]
        after = [*(body(*state) or ())]
        following = self.operate("add", state[0], constant(1))
        again = self.operate("less", following, stop)
        self._scopes.pop()
        results = [x._replace(name=f"%v{next(self._numbers)}", depth=depth - 1) for x in carried]

        def joins(names: Sequence[Value], firsts: Sequence[Value], lasts: Sequence[Value]) -> list[str]:
            return [
                f"{name.name} = phi {name.type} [{first.name}, %{outer.block}], [{last.name}, %{inner.block}]"
                for name, first, last in zip(names, firsts, lasts, strict=True)
            ]

        entry = f"br {entered}, label %loop{number}, label %done{number}" if entered else f"br label %loop{number}"
        outer.lines += [entry, f"loop{number}:"]
        outer.lines += [*joins(state, [start, *carried], [following, *after]), *inner.lines]
        outer.lines += [f"br {again}, label %loop{number}, label %done{number}", f"done{number}:"]
        outer.lines += joins(results, carried, after) if entered else []
        outer.block = f"done{number}"
        return results if entered else [value._replace(depth=depth - 1) for value in after]

    def widen(self, value: Value, width: int) -> Value:
        if value.width == width:
            return value
        if not value.name.startswith("%"):
            return Value(f"splat ({value})", value.dtype, width)
        vector = type_name(value.dtype, width)
        first = self.pure(value.dtype, width, f"insertelement {vector} poison, {value}, i32 0", value)
        splat = f"shufflevector {first}, {vector} poison, <{width} x i32> zeroinitializer"
        return self.pure(value.dtype, width, splat, first)

    def shuffle(self, first: Value, second: Value, picks: Sequence[int]) -> Value:
        if len(picks) == 1:
            return self.pure(first.dtype, 1, f"extractelement {first}, i32 {picks[0]}", first)
        instruction = f"shufflevector {first}, {second}, {constants(picks, 'int32')}"
        return self.pure(first.dtype, len(picks), instruction, first, second)

    def operate(self, operation: str, *operands: Value) -> Value:
        width = max(operand.width for operand in operands)
        values = [self.widen(operand, width) for operand in operands]
        dtype = values[-1].dtype
        if operation == "where":
            instruction = f"select {', '.join(map(str, values))}"
        elif operation in _INTRINSICS:
            instruction = self.call(values[0].type, f"llvm.{_INTRINSICS[operation]}.{_suffix(dtype, width)}", *values)
        else:
            whole = _UNSIGNED_OPERATIONS if dtype in ("bool", "uint8") else _INTEGER_OPERATIONS
            name = (_FLOAT_OPERATIONS if dtype.startswith("float") else whole)[operation]
            instruction, dtype = f"{name} {values[0]}, {values[1].name}", "bool" if "cmp" in name else dtype
        return self.pure(dtype, width, instruction, *values)

    def reinterpret(self, value: Value, dtype: str, width: int) -> Value:
        return self.pure(dtype, width, f"bitcast {value} to {type_name(dtype, width)}", value)

    def convert(self, how: str, value: Value, dtype: str) -> Value:
        return self.pure(dtype, value.width, f"{how} {value} to {type_name(dtype, value.width)}", value)

    def cast(self, value: Value, dtype: str) -> Value:
        if _TYPES[value.dtype] == _TYPES[dtype]:
            return value._replace(dtype=dtype)
        if dtype == "bool":
            return self.operate("xor", self.operate("equal", value, constant(0, value.dtype)), constant(1, "bool"))
        unsigned, grows = value.dtype in ("bool", "uint8"), _bit_count(dtype) > _bit_count(value.dtype)
        if not value.dtype.startswith("float"):
            if dtype.startswith("float"):
                return self.convert("uitofp" if unsigned else "sitofp", value, dtype)
            return self.convert(("zext" if unsigned else "sext") if grows else "trunc", value, dtype)
        if dtype.startswith("float"):
            return self.convert("fpext" if grows else "fptrunc", value, dtype)
        whole = self.convert("fptosi", value, "int64" if dtype == "int64" else "int32")
        # LLVM leaves NaN's conversion undefined; frozen, it is merely some number, which a lookup then clamps.
        return self.cast(self.pure(whole.dtype, whole.width, f"freeze {whole}", whole), dtype)

    def offset(self, pointer: Value, dtype: str, count: Value) -> Value:
        instruction = f"getelementptr {_TYPES['uint8' if dtype == 'bool' else dtype]}, {pointer}, {count}"
        return self.pure("pointer", count.width, instruction, pointer, count)

    def load(
        self, pointer: Value, dtype: str, width: int = 1, valid: int | None = None, *, pinned: bool = False
    ) -> Value:
        """Read `width` elements, from one address on or from a vector of them. Only the first `valid` are touched."""
        if dtype == "bool":
            return self.convert("trunc", self.load(pointer, "uint8", width, valid, pinned=pinned), "bool")
        kind = type_name(dtype, width)
        instruction = f"load {kind}, {pointer}, align 1"
        if pointer.width > 1 or (valid or width) < width:
            name, mask = self._masked("gather" if pointer.width > 1 else "load", pointer, dtype, width, valid)
            instruction = self.call(
                kind, name, pointer, constant(1, "int32"), mask, Value("zeroinitializer", dtype, width)
            )
        return self.pure(dtype, width, instruction, pointer, pinned=pinned)

    def store(self, value: Value, pointer: Value, valid: int | None = None) -> None:
        value = self.cast(value, "uint8") if value.dtype == "bool" else value
        if pointer.width > 1 or (valid or value.width) < value.width:
            name, mask = self._masked(
                "scatter" if pointer.width > 1 else "store", pointer, value.dtype, value.width, valid
            )
            self.effect(self.call("void", name, value, pointer, constant(1, "int32"), mask))
        else:
            self.effect(f"store {value}, {pointer}, align 1")

    @staticmethod
    def _masked(how: str, pointer: Value, dtype: str, width: int, valid: int | None) -> tuple[str, Value]:
        name = f"llvm.masked.{how}.{_suffix(dtype, width)}.{f'v{width}' if pointer.width > 1 else ''}p0"
        return name, first_lanes(valid or width, width)

    def prefetch(self, pointer: Value, *, to_write: bool = False, level: int = 1) -> None:
        hint = self.call("void", "llvm.prefetch.p0", pointer, *(constant(n, "int32") for n in (to_write, 4 - level, 1)))
        if hint not in self._scopes[-1].known:
            self._scopes[-1].known[hint] = pointer
            self.effect(hint)

    def scratch(self, dtype: str, count: int) -> Value:
        name = f"%v{next(self._numbers)}"
        self._scopes[0].lines.insert(0, f"{name} = alloca {_TYPES[dtype]}, i32 {count}, align 64")
        return Value(name, "pointer")

    def exchange(self, first: Value, second: Value, size: int) -> tuple[Value, Value]:
        """Swap the odd blocks of `first` with the even blocks of `second`: one round of a transposition."""
        width = first.width
        low = [lane + (width - size) * bool(lane & size) for lane in range(width)]
        return self.shuffle(first, second, low), self.shuffle(first, second, [lane + size for lane in low])


def first_lanes(count: int, width: int) -> Value:
    return constants([lane < count for lane in range(width)], "bool")
