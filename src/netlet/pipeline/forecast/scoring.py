"""The backtests' scores beside the seasonal naive forecast's, and what they say of the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netlet.evaluation.results import Metrics, Scores
from netlet.findings import Finding, counted
from netlet.model.forecast import seasonal_naive
from netlet.pipeline.forecast.backtest import Trials
from netlet.series.panel import Panel, ratio
from netlet.terms import option

NAIVE = "seasonal naive"
SHORT_SERIES = 8  # values


@dataclass(frozen=True)
class Scored:
    """Trials with their final answers."""

    trials: Trials
    answers: np.ndarray  # (3, rows): forecasts, lower and upper bounds
    period: int  # of the seasonal naive forecast

    @cached_property
    def naive(self) -> np.ndarray:
        """With the season that all of the history shows, which an early backtest may not yet have found."""
        return seasonal_naive(self.trials.panel, self.trials.origins, self.trials.targets, self.period)

    @cached_property
    def units(self) -> np.ndarray:
        """For each row, its series' mean change over one season, by which MASE scales errors."""
        panel = self.trials.panel
        changes = np.abs(panel.values - panel.shifted(panel.values, self.period))
        return panel.series_means(changes, np.arange(len(changes)))[self.trials.targets]

    @property
    def inside(self) -> np.ndarray:
        """1 or 0, or NaN for a row without an interval."""
        (_, lower, upper), truth = self.answers, self.trials.truth
        return np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper))

    def scores(self, cutoffs: int) -> Scores:
        trials = self.trials
        method = (
            f"{counted(cutoffs, 'rolling backtest')}, which forecast up to "
            f"{counted(int(trials.candidates.spread.ahead.max()), 'step')} ahead from "
            f"{counted(len(np.unique(trials.origins)), 'origin')}"
        )
        own = self._metrics(self.answers[0])
        if not np.isnan(self.inside).all():
            own["coverage"] = float(np.nanmean(self.inside))
        return Scores(own, {}, len(trials.targets), method, {NAIVE: self._metrics(self.naive)})

    def by_step(self) -> dict[str, list[float]]:
        """For each step ahead that was tested: the errors of the model and of the baseline."""
        steps, places = np.unique(self.trials.candidates.spread.ahead, return_inverse=True)
        both = {"mae": self.answers[0], "naive_mae": self.naive}
        values = {name: np.abs(each - self.trials.truth) for name, each in both.items()}
        means = {name: (np.bincount(places, each) / np.bincount(places)).tolist() for name, each in values.items()}
        return {"step": steps.tolist(), **means}

    def _metrics(self, predicted: np.ndarray) -> Metrics:
        errors, units = np.abs(predicted - self.trials.truth), self.units
        metrics = {"mae": float(errors.mean()), "rmse": float(np.sqrt(np.square(errors).mean()))}
        if (varying := units > 0).any():  # each series counts once
            places = np.unique(self.trials.panel.series[self.trials.targets[varying]], return_inverse=True)[1]
            scaled = ratio(errors, units)[varying]
            metrics["mase"] = float(np.mean(np.bincount(places, scaled) / np.bincount(places)))
        return metrics


def findings(panel: Panel, scores: Scores, tested: int, horizon: int, target: str) -> list[Finding]:
    """`tested` is the farthest step ahead that a backtest reached."""
    found, key = [], "mase" if "mase" in scores.metrics else "mae"
    if scores.metrics[key] > scores.baselines[NAIVE][key] * 1.02:
        found.append(
            Finding("baseline", [], "In the backtests, the seasonal naive forecast did better than the model.")
        )
    if tested < horizon:
        text = (
            f"The history is too short to test more than {counted(tested, 'step')} ahead. Later forecasts and their "
            f"intervals are extrapolated; a lower {option('horizon')} avoids that."
        )
        found.append(Finding("horizon", [], text))
    series = panel.series[panel.observed]
    counts, zeros = np.bincount(series), np.bincount(series, panel.values[panel.observed] == 0)
    if short := int((counts < SHORT_SERIES).sum()):
        text = (
            f"{short:,} of {len(counts):,} series had under {SHORT_SERIES} values, which give little more than a level."
        )
        found.append(Finding("short", [], text))
    if sparse := int(((zeros > counts / 2) & (zeros < counts)).sum()):
        text = (
            f"{sparse:,} of {len(counts):,} series had mostly zeros. A prediction is the median of its step, so there "
            "it is often 0, and a sum of them is too low. `upper` shows what a step may reach."
        )
        found.append(Finding("intermittent", [target], text))
    return found
