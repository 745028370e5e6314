"""`Forecaster`: the forecasting pipeline and its model, in the manner of a scikit-learn estimator."""

import os
import warnings
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from netlet.errors import NetletError
from netlet.findings import as_dicts
from netlet.model.member import RunOptions
from netlet.parallel.workers import Progress
from netlet.pipeline.forecast.result import ForecastResult
from netlet.series.frames import as_table
from netlet.series.layout import Layout
from netlet.settings import Settings, thread_count

_WARNED = ("unreadable", "unit", "spelling", "extreme_time", "future", "series")


def _fitted(name: str) -> Any:
    return property(lambda forecaster: attrgetter(name)(forecaster._result))


class Forecaster(BaseEstimator):
    """Forecasts the next `horizon` steps of one series or many, with 90% intervals. docs/forecasts.md describes it."""

    result_: ForecastResult
    scores_ = _fitted("scores")
    metrics_ = _fitted("scores.metrics")
    by_step_ = _fitted("by_step")
    step_ = _fitted("model.layout.clock.name")
    holidays_ = _fitted("model.holidays")
    columns_ = _fitted("model.layout.uses")
    engine_ = _fitted("engine")
    engine_reason_ = _fitted("engine_reason")

    def __init__(
        self,
        horizon: int,
        *,
        effort: str = "normal",
        drop: Sequence[str] = (),
        types: Mapping[str, str] | None = None,
        engine: str = "auto",
        device: str | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.horizon = horizon
        self.effort = effort
        self.drop = drop
        self.types = types
        self.engine = engine
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        history: Any,
        target: str,
        time: str,
        series: str | Sequence[str] = (),
        *,
        future: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Backtest, and learn from all of `history`. `target`, `time` and `series` name its columns.

        Other columns count as known in advance if `future`, or last rows with a blank target, give them.
        """
        from netlet.pipeline.forecast.fitting import fit_forecast

        if not all(isinstance(name, str) for name in (target, time, *_names(series))):
            raise NetletError("target, time and series must be the names of columns of history.")
        given = {name: value for name, value in self.get_params().items() if name != "horizon"}
        given["drop"], given["types"] = _names(self.drop), dict(self.types or {})
        settings = Settings(**given)
        tables = as_table(history, time), None if future is None else as_table(future, time)
        layout, reading = Layout.fit(*tables, target, time, _names(series), self.horizon, settings)
        self.result_ = fit_forecast(layout, reading, settings, progress)
        return self

    def predict(self, history: Any = None, future: Any = None) -> pl.DataFrame:
        """The series and time of each next step, with its `prediction`, `lower` and `upper`. Nothing is trained.

        Without `history`, it is the forecast from the end of the history that `fit` was given.
        """
        model, shown = self._result.model, self._result.shown
        if history is None:
            if shown is None or future is not None or self.horizon != model.horizon:
                raise NetletError("Pass the history to forecast from, as in predict(history). A model holds no rows.")
            return shown.forecast.clone()
        time = model.layout.time.name
        reading = model.read(as_table(history, time), None if future is None else as_table(future, time), self.horizon)
        for finding in reading.findings:
            if finding.kind in _WARNED:
                warnings.warn(finding.message, stacklevel=2)
        return model.forecast(reading, RunOptions(thread_count(self.n_jobs), self.engine))

    def save(self, path: str | os.PathLike[str]) -> None:
        self._result.save(path)

    @property
    def findings_(self) -> list[dict[str, Any]]:
        return as_dicts(self._result.findings)

    @property
    def seasons_(self) -> list[float]:
        return [season.period for season in self._result.model.seasons]

    @classmethod
    def _of(cls, result: ForecastResult) -> Self:
        forecaster = cls(result.model.horizon, **result.options)
        forecaster.result_ = result
        return forecaster

    @property
    def _result(self) -> ForecastResult:
        if not hasattr(self, "result_"):
            raise NotFittedError("This Forecaster is not fitted yet: call fit first.")
        return self.result_

    def __getstate__(self) -> dict[str, Any]:
        """A pickle, like a model file, holds no rows of the data."""
        state = super().__getstate__()
        return {**state, "result_": self.result_.without_rows()} if hasattr(self, "result_") else state

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "result_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        if not hasattr(self, "result_"):
            return super()._repr_html_()
        from netlet.report.document import framed
        from netlet.report.forecast import render

        layout = self.result_.model.layout
        call = f"netlet.{self!r}.fit(history, {layout.target.name!r}, {layout.time.name!r}, {layout.keys!r})"
        return framed(render(self.result_, "", call))


def _names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else [] if given is None else list(given)
