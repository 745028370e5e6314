"""Prediction intervals, from the errors on held-out rows (split conformal prediction; Lei et al., 2018).

A row's interval has two parts. Its noise is a quantile of the held-out errors, times the usual size of an error for
such a prediction and such inputs. Its novelty, from an unknown category or a distant time, is taken to be normal.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from netlet.errors import NetletError
from netlet.onnx_graph import Node
from netlet.tasks.evidence import Evidence, Prediction
from netlet.tasks.noise import NoiseFactor, noise_factors
from netlet.tasks.novelty import CategoryNovelty, TimeNovelty

LEVELS = np.linspace(0, 1, 401)


@dataclass(frozen=True)
class ConformalIntervals:
    knots: np.ndarray  # (targets, knots) predictions
    sizes: np.ndarray  # (targets, knots) mean absolute error around each
    quantiles: np.ndarray  # (targets, levels) of the errors, in units of their usual size
    factors: list[NoiseFactor]
    categories: CategoryNovelty | None
    time: TimeNovelty | None

    @classmethod
    def measure(cls, evidence: Evidence) -> Self:
        predicted, batch, count = evidence.prediction.values, evidence.prediction.batch, len(evidence.truth)
        time, errors = TimeNovelty.measure(evidence.ahead, evidence.truth - predicted)
        categories, errors = CategoryNovelty.measure(evidence, errors)
        knots, sizes, scaled = [], [], np.empty_like(errors)
        for target, (guesses, own) in enumerate(zip(predicted.T, errors.T, strict=True)):
            bands = np.array_split(np.argsort(guesses), np.clip(count // 150, 1, 10))
            knots.append([guesses[band].mean() for band in bands])
            floor = 0.01 * np.abs(own).mean() + np.finfo(float).tiny
            sizes.append([np.abs(own[band]).mean() + floor for band in bands])
            scaled[:, target] = own / np.interp(guesses, knots[-1], sizes[-1])
        factors = noise_factors(batch, np.abs(scaled).mean(1))
        for factor in factors:
            scaled /= factor.of(batch)[:, None]
        # The k-th smallest of n errors is above a new one with chance k / (n + 1).
        levels = np.clip((LEVELS * (count + 1) - 1) / max(count - 1, 1), 0, 1)
        return cls(np.array(knots), np.array(sizes), np.quantile(scaled, levels, 0).T, factors, categories, time)

    @property
    def _novelties(self) -> list[CategoryNovelty | TimeNovelty]:
        return [each for each in (self.categories, self.time) if each]

    def bounds(self, prediction: Prediction, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        values, batch = prediction.values, prediction.batch
        sizes = np.column_stack([np.interp(*each) for each in zip(values.T, self.knots, self.sizes, strict=True)])
        for factor in self.factors:
            sizes *= factor.of(batch)[:, None]
        variance = sum(novelty.variance(batch) for novelty in self._novelties)
        below, above = map(np.sqrt, self._squared_reaches(sizes, variance, coverage))
        return values - below, values + above

    def export(self, values: Node, batch: dict[str, Node]) -> tuple[Node, Node]:
        """The 90% bounds."""
        sizes, variance = values.interpolate(self.knots, self.sizes), values * 0
        for factor in self.factors:
            sizes = sizes * factor.export(batch)
        for novelty in self._novelties:
            variance = variance + novelty.export(batch)
        below, above = (each.apply("Sqrt") for each in self._squared_reaches(sizes, variance, 0.9))
        return values - below, values + above

    def _squared_reaches(self, sizes: Any, variance: Any, coverage: float) -> list[Any]:
        if not 0 < coverage < 1:
            raise NetletError(f"coverage must be between 0 and 1, such as 0.9, not {coverage!r}.")
        tails = [(1 - coverage) / 2, (1 + coverage) / 2]
        below, above = np.transpose([np.interp(tails, LEVELS, quantiles) for quantiles in self.quantiles])
        novelty = variance * NormalDist().inv_cdf(tails[0]) ** 2
        return [sizes * sizes * np.square(each) + novelty for each in (np.minimum(below, 0), np.maximum(above, 0))]

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        factors = [NoiseFactor(**each) for each in state["factors"]]
        categories = state["categories"] and CategoryNovelty(**state["categories"])
        time = state["time"] and TimeNovelty(**state["time"])
        return cls(state["knots"], state["sizes"], state["quantiles"], factors, categories, time)
