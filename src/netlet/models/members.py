"""Training a recipe's members on folds, predicting the held-out rows honestly, and joining the members into one."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from netlet.data.scratch import spill
from netlet.evaluation.calibration import blend
from netlet.models.recipe import Examples, Recipe
from netlet.models.rows import Rows
from netlet.nets.ensemble import Ensemble
from netlet.training.folds import Fold, Job, Member, Progress
from netlet.training.workers import Result, limited_threads, map_jobs, threads_each


@dataclass(frozen=True)
class Level:
    """What the targets of some training rows say with no features at all."""

    origin: np.ndarray  # the targets' means, or the classes' shares
    unit: np.ndarray  # the targets' standard deviations
    classifies: bool

    @classmethod
    def of(cls, target: np.ndarray, weight: np.ndarray | None, outputs: int) -> "Level":
        if target.ndim == 1:
            counts = np.bincount(target, None if weight is None else weight / weight.mean(), outputs) + 0.5
            return cls(counts / counts.sum(), np.ones(outputs), True)
        origin = np.average(target, 0, weight)
        unit = np.sqrt(np.average(np.square(target - origin), 0, weight))
        return cls(origin, np.maximum(unit, 1e-15 * np.abs(origin) + 1e-100), False)

    @property
    def neutral(self) -> np.ndarray:
        """The network output that predicts `origin`."""
        return np.log(self.origin) - np.log(self.origin).mean() if self.classifies else np.zeros_like(self.origin)

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return softmax(outputs.astype(float), axis=1) if self.classifies else outputs * self.unit + self.origin


def neutral_logits(job: Job) -> torch.Tensor:
    """The outputs that predict the classes' shares in the job's training rows."""
    rows = job.fold.train
    weight = None if job.weight is None else job.weights(rows)
    return torch.from_numpy(Level.of(job.target.numpy()[rows], weight, job.outputs).neutral)


@dataclass(frozen=True)
class Trained:
    """One fold's members, one for each variant."""

    job: Job
    level: Level
    members: list[Member]

    def outputs(self, choice: int) -> np.ndarray:
        return np.stack([member.held_outputs[choice] for member in self.members]).astype(float)

    def blend(self, outputs: np.ndarray, held: np.ndarray) -> np.ndarray:
        rows = self.job.fold.held[held]
        return blend(outputs[:, held], self.level.neutral, self.job.target.numpy()[rows], self.job.weights(rows))

    def honest_predictions(self) -> np.ndarray:
        """For the scored rows: each part's predictions as its advisers stopped, weighted and calibrated them."""
        fold, neutral = self.job.fold, self.level.neutral
        result = np.empty((len(fold.held), self.job.outputs))
        for part, advisers in enumerate(fold.advisers):
            outputs, own = self.outputs(part), fold.parts == part
            result[own] = neutral + np.tensordot(
                self.blend(outputs, advisers[fold.parts]), outputs[:, own] - neutral, 1
            )
        return self.level.predictions(result[fold.scored])


@dataclass(frozen=True)
class Candidate:
    """One of a recipe's variants, with options of its own."""

    number: int
    variant: int
    options: dict[str, Any]


@dataclass(frozen=True)
class Workshop:
    """Trains one recipe on one set of rows."""

    recipe: Recipe
    examples: Examples
    rows: Rows
    outputs: int
    seed: int
    threads: int
    candidates: Sequence[Candidate] = ()  # if any, they take the place of the recipe's variants

    def train(
        self, folds: Sequence[Fold], stops: Sequence[float], progress: Progress | None, first_seed: int = 0
    ) -> list[Trained]:
        """Train on each fold one member for each variant, which follows its schedule up to its share in `stops`."""
        prepared = [self._job(fold) for fold in folds]
        jobs = [replace(job, variant=at, stop=stop) for job, _ in prepared for at, stop in enumerate(stops)]
        threads = threads_each(self.threads, len(jobs))
        seeds = np.random.default_rng([self.seed, first_seed]).integers(2**31, size=len(jobs)).tolist()
        jobs = [replace(job, seed=seed, threads=threads) for job, seed in zip(jobs, seeds, strict=True)]
        train = (
            partial(_train_candidate, self.recipe, self.candidates, self.seed) if self.candidates else self.recipe.train
        )
        members = self._map(train, jobs, progress)
        return [
            Trained(jobs[start], level, members[start : start + len(stops)])
            for start, (_, level) in zip(range(0, len(jobs), len(stops)), prepared, strict=True)
        ]

    def baselines(self, trained: Sequence[Trained]) -> dict[str, np.ndarray]:
        """The constant and the linear predictions for the scored rows."""
        constant, linear = [], []
        solved = self._map(partial(_baseline, self.recipe), [each.job for each in trained], None)
        for each, outputs in zip(trained, solved, strict=True):
            fold, learned = each.job.fold, self.rows[each.job.fold.train]
            origin = Level.of(learned.target, learned.weight, self.outputs).origin
            constant.append(np.tile(origin, (int(fold.scored.sum()), 1)))
            linear.append(each.level.predictions(outputs[fold.scored]))
        return {"constant": np.concatenate(constant), "linear": np.concatenate(linear)}

    def ensemble(self, scored: Sequence[Trained], kept: Sequence[Trained]) -> tuple[Ensemble, list[Member]]:
        """Join the `kept` members, weighted and calibrated by the held-out rows of the `scored` ones."""
        whole = Level.of(self.rows.target, self.rows.training_weight, self.outputs)
        factors = blend(
            np.concatenate([each.outputs(-1) for each in scored], axis=1),
            whole.neutral,
            np.concatenate([each.job.target.numpy()[each.job.fold.held] for each in scored]),
            np.concatenate([each.job.weights(each.job.fold.held) for each in scored]),
        )
        used = np.flatnonzero(factors) if factors.any() else [0]
        members = [each.members[variant] for each in kept for variant in used]
        ensemble = Ensemble([member.network for member in members], self.outputs)
        weights = [factors[variant] / len(kept) * each.level.unit / whole.unit for each in kept for variant in used]
        ensemble.weights[:] = torch.from_numpy(np.array(weights))
        if whole.classifies:
            ensemble.offset[:] = torch.from_numpy((1 - factors.sum()) * whole.neutral)
        else:
            shifts = [(each.level.origin - whole.origin) / whole.unit for each in kept]
            ensemble.offset[:] = torch.from_numpy(np.mean(shifts, axis=0))
            ensemble.unit[:], ensemble.origin[:] = torch.from_numpy(whole.unit), torch.from_numpy(whole.origin)
        return ensemble.eval(), members

    def _job(self, fold: Fold) -> tuple[Job, Level]:
        target, weight = self.rows.target, self.rows.training_weight
        level = Level.of(target[fold.train], None if weight is None else weight[fold.train], self.outputs)
        if not level.classifies:
            target = spill(np.clip((target - level.origin) / level.unit, -1e9, 1e9).astype(np.float32))
        if weight is not None:
            weight = spill((weight / weight[fold.train].mean()).astype(np.float32))
        scaled = None if weight is None else torch.from_numpy(weight)
        job = Job(self.examples.inputs, torch.from_numpy(target), scaled, self.outputs, fold, self.seed)
        return replace(job, blocks=self.rows.time if self.rows.groups is None else self.rows.groups), level

    def _map(
        self, function: Callable[[Job, Progress], Result], jobs: list[Job], progress: Progress | None
    ) -> list[Result]:
        workers = min(self.threads, len(jobs))
        with limited_threads(self.threads // workers):
            return map_jobs(function, jobs, workers, progress)


def _train_candidate(recipe: Recipe, candidates: Sequence[Candidate], seed: int, job: Job, report: Progress) -> Member:
    candidate, recipe = candidates[job.variant], copy(recipe)
    recipe.settings = replace(recipe.settings, options={**candidate.options, **recipe.settings.options})
    # Whichever other candidates are trained beside it.
    fold = job.fold.held[0] if len(job.fold.held) else job.seed
    seed = int(np.random.default_rng([seed, candidate.number, fold]).integers(2**31))
    return recipe.train(replace(job, variant=candidate.variant, seed=seed), report)


def _baseline(recipe: Recipe, job: Job, report: Progress) -> np.ndarray:
    return recipe.baseline(job)
