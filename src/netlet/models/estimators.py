"""`Classifier` and `Regressor`, the scikit-learn estimators."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.utils import Tags

from netlet.columns.specs import find_column
from netlet.data.stored import Table
from netlet.engine.bags import Input
from netlet.errors import NetletError
from netlet.evaluation import checks
from netlet.evaluation.metrics import Scorer
from netlet.evaluation.results import Evaluation, Finding, HeldOut, Scores
from netlet.models.fitted import Fitted
from netlet.models.inputs import as_data, is_one_row
from netlet.models.learning import learn
from netlet.models.rows import read_rows, weigh_classes
from netlet.models.search import Search
from netlet.models.settings import Settings, seed_from, thread_count
from netlet.models.targets import CLASSIFICATION, REGRESSION, read_target, shape_of
from netlet.training.folds import Progress
from netlet.training.workers import limited_threads, usual_torch


class Estimator(BaseEstimator):
    """What classifiers and regressors share. docs/api.md describes the options and the fitted attributes."""

    task: ClassVar[str]
    fitted_: Fitted
    held_out_: HeldOut | None
    search_: Search

    def __init__(
        self,
        *,
        effort: str = "normal",
        model: str = "auto",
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
        engine: str = "auto",
        device: str | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.effort = effort
        self.model = model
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
        return self._fit(X, y, sample_weight, groups, time, progress, None)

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
        search = Search(time_limit, trials, None if checkpoint is None else Path(checkpoint))
        self._fit(X, y, sample_weight, groups, time, progress, search).search_ = search
        search.save(finished=True)
        return self

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        time: Any,
        progress: Progress | None,
        search: Search | None,
    ) -> Self:
        started, settings, threads = perf_counter(), self._settings(), thread_count(self.n_jobs)
        if y is None:
            raise NetletError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if isinstance(y, str):
            raise NetletError(f"y must hold the target's values, not its name. Take the column {y!r} out of X.")
        X, named = as_data(X)
        table = X if isinstance(X, Table) else None
        if self.task == CLASSIFICATION and not hasattr(y, "columns") and shape_of(y)[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        target, values, filled = read_target(y, self.task == CLASSIFICATION, table)
        rows, dated = read_rows(X, values, sample_weight, groups, time, settings.types)
        rows = weigh_classes(rows[filled], target, self.class_weight).learnable(target)
        del values  # a number for each of what may be millions of rows
        if table is not None:
            names = [*settings.drop, *(name for name in (sample_weight, groups) if isinstance(name, str))]
            settings = replace(settings, drop=[find_column(name, table.columns, "--drop") for name in names])

        with limited_threads(threads), usual_torch():
            learned = X if len(rows) == len(X) else X[rows.places]
            # A search with no fixed seed could not be resumed.
            seed = 0 if search and self.random_state is None else seed_from(self.random_state)
            fitted, held_out = learn(learned, target, rows, settings, seed, threads, progress, search)
        fitted.findings += checks.blank_targets(int(np.count_nonzero(~filled)), target.names)
        fitted.named, fitted.seconds = named, perf_counter() - started
        if dated and held_out.time is not None:
            held_out.time = (held_out.time * 1000).astype("datetime64[ms]")
        roles = {"sample_weight": sample_weight, "groups": groups, "time": time}
        held_out.call = _call(roles, search)
        return self._adopt(fitted, held_out)

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None) -> Evaluation:
        """Score the model on new rows. A label that training never saw counts as wrong."""
        X = self._data(X)
        target = self.fitted_.target
        values, filled = target.values(y, X if isinstance(X, Table) else None)
        rows = read_rows(X, values, sample_weight)[0][filled].weighted()
        predicted, findings = self.fitted_.predict(X, thread_count(self.n_jobs))
        predicted = predicted[rows.places]
        scorer = Scorer(rows.target, rows.weight, None, target.names)
        scores = Scores(scorer.metrics(predicted), scorer.intervals(predicted), len(rows), "the given rows")
        scores.baselines["constant"] = scorer.metrics(np.broadcast_to(self.fitted_.constant, predicted.shape))
        if self.fitted_.spread:
            lower, upper = self.fitted_.spread.interval(predicted)
            inside = ((lower <= rows.target) & (rows.target <= upper)).mean(1)
            scores.metrics["coverage"] = float(np.average(inside, weights=rows.weight))
        else:
            findings += checks.unseen_labels(int(np.count_nonzero(rows.target < 0)), target.names)
        return Evaluation(scores, findings + checks.blank_targets(int(np.count_nonzero(~filled)), target.names))

    def predict_frame(self, X: Any) -> tuple[pl.DataFrame, list[Finding]]:
        """The columns that `netlet predict` adds, and what was noticed in reading `X`, such as new categories."""
        predicted, findings = self.predict_values(X)
        return self.fitted_.frame(predicted), findings

    def predict_values(self, X: Any) -> tuple[np.ndarray, list[Finding]]:
        """The same as one array: (n, classes) probabilities or (n, targets) numbers."""
        X = self._data(X)
        return self.fitted_.predict(X, thread_count(self.n_jobs))

    def encode(self, X: Any) -> list[Input]:
        """`X` as the arguments of `module_`."""
        X = self._data(X)
        return self.fitted_.recipe.encode(X).inputs

    def text_column(self) -> str | None:
        """The name of the model's column, if all that it reads is one text."""
        self._require_fitted()
        used = self.fitted_.recipe.used_columns
        return next(iter(used)) if list(used.values()) == ["text"] else None

    def explain(self, X: Any) -> list[dict[str, list[tuple[str, float]]]]:
        """For each row and text column, the text in pieces, each with its weight.

        A weight is in log odds of the predicted class, or in the units of the first target.
        """
        from netlet.models.explanations import explain

        X = self._data(X)
        return explain(self._text_model(), X)

    def telling_words(self, X: Any = None, count: int = 20) -> dict[Any, list[tuple[str, float]]]:
        """For each class or target, the phrases that weigh most in `X`, which by default is some held-out rows."""
        from netlet.models.explanations import telling_words

        fitted = self._text_model()
        if X is None and self.held_out_ is not None:
            return telling_words(fitted, self.held_out_.sample, count)
        if X is None or not len(X):
            raise NetletError("Give telling_words some texts to look in: a saved model holds none.")
        return telling_words(fitted, self._data(X), count)

    def kernels(self) -> np.ndarray:
        """The weights of a picture model's first layer, as (kernels, channels, height, width)."""
        return self._picture_recipe().kernels(self.module_.members[0])

    def feature_maps(self, X: Any) -> dict[str, np.ndarray]:
        """What each convolution makes of the first picture in `X`, as (channels, height, width)."""
        X = self._data([X] if getattr(X, "ndim", None) == 2 else X)
        return self._picture_recipe().feature_maps(self.module_.members[0], X)

    def save(self, path: str | os.PathLike[str]) -> None:
        from netlet.models.file import save

        self._require_fitted()
        save(self, path)

    def export(self, path: str | os.PathLike[str]) -> dict[str, dict[str, str]]:
        """Write one ONNX file that takes raw columns or pixels. Return the types of its "inputs" and "outputs"."""
        from netlet.models.export import export

        self._require_fitted()
        return export(self.fitted_, path)

    def _adopt(self, fitted: Fitted, held_out: HeldOut | None) -> Self:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.fitted_, self.held_out_, self.module_ = fitted, held_out, fitted.ensemble
        self.task_, self.kind_, self.target_names_ = self.task, fitted.recipe.name, fitted.target.names
        self.scores_, self.metrics_, self.findings_ = fitted.scores, fitted.scores.metrics, fitted.findings
        self.engine_, self.engine_reason_ = fitted.engine, fitted.engine_reason
        self.n_rows_, self.seconds_ = fitted.rows, fitted.seconds
        self.columns_, self.readings_ = fitted.recipe.columns, list(fitted.recipe.readings)
        self.importances_, self.coefficients_ = fitted.importances, fitted.coefficients()
        if self.columns_:
            self.n_features_in_ = len(self.columns_)
            self.feature_importances_ = np.array([fitted.importances.get(name, 0.0) for name in self.columns_])
        if fitted.named:
            self.feature_names_in_ = np.array(list(self.columns_), dtype=object)
        if fitted.target.classes is not None:
            self.classes_ = fitted.target.classes
        return self

    def _predict(self, X: Any) -> np.ndarray:
        predicted, findings = self.predict_values(X)
        for finding in findings:
            if finding["kind"] == "unreadable":
                warnings.warn(finding["message"], stacklevel=3)
        return predicted

    def _data(self, X: Any) -> Any:
        """Columns are matched by name where both sides have names, and otherwise by place."""
        self._require_fitted()
        X, named = as_data([dict(X)] if is_one_row(X, self.fitted_.recipe.used_columns) else X)
        if isinstance(X, Table) and self.kind_ == "pictures":
            raise NetletError("This model takes pictures: files, or an array (n, height, width). Pass one in a list.")
        if not isinstance(X, Table) and self.kind_ != "pictures":
            raise NetletError(f"This model learned from {self.kind_} data, so it cannot take pictures.")
        if not isinstance(X, Table):
            return X
        if X.columns == ["text"] and (column := self.text_column()):  # from a list of strings or from .txt files
            return X if column == "text" else X.rename({"text": column})
        if named and self.fitted_.named:
            return X
        used = list(self.fitted_.recipe.used_columns)
        if (named and set(used) <= set(X.columns)) or set(X.columns) == set(self.columns_):  # pandas may number them
            return X
        if X.width != self.n_features_in_ and not X.width == len(used) == 1:
            raise NetletError(
                f"X has {X.width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        names = used if X.width == 1 else list(self.columns_)
        return X if X.columns == names else X.rename(dict(zip(X.columns, names, strict=True)))

    def _text_model(self) -> Fitted:
        self._require_fitted()
        if self.kind_ != "text":
            raise NetletError("Only a model with a text column has words to show.")
        return self.fitted_

    def _picture_recipe(self) -> Any:
        self._require_fitted()
        if self.kind_ != "pictures":
            raise NetletError("Only a model of pictures has kernels and feature maps.")
        return self.fitted_.recipe

    def _settings(self) -> Settings:
        given = {field.name: getattr(self, field.name) for field in fields(Settings)}
        given["drop"] = [self.drop] if isinstance(self.drop, str) else list(self.drop or ())
        given["hidden"] = [self.hidden] if isinstance(self.hidden, int) else self.hidden
        given["options"], given["types"] = dict(self.options or {}), dict(self.types or {})
        return Settings(**given)

    def _require_fitted(self) -> None:
        if not hasattr(self, "fitted_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def __getstate__(self) -> dict[str, Any]:
        """A pickle, like a model file, holds no rows of the data."""
        state = super().__getstate__()
        return {**state, "held_out_": None} if "held_out_" in state else state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "fitted_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        if not hasattr(self, "fitted_"):
            return super()._repr_html_()
        from netlet.report.document import notebook_html

        return notebook_html(self)


class Classifier(ClassifierMixin, Estimator):
    """Predicts a class from a table, texts or pictures, with calibrated probabilities."""

    task = CLASSIFICATION

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._predict(X)

    def predict(self, X: Any) -> np.ndarray:
        best = self._predict(X).argmax(1)
        return self.classes_[best]


class Regressor(RegressorMixin, Estimator):
    """Predicts one number or several, with prediction intervals."""

    task = REGRESSION

    def predict(self, X: Any) -> np.ndarray:
        return self._shaped(self._predict(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Bounds that should hold this share of true values: (n, 2), or (n, targets, 2), the lower one first."""
        predicted = self._predict(X)
        assert self.fitted_.spread
        return self._shaped(np.stack(self.fitted_.spread.interval(predicted, coverage), axis=-1))

    def _shaped(self, values: np.ndarray) -> np.ndarray:
        return values[:, 0] if self.fitted_.target.flat else values

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _call(roles: dict[str, Any], search: Search | None) -> str:
    """How `fit` or `tune` was called. Data stands as the name of its argument."""
    given = [
        f"{name}={repr(value) if isinstance(value, str) else name}"
        for name, value in roles.items()
        if value is not None
    ]
    if search:
        given += [f"time_limit={search.time_limit:g}", f"trials={search.most_trials}"]
    return f"{'tune' if search else 'fit'}({', '.join(['X', 'y', *given])})"
