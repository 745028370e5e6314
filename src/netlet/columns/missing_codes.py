"""Numbers such as -9999 that stand for a missing value."""

import re

import numpy as np

_CODE = re.compile(r"-?(?:9+[6-9](?:\.9+)?|9\.99+|7{3,}|8{3,})|-(?:9|88|77|1{3,}|\d+[05]0|12[78]|3276[78])")
_FEWEST_REPEATS = 3
_FEWEST_VALUES = 4  # distinct ones, beside the codes
_FAR = 3  # times the span of the other values. A top code, as 99999 above incomes of up to 41310, is nearer.


def missing_codes(values: np.ndarray) -> tuple[float, ...]:
    """The lowest and highest values that look like codes, are repeated, and lie apart from the rest."""
    if not len(values) or not (_is_code(np.fmin.reduce(values)) or _is_code(np.fmax.reduce(values))):
        return ()
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    first, last = 0, len(levels) - 1
    while first < last and levels[first] < 0 and _is_code(levels[first]):
        first += 1
    while first < last and levels[last] > 0 and _is_code(levels[last]):
        last -= 1
    if last - first + 1 < _FEWEST_VALUES:
        return ()
    low, high = levels[first], levels[last]
    reach = _FAR * (high - low)
    far = levels < low - reach
    if low >= 0 and _stand_out(levels[:first], last - first + 1):
        far |= levels < 0
    # A high value that most rows share is the column's usual one, and the model learns it as it is.
    far |= (levels > high + reach) & (counts < counts.sum() / 2)
    return tuple(float(_written(code)) for code in levels[far]) if (counts[far] >= _FEWEST_REPEATS).any() else ()


def are_codes(values: np.ndarray, codes: tuple[float, ...]) -> np.ndarray:
    return np.isin(values, with_float32(codes))


def with_float32(codes: tuple[float, ...]) -> list[float]:
    """The codes, and what they are after they have been through float32."""
    return sorted({*codes, *np.array(codes, np.float32).tolist()})


def _stand_out(negatives: np.ndarray, others: int) -> bool:
    """Whether their sign is enough to set codes apart. Round ones may be steps of a scale, and -100 a stake lost."""
    if (negatives % 10 != 0).all():
        return len(negatives) <= 3
    return len(negatives) == 1 and negatives[0] != -100 and others > 10


def _is_code(value: float) -> bool:
    return abs(value) < 1e15 and bool(_CODE.fullmatch(_written(value)))


def _written(value: float) -> str:
    return f"{value:.7g}" if abs(value) < 1e6 else f"{value:.15g}"  # float32 adds digits to -999.9
