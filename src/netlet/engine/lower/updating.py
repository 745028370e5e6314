"""Ends a lowered step: records its loss, clips its gradients and updates the weights."""

from collections.abc import Callable
from dataclasses import dataclass

from netlet.engine.ir.expressions import Buffer, Constant, Element, Expression, apply, maximum, minimum, where
from netlet.engine.ir.indexing import STEP, UNBOUNDED, ZERO, Index, Place
from netlet.engine.ir.program import Array, Program, Store, external
from netlet.engine.lower.applying import Application
from netlet.engine.lower.lowering import LoweredTrace
from netlet.engine.lower.optimizers import Updates
from netlet.engine.trace.tracing import Trace
from netlet.errors import NotCompilable

_LOSSES = external("losses", [UNBOUNDED], "float32")


@dataclass(frozen=True)
class Clipping:
    """As `clip_grad_value_` and then `clip_grad_norm_`, over the optimizer's parameters."""

    value: float | None = None
    norm: float | None = None


def training_step(trace: Trace, updates: Updates, clipping: Clipping) -> Program:
    lowered = LoweredTrace(trace)
    program, (loss, *results) = lowered.program, lowered.results
    assert loss
    loss = lowered.snapshot(loss)
    found, rebound = results[: len(trace.watched)], results[len(trace.watched) :]
    gradients = {number: lowered.snapshot(array) for number, array in enumerate(found) if array}
    kept = [lowered.snapshot(array) for array in rebound if array]
    if clipping != Clipping():
        gradients = _clipped(program, gradients, clipping)
    lowered.write_back()
    for number, array in enumerate(kept):
        program.put(external(f"rebound {number}", array.shape, array.dtype), array)
    program.write((), lambda _: [Store(_LOSSES.at([Index.of(STEP)]), loss.at([ZERO] * len(loss.shape)))])
    for number, gradient in reversed(gradients.items()):
        _update(program, updates, number, lowered.weight(trace.watched[number]), gradient, trace.sparse[number])
    return program


def _clipped(program: Program, gradients: dict[int, Array], clipping: Clipping) -> dict[int, Array]:
    def each(change: Callable[[Expression], Expression]) -> dict[int, Array]:
        def changed(array: Array) -> Array:
            return program.compute(array.shape, lambda place: change(array.at(place)))

        return {number: changed(array) for number, array in gradients.items()}

    def summed(array: Array) -> Expression:
        return program.reduce((), array.shape, lambda _, place: array.at(place)).at(())

    if (most := clipping.value) is not None:
        gradients = each(lambda value: minimum(maximum(value, -most), most))
    if (longest := clipping.norm) is not None:
        first, *others = map(summed, each(lambda value: value * value).values())
        scale = program.compute((), lambda _: minimum(longest / (apply("sqrt", sum(others, first)) + 1e-6), 1))
        gradients = each(lambda value: value * scale.at(()))
    return gradients


def _update(
    program: Program, updates: Updates, number: int, weight: Callable[[Place], Element], gradient: Array, sparse: bool
) -> None:
    update = updates.each[number][1]
    states = {name: updates.buffer(number, name).at for name in update.formula.states}
    application = Application(program, update.formula, update.slot, weight, gradient, states)

    def stores(place: Place, value: Expression) -> list[Store]:
        targets = [at(place) for at in (*states.values(), weight)]
        return list(map(Store, targets, application.results(place, value)))

    if not sparse:
        program.write(gradient.shape, lambda place: stores(place, gradient.at(place)))
        return
    if not gradient.row_visits:
        raise NotCompilable("a table with sparse=True is clipped, or used for more than looking up rows")
    # Sums wait here until their row is updated. All bits zero means untouched, so a sum of zero is kept as -0.
    pending = Buffer(gradient.shape, "float32")

    def gather(place: Place, value: Expression, counts: Expression) -> list[Store]:
        total = pending.at(place) + value
        return [Store(pending.at(place), where(counts, where(total.equals(0), -0.0, total), pending.at(place)))]

    def settle(place: Place, *_: Expression) -> list[Store]:
        untouched = pending.at(place).bits("int32").equals(0)
        changes = [Store(x.target, where(untouched, x.target, x.value)) for x in stores(place, pending.at(place))]
        return [*changes, Store(pending.at(place), Constant(0, "float32"))]

    for body in (gather, settle):
        for visit in gradient.row_visits:
            visit(body)
