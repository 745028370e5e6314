"""A date becomes a trend and the day of the month as numbers, and the month, weekday and hour as categories."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from netlet.columns.categories import MISSING
from netlet.encoders.base import CodeFeature, Encoded, Encoder, NumberFeature
from netlet.encoders.numbers import finite_input
from netlet.onnx_graph import Graph

DAY = 86_400
TREND = "days since 1970"
_ERA_DAYS = 146_097  # in 400 years, after which the calendar repeats


def _month_and_day(seconds: Any) -> tuple[Any, Any]:
    """Both from 0. Years run from March here, so that leap days come last (Hinnant's `civil_from_days`)."""
    day = (seconds // DAY + 719_468) % _ERA_DAYS
    year = (day - day // 1460 + day // 36_524 - day // (_ERA_DAYS - 1)) // 365
    day = day - (365 * year + year // 4 - year // 100)
    month = (5 * day + 2) // 153
    return (month + 2) % 12, day - (153 * month + 2) // 5


# From whole seconds since 1970, by arithmetic alone, so that they serve arrays and ONNX's nodes alike.
PARTS: dict[str, Callable[[Any], Any]] = {
    TREND: lambda seconds: seconds / DAY,
    "day of month": lambda seconds: _month_and_day(seconds)[1] + 1,
    "month": lambda seconds: _month_and_day(seconds)[0],
    "weekday": lambda seconds: (seconds // DAY + 3) % 7,
    "hour": lambda seconds: seconds % DAY // 3600,
}
CYCLES = {"month": range(1, 13), "weekday": range(1, 8), "hour": range(24)}  # their levels; Monday is 1


class DateEncoder(Encoder):
    kind = "date"

    @classmethod
    def fit(cls, column: str, values: np.ndarray) -> Self:
        numbers, codes, blank = [], [], np.isnan(values)
        for part in PARTS:
            taken = _part(part, values, np.nan)
            varies = not blank.all() and np.ptp(taken[~blank]) > 0
            if part in CYCLES and varies:
                codes.append(CodeFeature(column, part, bool(blank.any()), list(map(str, CYCLES[part]))))
            elif varies or part == TREND:
                numbers.append(NumberFeature.fit(column, part, taken))
        return cls(column, numbers=numbers, codes=codes)

    def transform(self, values: np.ndarray) -> Encoded:
        numbers = (_part(feature.part, values, np.nan) for feature in self.numbers)
        return Encoded(numbers, (_part(feature.part, values, MISSING) for feature in self.codes))

    def export(self, graph: Graph) -> Encoded:
        values = finite_input(graph, self.column)
        seconds = values.apply("Sign") * values.apply("Abs").apply("Floor")
        codes = [values.where_known(PARTS[feature.part](seconds), MISSING) for feature in self.codes]
        return Encoded([PARTS[feature.part](seconds) for feature in self.numbers], codes)


def _part(part: str, seconds: np.ndarray, blank: float) -> np.ndarray:
    unknown = np.isnan(seconds)
    return np.where(unknown, blank, PARTS[part](np.where(unknown, 0, seconds).astype(np.int64)))
