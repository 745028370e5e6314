"""The linear member of a blend. With few rows for its terms, all depends on choosing its penalty well."""

from dataclasses import dataclass

import numpy as np
import torch

from netlet.learners.base import Job, Learner, Trained
from netlet.learners.table.linear import LinearProblem, as_trained, linear_config, solved_linear
from netlet.nets.linear import LinearTable
from netlet.nets.registry import Config
from netlet.parallel.workers import Progress
from netlet.tasks.base import Task

AMPLE_ROWS = 30  # for each term, with which the penalty hardly matters
MOST_WORK = 1.5e9  # the rows, times the terms, times the lesser of the two
PENALTIES = np.logspace(-7, 2.5, 20)  # as multiples of the design's mean eigenvalue


@dataclass(frozen=True)
class RidgeOptions:
    pass


def solve_ridge(learner: Learner, job: Job, progress: Progress) -> Trained:
    config, rows = linear_config(learner), len(job.fold.train)
    terms = config["numbers"] + config["blanks"] + config["codes"]
    if rows < AMPLE_ROWS * terms and rows * terms * min(rows, terms) < MOST_WORK:
        network = _cross_validated(learner.task, job, config)
    else:
        network = solved_linear(learner, job, config, rough=True)
    return as_trained(network, config, job, None)


def _cross_validated(task: Task, job: Job, config: Config) -> LinearTable:
    """Least squares, whose leave-one-out errors have a closed form. For classes, they then set the logits' scale."""
    problem = LinearProblem.of(job, config, len(job.fold.train), reach=3)
    target, weight = job.target[problem.rows], job.weights(problem.rows)
    design = problem.design[:, 1:] if isinstance(problem.design, np.ndarray) else problem.design[:, 1:].toarray()
    signals = task.loss.dense(target, task.outputs).astype(float)
    centre, mean = (np.average(each, 0, weight) for each in (design, signals))
    root = np.sqrt(weight)[:, None]
    slopes, errors = _leave_one_out((design - centre) * root, (signals - mean) * root, weight / weight.sum())
    if not task.loss.is_quadratic:
        guesses = signals - mean - errors / np.maximum(root, 1e-30)  # a tiny weight is 0 as a float32
        slopes, mean = slopes * _logit_scale(task, guesses, job.neutral, target, weight), job.neutral
    return problem.network_with(np.vstack([mean - centre @ slopes, slopes]))


def _leave_one_out(design: np.ndarray, signals: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes with the best penalty, and each row's error had it been left out. `shares` is the mean's leverage."""
    wide = design.shape[1] > len(design)
    values, vectors = np.linalg.eigh(design @ design.T if wide else design.T @ design)
    kept = values > 1e-11 * values.max(initial=0)
    values, vectors = values[kept], vectors[:, kept]
    left = vectors if wide else design @ vectors / np.sqrt(values)
    projected, squares, unit = left.T @ signals, np.square(left), values.sum() / max(len(values), 1)

    def errors(penalty: float) -> np.ndarray:
        trust = values / (values + penalty)
        return (signals - left @ (trust[:, None] * projected)) / np.maximum(1 - shares - squares @ trust, 1e-9)[:, None]

    penalty = min(unit * PENALTIES, key=lambda each: np.square(errors(each)).sum())
    return design.T @ (left @ (projected / (values + penalty)[:, None])), errors(penalty)


def _logit_scale(task: Task, guesses: np.ndarray, neutral: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
    """Labels are smoothed as by Platt (1999), or a table with no mistakes would make it endlessly sure."""

    def loss(scale: float) -> float:
        outputs = torch.from_numpy(neutral + scale * guesses)
        return weight @ task.loss.of_tensors(outputs, torch.from_numpy(target), 2 / (len(target) + 2)).numpy()

    return min(np.geomspace(0.25, 32, 22), key=loss)
