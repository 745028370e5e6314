"""Days that stand out every year, or every month. They are found in the history, so no country's list is needed."""

from calendar import day_name, month_name
from dataclasses import dataclass

import numpy as np
import polars as pl

from netlet.encoders.dates import DAY
from netlet.sampling import subsample
from netlet.series.panel import Panel, filled, ratio

LEAST_EVIDENCE = 4.0  # in standard errors; about a thousand days are tried
MOST_HOLIDAYS = 40
SAMPLE = 300_000  # cells
_NONE = -1_000
_AROUND_EASTER = {-2: "Good Friday", -1: "Easter Eve", 0: "Easter Sunday", 1: "Easter Monday"}
_ORDINALS = ("first", "second", "third", "fourth", "fifth")


@dataclass(frozen=True)
class Holiday:
    rule: str  # one of those in `day_keys`
    key: int

    @property
    def name(self) -> str:
        month, rest = divmod(self.key, 100)
        if self.rule == "easter":
            return _AROUND_EASTER.get(self.key, f"{abs(self.key)} days {'after' if self.key > 0 else 'before'} Easter")
        if self.rule == "monthly":
            return f"day {self.key} of each month" if self.key else "the last day of each month"
        if self.rule == "date":
            return f"{rest} {month_name[month]}"
        which = "last" if self.rule == "last" else _ORDINALS[rest // 10]
        return f"the {which} {day_name[rest % 10]} of {month_name[month]}"


def day_keys(days: np.ndarray) -> dict[str, np.ndarray]:
    """For days since 1970, what each is by each rule."""
    months = days.astype("M8[D]").astype("M8[M]")
    day, left = days - months.astype("M8[D]").astype(int), (months + 1).astype("M8[D]").astype(int) - days - 1
    month, weekday = (months.astype(int) % 12 + 1) * 100, (days + 3) % 7
    from_easter = days - easter(months.astype(int) // 12 + 1970)
    return {
        "date": month + day + 1,
        "weekday": month + day // 7 * 10 + weekday,
        "last": np.where(left < 7, month + weekday, _NONE),
        "easter": np.where(
            (from_easter >= -48) & (from_easter <= 60), from_easter, _NONE
        ),  # Carnival to Corpus Christi
        "monthly": np.where(left == 0, 0, day + 1),
    }


def easter(years: np.ndarray) -> np.ndarray:
    """Western Easter Sunday as days since 1970: the Sunday after the Gregorian calendar's Paschal full moon."""
    golden, century = years % 19, years // 100
    moon = (century - century // 4 - (8 * century + 13) // 25 + 19 * golden + 15) % 30
    moon = moon - ((moon == 29) | ((moon == 28) & (golden > 10)))
    full = ((years - 1970) * 12 + 2).astype("M8[M]").astype("M8[D]").astype(int) + 20 + moon
    return full + 7 - (full + 4) % 7


def find_holidays(panel: Panel, values: np.ndarray) -> list[Holiday]:
    """Days that differ, the same way each time, from the same weekday in the weeks around them."""
    if panel.clock.seconds > DAY:
        return []
    week, cells = round(panel.clock.periods.get("week", 1)), subsample(panel.observed, SAMPLE)
    around = pl.DataFrame([panel.at(values, cells + weeks * week, cells) for weeks in (-3, -2, -1, 1, 2, 3)])
    usual = around.fill_nan(None).select(pl.concat_list(pl.all()).list.median()).to_series().to_numpy()
    surprises = values[cells] - usual
    surprises = filled(ratio(surprises, panel.series_means(np.abs(surprises), cells)))
    days, places = np.unique((panel.clock.moments(panel.steps[cells]) // DAY).astype(int), return_inverse=True)
    daily = np.bincount(places, surprises) / np.bincount(places)
    noise = max(1.48 * np.median(np.abs(daily)), np.abs(daily).mean(), 1e-6)
    keys, surprise = day_keys(days), pl.col("surprise")
    # The middle value, or of two middle values the one nearer to zero.
    sure = surprise.quantile(0.5, "lower").clip(lower_bound=0) - surprise.quantile(0.5, "higher").clip(upper_bound=0)
    agreement = surprise.sign().mean().abs()
    candidates = [
        (evidence / noise, Holiday(rule, key))
        for rule, own in keys.items()
        for key, evidence in pl.DataFrame({"key": own, "surprise": daily})
        .group_by("key", maintain_order=True)
        .agg(sure * agreement * (pl.len() - 1).sqrt())
        .iter_rows()
        if key != _NONE and evidence > LEAST_EVIDENCE * noise
    ]
    holidays, taken = list[Holiday](), np.zeros(len(days), bool)
    for _, holiday in sorted(candidates, key=lambda each: -each[0]):
        own = keys[holiday.rule] == holiday.key
        if taken[own].mean() < 0.4 and len(holidays) < MOST_HOLIDAYS:
            holidays.append(holiday)
            taken |= own
    return holidays
