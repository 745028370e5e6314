"""The two instructions of AVX-512 for bfloat16. A pair of such numbers is held as one int32."""

from netlet.engine.codegen.assembly import Function, Value, type_name

_LANES = 16


def pair(function: Function, first: Value, second: Value) -> Value:
    """Round both to the nearest bfloat16, and put each lane's two side by side."""
    wide = [function.widen(value, _LANES) for value in (second, first)]
    call = function.call(type_name("bfloat16", 2 * _LANES), "llvm.x86.avx512bf16.cvtne2ps2bf16.512", *wide)
    halves = function.reinterpret(function.pure("bfloat16", 2 * _LANES, call, *wide), "int16", 2 * _LANES)
    pairs = function.shuffle(halves, halves, [lane + start for lane in range(_LANES) for start in (0, _LANES)])
    return _narrowed(function, function.reinterpret(pairs, "int32", _LANES), max(first.width, second.width))


def add_products(function: Function, total: Value, left: Value, right: Value) -> Value:
    """`total` plus the product of the pairs' first numbers, plus that of their second."""
    factors = [function.reinterpret(function.widen(x, _LANES), "bfloat16", 2 * _LANES) for x in (left, right)]
    operands = [function.widen(total, _LANES), *factors]
    call = function.call(operands[0].type, "llvm.x86.avx512bf16.dpbf16ps.512", *operands)
    return _narrowed(function, function.pure("float32", _LANES, call, *operands), total.width)


def _narrowed(function: Function, value: Value, width: int) -> Value:
    return value if width == _LANES else function.shuffle(value, value, [0])
