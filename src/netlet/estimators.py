"""`Classifier` and `Regressor`: the pipeline and its model behind scikit-learn's interface."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from netlet.errors import NetletError
from netlet.evaluation.results import Evaluation
from netlet.findings import Finding, as_dicts
from netlet.forecaster import Forecaster
from netlet.model.coefficients import coefficients
from netlet.model.contributions import Contributions, contributions
from netlet.model.file import read_file
from netlet.model.matching import matched
from netlet.model.member import RunOptions
from netlet.parallel.workers import Progress
from netlet.pipeline.evaluating import evaluate
from netlet.pipeline.forecast.result import ForecastResult
from netlet.pipeline.result import FitResult
from netlet.pipeline.rows import Roles
from netlet.settings import Settings, thread_count
from netlet.tasks.base import Task
from netlet.tasks.classification import Classification
from netlet.tasks.evidence import Prediction
from netlet.tasks.regression import Regression
from netlet.tasks.tagging import Tagging
from netlet.tasks.targets import shape_of


def _fitted(read: str | Callable[[FitResult], Any]) -> Any:
    """An attribute that is read from the result of the fit."""
    getter = attrgetter(read) if isinstance(read, str) else read
    return property(lambda estimator: getter(estimator._result))


def _of_columns(read: Callable[[FitResult, list[str]], Any], *, named: bool = False) -> Any:
    """The same for one that scikit-learn wants to be absent where there are no columns, or no names."""

    def getter(result: FitResult) -> Any:
        features = result.model.preprocessor
        if not features.columns or (named and not features.named):
            raise AttributeError("The model did not learn from such columns.")
        return read(result, list(features.columns))

    return _fitted(getter)


def _warn_of(findings: list[Finding], stacklevel: int) -> None:
    for finding in findings:
        if finding.kind in ("unreadable", "unit", "spelling", "drift"):
            warnings.warn(finding.message, stacklevel=stacklevel)


class Estimator(BaseEstimator):
    """What classifiers and regressors share. docs/api.md describes the options and the fitted attributes."""

    _tasks: ClassVar[Sequence[type[Task]]]  # the first, unless another recognises the target
    result_: FitResult
    _call = "fit(...)"

    scores_ = _fitted("scores")
    metrics_ = _fitted("scores.metrics")
    findings_ = _fitted(lambda result: as_dicts(result.findings))
    importances_ = _fitted("importances")
    coefficients_ = _fitted(lambda result: coefficients(result.model))
    coefficient_intervals_ = _fitted("coefficient_intervals")
    engine_ = _fitted("engine")
    engine_reason_ = _fitted("engine_reason")
    encoder_ = _fitted("model.preprocessor.pretrained")
    encoder_reason_ = _fitted("encoder_reason")
    n_rows_ = _fitted("rows")
    seconds_ = _fitted("seconds")
    held_out_ = _fitted("held_out")
    task_ = _fitted("model.task.name")
    target_names_ = _fitted("model.task.names")
    kind_ = _fitted("model.preprocessor.kind")
    columns_ = _fitted("model.preprocessor.columns")
    readings_ = _fitted("model.preprocessor.specs")
    n_features_in_ = _of_columns(lambda _, names: len(names))
    feature_names_in_ = _of_columns(lambda _, names: np.array(names, object), named=True)
    feature_importances_ = _of_columns(lambda result, names: np.array([result.importances.get(x, 0.0) for x in names]))

    def __init__(
        self,
        *,
        effort: str = "normal",
        model: str = "auto",
        encoder: str | os.PathLike[str] = "auto",
        hidden: Sequence[int] | None = None,
        activation: str | None = None,
        optimizer: str | None = None,
        lr: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        polynomial: int = 1,
        sinusoids: int = 0,
        options: Mapping[str, Any] | None = None,
        drop: Sequence[str] = (),
        types: Mapping[str, str] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        cost: Mapping[Any, float] | None = None,
        engine: str = "auto",
        device: str | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.effort = effort
        self.model = model
        self.encoder = encoder
        self.hidden = hidden
        self.activation = activation
        self.optimizer = optimizer
        self.lr = lr
        self.epochs = epochs
        self.batch_size = batch_size
        self.polynomial = polynomial
        self.sinusoids = sinusoids
        self.options = options
        self.drop = drop
        self.types = types
        self.class_weight = class_weight
        self.cost = cost
        self.engine = engine
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from all rows, and score the model on held-out ones.

        `sample_weight`, `groups` and `time` each give a value for every row, or name a column of `X`. `progress` is
        called with the share of the work that is done.
        """
        return self._fit(X, y, Roles(sample_weight, groups, time), progress, None)

    def tune(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        time_limit: float = 60,
        trials: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        groups: Any = None,
        time: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Like `fit`, but search for the settings first, and join the best trials, all in about `time_limit` seconds.

        The search stops sooner at `trials` trials. It keeps them in the file `checkpoint`, and goes on from any there.
        """
        from netlet.pipeline.search import Search

        search = Search(time_limit, trials, None if checkpoint is None else Path(checkpoint))
        self._fit(X, y, Roles(sample_weight, groups, time), progress, search)
        self.search_ = search
        return self

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Evaluation:
        """Score the model on new rows. A label that training never saw counts as wrong.

        `groups` is as in `fit`. By default it is the column that gave the groups there, if `X` has it.
        """
        model, types = self._result.model, self._result.settings.types
        return evaluate(model, self._matched(X), y, Roles(sample_weight, groups), self._run_options(), types)

    def predict(self, X: Any) -> Any:
        return self._result.model.task.answers(self._predict(X).values)

    def predict_frame(self, X: Any) -> tuple[pl.DataFrame, list[dict[str, Any]]]:
        """The columns that `netlet predict` adds, and what was noticed in reading `X`, such as new categories."""
        predicted, findings = self._predict_with_findings(X)
        return self._result.model.task.frame(predicted), as_dicts(findings)

    def predict_values(self, X: Any) -> tuple[np.ndarray, list[dict[str, Any]]]:
        """The same as one array: (n, classes) probabilities or (n, targets) numbers."""
        predicted, findings = self._predict_with_findings(X)
        return predicted.values, as_dicts(findings)

    def encode(self, X: Any) -> list[Any]:
        """`X` as the arguments of `module_`."""
        from netlet.model.whole import arguments

        return arguments(self._result.model, self._matched(X))

    @property
    def module_(self) -> Any:
        from netlet.model.whole import whole_module

        return whole_module(self._result.model)

    def text_column(self) -> str | None:
        """The name of the model's column, if all that it reads is one text."""
        return self._result.model.preprocessor.text_column

    def contributions(self, X: Any) -> Contributions:
        """Each column's Shapley value for each row. With the base, they sum to its probabilities or its numbers."""
        found, findings = contributions(self._result.model, self._matched(X), self._run_options())
        _warn_of(findings, stacklevel=3)
        return found

    def reasons(self, X: Any) -> list[str]:
        """Each row's main reasons in words, as `netlet predict --explain` writes them."""
        from netlet.model.reasons import reasons

        return list(reasons(self._result.model, self._matched(X), self._run_options()))

    def explain(self, X: Any) -> list[dict[str, list[tuple[str, float]]]]:
        """For each row and text column, the text in pieces, each with its weight.

        A weight is in log odds of the predicted class, or in the units of the first target.
        """
        from netlet.model.explanations import explain

        return explain(self._result.model, self._matched(X))

    def telling_words(self, X: Any = None, count: int = 20) -> dict[Any, list[tuple[str, float]]]:
        """For each class or target, the phrases that weigh most in `X`, which by default is some held-out rows."""
        from netlet.model.explanations import telling_words

        if X is None and self.held_out_ is not None:
            X = self.held_out_.sample
        return telling_words(self._result.model, self._matched(X) if X is not None and len(X) else None, count)

    def kernels(self) -> np.ndarray:
        """The weights of a picture model's first layer, as (kernels, channels, height, width)."""
        from netlet.model.pictures import kernels

        return kernels(self._result.model)

    def feature_maps(self, X: Any) -> dict[str, np.ndarray]:
        """What each convolution makes of the first picture in `X`, as (channels, height, width)."""
        from netlet.model.pictures import feature_maps

        is_one_picture = getattr(X, "ndim", None) == 2 and not hasattr(X, "columns")
        return feature_maps(self._result.model, self._matched([X] if is_one_picture else X))

    def save(self, path: str | os.PathLike[str]) -> None:
        self._result.save(path)

    def export(self, path: str | os.PathLike[str]) -> dict[str, dict[str, str]]:
        """Write one ONNX file that takes raw columns or pixels. Return the types of its "inputs" and "outputs"."""
        from netlet.export.exporting import export

        return export(self._result.model, path)

    def _fit(self, X: Any, y: Any, roles: Roles, progress: Progress | None, search: Any) -> Self:
        from netlet.pipeline.fitting import fit

        given = {field.name: getattr(self, field.name) for field in fields(Settings)}
        given["drop"] = [self.drop] if isinstance(self.drop, str) else list(self.drop or ())
        given["encoder"] = os.fspath(self.encoder) if isinstance(self.encoder, os.PathLike) else self.encoder
        given["hidden"] = [self.hidden] if isinstance(self.hidden, int) else self.hidden
        given["options"], given["types"] = dict(self.options or {}), dict(self.types or {})
        given["cost"] = dict(self.cost) if isinstance(self.cost, Mapping) else self.cost
        settings = Settings(**given)
        self._check_target(y)
        task = next((each for each in self._tasks if each.recognise(y)), self._tasks[0])
        self.result_ = fit(X, y, task, settings, roles, progress, search)
        self.__dict__.pop("search_", None)
        # Data stands as the name of its argument.
        shown = [f"{key}={repr(x) if isinstance(x, str) else key}" for key, x in vars(roles).items() if x is not None]
        shown += [f"time_limit={search.time_limit:g}", f"trials={search.most_trials}"] if search else []
        self._call = f"{'tune' if search else 'fit'}({', '.join(['X', 'y', *shown])})"
        return self

    def _check_target(self, y: Any) -> None:
        if y is None:
            raise NetletError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, str):
            raise NetletError(f"y must hold the target's values, not its name. Take the column {y!r} out of X.")

    @property
    def _result(self) -> FitResult:
        if not hasattr(self, "result_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self.result_

    def _run_options(self) -> RunOptions:
        return RunOptions(thread_count(self.n_jobs), self.engine, serving=True)

    def _matched(self, X: Any) -> Any:
        return matched(X, self._result.model.preprocessor, type(self).__name__)

    def _predict_with_findings(self, X: Any) -> tuple[Prediction, list[Finding]]:
        return self._result.model.predict(self._matched(X), self._run_options())

    def _predict(self, X: Any) -> Prediction:
        predicted, findings = self._predict_with_findings(X)
        _warn_of(findings, stacklevel=4)
        return predicted

    def __getstate__(self) -> dict[str, Any]:
        """A pickle, like a model file, holds no rows of the data."""
        state = super().__getstate__()
        return {**state, "result_": self.result_.without_rows()} if hasattr(self, "result_") else state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "result_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        if not hasattr(self, "result_"):
            return super()._repr_html_()
        from netlet.report.document import notebook_html

        return notebook_html(self)


class Classifier(ClassifierMixin, Estimator):
    """Predicts a class, or any number of tags, from a table, texts or pictures, with calibrated probabilities."""

    _tasks = (Classification, Tagging)
    classes_ = _fitted("model.task.classes")
    threshold_ = _fitted("model.task.threshold")

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict(X).values

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows with the right class, or with exactly the right tags."""
        task = self._result.model.task
        return float(accuracy_score(task.comparable(y), task.comparable(self.predict(X)), sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_target(self, y: Any) -> None:
        super()._check_target(y)
        if not hasattr(y, "columns") and shape_of(y)[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=4)


class Regressor(RegressorMixin, Estimator):
    """Predicts one number or several, with prediction intervals."""

    _tasks = (Regression,)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Bounds that should hold this share of true values: (n, 2), or (n, targets, 2), the lower one first."""
        task: Any = self._result.model.task
        return task.answers(np.stack(task.bounds(self._predict(X), coverage), axis=-1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


ESTIMATORS: dict[type[Task], Any] = {task: each for each in (Classifier, Regressor) for task in each._tasks}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a saved `Classifier`, `Regressor` or `Forecaster`. Nothing in the file is run as code."""
    result = read_file(
        path, lambda state: (ForecastResult if state["task"] == "forecast" else FitResult).restore(state)
    )
    if isinstance(result, ForecastResult):
        return Forecaster._of(result)
    estimator = ESTIMATORS[type(result.model.task)](**vars(result.settings))
    estimator.result_ = result
    return estimator
