"""Embedding and EmbeddingBag. Their gradients also list the rows in use, for the sparse optimizers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from netlet.engine.ir.expressions import Constant, Expression, Position, maximum, minimum, where
from netlet.engine.ir.indexing import Axis, Index, Lookup, Place
from netlet.engine.ir.program import FAULT, Array, Kernel, Program, RowVisit, Span, Store, filled, loops
from netlet.engine.rules.lookups import checked
from netlet.engine.rules.registry import Call, Ragged, rule
from netlet.errors import NotCompilable

_MEAN, _MAX = 1, 2


def _table_gradient(call: Call, visit: RowVisit, scale_by_frequency: bool) -> Array:
    if scale_by_frequency:
        raise NotCompilable("scale_grad_by_freq is not covered")
    table = call.program.copy(filled(call.shape, 0))
    visit(lambda place, value, counts: [Store(table.at(place), table.at(place) + where(counts, value, 0))])
    return replace(Array.of(table), row_visits=(visit,))


def _counts(word: Expression, padding: int) -> Expression:
    return ~word.equals(padding) if padding >= 0 else Constant(True, "bool")


def _row(word: Expression, rows: int) -> Index:
    return Index.of(Lookup(word.cast("int64"), rows))


@rule("embedding")
def _embedding(call: Call, table: Array, words: Array, *_: Any) -> Array:
    row = checked(call, words, table.shape[0])
    return call.compute(lambda at: table.at([row(words.at(at[:-1])), at[-1]]), materialize=True)


@rule("embedding_dense_backward")
def _embedding_backward(call: Call, gradient: Array, words: Array, rows: int, padding: int, scaled: bool) -> Array:
    words, gradient = (call.program.compute(array.shape, array.at) for array in (words, gradient))

    def visit(body: Callable[..., Sequence[Store]]) -> None:
        def stores(at: Place) -> Sequence[Store]:
            word = words.at(at[:-1])
            return body([_row(word, rows), at[-1]], gradient.at(at), _counts(word, padding))

        call.program.write(gradient.shape, stores, ordered=True)

    return _table_gradient(call, visit, scaled)


@dataclass(frozen=True)
class _Bags:
    program: Program
    words: Array
    weights: Array | None
    starts: Array
    stops: Array
    padding: int

    def span(self, bag: Index) -> tuple[Span, Index]:
        axis = Axis(self.words.shape[0])
        return Span(axis, self.starts.at([bag]).cast("int64"), self.stops.at([bag]).cast("int64")), Index.of(axis)

    def reduce(self, shape: Sequence[int], combine: str, term: Callable[[Place, Index], Expression]) -> Array:
        axes, place = loops(shape)
        span, turn = self.span(place[0])
        return self.program.total(Kernel(axes, (), (span.axis,), combine, term(place, turn), span), shape, place)

    def counts(self, turn: Index) -> Expression:
        return _counts(self.words.at([turn]), self.padding)

    def weighted(self, value: Expression, turn: Index) -> Expression:
        return value * self.weights.at([turn]) if self.weights else value

    def sizes(self) -> Array:
        if self.padding >= 0:
            return self.reduce(self.starts.shape, "sum", lambda _, turn: self.counts(turn).cast("float32"))
        return self.program.compute(
            self.starts.shape, lambda at: (self.stops.at(at) - self.starts.at(at)).cast("float32")
        )


def _bags(call: Call, count: int, words: Any, offsets: Any, weights: Any, padding: int) -> _Bags:
    if isinstance(words, Ragged):
        parts = [offsets] if weights is None else [offsets, weights]
        if count != words.starts.shape[0] or any(getattr(part, "starts", None) is not words.starts for part in parts):
            raise NotCompilable("an EmbeddingBag must take all its parts from one Bags, with include_last_offset=True")
        flat_weights = weights and Array.of(weights.flat)
        return _Bags(call.program, Array.of(words.flat), flat_weights, words.starts, words.stops, padding)
    last = offsets.shape[0] - 1

    def stop(at: Place) -> Expression:
        following = offsets.at([Index.of(Lookup(minimum(Position(at[0] + 1, "int64"), last), last + 1))])
        return where(Position(at[0]) < last, following, words.shape[0])

    starts, stops = (call.program.compute([count], bound, materialize=True) for bound in (offsets.at, stop))
    call.program.require(
        [count],
        lambda at: (starts.at(at) <= stops.at(at)) & (stops.at(at) <= words.shape[0]) & starts.at([Index()]).equals(0),
    )
    words, weights = (array and call.program.compute(array.shape, array.at) for array in (words, weights))
    return _Bags(call.program, words, weights, starts, stops, padding)


@rule("_embedding_bag", "_embedding_bag_forward_only")
def _embedding_bag(
    call: Call,
    table: Array,
    words: Any,
    offsets: Any,
    scaled: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Any = None,
    include_last_offset: bool = False,
    padding: int = -1,
) -> list[Array | None]:
    bags, rows = _bags(call, call.shape[0], words, offsets, weights, padding), table.shape[0]

    def stray(_: Place, turn: Index) -> Expression:
        word = bags.words.at([turn]).cast("int64")
        return ((word < 0) | (word >= rows)).cast("int32")

    def value(at: Place, turn: Index) -> Expression:
        return bags.weighted(table.at([_row(bags.words.at([turn]), rows), at[1]]), turn)

    strays, sizes = bags.reduce(call.shape[:1], "sum", stray), bags.sizes()
    call.program.put(FAULT, call.program.reduce((), strays.shape, lambda _, at: strays.at(at), "max"))
    if mode != _MAX:
        total = bags.reduce(call.shape, "sum", lambda at, turn: where(bags.counts(turn), value(at, turn), 0))
        return [call.compute(lambda at: total.at(at) / maximum(sizes.at(at[:1]), 1)) if mode == _MEAN else total]
    best = bags.reduce(call.shape, "max", lambda at, turn: where(bags.counts(turn), value(at, turn), float("-inf")))
    winner = bags.reduce(
        call.shape,
        "min",
        lambda at, turn: where(bags.counts(turn) & ~(value(at, turn) < best.at(at)), Position(turn, "int64"), 2**62),
    )
    return [call.compute(lambda at: where(sizes.at(at[:1]) > 0, best.at(at), 0)), None, None, winner]


@rule("_embedding_bag_backward")
def _embedding_bag_backward(
    call: Call,
    gradient: Array,
    words: Any,
    offsets: Any,
    bag_of_word: Any,
    bag_sizes: Any,
    winner: Array,
    rows: int,
    scaled: bool,
    mode: int,
    sparse: bool,
    weights: Any,
    padding: int = -1,
) -> Array:
    bags = _bags(call, gradient.shape[0], words, offsets, weights, padding)
    sizes = bags.sizes()
    shares = call.program.compute(
        gradient.shape,
        lambda at: gradient.at(at) / (maximum(sizes.at(at[:1]), 1) if mode == _MEAN else 1),
        materialize=True,
    )

    def visit(body: Callable[..., Sequence[Store]]) -> None:
        (bag_axes, (bag,)), (column_axes, (column,)) = loops(gradient.shape[:1]), loops(gradient.shape[1:])
        span, turn = bags.span(bag)
        counts = bags.counts(turn)
        if mode == _MAX:
            counts = winner.at([bag, column]).cast("int64").equals(Position(turn, "int64"))
        stores = body(
            [_row(bags.words.at([turn]), rows), column], bags.weighted(shares.at([bag, column]), turn), counts
        )
        call.program.kernels.append(
            Kernel((*bag_axes, span.axis, *column_axes), tuple(stores), span=span, ordered=True)
        )

    return _table_gradient(call, visit, scaled)
