"""Scalar expressions: what a kernel computes at one point of its loops."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from netlet.engine.ir.indexing import Atom, Axis, Index, Lookup, Place, Quotient, ravel

FLOATS = ("float32", "float64")
BYTES = {"bool": 1, "uint8": 1, "int8": 1, "int16": 2, "int32": 4, "int64": 8, "float32": 4, "float64": 8}
COMPARISONS = ("less", "less_equal", "equal")
_FOLDS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
Cached = TypeVar("Cached")


class cached_property(Generic[Cached]):
    """That of `functools` takes a lock before Python 3.12, which cost a sixth of the time in the passes."""

    def __init__(self, compute: Callable[[Any], Cached]) -> None:
        self.compute = compute

    def __get__(self, owner: Any, _: type) -> Cached:
        value = vars(owner)[self.compute.__name__] = self.compute(owner)
        return value


@dataclass(eq=False)
class Buffer:
    """An array in memory: in the workspace, or outside it, where the caller gives its address under `slot`."""

    shape: tuple[int, ...]
    dtype: str
    slot: str | None = None
    strides: tuple[int, ...] = ()  # of a buffer in the workspace, they are chosen by the pass `plan`
    batch: int | None = None  # the dimension that runs over the batch's rows
    transient: bool = False  # a rule's promise that a step reads only what it has itself written there

    @property
    def size(self) -> int:
        """How many elements lie from its first to its last, padding included."""
        return 1 + sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))

    def at(self, place: Place) -> Element:
        return Element(self, tuple(place))


class Expression:
    """An operation on other expressions. Expressions never change, and compare by identity."""

    def __init__(
        self, operation: str, dtype: str, operands: tuple[Expression, ...] = (), place: tuple[Index, ...] = ()
    ) -> None:
        self.operation, self.dtype, self.operands = operation, dtype, operands
        self.place = place
        self.inputs = operands  # and the values looked up to find the place
        for index in place:
            if not index.is_affine():
                self.inputs += tuple(atom.value for atom in index.atoms() if isinstance(atom, Lookup))

    @cached_property
    def axes(self) -> frozenset[Axis]:
        own = frozenset(atom for index in self.place for atom in index.atoms() if isinstance(atom, Axis))
        return own.union(*(value.axes for value in self.inputs))

    def cast(self, dtype: str) -> Expression:
        return apply("cast", self, dtype=dtype)

    def bits(self, dtype: str) -> Expression:
        return apply("bits", self, dtype=dtype)

    def equals(self, other: Operand) -> Expression:
        return apply("equal", self, other)

    def __add__(self, other: Operand) -> Expression:
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> Expression:
        return apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> Expression:
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> Expression:
        return apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> Expression:
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expression:
        return apply("divide", other, self)

    def __neg__(self) -> Expression:
        return self * -1

    def __abs__(self) -> Expression:
        return apply("abs", self) if self.dtype in FLOATS else where(self < 0, -self, self)

    def __lt__(self, other: Operand) -> Expression:
        return apply("less", self, other)

    def __le__(self, other: Operand) -> Expression:
        return apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Expression:
        return apply("less", other, self)

    def __ge__(self, other: Operand) -> Expression:
        return apply("less_equal", other, self)

    def __and__(self, other: Operand) -> Expression:
        return apply("and", self, other)

    def __or__(self, other: Operand) -> Expression:
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> Expression:
        return apply("xor", self, other)

    def __invert__(self) -> Expression:
        return self ^ -1

    def __lshift__(self, count: int) -> Expression:
        return apply("shift_left", self, count)

    def __rshift__(self, count: int) -> Expression:
        """Shifts zeros in, whatever the sign."""
        return apply("shift_right", self, count)

    __radd__, __rmul__ = __add__, __mul__


Operand = Expression | float


class Constant(Expression):
    def __init__(self, value: float, dtype: str) -> None:
        super().__init__("constant", dtype)
        self.value: float = float(value) if dtype in FLOATS else bool(value) if dtype == "bool" else int(value)


class Label(Expression):
    """A whole number that sets a kernel apart from others like it, and yet lets them share their code."""

    def __init__(self, number: int) -> None:
        super().__init__("label", "int32")
        self.number = number


class Element(Expression):
    """One element of a buffer, as a value or as the target of a store."""

    def __init__(self, buffer: Buffer, place: tuple[Index, ...]) -> None:
        super().__init__("element", buffer.dtype, place=place)
        self.buffer, self.key = buffer, (buffer, place)

    def slope(self, axis: Axis, strides: Sequence[int]) -> int | None:
        """How far one step of `axis` moves it in memory with these strides; None if that varies."""
        if all(index.is_affine() for index in self.place):
            return sum(index.terms.get(axis, 0) * stride for index, stride in zip(self.place, strides, strict=True))
        return ravel(self.place, strides).slope(axis)


class Position(Expression):
    """An index, as a number."""

    def __init__(self, index: Index, dtype: str = "int32") -> None:
        super().__init__("position", dtype, place=(index,))


class Total(Expression):
    """The result of the kernel's reduction."""

    def __init__(self, dtype: str) -> None:
        super().__init__("total", dtype)


def apply(operation: str, *operands: Operand, dtype: str | None = None) -> Expression:
    """Build an operation, simplified only in ways that keep NaN and infinity as they are."""
    common = next((value.dtype for value in operands[operation == "where" :] if isinstance(value, Expression)), None)
    values = tuple(v if isinstance(v, Expression) else Constant(v, common or "float32") for v in operands)
    first, last = values[0], values[-1]
    dtype = dtype or ("bool" if operation in COMPARISONS else last.dtype)
    if operation == "cast":
        if first.operation == "cast" and (first.operands[0].dtype, first.dtype, dtype) == ("int32", "int64", "int32"):
            return first.operands[0]
        if first.dtype == dtype:
            return first
    if isinstance(first, Constant):
        if operation == "where":
            return values[1] if first.value else last
        if isinstance(last, Constant) and operation in _FOLDS and dtype in FLOATS:
            return Constant(_FOLDS[operation](first.value, last.value), dtype)
        if (operation, first.value) in (("multiply", 1), ("add", 0)):
            return last
    if isinstance(last, Constant) and (operation, last.value) in (("multiply", 1), ("divide", 1), ("add", 0)):
        return first
    if operation == "divide" and first.operation == "where":
        condition, yes, no = first.operands
        if isinstance(yes, Constant) and isinstance(no, Constant):  # a dropout mask: divide once, outside the loop
            return where(condition, yes / last, no / last)
    return Expression(operation, dtype, values)


def where(condition: Expression, yes: Operand, no: Operand) -> Expression:
    return apply("where", condition, yes, no)


def is_nan(value: Expression) -> Expression:
    return ~value.equals(value)


def maximum(first: Expression, second: Operand) -> Expression:
    """NaN if either is NaN, as in PyTorch."""
    return where(_or_nan(first < second, second), second, first)


def minimum(first: Expression, second: Operand) -> Expression:
    return where(_or_nan(first > second, second), second, first)


def _or_nan(condition: Expression, value: Operand) -> Expression:
    return condition | is_nan(value) if isinstance(value, Expression) and value.dtype in FLOATS else condition


def walk(roots: Iterable[Expression]) -> list[Expression]:
    """Every expression that the roots are made of, once each."""
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        for value in pending.pop().inputs:
            if value not in found:
                found[value] = None
                pending.append(value)
    return list(found)


def elements(roots: Iterable[Expression]) -> list[Element]:
    """The distinct elements that the roots read."""
    return list({value.key: value for value in walk(roots) if isinstance(value, Element)}.values())


class Rewriter:
    """Substitutes indices for axes, then passes each element that is read through `load`."""

    def __init__(
        self, axes: Mapping[Axis, Index] | None = None, load: Callable[[Element], Expression] | None = None
    ) -> None:
        self.axes, self.load = axes or {}, load
        self.done: dict[Any, Any] = {}

    def value(self, value: Expression) -> Expression:
        key = value.key if isinstance(value, Element) else value
        if key not in self.done:
            self.done[key] = self._value(value)
        return self.done[key]

    def target(self, element: Element) -> Element:
        place = [self.index(index) for index in element.place]
        return element if all(map(operator.is_, place, element.place)) else element.buffer.at(place)

    def index(self, index: Index) -> Index:
        if index.is_affine() and self.axes.keys().isdisjoint(index.terms):
            return index
        return ravel([*map(self._atom, index.terms)], [*index.terms.values()]) + index.constant

    def _value(self, value: Expression) -> Expression:
        if isinstance(value, Element):
            return self.load(self.target(value)) if self.load else self.target(value)
        if isinstance(value, Position):
            return Position(self.index(value.place[0]), value.dtype)
        operands = [self.value(operand) for operand in value.operands]
        if all(map(operator.is_, operands, value.operands)):
            return value
        if all(
            new.operation == old.operation for new, old in zip(operands, value.operands, strict=True)
        ) and value.operation not in ("cast", "divide"):
            return Expression(value.operation, value.dtype, tuple(operands))  # as simple as it was
        return apply(value.operation, *operands, dtype=value.dtype)

    def _atom(self, atom: Atom) -> Index:
        if isinstance(atom, Axis):
            return self.axes.get(atom) or Index.of(atom)
        if atom not in self.done:
            if isinstance(atom, Quotient):
                self.done[atom] = self.index(atom.dividend) // atom.divisor
            else:
                self.done[atom] = Index.of(Lookup(self.value(atom.value), atom.extent))
        return self.done[atom]
