"""Random numbers, as a hash of the step's seed, the operation and the place. They need no state."""

import math
from typing import Any

from netlet.engine.ir.expressions import Constant, Expression, Label, Position, apply, minimum, where
from netlet.engine.ir.indexing import STEP, UNBOUNDED, Index, Place, dense_strides, ravel
from netlet.engine.ir.program import Array, external
from netlet.engine.rules.elementwise import floor, log, sqrt, value_at
from netlet.engine.rules.registry import Call, rule
from netlet.errors import NotCompilable

_SEEDS = external("seeds", [UNBOUNDED], "int32")
_GOLDEN = 0x9E3779B9  # 2**32 over the golden ratio


def _scrambled(bits: Expression) -> Expression:
    """The finaliser of MurmurHash3, less its last shift, which only stirs the low bits."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    return (bits ^ (bits >> 13)) * 0xC2B2AE35


def _unit(call: Call, place: Place, draw: int = 0) -> Expression:
    """Uniform from 0 up to 1."""
    stream = Label(2 * len(call.program.kernels) + draw)
    key = _scrambled(_SEEDS.at([Index.of(STEP)]) + stream * _GOLDEN)
    bits = _scrambled(Position(ravel(place, dense_strides(call.shape))) * _GOLDEN + key)
    return (bits >> 8).cast("float32") * 2**-24


@rule("bernoulli")
def _bernoulli(call: Call, x: Array, chance: Any = None) -> Array:
    chance = x if chance is None else chance
    one, zero = Constant(1, call.dtype), Constant(0, call.dtype)
    return call.compute(lambda at: where(_unit(call, at) < value_at(chance, at, "float32"), one, zero))


@rule("uniform")
def _uniform(call: Call, _: Any, low: float = 0, high: float = 1) -> Array:
    return call.compute(lambda at: _unit(call, at) * (high - low) + low)


@rule("rand", "rand_like")
def _rand(call: Call, shape: Any, **_: Any) -> Array:
    return _uniform(call, shape)


@rule("randint", "randint_like")
def _randint(call: Call, *arguments: Any, **_: Any) -> Array:
    *lows, high = (bound for bound in arguments if isinstance(bound, int))
    low = sum(lows)
    if high - low > 2**16:
        raise NotCompilable("random whole numbers are covered only up to a range of 65,536")
    return call.compute(lambda at: minimum(floor(_unit(call, at) * (high - low)), high - low - 1).cast("int64") + low)


def _gaussian(call: Call, mean: Any, deviation: Any) -> Array:
    def value(at: Place) -> Expression:  # Box and Muller
        noise = sqrt(log(1 - _unit(call, at)) * -2) * apply("cos", _unit(call, at, 1) * math.tau)
        return noise * value_at(deviation, at, "float32") + value_at(mean, at, "float32")

    return call.compute(value)


@rule("randn", "randn_like")
def _randn(call: Call, shape: Any, **_: Any) -> Array:
    return _gaussian(call, 0, 1)


@rule("normal")
def _normal(call: Call, mean: Any, deviation: Any = 1, size: Any = None, **_: Any) -> Array:
    return _gaussian(call, mean, deviation)


@rule("normal_")
def _normal_in_place(call: Call, _: Array, mean: float = 0, deviation: float = 1) -> Array:
    return _gaussian(call, mean, deviation)


@rule("bernoulli_")
def _bernoulli_in_place(call: Call, x: Array, chance: Any = 0.5) -> Array:
    return _bernoulli(call, x, chance)
