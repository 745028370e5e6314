"""A program as text for people to read."""

from collections import Counter
from collections.abc import Iterable

from netlet.engine.ir.expressions import Buffer, Constant, Element, Expression, Label, Position, walk
from netlet.engine.ir.indexing import CURSOR, STEP, UNBOUNDED, Atom, Axis, Index, Lookup, Quotient
from netlet.engine.ir.program import Kernel, Program

_SIGNS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "less_equal": "<=", "equal": "=="}


def format_program(program: Program) -> str:
    names, lines = {}, []
    for number, buffer in enumerate(program.buffers()):
        names[buffer] = buffer.slot.replace(" ", "_") if buffer.slot else f"b{number}"
        shape = ", ".join("any" if size == UNBOUNDED else str(size) for size in buffer.shape)
        lines.append(f"{names[buffer]}: {buffer.dtype}[{shape}]" + f" strides {buffer.strides}" * bool(buffer.strides))
    for number, kernel in enumerate(program.kernels):
        lines += [f"kernel {number}:", *(f"    {line}" for line in _KernelPrinter(kernel, names).lines)]
    return "\n".join(lines)


class _KernelPrinter:
    def __init__(self, kernel: Kernel, buffers: dict[Buffer, str]) -> None:
        self.kernel, self.buffers = kernel, buffers
        self.names: dict[object, str] = {axis: f"i{n}" for n, axis in enumerate(kernel.axes + kernel.reduced)}
        self.names |= {STEP: "step", CURSOR: "cursor"}
        self.uses = Counter([*kernel.values, *(used for value in walk(kernel.values) for used in value.inputs)])
        self.lines = [f"only for {kernel.runs_for}"] * (kernel.runs_for != "each step")
        if kernel.loop:
            self.names |= {axis: f"t{n}" for n, axis in enumerate(kernel.loop.axes)}
            self.lines.append(f"in an outer loop, for {self._loops(kernel.loop.axes)}")
        if kernel.axes:
            self.lines.append(f"for {self._loops(kernel.axes)}" + " in order" * kernel.ordered)
        if kernel.term:
            self.lines.append(
                f"total = {kernel.combine} over {self._loops(kernel.reduced)} of {self._text(kernel.term)}"
            )
        for store in kernel.stores:
            self.lines.append(f"{self._element(store.target)} = {self._text(store.value)}")

    def _loops(self, axes: Iterable[Axis]) -> str:
        return ", ".join(map(self._loop, axes))

    def _loop(self, axis: Axis) -> str:
        span, schedule = self.kernel.span, self.kernel.schedule
        bounds = f"0..{axis.extent}"
        if span and axis is span.axis:
            bounds = f"{self._text(span.start)}..{self._text(span.stop)}"
        notes = ["lanes"] * (axis is self.kernel.lane) + [f"tile {schedule.tile.get(axis)}"] * (axis in schedule.tile)
        notes += [f"{schedule.threads} threads"] * (axis is schedule.parallel)
        return f"{self.names[axis]} in {bounds}" + f" ({', '.join(notes)})" * bool(notes)

    def _element(self, element: Element) -> str:
        return f"{self.buffers[element.buffer]}[{', '.join(map(self._index, element.place))}]"

    def _index(self, index: Index) -> str:
        terms = [f"{factor}*" * (factor != 1) + self._atom(atom) for atom, factor in index.terms.items()]
        return " + ".join(terms + [str(index.constant)] * bool(index.constant)) or "0"

    def _atom(self, atom: Atom) -> str:
        if isinstance(atom, Quotient):
            return f"(({self._index(atom.dividend)}) // {atom.divisor})"
        return self._text(atom.value) if isinstance(atom, Lookup) else self.names.get(atom, "?")

    def _text(self, value: Expression, *, bracket: bool = False) -> str:
        """An operation whose result is used twice gets a name, and a line of its own."""
        if isinstance(value, Constant):
            return f"{value.value:.9g}"
        if isinstance(value, Label):
            return str(value.number)
        if isinstance(value, Element):
            return self._element(value)
        if isinstance(value, Position):
            return f"{value.dtype}({self._index(value.place[0])})"
        if value in self.names or not value.operands:
            return self.names.get(value, value.operation)
        sign = _SIGNS.get(value.operation)
        operands = [self._text(operand, bracket=bool(sign)) for operand in value.operands]
        function = value.dtype if value.operation == "cast" else value.operation
        text = f" {sign} ".join(operands) if sign else f"{function}({', '.join(operands)})"
        if self.uses[value] == 1:
            return f"({text})" if sign and bracket else text
        self.names[value] = f"v{len(self.names)}"
        self.lines.append(f"{self.names[value]} = {text}")
        return self.names[value]
