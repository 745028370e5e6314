"""What all estimators do with the result of their fit."""

import os
import warnings
from collections.abc import Callable, Container
from operator import attrgetter
from typing import Any, Generic, TypeVar

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from netlet.findings import Finding, as_dicts
from netlet.pipeline.forecast.result import ForecastResult
from netlet.pipeline.result import FitResult

Result = TypeVar("Result", FitResult, ForecastResult)


def fitted(read: str | Callable[[Any], Any]) -> Any:
    """An attribute that is read from the result of the fit."""
    getter = attrgetter(read) if isinstance(read, str) else read
    return property(lambda estimator: getter(estimator._result))


def warn_of(findings: list[Finding], kinds: Container[str], stacklevel: int) -> None:
    for finding in findings:
        if finding.kind in kinds:
            warnings.warn(finding.message, stacklevel=stacklevel)


class Fitted(BaseEstimator, Generic[Result]):
    result_: Result

    scores_ = fitted("scores")
    metrics_ = fitted("scores.metrics")
    findings_ = fitted(lambda result: as_dicts(result.findings))
    engine_ = fitted("engine")
    engine_reason_ = fitted("engine_reason")

    def save(self, path: str | os.PathLike[str]) -> None:
        self._result.save(path)

    @property
    def _result(self) -> Result:
        if not hasattr(self, "result_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self.result_

    def _notebook_html(self) -> str:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """A pickle, like a model file, holds no rows of the data."""
        state = super().__getstate__()
        return {**state, "result_": self.result_.without_rows()} if hasattr(self, "result_") else state

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "result_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        return self._notebook_html() if hasattr(self, "result_") else super()._repr_html_()
