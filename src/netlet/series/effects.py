"""What the calendar and the columns that are known in advance add to a series: one additive model for all series.

It is taken out of the history, so that a past holiday or heat wave does not pass for a change of level.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from netlet.batches import CODES, NUMBERS
from netlet.encoders.dates import DAY
from netlet.series.clock import WEEK, YEAR
from netlet.series.holidays import Holiday, day_keys, easter
from netlet.series.panel import Panel, Windows, filled

LINGERING = 2  # steps
CHUNK = 20_000  # cells whose terms are held at once


@dataclass(frozen=True, eq=False)
class Terms:
    """The model's inputs."""

    knots: list[np.ndarray]  # of each number, between which its effect is linear
    codes: np.ndarray  # of the categories that have an effect
    holidays: list[Holiday]

    def of(self, panel: Panel, numbers: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """(cells, terms), given the `lingering` numbers of the panel."""
        columns = [np.empty((len(cells), 0), np.float32)]
        for knots, values in zip(self.knots * 2, numbers[cells].T, strict=True):
            if len(knots) > 1:
                # Past the outer knots the effect goes on for one more stretch.
                low, high = np.r_[-1, np.zeros(len(knots) - 2)], np.r_[np.ones(len(knots) - 2), 2]
                ramps = ((filled(values, np.median(knots))[:, None] - knots[:-1]) / np.diff(knots)).clip(low, high)
                columns += [ramps, ramps.sum(1, keepdims=True)]
        if len(self.codes):
            columns.append((panel.known[CODES][cells][:, :, None] == self.codes).any(1))
        steps, places = np.unique(panel.steps[cells], return_inverse=True)
        return np.hstack([*columns, self._of_calendar(panel, steps)[places]], dtype=np.float32)

    def _of_calendar(self, panel: Panel, steps: np.ndarray) -> np.ndarray:
        columns, clock = [np.empty((len(steps), 0))], panel.clock
        if self.holidays:
            days = (clock.moments(steps) // DAY).astype(int)
            keys, on_weekend = day_keys(days), (days + 3) % 7 >= 5
            flags = [keys[each.rule] == each.key for each in self.holidays]
            columns += [5.0 * flag for flag in flags]  # large, since they have proved themselves and need no shrinking
            columns += [2.0 * flag * on_weekend for flag in flags]
        if WEEK <= clock.seconds < YEAR / 2:
            starts = (clock.moments(steps) // DAY).astype(int).astype("M8[D]")
            if clock.unit == "month":
                months = starts.astype("M8[M]")
                starts, ends = months.astype("M8[D]"), (months + int(clock.size)).astype("M8[D]")
                columns += [np.busday_count(starts, ends) - (ends - starts).astype(int) * 5 / 7]
            else:  # a week may be named by its first day or by its last
                ends = starts + int(clock.size // DAY)
            sunday = easter(starts.astype("M8[Y]").astype(int) + 1970).astype("M8[D]")
            shifts = (0,) if clock.unit == "month" else (-7, 0, 7)
            columns += [(starts <= sunday + shift) & (sunday + shift < ends) for shift in shifts]
        return np.column_stack(columns)


@dataclass(frozen=True, eq=False)
class Effects:
    terms: Terms
    coefficients: np.ndarray
    mean: float  # in training

    def of(self, panel: Panel) -> np.ndarray:
        """Each cell's effect, in the `effect_units` of its series."""
        if not self.coefficients.any():
            return np.zeros(len(panel.values))
        numbers, chunks = (
            lingering(panel, known_numbers(panel)),
            np.array_split(np.arange(len(panel.values)), len(panel.values) // CHUNK + 1),
        )
        return (
            np.concatenate([self.terms.of(panel, numbers, cells) @ self.coefficients for cells in chunks]) - self.mean
        )

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        terms = state["terms"]
        knots = [np.array(each, float) for each in terms["knots"]]
        holidays = [Holiday(**each) for each in terms["holidays"]]
        return cls(Terms(knots, terms["codes"], holidays), state["coefficients"], state["mean"])

    def state(self) -> dict[str, Any]:
        terms = {"knots": [each.tolist() for each in self.terms.knots], "codes": self.terms.codes}
        terms["holidays"] = list(map(vars, self.terms.holidays))
        return {"terms": terms, "coefficients": self.coefficients, "mean": self.mean}


def known_numbers(panel: Panel) -> np.ndarray:
    """The numbers that are known in advance, with a blank taken as the mean of its series so far."""
    numbers = panel.known[NUMBERS].copy()
    for values in numbers.T:
        blanks = np.flatnonzero(np.isnan(values))
        values[blanks] = Windows(values, panel.starts).mean(blanks)
    return numbers


def lingering(panel: Panel, numbers: np.ndarray) -> np.ndarray:
    """The numbers, and then the mean of each over the steps just before, since heat or an offer may linger."""
    before = np.maximum(np.arange(len(numbers)) - 1, panel.starts)
    means = (Windows(values, panel.starts).mean(before, LINGERING) for values in numbers.T)
    return np.column_stack([numbers, *(each.astype(np.float32) for each in means)])


def effect_units(panel: Panel, values: np.ndarray, width: int, proportional: bool) -> np.ndarray:
    """For each cell, the level of its series so far, or else how much it has varied."""
    cells = np.arange(len(values))
    levels = Windows(values, panel.starts).mean(cells, width)
    if proportional:
        return filled(np.abs(levels))
    return filled(Windows(np.abs(values - levels), panel.starts).mean(cells))
