"""What a fit or an evaluation found out, as plain data."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

if TYPE_CHECKING:  # the command line reads results before it loads PyTorch
    from netlet.training.folds import Curve

Metrics = dict[str, float]
"""accuracy, balanced_accuracy, log_loss, brier and auc; or rmse, mae and r2. An undefined one is left out."""


class Finding(TypedDict):
    """Something the user should know, in plain words. It is saved with the model, so it never quotes a cell."""

    kind: str
    columns: list[str]
    message: str


def leaking_columns(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(name for finding in findings if finding["kind"] == "leak" for name in finding["columns"]))


def main_metric(metrics: Metrics) -> str:
    return "accuracy" if "accuracy" in metrics else "rmse"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


@dataclass
class Scores:
    """How well a model did on rows that it had not seen."""

    metrics: Metrics
    intervals: dict[str, list[float]]  # each metric's 95% interval: [low, high]
    rows: int
    method: str  # how the rows were held out, in words
    baselines: dict[str, Metrics] = field(default_factory=dict)  # "constant" and "linear", on the same rows
    without_leaks: Metrics | None = None  # the same model's, trained without the columns in "leak" findings


@dataclass
class Evaluation:
    scores: Scores
    findings: list[Finding]


@dataclass
class HeldOut:
    """The rows behind a fit's score. They stay in memory for the report, and are never saved."""

    rows: np.ndarray  # (n,) places in the X given to fit, ascending
    truth: np.ndarray  # (n,) places in classes_, or (n, targets) numbers
    predicted: np.ndarray  # (n, classes) probabilities, or (n, targets) numbers
    losses: np.ndarray  # (n,) log loss, or squared error in units of the targets' variance
    weight: np.ndarray | None
    lower: np.ndarray | None  # (n, targets), the 90% prediction interval
    upper: np.ndarray | None
    time: np.ndarray | None  # (n,) numbers or datetime64
    curves: list["Curve"]  # one for each member that was trained in epochs
    sampled: np.ndarray  # places in the arrays above: a random sample, and then any of the worst rows not yet in it
    random: int  # how many of `sampled` are the random sample
    sample: Any  # those rows of X, in a form that `predict` takes; for a table, a Polars frame
    call: str = "fit(X, y)"  # as the report shows it
