"""What a fit or an evaluation found out, as plain data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

Metrics = dict[str, float]
"""By name, such as accuracy or rmse. An undefined one is left out."""


@dataclass
class Scores:
    """How well a model did on rows that it had not seen."""

    metrics: Metrics
    intervals: dict[str, list[float]]  # each metric's 95% interval: [low, high]
    rows: int
    method: str  # how the rows were held out, in words
    baselines: dict[str, Metrics] = field(default_factory=dict)  # "constant" and "linear", on the same rows
    without_leaks: Metrics | None = None  # the same model's, trained without the columns in "leak" findings
    on_new_groups: Metrics | None = None  # the same, with the column in the "group" finding as the groups
    # The cases, caught, alarms and false_alarms behind recall and precision, unless the rows have weights.
    counts: dict[str, int] = field(default_factory=dict)


@dataclass
class Evaluation:
    scores: Scores
    findings: list[dict[str, Any]]


@dataclass
class Curve:
    """A network's mean losses as it learned."""

    epochs: list[float] = field(default_factory=list)
    train: list[float] = field(default_factory=list)
    held: list[float] = field(default_factory=list)
    kept: float = 0.0  # the epoch whose weights were kept


@dataclass
class HeldOut:
    """The rows behind a fit's score. They stay in memory for the report, and are never saved."""

    rows: np.ndarray  # (n,) places in the X given to fit, ascending
    truth: np.ndarray  # as the task encodes it
    predicted: np.ndarray  # (n, outputs)
    batch: Any  # their shared inputs
    losses: np.ndarray  # (n,)
    weight: np.ndarray | None
    time: np.ndarray | None  # (n,) numbers or datetime64
    curves: list[Curve]  # one for each member that was trained in epochs
    sampled: np.ndarray  # places in the arrays above: a random sample, and then any of the worst rows not yet in it
    random: int  # how many of `sampled` are the random sample
    sample: Any  # those rows of X, in a form that `predict` takes; for a table, a Polars frame
