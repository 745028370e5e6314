"""The default learner for tables: networks, with trees and a linear model for the tables on which those do better."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from netlet.batches import NUMBERS, Batch
from netlet.encoders.preprocessor import Preprocessor
from netlet.engine.targets import is_known_processor
from netlet.learners.base import Job, Learner, Plan, Trained
from netlet.learners.table.boosting import MOST_OUTPUTS, BoostingOptions, boost
from netlet.learners.table.network import TableLearner
from netlet.learners.table.ridge import RidgeOptions, solve_ridge
from netlet.learners.table.trend import TrendLearner
from netlet.parallel.workers import Progress
from netlet.settings import Settings
from netlet.tasks.base import Task

LEAST_GAINS = {"quick": 0.0, "normal": 0.006, "best": 0.001}
COSTLY_ROWS = 14_000  # with fewer, a member is so soon trained that it need gain less
_TRAINERS: dict[type, Callable[[Learner, Job, Progress], Trained]] = {BoostingOptions: boost, RidgeOptions: solve_ridge}


class BlendLearner(TableLearner):
    @staticmethod
    def suits(settings: Settings, task: Task, features: Preprocessor) -> bool:
        return not (settings.shapes_the_network or TrendLearner.suits(settings, task, features))

    def design(self, batch: Batch) -> tuple[Plan, Sequence[Any]]:
        (plan, networks), effort, rows = super().design(batch), self.settings.effort, len(batch[NUMBERS])
        self.networks, others = len(networks), list[Any]([RidgeOptions()])
        if effort != "quick" and self.task.outputs <= MOST_OUTPUTS and is_known_processor():
            others.insert(0, BoostingOptions.for_table(rows, thorough=effort == "best"))
        least_gain = LEAST_GAINS[effort] * min(rows / COSTLY_ROWS, 1) ** 0.5
        return replace(plan, least_gain=least_gain), [*networks, *others]

    def train(self, job: Job, progress: Progress) -> Trained:
        return _TRAINERS.get(type(job.options), TableLearner.train)(self, job, progress)
