"""Searching for a table network's settings within a time limit, without a look at the rows that will be scored."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from time import monotonic

import numpy as np

from netlet.data.scratch import spill
from netlet.engine.bags import tensors_of
from netlet.errors import Diverged, NetletError
from netlet.evaluation.splits import Fold
from netlet.learners.base import Learner, Plan
from netlet.parallel.cluster import cluster_threads
from netlet.parallel.workers import Progress
from netlet.pipeline.cross_validation import Candidate, CrossValidator
from netlet.pipeline.trials import FACTORS, Checkpoint, Trial, propose
from netlet.system import check_folder_of, import_extra
from netlet.terms import option, term

FOLDS = 5
ENOUGH_ROWS = 4_000  # held out, to tell trials apart
MORE_MEMBERS = 4  # beside the best trial and the defaults
FINAL_SHARE = 0.4  # of the time limit, for training the best trials again
GRACE = 1.1  # by which the final training may overrun rather than lose a member that it needs


class _TimeIsUp(Exception):
    pass


@dataclass
class Search:
    """The limit counts from the moment that this is made, and includes training the chosen trials on all rows."""

    time_limit: float
    most_trials: int | None = None
    path: Path | None = None
    trials: list[Trial] = field(default_factory=list)
    chosen: list[Trial] = field(default_factory=list)
    resumed: int = 0  # trials from earlier runs
    _started: float = field(init=False)
    _checkpoint: Checkpoint | None = None

    def __post_init__(self) -> None:
        self._started = monotonic()
        if not 0 < self.time_limit < np.inf:
            raise NetletError(f"{option('time_limit')} must be a positive number of seconds, not {self.time_limit!r}.")
        if self.most_trials is not None and self.most_trials < 1:
            raise NetletError(f"A search needs at least 1 trial, not {self.most_trials!r}.")
        if self.path:
            check_folder_of(self.path)
        import_extra("optuna", "tune")

    def plan(self, learner: Learner) -> Plan:
        if not learner.tunable:
            raise NetletError(
                f"Tuning is for a table's network, not for {learner.subject}. Use {term('fit', 'train')} instead."
            )
        return replace(learner.plan, folds=FOLDS, share=1 / FOLDS)

    def clock(self, progress: Progress) -> Progress:
        """Show progress by the time that has passed, whatever stage reports it."""
        return lambda share: progress(min((monotonic() - self._started) / self.time_limit, 0.99))

    def run(self, validator: CrossValidator, folds: Sequence[Fold], fits: int, tick: Progress) -> list[Trial]:
        """The best trials, found without the last fold's held-out rows. Each will then be trained `fits` times."""
        inner = _inner_folds(folds)
        if self.path:
            self._checkpoint = Checkpoint(self.path, _digest(validator, folds))
            self.trials = self._checkpoint.read()
        self.resumed = len(self.trials)
        # The final members also learn from more rows than a trial does.
        scale = fits / len(inner) * len(folds[-1].train) / np.mean([len(fold.train) for fold in inner])

        def check_time(share: float) -> None:
            tick(share)
            if self.trials and monotonic() > self._started + self.time_limit - reserve:
                raise _TimeIsUp

        waiting: list[Candidate] = []
        with suppress(_TimeIsUp):
            while (left := (self.most_trials or np.inf) - len(self.trials)) > 0:
                reserve = scale * sum(map(self._seconds, self._best(scale)))
                check_time(0)
                waiting = waiting or propose(self.trials, validator.learner, validator.seed)
                count = int(min(-(-(cluster_threads() or validator.threads) // len(inner)), left))
                self.trials += _try(waiting[:count], validator, inner, check_time)
                del waiting[:count]
                self.save(finished=False)
        self.chosen = self._best(scale)
        if not self.chosen:
            raise NetletError("Training diverged in every trial.")
        return self.chosen

    def save(self, finished: bool) -> None:
        if self._checkpoint:
            self._checkpoint.write(self.trials, finished)

    def _best(self, scale: float) -> list[Trial]:
        """The best trial; the defaults, in case the search fitted noise; the best of each variant; and the next best.

        It takes as many as there is time for. The first two sorts may have all that is left, and end the search.
        """
        ranked = sorted((trial for trial in self.trials if trial.loss is not None), key=lambda trial: trial.loss or 0)
        needed = _once(ranked[:1] + [trial for trial in ranked if not trial.options])
        leaders = {trial.variant: trial for trial in reversed(ranked)}
        others = [trial for trial in ranked if leaders.get(trial.variant) is trial] + ranked
        ranked = _once(needed + others)[: len(needed) + MORE_MEMBERS]
        costs = np.cumsum([scale * self._seconds(trial) for trial in ranked])
        left = self._started + self.time_limit - monotonic()
        affordable = costs <= FINAL_SHARE * self.time_limit
        affordable[: len(needed)] |= costs[: len(needed)] <= GRACE * left
        return ranked[: max(int(affordable.sum()), 1)]

    def _seconds(self, trial: Trial) -> float:
        """By the usual pace of its shape, since the first of each was compiled as well."""
        alike = [each for each in self.trials if each.loss is not None and _shape(each) == _shape(trial)]
        paces = sorted(each.seconds / each.options.get("steps", 1) for each in alike)
        return paces[(len(paces) - 1) // 2] * trial.options.get("steps", 1)


def _shape(trial: Trial) -> tuple[object, ...]:
    return trial.variant, trial.options.get("hidden"), "steps" in trial.options


def _once(trials: list[Trial]) -> list[Trial]:
    return list({trial.number: trial for trial in trials}.values())


def _inner_folds(folds: Sequence[Fold]) -> list[Fold]:
    """Some of the other folds, without whatever the last one keeps out of training."""
    inner: list[Fold] = []
    for fold in reversed(folds[:-1]):
        train = fold.train[np.isin(fold.train, folds[-1].train, kind="table")]
        if len(train) and sum(len(each.held) for each in inner) < ENOUGH_ROWS:
            inner.append(replace(fold, train=spill(train)))
    if not inner:
        raise NetletError("There are too few rows, groups or times to search on some and score on others.")
    return inner


def _try(candidates: list[Candidate], validator: CrossValidator, folds: list[Fold], progress: Progress) -> list[Trial]:
    began = monotonic()
    try:
        trained = replace(validator, candidates=candidates).train(folds, progress)
    except Diverged:
        if len(candidates) > 1:
            return [trial for each in candidates for trial in _try([each], validator, folds, progress)]
        return [Trial(**asdict(candidates[0]), loss=None, seconds=monotonic() - began)]
    seconds = (monotonic() - began) / len(candidates)
    scored = validator.data.rows[np.concatenate([fold.held[fold.scored] for fold in folds])]
    trials = []
    for place, candidate in enumerate(candidates):
        predicted = validator.predictions([each.only([place]) for each in trained])
        loss = np.average(
            validator.data.task.loss.of_predictions(scored.target, predicted), weights=scored.training_weight
        )
        trials.append(Trial(**asdict(candidate), loss=float(loss), seconds=seconds))
    return trials


def _digest(validator: CrossValidator, folds: Sequence[Fold]) -> str:
    """Of all that a trial's loss depends on, apart from the machine."""
    unused = dict.fromkeys(("device", "n_jobs", "random_state", "class_weight", "cost"))
    settings = vars(validator.learner.settings) | unused | {"engine": "auto"}
    digest = hashlib.sha256(json.dumps([settings, FACTORS, validator.seed], sort_keys=True, default=str).encode())
    weights = [] if validator.data.rows.training_weight is None else [validator.data.rows.training_weight]
    inputs = tensors_of(validator.data.batch.values())
    for array in [*inputs, validator.data.rows.target, *weights, *(fold.held for fold in folds)]:
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
