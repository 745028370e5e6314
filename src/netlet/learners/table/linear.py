"""The linear model of a table, which is also the baseline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse

from netlet.batches import CODES, NUMBERS, TABLE, Batch
from netlet.columns.privacy import SHARED_ROWS
from netlet.encoders.preprocessor import Preprocessor
from netlet.errors import NetletError
from netlet.learners.base import Job, Learner, Plan, Trained
from netlet.learners.solver import solve_linear
from netlet.learners.table.scaling import quantiles
from netlet.model.member import Member
from netlet.nets.linear import LinearTable
from netlet.nets.registry import Config, build_network
from netlet.parallel.workers import Progress
from netlet.sampling import subsample
from netlet.settings import Settings
from netlet.tasks.base import Task
from netlet.terms import option

MOST_TERMS = 20_000
MOST_DEGREE = 12
MOST_CELLS = 100_000_000  # of the dense terms: more rows than fit would hardly change the coefficients
BASELINE_ROWS = 10_000


@dataclass(frozen=True)
class NoOptions:
    pass


class LinearLearner(Learner):
    subject = "the linear model"

    @staticmethod
    def suits(settings: Settings, task: Task, features: Preprocessor) -> bool:
        return settings.model == "linear"

    def design(self, batch: Batch) -> tuple[Plan, Sequence[NoOptions]]:
        numbers, degree, sinusoids = len(self.features.numbers), self.settings.polynomial, self.settings.sinusoids
        if degree > MOST_DEGREE or math.comb(numbers + degree, degree) + 2 * sinusoids * numbers > MOST_TERMS:
            raise NetletError(
                f"The linear model takes a degree of at most {MOST_DEGREE} and at most {MOST_TERMS:,} terms. "
                f"Lower {option('polynomial')} or {option('sinusoids')}, or drop columns."
            )
        return Plan(refits=1), [self.settings.applied_to(NoOptions(), self.subject)]

    def train(self, job: Job, progress: Progress) -> Trained:
        config = linear_config(self, self.settings.polynomial, self.settings.sinusoids)
        network = solved_linear(self, job, config, rough=False)
        return as_trained(network, config, job, "a linear model is solved directly")

    def baseline(self, job: Job) -> np.ndarray:
        return linear_baseline(self, job, job.fold.held)


def linear_baseline(learner: Learner, job: Job, rows: np.ndarray | slice) -> np.ndarray:
    """The outputs for `rows` of a rough linear model of the shared inputs."""
    return _outputs(solved_linear(learner, job, linear_config(learner), rough=True), job, rows)


def linear_config(learner: Learner, polynomial: int = 1, sinusoids: int = 0) -> Config:
    numbers = learner.features.numbers
    sizes = {"numbers": len(numbers), "blanks": sum(feature.has_blanks for feature in numbers)}
    sizes |= {"codes": learner.features.blank_codes[-1], "outputs": learner.task.outputs}
    return {"type": "linear", **sizes, "polynomial": int(polynomial), "sinusoids": int(sinusoids)}


def as_trained(network: LinearTable, config: Config, job: Job, reason: str | None) -> Trained:
    """A solved model has no epoch to choose, so every part of the held-out rows gets the same outputs."""
    outputs = [_outputs(network, job, job.fold.held)] * (len(job.fold.validators) + 1)
    return Trained(Member.of(network, config, TABLE), outputs, "solver", reason)


@torch.no_grad()
def _outputs(network: LinearTable, job: Job, rows: np.ndarray | slice) -> np.ndarray:
    return network(*(torch.from_numpy(job.batch[name][rows]) for name in TABLE)).numpy()


@dataclass(frozen=True)
class LinearProblem:
    network: LinearTable  # with its scales set
    rows: np.ndarray
    design: Any  # dense or sparse: a column of ones, the network's dense terms, and a flag for each of `codes`
    codes: np.ndarray

    @classmethod
    def of(cls, job: Job, config: Config, most_rows: int, reach: float) -> "LinearProblem":
        network, rows = build_network(config), subsample(job.fold.train, most_rows)
        rows = rows[_standardise(network, job.batch[NUMBERS][rows], reach)]
        dense, codes = network.terms(torch.from_numpy(job.batch[NUMBERS][rows])).numpy(), job.batch[CODES][rows]
        learned = np.flatnonzero(np.bincount(codes.ravel())[1:] > 1) + 1
        design: Any = np.hstack([np.ones((len(rows), 1)), dense])
        if len(learned):
            starts = np.arange(len(rows) + 1) * codes.shape[1]
            flags = sparse.csr_array((np.ones(codes.size), codes.ravel(), starts))[:, learned]
            if len(learned) <= 8 * (codes.shape[1] + dense.shape[1]):
                design = np.hstack([design, flags.toarray()])
            else:
                design = sparse.hstack([sparse.csr_array(design), flags], format="csr")
        return cls(network, rows, design, learned)

    @torch.no_grad()
    def network_with(self, solved: np.ndarray) -> LinearTable:
        """`solved` has a line of coefficients for each column of the design."""
        coefficients, width = torch.from_numpy(solved).float(), self.network.weight.shape[1]
        self.network.bias[:] = coefficients[0]
        self.network.weight[:] = coefficients[1 : width + 1].T
        self.network.effects[self.codes] = coefficients[width + 1 :]
        return self.network.eval()


def solved_linear(learner: Learner, job: Job, config: Config, *, rough: bool) -> LinearTable:
    """Solve for the coefficients on the job's training rows. A `rough` fit stops sooner."""
    outputs, width = build_network(config).weight.shape
    cells = MOST_CELLS // 20 if rough else MOST_CELLS
    most_rows = min(cells // max(outputs, width), BASELINE_ROWS if rough else cells)
    problem = LinearProblem.of(job, config, most_rows, reach=3 if rough else 10)

    # Categories are always pulled a little toward their average.
    rows = problem.rows
    on_numbers = (1.0 if rough else learner.task.hints.number_penalty) if len(rows) >= 5 * width else 10.0
    penalty = np.r_[1e-9, np.full(width, on_numbers), np.ones(len(problem.codes))]
    return problem.network_with(
        solve_linear(learner.task, problem.design, job.target[rows], job.weights(rows), penalty, 30 if rough else 500)
    )


def within_fences(config: Config, numbers: np.ndarray) -> np.ndarray:
    """Which of these rows a full fit learns from."""
    return _standardise(build_network(config), numbers, reach=10)


def _standardise(network: LinearTable, numbers: np.ndarray, reach: float) -> np.ndarray:
    """Set the scales and the fences, and return which rows lie within them: a stray value would own its slope."""
    least, low, high, most = quantiles(numbers, [0, 0.01, 0.99, 1])
    low, high = np.where(low < high, [low, high], [least, most])
    low, high = low - reach * (high - low), high + reach * (high - low)
    inside = ~(((numbers < low) | (numbers > high)) & (low < high)).any(1)
    if inside.mean() < 0.97:  # the tails are heavy, not stray
        inside[:] = True
    kept = np.clip(numbers[inside], low, high).astype(float)
    count = np.maximum((~np.isnan(kept)).sum(0), 1)
    # The mean and the deviation of very few cells would give them away.
    centre = np.where(count < SHARED_ROWS, (low + high) / 2, np.nansum(kept, 0) / count)
    deviation = np.sqrt(np.nansum(np.square(kept - centre), 0) / count)
    inverse = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-12)
    fitted = {"centre": centre, "inverse_scale": inverse}
    fitted |= {"low": (low - centre) * inverse, "high": (high - centre) * inverse}
    for name, values in fitted.items():
        network.get_buffer(name).copy_(torch.from_numpy(values))
    return inside
