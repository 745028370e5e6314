"""Random draws that are built on uniform ones: from categories, of permutations, and exponential."""

import math
from dataclasses import replace
from typing import Any

from netlet.engine.ir.expressions import Expression, where
from netlet.engine.ir.indexing import Place
from netlet.engine.ir.program import Array, Shape
from netlet.engine.rules.elementwise import log
from netlet.engine.rules.registry import RULES, Call, rule
from netlet.engine.rules.sorting import in_order

_HALF_A_STEP = 2**-25  # of the uniform numbers, which then never reach 0


def _waits(call: Call, shape: Shape) -> Array:
    """Exponential, with a mean of 1, and never quite 0."""
    uniform = RULES["rand"](replace(call, shape=shape, dtype="float32"), shape)
    return call.program.compute(shape, lambda at: _HALF_A_STEP - log(1 - uniform.at(at)))


@rule("exponential")
def _exponential(call: Call, _: Array, rate: float = 1, **__: Any) -> Array:
    waits = _waits(call, call.shape)
    return call.compute(lambda at: waits.at(at) / rate)


@rule("randperm")
def _permutation(call: Call, length: int, **_: Any) -> Array:
    return in_order(call.program, _waits(call, call.shape), 0, 0, length, False)[1]


@rule("multinomial")
def _multinomial(call: Call, weights: Array, count: int, replacement: bool = False, **_: Any) -> Array:
    """Each category waits for a time whose rate is its weight, and the first to end is drawn."""
    program, (*lines, categories) = call.program, weights.shape
    program.require(weights.shape, lambda at: (weights.at(at) >= 0) & (weights.at(at) < math.inf))
    possible = program.reduce(lines, [categories], lambda at, k: (weights.at([*at, *k]) > 0).cast("int32"))
    program.require(lines, lambda at: possible.at(at) >= (1 if replacement else count))
    shape = (*lines, count, categories) if replacement else weights.shape
    waits = _waits(call, shape)

    def speed(at: Place) -> Expression:
        weight = weights.at([*at[: len(lines)], at[-1]]).cast("float32")
        return where(weight > 0, weight / waits.at(at), -1)

    speeds = program.compute(shape, speed, materialize=True)
    if replacement or count == 1:
        return RULES["argmax"](call, speeds, -1)
    return in_order(program, speeds, -1, 0, count, True)[1]
