"""Training a learner's variants on folds, and predicting the held-out rows honestly."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from netlet.batches import Batch
from netlet.data.scratch import spill
from netlet.evaluation.splits import Fold
from netlet.learners.base import Job, Learner, Trained
from netlet.model.member import RunOptions
from netlet.parallel.workers import Progress, Result, limited_threads, map_jobs, threads_each, unwatched
from netlet.pipeline.dataset import Dataset
from netlet.tasks.base import Task
from netlet.tasks.losses import Loss, TargetScaler


@dataclass(frozen=True)
class Candidate:
    """One of a learner's variants, with some options changed by a search."""

    number: int
    variant: int
    options: dict[str, Any]


@dataclass(frozen=True)
class FoldResult:
    job: Job
    scaler: TargetScaler
    loss: Loss
    places: list[int]  # among the variants, of those that were trained
    variants: list[Trained]

    def only(self, places: Sequence[int]) -> "FoldResult":
        return replace(self, places=list(places), variants=[self.variants[self.places.index(at)] for at in places])

    def outputs(self, choice: int) -> np.ndarray:
        return np.stack([each.held_outputs[choice] for each in self.variants]).astype(float)

    @cached_property
    def _factors(self) -> np.ndarray:
        outputs, target, weight = stacked([self], self.places)
        return blend(self.loss, outputs, self.job.neutral, target, weight)

    def blended(self, batch: Batch, options: RunOptions) -> np.ndarray:
        """Scaled outputs for any rows, with the variants weighted by this fold's held-out rows."""
        neutral = self.job.neutral.astype(np.float32)
        total = np.tile(neutral, (len(batch[self.variants[0].member.inputs[0]]), 1))
        for factor, each in zip(self._factors.tolist(), self.variants, strict=True):
            total += factor and factor * (each.member.outputs(batch, options) - neutral)
        return total

    def predictions(self, task: Task) -> np.ndarray:
        """For the scored rows: each part's predictions as its validators stopped, weighted and calibrated them."""
        job, fold = self.job, self.job.fold
        result = np.empty((len(fold.held), len(job.neutral)))
        for part, validators in enumerate(fold.validators):
            outputs, own, others = self.outputs(part), fold.parts == part, validators[fold.parts]
            rows = fold.held[others]
            factors = blend(task.loss, outputs[:, others], job.neutral, job.target[rows], job.weights(rows))
            result[own] = job.neutral + np.tensordot(factors, outputs[:, own] - job.neutral, 1)
        return task.activate(self.scaler.unscaled(result[fold.scored]))


@dataclass(frozen=True)
class CrossValidator:
    learner: Learner
    data: Dataset
    seed: int
    threads: int
    candidates: Sequence[Candidate] = ()  # if any, they take the place of the learner's variants
    originals: np.ndarray | None = None  # each row's first copy, if any row has one

    @property
    def run_options(self) -> RunOptions:
        return RunOptions(self.threads, self.learner.settings.engine)

    def train(
        self, folds: Sequence[Fold], progress: Progress, stops: Mapping[int, float] | None = None, round_: int = 0
    ) -> list[FoldResult]:
        """Train the variants in `stops`, or all, each up to that share of its schedule. A round has its own seeds."""
        defaults = self.learner.variants
        variants = [replace(defaults[each.variant], **each.options) for each in self.candidates] or defaults
        seeds = np.random.default_rng([self.seed, round_]).integers(2**31, size=(len(folds), len(variants)))
        stops = stops or dict.fromkeys(range(len(variants)), 1.0)
        prepared, threads = [self._job(fold) for fold in folds], threads_each(self.threads, len(folds) * len(stops))
        jobs = [
            replace(job, options=variants[at], stop=stop, seed=self._seed(job.fold, at, int(own[at])), threads=threads)
            for (job, _), own in zip(prepared, seeds, strict=True)
            for at, stop in stops.items()
        ]
        trained, count = self._map(self.learner.train, jobs, progress), len(stops)
        return [
            FoldResult(jobs[at * count], scaler, self.data.task.loss, [*stops], trained[at * count : (at + 1) * count])
            for at, (_, scaler) in enumerate(prepared)
        ]

    def predictions(self, results: Sequence[FoldResult]) -> np.ndarray:
        return np.concatenate([each.predictions(self.data.task) for each in results])

    def baselines(self, results: Sequence[FoldResult]) -> tuple[np.ndarray, np.ndarray]:
        """The constant and the linear predictions for the scored rows."""
        constant, linear = [], []
        solved = self._map(partial(_baseline, self.learner), [each.job for each in results], unwatched)
        for each, outputs in zip(results, solved, strict=True):
            fold = each.job.fold
            constant.append(np.tile(self.constant(fold.train), (int(fold.scored.sum()), 1)))
            linear.append(self.data.task.activate(each.scaler.unscaled(outputs[fold.scored])))
        return np.concatenate(constant), np.concatenate(linear)

    def scaler(self, rows: np.ndarray | slice, weight: np.ndarray | None) -> TargetScaler:
        task, target = self.data.task, self.data.rows.target
        return task.loss.fit_scaler(target[rows], None if weight is None else weight[rows], task.outputs)

    def constant(self, rows: np.ndarray | slice) -> np.ndarray:
        """The one prediction that is best for these rows."""
        scaler = self.scaler(rows, self.data.rows.weight)
        return self.data.task.activate(scaler.unscaled(scaler.neutral[None]))[0]

    def _seed(self, fold: Fold, place: int, usual: int) -> int:
        """A candidate's seed does not depend on which others are trained beside it."""
        if not self.candidates:
            return usual
        keys = [self.seed, self.candidates[place].number, fold.held[0] if len(fold.held) else usual]
        return int(np.random.default_rng(keys).integers(2**31))

    def _job(self, fold: Fold) -> tuple[Job, TargetScaler]:
        rows = self.data.rows
        scaler = self.scaler(fold.train, weight := rows.training_weight)
        if weight is not None:
            weight = spill((weight / weight[fold.train].mean()).astype(np.float32))
        target = self.data.task.loss.scaled(rows.target, scaler)
        target = target if target is rows.target else spill(target)
        job = Job(self.data.batch, target, weight, scaler.neutral, fold, self.seed)
        blocks = rows.time if rows.groups is None else rows.groups
        return replace(job, blocks=blocks, originals=self.originals), scaler

    def _map(self, function: Callable[[Job, Progress], Result], jobs: list[Job], progress: Progress) -> list[Result]:
        workers = min(self.threads, len(jobs))
        with limited_threads(self.threads // workers):
            return map_jobs(function, jobs, workers, progress)


def stacked(results: Sequence[FoldResult], places: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some variants' outputs for all held-out rows, and those rows' targets and weights."""
    return (
        np.concatenate([each.only(places).outputs(-1) for each in results], axis=1),
        np.concatenate([each.job.target[each.job.fold.held] for each in results]),
        np.concatenate([each.job.weights(each.job.fold.held) for each in results]),
    )


def blend(loss: Loss, outputs: np.ndarray, neutral: np.ndarray, target: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each variant's factor. With no rows to judge by, they are equal."""
    if not len(target):
        return np.full(len(outputs), 1 / len(outputs))
    return loss.blend(outputs, neutral, target, weight / weight.mean())


def _baseline(learner: Learner, job: Job, progress: Progress) -> np.ndarray:
    return learner.baseline(job)
