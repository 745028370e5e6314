"""Predicting one number or several, with intervals. A target is (rows, targets)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from netlet.columns.remarks import assumptions
from netlet.columns.specs import ColumnSpec
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import Finding
from netlet.onnx_graph import Graph, Node
from netlet.tasks.amounts import amounts_findings, amounts_spec, read_amounts
from netlet.tasks.base import Leak, Measure, Suspects, Task, mean_of, ranks, share_explained
from netlet.tasks.evidence import Evidence, Prediction
from netlet.tasks.extremes import far_out, limits
from netlet.tasks.formulas import formulas
from netlet.tasks.intervals import ConformalIntervals
from netlet.tasks.one_sided import one_sided_leaks, same_zeros
from netlet.tasks.squared_error import SquaredError
from netlet.tasks.targets import shape_of, target_columns

MOST_TARGETS = 1_000
MOST_SUMMED = 500  # columns among which a formula is looked for
ANSWERS = ("prediction", "lower", "upper")


@dataclass(frozen=True)
class Regression(Task):
    name = "regression"
    loss = SquaredError()
    main_metric = "rmse"
    flag_limit = 0.975
    directions = ("Raised by", "Lowered by")
    flat: bool  # whether predictions have the shape (rows,) rather than (rows, targets)
    ends: np.ndarray | None = None  # (2, targets) values that the target never passes
    intervals: ConformalIntervals | None = None  # once it is calibrated
    specs: Sequence[ColumnSpec] = ()  # how each target is written; format 1 did not store them

    @property
    def labels(self) -> list[Any]:
        return self.names

    @cached_property
    def limits(self) -> np.ndarray:
        return super().limits if self.ends is None else self.ends

    @classmethod
    def fit(cls, y: Any, beside: Table | None, types: Mapping[str, str]) -> tuple[Self, np.ndarray, np.ndarray]:
        columns = target_columns(y)
        if not 0 < len(columns) <= MOST_TARGETS:
            raise NetletError(f"There are {len(columns):,} targets, and netlet takes from 1 to {MOST_TARGETS:,}.")
        specs = [amounts_spec(cells, beside, types) for cells in columns]
        task = cls([cells.name for cells in columns], len(shape_of(y)) == 1, specs=specs)
        return task, *read_amounts(columns, specs)

    def encode(self, y: Any, beside: Table | None) -> tuple[np.ndarray, np.ndarray]:
        columns = self._columns(y)
        return read_amounts(columns, self.specs or [amounts_spec(cells, beside, {}) for cells in columns])

    def reading_findings(self, y: Any, *, training: bool = False) -> list[Finding]:
        noticed = amounts_findings(self._columns(y), self.specs) if self.specs else []
        return assumptions(self.specs if training else ()) + noticed

    def _columns(self, y: Any) -> list[pl.Series]:
        """In the model's order, and under its names."""
        columns = target_columns(y)
        if len(columns) != len(self.names):
            raise NetletError(f"The model predicts {len(self.names)} targets, but y has {len(columns)}.")
        named = {cells.name: cells for cells in columns}
        if named.keys() == set(self.names):
            return [named[name] for name in self.names]
        return [cells.alias(name) for cells, name in zip(columns, self.names, strict=True)]

    def slips(self, target: np.ndarray, places: np.ndarray, X: Table | None) -> tuple[np.ndarray, list[Finding]]:
        found = [far_out(values, name, places, X) for name, values in zip(self.names, target.T, strict=True)]
        return np.any([slips for slips, _ in found], 0), [each for _, findings in found for each in findings]

    def settled(self, target: np.ndarray, extrapolates: bool) -> Self:
        ends = np.transpose([limits(values, extrapolates) for values in target.T])
        return replace(super().settled(target, extrapolates), ends=ends)

    def strata(self, target: np.ndarray, units: np.ndarray) -> np.ndarray:
        means = np.bincount(units, target[:, 0]) / np.bincount(units)
        return np.searchsorted(np.quantile(means, np.linspace(0, 1, min(20, len(means) // 10) + 1)[1:-1]), means)

    def disagree(self, first: np.ndarray, second: np.ndarray, target: np.ndarray) -> bool:
        return bool(np.square(first - second).mean(0).sum() > 0.02 * target.var(0).sum())

    def measures(self, truth: np.ndarray, predicted: np.ndarray, shares: np.ndarray) -> Iterator[Measure]:
        each = [list(_measures(*pair, shares)) for pair in zip(truth.T, predicted.T, strict=True)]
        for measures in zip(*each, strict=False):  # r2 comes last, and is missing for a constant target
            value, influence = np.mean([one.value for one in measures]), np.mean([one.influence for one in measures], 0)
            yield measures[0]._replace(value=float(value), influence=influence)
        if len(each) > 1:
            for name, own in zip(self.names, each, strict=True):
                yield from (measure._replace(name=f"{measure.name}[{name}]") for measure in own)

    def evaluation(
        self, truth: np.ndarray, prediction: Prediction, weight: Any
    ) -> tuple[dict[str, float], list[Finding]]:
        lower, upper = self.bounds(prediction)
        return {"coverage": float(np.average(((lower <= truth) & (truth <= upper)).mean(1), weights=weight))}, []

    def follows_itself(self, target: np.ndarray) -> bool:
        steps = np.diff(target[:, 0])
        # A file that is sorted by its target is no time series.
        wanders = len(target) >= 50 and min(np.mean(steps > 0), np.mean(steps < 0)) > 0.1
        return bool(wanders and np.square(steps).mean() < 0.25 * target[:, 0].var())

    def explained(self, target: np.ndarray) -> Callable[[np.ndarray], float]:
        """By ranks, so that a few huge values can neither hide a leak nor pass for one."""
        ranked = [ranks(values) for values in target.T]

        def of_one(bins: np.ndarray, values: np.ndarray) -> float:
            sizes = np.bincount(bins)
            within = np.bincount(bins, values * values) - np.bincount(bins, values) ** 2 / np.maximum(sizes, 1)
            return share_explained(within, sizes, values.var() * len(values))

        return lambda bins: max(of_one(bins, values) for values in ranked)

    def joint_leaks(self, target: np.ndarray, suspects: Suspects) -> Iterator[Leak]:
        ranked = sorted(suspects.numbers, key=lambda name: -suspects.strengths[name])[:MOST_SUMMED]
        terms = {name: values for name, values in suspects.numbers.items() if name in ranked}
        for values in target.T:
            yield from formulas(terms, [name for name in ranked if name in suspects.leaking], values)
            if 10 <= (above := values > values.min()).sum() <= min(0.9 * len(values), len(values) - 10):  # many zeros
                yield from same_zeros(above, suspects)
                yield from one_sided_leaks(above.astype(int), suspects, "whether the target is at its lowest")

    def activate(self, unscaled: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(unscaled, self.limits[0]), self.limits[1])

    def calibrated(self, evidence: Evidence) -> Self:
        return replace(self, intervals=ConformalIntervals.measure(evidence))

    def bounds(self, prediction: Prediction, coverage: float = 0.9) -> list[np.ndarray]:
        assert self.intervals
        return list(map(self.activate, self.intervals.bounds(prediction, coverage)))

    def answers(self, predicted: np.ndarray) -> np.ndarray:
        return predicted[:, 0] if self.flat else predicted

    def frame(self, prediction: Prediction) -> pl.DataFrame:
        """With several targets, each name ends in its target's."""
        tables = dict(zip(ANSWERS, (prediction.values, *self.bounds(prediction)), strict=True))
        endings = [f"_{name}" for name in self.names] if self.outputs > 1 else [""]
        return pl.DataFrame({kind + end: tables[kind][:, at] for at, end in enumerate(endings) for kind in tables})

    def describe(self, prediction: Prediction) -> list[str]:
        answers = zip(self.names, *(each[0] for each in (prediction.values, *self.bounds(prediction))), strict=True)
        return [f"{name}: {value:,.5g} (90% interval {low:,.5g} to {high:,.5g})" for name, value, low, high in answers]

    def explanations(self, outputs: np.ndarray) -> list[np.ndarray]:
        return [np.full(len(outputs), place) for place in range(self.outputs)]

    def explained_gradient(self, outputs: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return np.eye(self.outputs)[chosen]

    def export(self, graph: Graph, outputs: Node, batch: dict[str, Node]) -> dict[str, Any]:
        assert self.intervals
        outputs = outputs.clip(*self.limits)
        bounds = (each.clip(*self.limits) for each in self.intervals.export(outputs, batch))
        for name, values in zip(ANSWERS, (outputs, *bounds), strict=True):
            shaped = values.apply("Squeeze", [1]) if self.flat else values
            graph.output(name, shaped, float, [] if self.flat else [self.outputs])
        return {}

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        specs = [ColumnSpec(**spec) for spec in state.get("specs", ())]
        return cls(state["names"], state["flat"], state["ends"], ConformalIntervals.restore(state["intervals"]), specs)


def _measures(truth: np.ndarray, predicted: np.ndarray, shares: np.ndarray) -> Iterator[Measure]:
    squared, influence = mean_of(np.square(predicted - truth), shares)
    yield Measure("rmse", squared**0.5, influence / (2 * squared**0.5 or 1))
    yield Measure("mae", *mean_of(np.abs(predicted - truth), shares))
    if truth.min() < truth.max():
        variance, on_variance = mean_of(np.square(truth - shares @ truth), shares)
        influence = (on_variance * (squared / variance) - influence) / variance
        yield Measure("r2", 1 - squared / variance, influence, "up to 1")
