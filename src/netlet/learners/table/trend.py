"""The learner for a table with a time column, whose target may have a trend."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from netlet.batches import CODES, NUMBERS
from netlet.encoders.preprocessor import Preprocessor
from netlet.evaluation.splits import Fold
from netlet.learners.base import Job, Trained
from netlet.learners.loop import Schedule
from netlet.learners.table.linear import linear_baseline, linear_config, solved_linear
from netlet.learners.table.network import TableLearner
from netlet.nets.registry import Config, build_network
from netlet.nets.table import TableNetwork
from netlet.parallel.workers import Progress
from netlet.sampling import subsample
from netlet.settings import Settings
from netlet.tasks.base import Task

STRETCHES = 8  # of the training period, between which the rate of change is measured
MOST_ROWS = 20_000
SEASONS_DAYS = 700  # in less, the effects of months cannot be told from a wandering level


class TrendLearner(TableLearner):
    @staticmethod
    def suits(settings: Settings, task: Task, features: Preprocessor) -> bool:
        return features.clock is not None and task.hints.has_trends

    def train(self, job: Job, progress: Progress) -> Trained:
        """A row with no time misses by the whole trend, and so counts less: by the inverse of its error's variance."""
        blank, rows = np.isnan(job.batch[NUMBERS][:, self.features.clock]), job.fold.train
        if 0 < blank[rows].sum() < len(rows):
            timed = replace(job, fold=Fold.of_training(rows[~blank[rows]]))
            squares = np.square(linear_baseline(self, timed, rows) - job.target[rows]).mean(1) + 1e-12
            trust = min(squares[~blank[rows]].mean() / squares[blank[rows]].mean(), 1)
            weight = job.weights(np.arange(len(blank))) * np.where(blank, trust, 1)
            job = replace(job, weight=(weight / weight[rows].mean()).astype(np.float32))
        return super().train(job, progress)

    @torch.no_grad()
    def complete(
        self, table: TableNetwork, config: Config, job: Job, schedule: Schedule
    ) -> tuple[nn.Module, Config, Schedule]:
        config = {"type": "trend", "linear": linear_config(self), "table": config}
        network, clock = build_network(config), self.features.clock
        network.table = table
        network.latest[clock] = float(np.nan_to_num(np.fmax.reduce(job.batch[NUMBERS][job.fold.train, clock])))
        if job.options.trend:
            network.linear = solved_linear(self, job, config["linear"], rough=True).requires_grad_(False)
            network.rates[:] = torch.from_numpy(_lasting_rates(*self._levels(network, job)))
        return network, config, schedule

    def _levels(self, network: nn.Module, job: Job) -> tuple[np.ndarray, np.ndarray]:
        """The training rows' times, and their targets less the linear effects of everything but the time."""
        rows, clock = subsample(job.fold.train, MOST_ROWS), self.features.clock
        assert clock is not None
        rows = rows[~np.isnan(job.batch[NUMBERS][rows, clock])]
        numbers, codes, feature = job.batch[NUMBERS][rows], job.batch[CODES][rows], self.features.numbers[clock]
        times, numbers[:, clock] = numbers[:, clock].astype(float), 0
        if len(times) and np.ptp(times) * feature.unit < SEASONS_DAYS:
            codes[:, [(each.column, each.part) == (feature.column, "month") for each in self.features.codes]] = 0
        effects = network.get_submodule("linear")(torch.from_numpy(numbers), torch.from_numpy(codes))
        return times, job.target[rows] - effects.numpy()


def _lasting_rates(times: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """How fast the levels will go on changing: their recent rate, shrunk toward 0 as far as it varied (James-Stein).

    A steady trend keeps its rate. A random walk, whose stretches rise and fall by chance, gets little or none.
    """
    distinct, places = np.unique(times, return_inverse=True)
    if len(distinct) < 4:
        return np.zeros(levels.shape[1])
    stretches = places * min(STRETCHES, len(distinct)) // len(distinct)
    means = np.array([np.bincount(stretches, each) / np.bincount(stretches) for each in (times, *levels.T)])
    rates, weights = np.diff(means[1:]) / np.diff(means[0]), np.sqrt(np.arange(1, means.shape[1]))
    mean = np.average(rates, 1, weights)
    error = np.average(np.square(rates - mean[:, None]), 1, weights) / (len(weights) - 1)
    return mean * np.clip(1 - 2 * error / (np.square(mean) + 1e-300), 0, 1)
