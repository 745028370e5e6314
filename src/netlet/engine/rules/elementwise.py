"""Operations that work on one element at a time."""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from netlet.engine.ir.expressions import FLOATS, Constant, Expression, Operand, apply, is_nan, maximum, minimum, where
from netlet.engine.ir.indexing import Place
from netlet.engine.ir.program import Array, filled
from netlet.engine.rules.registry import RULES, Call, rule
from netlet.errors import NotCompilable

exp, expm1, log, log1p, sqrt, atan, floor = (
    functools.partial(apply, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "atan", "floor")
)


def sigmoid(x: Expression) -> Expression:
    return 1 / (exp(-x) + 1)


def _expression(value: Operand, like: Operand) -> Expression:
    assert isinstance(like, Expression) or isinstance(value, Expression)
    return value if isinstance(value, Expression) else Constant(value, like.dtype)  # type: ignore[union-attr]


def _clamp(x: Expression, min: Operand | None = None, max: Operand | None = None) -> Expression:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def _power(base: Operand, exponent: Operand) -> Expression:
    x = _expression(base, exponent)
    if not isinstance(exponent, Expression):
        if exponent < 0 and x.dtype in FLOATS:
            return 1 / _power(x, -exponent)
        if exponent == 0.5:
            return sqrt(x)
        if exponent in range(9):
            return functools.reduce(operator.mul, [x] * int(exponent), Constant(1, x.dtype))
    if x.dtype not in FLOATS:
        raise NotCompilable("powers of whole numbers are not covered")
    y = _expression(exponent, x)
    size = where(y.equals(0) | abs(x).equals(1), 1, exp(y * log(abs(x))))
    signed = where(floor(y).equals(y), where(floor(y * 0.5).equals(y * 0.5), size, -size), math.nan)
    return where(x < 0, signed, size)


def _signed_remainder(x: Expression, divisor: Operand) -> Expression:
    if x.dtype in FLOATS or isinstance(divisor, Expression) or divisor <= 0:
        raise NotCompilable("remainders are covered only for whole numbers and a positive constant")
    return x - x / divisor * divisor


def _remainder(x: Expression, divisor: Operand) -> Expression:
    rest = _signed_remainder(x, divisor)
    return where(rest < 0, rest + divisor, rest)


def _divide(x: Operand, y: Operand, rounding_mode: str | None = None) -> Expression:
    x = _expression(x, y)
    if rounding_mode is None:
        return x / y
    floored = (x - _remainder(x, y)) / y
    return floored if rounding_mode == "floor" else x / y


def _mish(x: Expression) -> Expression:
    grown = exp(minimum(x, 20))
    part = grown * (grown + 2)
    return x * (part / (part + 2))  # which is tanh(softplus(x))


def _mish_backward(gradient: Expression, x: Expression) -> Expression:
    x = minimum(x, 20)
    grown = exp(x)
    part = grown * (grown + 2)
    inverse = 1 / (part + 2)
    return gradient * inverse * (x * 4 * (part - grown) * inverse + part)


def _silu_backward(gradient: Expression, x: Expression) -> Expression:
    gate = sigmoid(x)
    return gradient * gate * (x * (1 - gate) + 1)


def _rounding(name: str) -> Callable[[Expression], Expression]:
    return lambda x: apply(name, x) if x.dtype in FLOATS else x


# Arrays arrive cast to the result's type. Operations that are absent come from PyTorch's decompositions;
# the activations are here because one exponential, shared, is faster than their textbook forms.
_SAME_TYPE: dict[str, Callable[..., Expression]] = {
    **{name: functools.partial(apply, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "tanh", "erf")},
    **{name: functools.partial(apply, name) for name in ("sin", "cos", "atan")},
    **{name: _rounding(name) for name in ("floor", "ceil", "round", "trunc")},
    "add": lambda x, y, alpha=1: x | y if getattr(x, "dtype", "") == "bool" else x + y * alpha,
    "sub": lambda x, y, alpha=1: x - y * alpha,
    "rsub": lambda x, y, alpha=1: y - x * alpha,
    "mul": operator.mul,
    "div": _divide,
    "floor_divide": lambda x, y: _divide(x, y, "floor"),
    "remainder": _remainder,
    "fmod": _signed_remainder,
    "pow": _power,
    "neg": operator.neg,
    "abs": abs,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "log2": lambda x: log(x) * (1 / math.log(2)),
    "log10": lambda x: log(x) * (1 / math.log(10)),
    "exp2": lambda x: exp(x * math.log(2)),
    "sinh": lambda x: (expm1(x) - expm1(-x)) * 0.5,
    "cosh": lambda x: (exp(x) + exp(-x)) * 0.5,
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "asin": lambda x: atan(x / sqrt((1 - x) * (1 + x))),
    "acos": lambda x: atan(sqrt((1 - x) / (1 + x))) * 2,
    "atanh": lambda x: (log1p(x) - log1p(-x)) * 0.5,
    "sign": lambda x: (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype),
    "sgn": lambda x: (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype),
    "maximum": maximum,
    "minimum": minimum,
    "clamp": _clamp,
    "clamp_min": maximum,
    "clamp_max": minimum,
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert,
    "logical_and": lambda x, y: x.cast("bool") & y.cast("bool"),
    "logical_or": lambda x, y: x.cast("bool") | y.cast("bool"),
    "logical_not": lambda x: ~x.cast("bool"),
    "relu": lambda x: maximum(x, 0),
    "threshold_backward": lambda gradient, x, threshold: where(x <= threshold, 0, gradient),
    "sigmoid": sigmoid,
    "sigmoid_backward": lambda gradient, y: gradient * (1 - y) * y,
    "tanh_backward": lambda gradient, y: gradient * (1 - y * y),
    "silu": lambda x: x * sigmoid(x),
    "silu_backward": _silu_backward,
    "mish": _mish,
    "mish_backward": _mish_backward,
}
_COMPARISONS: dict[str, Callable[..., Expression]] = {
    "eq": Expression.equals,
    "ne": lambda x, y: ~x.equals(y),
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "isnan": is_nan,
}


def value_at(argument: Any, place: Place, dtype: str) -> Any:
    return argument.broadcast(place).cast(dtype) if isinstance(argument, Array) else argument


def _same_type(formula: Callable[..., Expression], call: Call, *arguments: Any, **options: Any) -> Array:
    return call.compute(lambda place: formula(*(value_at(x, place, call.dtype) for x in arguments), **options))


def _compare(formula: Callable[..., Expression], call: Call, *arguments: Any) -> Array:
    dtypes = {x.dtype if isinstance(x, Array) else "float32" if isinstance(x, float) else "int64" for x in arguments}
    common = next((dtype for dtype in reversed(FLOATS) if dtype in dtypes), "int64")
    return call.compute(lambda place: formula(*(value_at(x, place, common) for x in arguments)))


RULES.update({name: functools.partial(_same_type, formula) for name, formula in _SAME_TYPE.items()})
RULES.update({name: functools.partial(_compare, formula) for name, formula in _COMPARISONS.items()})


@rule("add")
def _add(call: Call, x: Any, y: Any, alpha: float = 1) -> Array:
    total = _same_type(_SAME_TYPE["add"], call, x, y, alpha)
    if getattr(x, "row_visits", ()) and getattr(y, "row_visits", ()) and alpha == 1:  # one table, looked up twice
        return replace(total, row_visits=x.row_visits + y.row_visits)
    return total


@rule("where")
def _where(call: Call, condition: Array, *choices: Any) -> Array:
    def value(place: Place) -> Expression:
        yes, no = (value_at(x, place, call.dtype) if isinstance(x, Array) else Constant(x, call.dtype) for x in choices)
        return where(condition.broadcast(place).cast("bool"), yes, no)

    return call.compute(value)


@rule("masked_fill")
def _masked_fill(call: Call, x: Array, mask: Array, value: Any) -> Array:
    return _where(call, mask, value, x)


@rule("_is_all_true")
def _all_true(call: Call, condition: Array) -> Array:
    call.program.require(condition.shape, condition.at)
    return filled((), True, "bool")


@rule("binary_cross_entropy")
def _binary_cross_entropy(call: Call, x: Array, target: Array, *_: Any) -> Any:
    for array in (x, target):
        call.program.require(array.shape, functools.partial(_is_probability, array))
    return call.decompose()


def _is_probability(array: Array, place: Place) -> Expression:
    return (array.at(place) >= 0) & (array.at(place) <= 1)
