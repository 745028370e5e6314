"""A forecast's intervals, from the backtests' errors at each step ahead (split conformal prediction).

Errors are measured in units of their series' recent changes, so that one set of quantiles serves all series.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from netlet.series.panel import ratio

COVERAGE = 0.9
MOST_BANDS, BAND_ROWS = 12, 40
FADING = 0.7  # for each value of a series, of the weight of other series in the size of its errors
DOUBT = 2.0  # quantiles from n independent forecasts are widened by DOUBT / n
SYMMETRY = 60  # independent forecasts, at which a skew in the errors is half believed


@dataclass(frozen=True)
class Spread:
    """What the size of each forecast's error depends on."""

    ahead: np.ndarray  # steps past the last value
    counts: np.ndarray  # of values in the series
    sizes: np.ndarray  # (variants, rows): the series' recent changes, as they would be at the forecast's level

    def __getitem__(self, rows: np.ndarray) -> "Spread":
        return Spread(self.ahead[rows], self.counts[rows], self.sizes[:, rows])


@dataclass(frozen=True)
class StepIntervals:
    shares: np.ndarray  # of each variant's size
    relative: float  # the usual size as a share of the forecast, for a series that is too short to show its own
    steps: np.ndarray  # ahead, at which the reaches were measured
    reaches: np.ndarray  # (2, steps) below and above the forecast

    @classmethod
    def measure(cls, truth: np.ndarray, predicted: np.ndarray, spread: Spread, independent: float) -> Self:
        """With the mix of sizes that gives the best interval score (Gneiting and Raftery, 2007)."""
        even, units = np.full(len(spread.sizes), 1 / len(spread.sizes)), spread.sizes.mean(0)

        def score(intervals: StepIntervals) -> float:
            lower, upper = intervals.bounds(predicted, spread)
            misses = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
            return ratio(upper - lower + misses * 2 / (1 - COVERAGE), units).clip(max=100).sum()

        mixes = [even, *np.eye(len(even))]
        return min((cls._measure(each, truth, predicted, spread, independent) for each in mixes), key=score)

    @classmethod
    def _measure(
        cls, shares: np.ndarray, truth: np.ndarray, predicted: np.ndarray, spread: Spread, independent: float
    ) -> Self:
        from scipy.optimize import isotonic_regression

        sizes = shares @ spread.sizes
        varying = (sizes > 0) & (predicted != 0)
        relative = float(np.median(sizes[varying] / np.abs(predicted[varying]))) if varying.any() else 0.1
        unmeasured = cls(shares, min(relative, 1), np.ones(1), np.full((2, 1), 3.0))
        sizes = unmeasured._sizes(predicted, spread)
        errors, ahead = (truth - predicted)[sizes > 0] / sizes[sizes > 0], spread.ahead[sizes > 0]
        if len(errors) < 3:
            return unmeasured
        count = int(np.clip(len(errors) // BAND_ROWS, 1, MOST_BANDS))
        # The bands are narrower near the origin, where errors grow fastest.
        ends = np.quantile(ahead, np.linspace(0, 1, count + 1)[1:] ** (1.5 if len(errors) > 2_000 else 1))
        numbers = np.searchsorted(ends, ahead)
        bands = [numbers == number for number in np.unique(numbers)]
        tail, belief = (1 - COVERAGE) / 2, independent / (independent + SYMMETRY)
        skewed = np.transpose([np.quantile(errors[band], [tail, 1 - tail]) * [-1, 1] for band in bands])
        even = np.array([np.quantile(np.abs(errors[band]), COVERAGE) for band in bands])
        reaches = (belief * skewed.clip(0) + (1 - belief) * even) * (1 + DOUBT / max(independent, 1))
        rising = [isotonic_regression(each, weights=np.sum(bands, 1)).x for each in reaches]
        return cls(shares, unmeasured.relative, np.array([ahead[band].mean() for band in bands]), np.array(rising))

    def bounds(self, predicted: np.ndarray, spread: Spread) -> tuple[np.ndarray, np.ndarray]:
        """Past the measured steps, they widen a little faster than for a random walk."""
        sizes = self._sizes(predicted, spread) * np.maximum(spread.ahead / self.steps[-1], 1) ** 0.6
        below, above = (np.interp(spread.ahead, self.steps, each) * sizes for each in self.reaches)
        return predicted - below, predicted + above

    def _sizes(self, predicted: np.ndarray, spread: Spread) -> np.ndarray:
        borrowed = np.where(spread.counts < 20, FADING ** (spread.counts - 1.0), 0)
        return (1 - borrowed) * (self.shares @ spread.sizes) + borrowed * self.relative * np.abs(predicted)
