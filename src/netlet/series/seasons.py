"""Finding the seasons, and a classical decomposition by them that never looks past the origin of a forecast."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from netlet.sampling import subsample
from netlet.series.panel import Panel, Windows, filled, ratio

MOST_SEASONS = 3
CYCLES = (2, 4, 8, 16)
STRENGTHS = (0.25, 0.5, 0.75, 1.0)
PRIOR_CYCLES = 2  # of a series' own, which count as much as all series together
SAMPLE = 10_000  # cells by which a season is judged
# The share of the changes that a season must explain. One that the calendar does not suggest was picked among many.
LEAST_GAIN, LEAST_UNNAMED_GAIN = 0.015, 0.1
FAINT_EVIDENCE = 4.0  # standard errors
_MOST_SEARCHED = 200_000  # cells


@dataclass(frozen=True)
class Season:
    name: str  # "day", "week", "year", or "" if it is not the calendar's
    period: float  # in steps
    cycles: int = 2  # that are averaged
    smoothing: int = 1  # neighbouring steps that are averaged
    strength: float = 1.0  # the share of the average pattern that recurs, over all series

    @property
    def width(self) -> int:
        return round(self.period)

    @property
    def lag(self) -> int:
        """Changes over this many steps show the pattern."""
        return max(round(self.period / 3), 1)

    @property
    def description(self) -> str:
        return f"the {self.name} ({self.width:,} steps)" if self.name else f"a cycle of {self.width:,} steps"


class Pattern:
    """One season's deviations from a centred moving average."""

    def __init__(self, panel: Panel, values: np.ndarray, season: Season) -> None:
        self.panel, self.season, self.means = panel, season, Windows(values, panel.starts)
        self.values = values
        cells, ends = np.arange(len(values)), panel.edges[1:][panel.series] - 1
        reach = np.maximum(cells + season.width // 2, panel.starts + season.width - 1)
        self.deviations = values - self.means.mean(np.minimum(reach, ends), season.width)
        if season.smoothing > 1:
            around = np.minimum(cells + season.smoothing // 2, ends)
            self.deviations = Windows(self.deviations, panel.starts).mean(around, season.smoothing)

    def lags(self, origins: np.ndarray, targets: np.ndarray) -> Iterator[np.ndarray]:
        """The deviations at the same point of the cycle as each target, as known at its origin, latest first."""
        season, starts = self.season, self.panel.starts[origins]
        first = self.cycles_back(origins, targets)
        floors = np.where(self.is_known(origins), starts, origins + 1)
        for cycle in range(season.cycles):
            cells = targets - ((first + cycle) * season.period).round().astype(np.int64)
            inside = cells >= floors
            values = np.where(inside, self.deviations[np.maximum(cells, starts)], np.nan)
            if cycle < 2:
                late = np.flatnonzero(inside & (cells + season.smoothing // 2 + season.width // 2 > origins))
                values[late] = self._provisional(origins[late], cells[late])
            yield values

    def cycles_back(self, origins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.maximum(np.ceil((targets - origins) / self.season.period), 1)

    def is_known(self, origins: np.ndarray) -> np.ndarray:
        """Whether a whole cycle has passed."""
        return origins - self.panel.starts[origins] >= self.season.width - 1

    @cached_property
    def parts(self) -> np.ndarray:
        """The average pattern at every cell, from the cycles before it."""
        season, panel = self.season, self.panel
        lags = (round(cycle * season.period) for cycle in range(1, season.cycles + 1))
        parts = trimmed_mean(panel.shifted(self.deviations, lag) for lag in lags)
        completing = (panel.edges[:-1] + season.width - 1)[np.diff(panel.edges) >= season.width]
        parts[completing] = self._provisional(completing, completing)
        return parts

    @cached_property
    def strengths(self) -> np.ndarray:
        """For every cell, how much of the pattern has recurred in its own series so far, drawn toward all series'."""
        season, panel, cells = self.season, self.panel, np.arange(len(self.values))
        changes, expected = (each - panel.shifted(each, season.lag) for each in (self.values, self.parts))
        products = Windows(changes * expected, panel.starts).mean(cells)
        squares = Windows(np.where(np.isnan(changes), np.nan, expected**2), panel.starts).mean(cells)
        own = ratio(products, squares * (squares > 1e-14), season.strength).clip(0, 1)
        cycles = np.maximum((cells - panel.starts - season.lag) / season.width - 1, 0)
        return (cycles * own + PRIOR_CYCLES * season.strength) / (cycles + PRIOR_CYCLES)

    def rest(self) -> np.ndarray:
        """The values without the season. The first cycle stays as it is."""
        return self.values - self.strengths * filled(self.parts)

    def _provisional(self, origins: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Where the centred average would pass the origin, the last cycle's is extended along its slope."""
        width, smoothing = self.season.width, self.season.smoothing
        back = np.minimum(origins - self.panel.starts[origins] - width + 1, width)
        latest = self.means.mean(origins, width)
        slope = filled((latest - self.means.mean(origins - back, width)) / width)
        own = self.means.mean(np.minimum(cells + smoothing // 2, origins), smoothing)
        return own - latest - slope * (cells + width // 2 - origins)


def trimmed_mean(rows: Iterable[np.ndarray]) -> np.ndarray:
    """Skipping NaN, and from four values on also the largest and the smallest."""
    rows = iter(rows)
    low = next(rows)
    high, total, count = low, filled(low), (~np.isnan(low)).astype(np.int16)
    for values in rows:
        there = ~np.isnan(values)
        np.add(total, values, out=total, where=there)
        low, high, count = np.fmin(low, values), np.fmax(high, values), count + there
    return np.where(count >= 4, ratio(total - low - high, count - 2), ratio(total, count, np.nan))


def find_seasons(panel: Panel, values: np.ndarray) -> list[Season]:
    """Each season is judged on what the ones before it leave.

    A cycle of the calendar that does not show is kept with a strength of 0, since single series may still have it.
    """
    seasons, longest = [], (panel.lasts - panel.edges[:-1]).max() + 1
    for name, period in panel.clock.periods.items():
        if longest > period:
            seasons.append(_judged(panel, values, Season(name, period), LEAST_GAIN)[1])
            values = Pattern(panel, values, seasons[-1]).rest()
    for _ in range(2 if panel.clock.unit == "number" else not found(seasons) and len(seasons) < MOST_SEASONS):
        periods = _likely_periods(panel, values)
        judged = [_judged(panel, values, Season("", period), LEAST_UNNAMED_GAIN) for period in periods]
        if (best := max((gain for gain, _ in judged), default=0)) <= LEAST_UNNAMED_GAIN:
            break
        seasons.append(
            next(season for gain, season in judged if gain > max(0.85 * best, LEAST_UNNAMED_GAIN))
        )  # rather than a multiple of it
        values = Pattern(panel, values, seasons[-1]).rest()
    return seasons


def found(seasons: list[Season]) -> list[Season]:
    return [season for season in seasons if season.strength]


def main_period(seasons: list[Season]) -> int:
    """The season that a seasonal naive forecast repeats: the longest, but the year only if it is the only one."""
    seasons = found(seasons)
    return max((season.width for season in seasons if season.name != "year" or len(seasons) == 1), default=1)


def _judged(panel: Panel, values: np.ndarray, season: Season, least: float) -> tuple[float, Season]:
    """The best way to average a season, and the share of the changes within a cycle that it surely explains."""
    season = replace(season, cycles=8, smoothing=season.width // 100 * 2 + 1, strength=0.0)
    lag, observed = season.lag, panel.observed
    cells = subsample(observed[observed - panel.starts[observed] >= season.width + lag], SAMPLE)
    cells = cells[~np.isnan(values[cells - lag])]
    if len(cells) < 3:
        return 0.0, season

    def without_drift(changes: np.ndarray) -> np.ndarray:
        return changes - filled(panel.series_means(changes, cells))

    changes = without_drift(values[cells] - values[cells - lag])
    sizes = panel.series_means(np.abs(changes), cells)
    weights, best = ratio(np.ones(len(cells)), sizes * (sizes > 1e-9)), (least, season)
    for smoothing in sorted({1, season.width // 100 * 2 + 1, season.width // 30 * 2 + 1}):
        pattern = Pattern(panel, values, replace(season, smoothing=smoothing, cycles=max(CYCLES)))
        now, before = (list(pattern.lags(each, each)) for each in (cells, cells - lag))
        patterns = {n: without_drift(filled(trimmed_mean(now[:n]) - trimmed_mean(before[:n]))) for n in CYCLES}
        for cycles, strength in product(CYCLES, STRENGTHS):
            gains = (np.abs(changes) - np.abs(changes - strength * patterns[cycles])) * weights
            doubt = 2 * gains.std() / np.sqrt(max(len(cells) / smoothing, 1))
            if (gain := float(gains.mean() - doubt)) > best[0]:
                best = gain, replace(season, cycles=cycles, smoothing=smoothing, strength=strength)
        if smoothing == season.smoothing and not best[1].strength and season.name:
            best = least, replace(season, strength=_faint_strength(changes * weights, patterns[8] * weights, lag))
    return best


def _faint_strength(changes: np.ndarray, pattern: np.ndarray, lag: int) -> float:
    """For a pattern that explains little, as in small counts, but that many rows confirm."""
    products = changes * pattern
    is_sure = products.mean() > FAINT_EVIDENCE * products.std() / np.sqrt(len(products) / lag)
    return min(float(products.sum() / np.square(pattern).sum()), 1.0) if is_sure else 0.0


def _likely_periods(panel: Panel, values: np.ndarray) -> list[int]:
    """The highest peaks in the autocorrelation of the changes, over one step and over several, shortest first."""
    longest, periods = int((panel.lasts - panel.edges[:-1]).max() + 1) * 2 // 5, set()
    cells = np.arange(panel.observed[-1] + 1)[-_MOST_SEARCHED:]
    for lag in {1, max(longest // 20, 1)} if longest >= 2 else ():
        changes = (values - panel.shifted(values, lag))[cells]
        changes -= panel.series_means(changes, cells)
        changes = filled(ratio(changes, panel.series_means(np.abs(changes), cells))).clip(-5, 5)
        sums = np.fft.irfft(np.abs(np.fft.rfft(changes, 2 * len(cells))) ** 2)[: min(longest + 2, len(cells))]
        peaks = 2 + np.flatnonzero((sums[2:-1] > sums[1:-2]) & (sums[2:-1] >= sums[3:]) & (sums[2:-1] > 0.1 * sums[0]))
        peaks = peaks[sums[peaks] - np.minimum.accumulate(sums)[peaks] > 0.1 * sums[0]]
        if len(peaks):
            periods |= {peaks[sums[peaks].argmax()], peaks[sums[peaks] > 0.7 * sums[peaks].max()][0]}
    return sorted(map(int, periods))
