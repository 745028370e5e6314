"""Transcendental functions from arithmetic alone, so that they vectorise on any processor.

Each is good to a few units in the last place of float32, and treats NaN and infinity as PyTorch does.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from netlet.engine.ir.expressions import Constant, Expression, Rewriter, maximum, minimum, where

_ROUNDER = 1.5 * 2**23  # adding it rounds a float32 to a whole number, which then sits in the low bits
_LOG_2 = math.log(2)
_LOG_2_HEAD = 355 / 512  # so few bits that its multiples are exact


@functools.cache
def _coefficients(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    fitted = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, (low, high))
    return [float(term.real) for term in fitted.convert(kind=np.polynomial.Polynomial).coef]


def _polynomial(x: Expression, coefficients: list[float]) -> Expression:
    result: Expression = Constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = result * x + coefficient
    return result


def _expm1_over_x(x: float) -> float:
    return math.expm1(x) / x if x else 1.0


def _sine_tail(square: float) -> float:
    return (math.sin(math.sqrt(square)) / math.sqrt(square) - 1) / square


def _atan_over_x(square: float) -> float:
    return math.atan(math.sqrt(square)) / math.sqrt(square)


def _erf_decay(shifted: float) -> float:
    return math.log(math.erfc(shifted + 2)) / (shifted + 2)


def _split_exponential(x: Expression, bias: int) -> tuple[Expression, Expression, list[float]]:
    """A power of two and a small rest with `exp(x) == power * 2**(127 - bias) * exp(rest)`, and the rest's series."""
    shifted = x * (1 / _LOG_2) + (_ROUNDER + bias)
    count = shifted - (_ROUNDER + bias)
    rest = count * -_LOG_2_HEAD + x + count * (_LOG_2_HEAD - _LOG_2)
    return (shifted.bits("int32") << 23).bits("float32"), rest, _coefficients(_expm1_over_x, -0.35, 0.35, 4)


def _exp(x: Expression) -> Expression:
    # Half the power and twice the series, so that the top of the range does not overflow early.
    power, rest, series = _split_exponential(minimum(maximum(x, -87.5), 89), 126)
    return _polynomial(rest, [2, *(2 * term for term in series)]) * power


def _bounded_expm1(x: Expression, limit: float) -> Expression:
    power, rest, series = _split_exponential(minimum(maximum(x, -20), limit), 127)
    return _polynomial(rest, series) * rest * power + (power - 1)


def _tanh(x: Expression) -> Expression:
    grown = _bounded_expm1(x + x, 20)
    return grown / (grown + 2)


def _erf(x: Expression) -> Expression:
    size = minimum(abs(x), 4)
    below = _bounded_expm1(size * _polynomial(size - 2, _coefficients(_erf_decay, -2, 2, 11)), 1)
    return where(x < 0, below, -below)


def _atan(x: Expression) -> Expression:
    steep = abs(x) > 1
    ratio = where(steep, 1 / x, x)
    angle = _polynomial(ratio * ratio, _coefficients(_atan_over_x, 0, 1, 8)) * ratio
    return where(steep, where(x < 0, -math.pi / 2, math.pi / 2) - angle, angle)


def _log(x: Expression) -> Expression:
    root_half = int(np.float32(math.sqrt(0.5)).view(np.int32))
    distance = x.bits("int32") - root_half
    count = (distance & -(1 << 23)).cast("float32") * 2**-23
    near_one = ((distance & (1 << 23) - 1) + root_half).bits("float32")
    ratio = (near_one - 1) / (near_one + 1)
    result = ratio * _polynomial(ratio * ratio, [2, 2 / 3, 2 / 5, 2 / 7, 2 / 9]) + count * _LOG_2
    return where(x > 0, where(x < math.inf, result, x), where(x.equals(0), -math.inf, math.nan))


def _log1p(x: Expression) -> Expression:
    rounded = x + 1
    return _log(rounded) + where((rounded > 0) & (rounded < 4), (x - (rounded - 1)) / rounded, 0)


def _wave(x: Expression, quarter_turns: int) -> Expression:
    """`sin(x + quarter_turns * pi / 2)`. The angle is reduced in float64, so that timestamps come out right too."""
    wide, rounder, pi_head = x.cast("float64"), 1.5 * 2**52, 52707179 / 2**24
    shifted = (wide * (1 / math.pi) + quarter_turns / 2) + rounder
    turns = (shifted - rounder) + -quarter_turns / 2
    rest = (turns * -pi_head + wide + turns * (pi_head - math.pi - math.sin(math.pi))).cast("float32")
    rest = (rest.bits("int32") ^ shifted.bits("int64").cast("int32") << 31).bits("float32")
    square = minimum(rest * rest, 2.5)
    return minimum(maximum(_polynomial(square, _coefficients(_sine_tail, 0, 2.5, 3)) * square * rest + rest, -1), 1)


_FUNCTIONS: dict[str, Callable[[Expression], Expression]] = {
    "exp": _exp,
    "expm1": lambda x: where(x > 80, _exp(x), _bounded_expm1(x, 81)),
    "tanh": _tanh,
    "erf": _erf,
    "atan": _atan,
    "log": _log,
    "log1p": _log1p,
    "sin": lambda x: _wave(x, 0),
    "cos": lambda x: _wave(x, 1),
}


class Expansion(Rewriter):
    """Rewrites these functions as the arithmetic that computes them."""

    def _value(self, value: Expression) -> Expression:
        if value.operation in _FUNCTIONS:
            return _FUNCTIONS[value.operation](self.value(value.operands[0]))
        return super()._value(value)
