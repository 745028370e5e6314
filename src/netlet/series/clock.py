"""The step between a series' times, by which they are numbered. A moment is a plain number, or seconds since 1970."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from netlet.encoders.dates import DAY
from netlet.findings import counted

HOUR, WEEK, YEAR = 3_600, 7 * DAY, 365.2425 * DAY
FIRST_WEEKDAY, LAST_WEEKDAY = 0, 32  # as a day of the month
_MONDAY = -3 * DAY
_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": 60, "second": 1}
_ROUND_STEPS = np.r_[
    np.outer([1, 60], [1, 2, 5, 10, 15, 20, 30]).ravel(), HOUR * np.array([1, 2, 3, 4, 6, 12, 24, 168])
]
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MOST = 0.8  # of the gaps or times, for a pattern to count as the rule


@dataclass(frozen=True)
class Clock:
    unit: Literal["number", "second", "month"]
    size: float  # of a step
    phase: float  # where step 0 lies
    day: int = 1  # of the month; 31 is its last
    slots: list[int] = field(default_factory=list)  # the steps of a week that count, unless all do

    @property
    def seconds(self) -> float:
        """About how long a step is. It is infinite for plain numbers, which have no calendar."""
        return {"number": np.inf, "second": self.size, "month": self.size * YEAR / 12}[self.unit]

    @property
    def name(self) -> str:
        if self.unit == "number":
            return f"{self.size:g}"
        if self.unit == "month":
            return {3: "1 quarter", 12: "1 year"}.get(int(self.size), counted(int(self.size), "month"))
        whole = (counted(int(self.size // size), unit) for unit, size in _UNITS.items() if self.size % size == 0)
        name = next(whole, f"{self.size:g} seconds")
        days = self._weekdays
        if len(days) < 7:
            is_run = len(days) > 2 and days[-1] - days[0] == len(days) - 1
            names = [_WEEKDAYS[day] for day in days]
            name += f", {names[0]} to {names[-1]}" if is_run else f", on {', '.join(names)}"
        if self.slots and len(self.slots) < len(days) * DAY / self.size:
            name += f", {len(self.slots) // len(days)} times a day"
        return name

    @property
    def periods(self) -> dict[str, float]:
        """The steps in each of the calendar's cycles that has several."""
        week = len(self.slots) or WEEK / self.seconds
        periods = {"day": week / len(self._weekdays), "week": week, "year": week * YEAR / WEEK}
        return {name: round(steps, 4) for name, steps in periods.items() if steps > 1.9}

    def steps(self, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The number of the step nearest to each moment, and whether that step counts."""
        scale = _months(moments) if self.unit == "month" else moments
        steps = np.floor((scale - self.phase) / self.size + 0.5).clip(-(2**53), 2**53).astype(np.int64)
        if not self.slots:
            return steps, np.ones(len(steps), bool)
        weeks, slots = np.divmod(steps, round(WEEK / self.size))
        return weeks * len(self.slots) + np.searchsorted(self.slots, slots), np.isin(slots, self.slots)

    def moments(self, steps: np.ndarray) -> np.ndarray:
        if self.slots:
            weeks, places = np.divmod(steps, len(self.slots))
            steps = weeks * round(WEEK / self.size) + np.array(self.slots)[places]
        scale = steps * self.size + self.phase
        return _in_month(scale, self.day) if self.unit == "month" else scale

    @property
    def _weekdays(self) -> list[int]:
        return sorted({int(slot * self.size // DAY) for slot in self.slots}) or list(range(7))


def find_clock(moments: np.ndarray, series: np.ndarray, dated: bool) -> Clock | None:
    """The clock of rows that are sorted by series and moment, or None if they are not evenly spaced."""
    gaps = np.diff(moments).round(6)
    follows = (np.diff(series) == 0) & (gaps > 0)
    if not follows.any():
        return None
    gaps, distinct = gaps[follows], np.unique(moments)
    if dated and np.quantile(gaps, 0.2) >= 26 * DAY and not _mostly_multiples(gaps, _commonest(gaps), WEEK):
        months = np.diff(_months(moments))[follows]
        size = _even_size(months[months > 0])
        return _monthly(distinct, size) if size and np.mean(months > 0) > _MOST else None
    if not (size := _even_size(gaps) or _rough_size(gaps, dated)):
        return None
    start = _MONDAY if dated else 0
    phases = ((distinct - start) % size).round(6) % size
    usual = _commonest(phases)
    if np.mean(phases == usual) < 0.2:  # they scatter around the step
        usual = round(np.angle(np.exp(2j * np.pi * phases / size).mean()) / (2 * np.pi) % 1 * size, 0 if dated else 6)
    clock = Clock("second" if dated else "number", size, start + usual)
    return replace(clock, slots=_slots(clock, distinct)) if dated and DAY % size == 0 and size >= 60 else clock


def _commonest(values: np.ndarray) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


def _mostly_multiples(gaps: np.ndarray, size: float, whole: float = 0) -> bool:
    """With `whole`, the size must itself be a multiple of that."""
    exact = np.abs(gaps / size - (gaps / size).round()) < 1e-6
    return bool(exact.mean() > _MOST) and not (whole and size % whole)


def _even_size(gaps: np.ndarray) -> float | None:
    if not len(gaps):
        return None
    if _mostly_multiples(gaps, usual := _commonest(gaps)):
        return usual
    divisor = float(np.gcd.reduce(np.unique(gaps).clip(max=2**53).astype(np.int64)))
    return divisor if (gaps % 1 == 0).all() and np.median(gaps) <= 5 * divisor else None


def _rough_size(gaps: np.ndarray, dated: bool) -> float | None:
    """For times that are each a little early or late."""
    middle = np.median(gaps)
    near = gaps[np.abs(gaps / middle - 1) < 0.3]
    if len(near) < 0.7 * len(gaps):
        return None
    size = float(near.mean())
    if not dated:
        return size
    nearest = float(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / size)).argmin()])
    return nearest if abs(nearest / size - 1) < 0.05 else None


def _slots(clock: Clock, moments: np.ndarray) -> list[int]:
    """The weekdays and times of day that occur, if the history is long and full enough to show that others never do."""
    a_day = round(DAY / clock.size)
    days, times = np.divmod(np.unique(clock.steps(moments)[0]), a_day)
    distinct_days, weekdays, hours = np.unique(days), np.unique(days % 7), np.unique(times)
    if len(distinct_days) < max(2 * len(weekdays), 6):
        weekdays = np.arange(7)
    if len(times) < max(3, _MOST * len(distinct_days) / 2) * len(hours):
        hours = np.arange(a_day)
    slots = (weekdays[:, None] * a_day + hours).ravel()
    return slots.tolist() if len(slots) < 7 * a_day else []


def _monthly(moments: np.ndarray, size: float) -> Clock:
    months, days = _months(moments[-60:]), moments[-60:] // DAY * DAY
    day = max([31, *range(1, 31), FIRST_WEEKDAY, LAST_WEEKDAY], key=lambda day: np.sum(_in_month(months, day) == days))
    return Clock("month", size, _commonest(months % size), day)


def _months(moments: np.ndarray) -> np.ndarray:
    return (moments // DAY).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64)


def _in_month(months: np.ndarray, day: int) -> np.ndarray:
    first, following = ((months + more).astype(np.int64).astype("M8[M]").astype("M8[D]") for more in (0, 1))
    dates = np.minimum(first + max(day - 1, 0), following - 1)
    if day in (FIRST_WEEKDAY, LAST_WEEKDAY):
        dates = np.busday_offset(dates, 0, roll="forward" if day == FIRST_WEEKDAY else "backward")
    return dates.astype(np.int64) * float(DAY)
