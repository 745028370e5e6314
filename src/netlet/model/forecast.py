"""A forecasting model: how it reads history, its networks and simpler forecasts, and how they are blended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from netlet.data.output import beside
from netlet.errors import NetletError
from netlet.findings import counted
from netlet.model.member import Member, RunOptions, weighted_outputs
from netlet.series.features import CONTEXT, SIGNALS, STEP_FEATURES, Examples, Features, Recipe
from netlet.series.intervals import Spread, StepIntervals
from netlet.series.layout import Layout, Reading
from netlet.series.panel import Panel, Windows, filled
from netlet.series.seasons import Season, found, main_period
from netlet.settings import is_whole
from netlet.terms import option

METHODS = ("network", "linear", "simple")  # of each variant; the seasonal naive forecast comes after them all
LARGEST_OUTPUT, MOST_DISSENT = 30.0, 6.0  # in units of a series' recent changes
YOUTH = 0.7  # for each value of a series, of the simple forecast's extra weight
CHUNK = 100_000  # forecasts whose inputs are held at once


@dataclass(frozen=True, eq=False)
class Variant:
    """Three ways to forecast the history at one power."""

    recipe: Recipe
    members: Sequence[Member]
    coefficients: np.ndarray  # (1 + STEP_FEATURES, signals) of the linear model

    def outputs(self, examples: Examples, options: RunOptions) -> np.ndarray:
        """(methods, rows)"""
        batch, simple = examples.batch, np.zeros(len(examples.base))
        network, shares = simple, np.ones((len(self.members), 1), np.float32)
        if self.members:
            network = weighted_outputs(self.members, shares / len(shares), batch, options)[:, 0]
        linear = (batch[SIGNALS] @ self.coefficients.T * step_factors(examples)).sum(1)
        return np.clip([network, linear, simple], -LARGEST_OUTPUT, LARGEST_OUTPUT)


def step_factors(examples: Examples) -> np.ndarray:
    """The linear model has a coefficient for each signal times each of these."""
    steps = examples.batch[CONTEXT][:, :STEP_FEATURES]
    return np.column_stack([np.ones(len(steps), np.float32), steps])


@dataclass(frozen=True)
class Candidates:
    """Every method's forecasts for some rows."""

    forecasts: np.ndarray  # (methods, rows)
    spread: Spread
    floors: np.ndarray  # 0 where a series has never been negative, and otherwise -inf

    @classmethod
    def of(
        cls, variants: Sequence[Variant], panel: Panel, origins: np.ndarray, targets: np.ndarray, options: RunOptions
    ) -> Self:
        forecasts, sizes = (
            np.empty((len(variants), len(METHODS), len(origins))),
            np.empty((len(variants), len(origins))),
        )
        for place, variant in enumerate(variants):
            features = Features(variant.recipe, panel)
            for rows in (slice(start, start + CHUNK) for start in range(0, len(origins), CHUNK)):
                examples = features.of(origins[rows], targets[rows])
                outputs = variant.outputs(examples, options)
                forecasts[place, :, rows] = features.unscaled(examples, outputs, origins[rows])
                low, high = features.unscaled(examples, outputs.mean(0) + np.array([[-1], [1]]), origins[rows])
                sizes[place, rows] = (high - low) / 2
        negative = Windows(np.where(panel.values < 0, 1.0, 0), panel.starts).mean(origins) > 0
        floors = np.where(negative | (not variants[0].recipe.proportional), -np.inf, 0)
        naive = seasonal_naive(panel, origins, targets, main_period(variants[0].recipe.seasons))
        seen = np.searchsorted(panel.observed, origins, "right") - np.searchsorted(
            panel.observed, panel.starts[origins]
        )
        return cls(
            np.maximum([*forecasts.reshape(len(variants) * len(METHODS), -1), naive], floors),
            Spread(targets - origins, seen, sizes),
            floors,
        )

    def blended(self, weights: np.ndarray) -> np.ndarray:
        """No method counts as far from the others, and a series of very few values leans on the simple forecast."""
        middle, limit = np.median(self.forecasts, 0), MOST_DISSENT * self.spread.sizes.mean(0)
        offsets, youth = (
            np.clip(self.forecasts - middle, -limit, limit),
            YOUTH ** (self.spread.counts - 1.0).clip(max=99),
        )
        return np.maximum(middle + (1 - youth) * (weights @ offsets) + youth * offsets[-2], self.floors)

    def answers(self, weights: np.ndarray, intervals: StepIntervals) -> np.ndarray:
        """(3, rows): the forecasts, and their lower and upper bounds."""
        predicted = self.blended(weights)
        return np.maximum([predicted, *intervals.bounds(predicted, self.spread)], self.floors)

    def __getitem__(self, rows: np.ndarray) -> "Candidates":
        return Candidates(self.forecasts[:, rows], self.spread[rows], self.floors[rows])


def seasonal_naive(panel: Panel, origins: np.ndarray, targets: np.ndarray, period: int) -> np.ndarray:
    """The latest value at the same point of the season, or without one in four cycles, the latest of all."""
    latest, result = targets + (origins - targets) // period * period, panel.values[origins]
    for cycle in reversed(range(4)):
        result = filled(panel.at(panel.values, latest - cycle * period, origins), result)
    return result


@dataclass(frozen=True, eq=False)
class ForecastModel:
    layout: Layout
    horizon: int
    variants: Sequence[Variant]
    weights: np.ndarray  # of the candidates
    intervals: StepIntervals

    @property
    def seasons(self) -> list[Season]:
        return found(self.variants[0].recipe.seasons)

    @property
    def holidays(self) -> list[str]:
        effects = self.variants[0].recipe.effects
        return [each.name for each in effects.terms.holidays] if effects.coefficients.any() else []

    @property
    def shares(self) -> dict[str, float]:
        """Each method's weight in the blend."""
        by_method = self.weights[:-1].reshape(-1, len(METHODS)).sum(0).tolist()
        return dict(zip(METHODS, by_method, strict=True)) | {"seasonal naive": float(self.weights[-1])}

    def read(self, table: pl.DataFrame, future: pl.DataFrame | None, horizon: int) -> Reading:
        if is_whole(horizon, self.horizon + 1):
            raise NetletError(
                f"The model learned to forecast {counted(self.horizon, 'step')}, so {option('horizon')} can be no "
                "more. Train again for a longer one."
            )
        return self.layout.read(table, future, horizon)

    def forecast(self, reading: Reading, options: RunOptions) -> pl.DataFrame:
        """The keys and the time of each step, then its prediction and its 90% interval."""
        series = np.repeat(np.arange(len(reading.targets)), reading.targets.shape[1])
        candidates = Candidates.of(
            self.variants, reading.panel, reading.panel.lasts[series], reading.targets.ravel(), options
        )
        answers = dict(
            zip(("prediction", "lower", "upper"), candidates.answers(self.weights, self.intervals), strict=True)
        )
        labels = pl.DataFrame([*(cells.gather(series) for cells in reading.keys), reading.times])
        return beside(labels, pl.DataFrame(answers))

    def state(self) -> dict[str, Any]:
        variants = [
            {
                "recipe": each.recipe.state(),
                "members": [{"config": x.config, "inputs": x.inputs, "weights": x.weights} for x in each.members],
                "coefficients": each.coefficients,
            }
            for each in self.variants
        ]
        blend = {"weights": self.weights, "intervals": vars(self.intervals)}
        return {
            "task": "forecast",
            "layout": self.layout.state(),
            "horizon": self.horizon,
            "variants": variants,
            **blend,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        variants = [
            Variant(Recipe.restore(each["recipe"]), [Member(**x) for x in each["members"]], each["coefficients"])
            for each in state["variants"]
        ]
        intervals = StepIntervals(**state["intervals"])
        return cls(Layout.restore(state["layout"]), state["horizon"], variants, state["weights"], intervals)
