"""Recurrent layers, as an outer loop over time. `trace.recurrences` defines the two operations."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from netlet.engine.cells import CELLS, Functions
from netlet.engine.ir.expressions import Buffer, Constant, Element, Expression, apply, where
from netlet.engine.ir.indexing import ZERO, Index, Place
from netlet.engine.ir.program import Array, Program, Store
from netlet.engine.rules.elementwise import sigmoid
from netlet.engine.rules.registry import Call, rule
from netlet.engine.targets import current_target

_FUNCTIONS = Functions(sigmoid, functools.partial(apply, "tanh"), where)
_FEW_ROWS = 8  # with fewer, reading the input's weights at each time step costs more than the products; an estimate
_WASTE = 1.15  # of lanes, that features may leave empty beyond what the batch would; an estimate


@dataclass(frozen=True)
class _Layer:
    program: Program
    rows: int
    width: int

    @property
    def lane(self) -> int:
        """The last dimension, unless the batch before it fills the lanes much better."""
        lanes = current_target().lanes
        rows, features = (-(-size // lanes) * lanes / size for size in (self.rows, self.width))
        return -1 if features <= rows * _WASTE else -2

    def buffer(self, *outer: int, gates: int = 1) -> Buffer:
        return Buffer((*outer, self.rows, gates * self.width), "float32", batch=len(outer), transient=True)

    def write(self, stores: Callable[[Place], Sequence[Store]]) -> None:
        self.program.write([self.rows, self.width], stores, lane=self.lane)

    def gate(self, place: Place, number: int) -> Place:
        return [place[0], place[1] + number * self.width]

    def linear(
        self, shape: Sequence[int], x: Callable[[Place], Expression], weight: Array, bias: Array | None = None
    ) -> Array:
        product = self.program.product(
            [*shape, weight.shape[0]],
            weight.shape[1:],
            lambda at, k: x([*at[:-1], *k]) * weight.at([at[-1], *k]),
            self.lane,
        )
        return Array(product.shape, "float32", lambda at: product.at(at) + bias.at(at[-1:])) if bias else product


def _from(buffer: Buffer, first: int, length: int) -> Array:
    return Array((length, *buffer.shape[1:]), buffer.dtype, lambda at: buffer.at([at[0] + first, *at[1:]]))


def _time(turn: Index, length: int, backwards: bool) -> Index:
    return turn * -1 + (length - 1) if backwards else turn


@rule("recurrence")
def _recurrence(
    call: Call, name: str, reverse: bool, x: Array, weights: Sequence[Array], first: Sequence[Array]
) -> list[Array]:
    cell, (length, rows, width) = CELLS[name], call.shape
    layer, before, after = _Layer(call.program, rows, width), int(reverse), int(not reverse)
    hidden, kept = layer.buffer(length + 1), layer.buffer(length, cell.kept)
    others = [layer.buffer() for _ in first[1:]]

    def states(time: Index, place: Place) -> list[Element]:
        return [hidden.at([time, *place]), *(state.at(place) for state in others)]

    layer.write(lambda at: [*map(Store, states(ZERO + length * before, at), (state.at(at) for state in first))])
    projected = layer.linear([length, rows], x.at, *weights[::2]) if rows < _FEW_ROWS else None
    with call.program.repeating([length]) as (turn,):
        time = _time(turn, length, reverse)
        from_input = projected or layer.linear([rows], lambda at: x.at([time, *at]), *weights[::2])
        from_hidden = layer.linear([rows], lambda at: hidden.at([time + before, *at]), *weights[1::2])

        def step(at: Place) -> list[Store]:
            gates = [[time, *layer.gate(at, number)] for number in range(cell.gates)]
            products = ([array.broadcast(gate) for gate in gates] for array in (from_input, from_hidden))
            new, values = cell.forward(_FUNCTIONS, next(products), next(products), states(time + before, at))
            saved = [Store(kept.at([time, ZERO + number, *at]), value) for number, value in enumerate(values)]
            return [*map(Store, states(time + after, at), new), *saved]

        layer.write(step)
    last = Array((rows, width), "float32", lambda at: hidden.at([ZERO + length * after, *at]))
    return [_from(hidden, after, length), _from(hidden, before, length), Array.of(kept), last, *map(Array.of, others)]


@rule("recurrence_backward")
def _recurrence_backward(
    call: Call, name: str, reverse: bool, gradient: Array, kept: Array, weight: Array, last: Sequence[Array]
) -> list[Array]:
    cell, (length, rows, width) = CELLS[name], gradient.shape
    layer = _Layer(call.program, rows, width)
    from_input = layer.buffer(length, gates=cell.gates)
    from_hidden = from_input if cell.adds_products else layer.buffer(length, gates=cell.gates)
    states = [layer.buffer() for _ in last]
    layer.write(lambda at: [Store(state.at(at), given.at(at)) for state, given in zip(states, last, strict=True)])
    with call.program.repeating([length]) as (turn,):
        time = _time(turn, length, not reverse)

        def step(at: Place) -> list[Store]:
            values = [kept.at([time, ZERO + number, *at]) for number in range(cell.kept)]
            hidden, *others = (state.at(at) for state in states)
            found = cell.backward(_FUNCTIONS, values, [hidden + gradient.at([time, *at]), *others])
            stores = [
                Store(buffer.at([time, *layer.gate(at, number)]), value)
                for buffer, gates in {from_input: found.from_input, from_hidden: found.from_hidden}.items()
                for number, value in enumerate(gates)
            ]
            earlier = [x if isinstance(x, Expression) else Constant(x, "float32") for x in found.states]
            return [*stores, *map(Store, (hidden, *others), earlier)]

        layer.write(step)
        product = call.program.product(
            [rows, width],
            weight.shape[:1],
            lambda at, k: from_hidden.at([time, at[0], *k]) * weight.at([*k, at[1]]),
            layer.lane,
        )
        layer.write(lambda at: [Store(states[0].at(at), states[0].at(at) + product.at(at))])
    return [Array.of(buffer) for buffer in (from_input, from_hidden, *states)]
