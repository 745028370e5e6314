"""What a learner supplies, the job that it is given, and what comes back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netlet.batches import Batch
from netlet.encoders.preprocessor import Preprocessor
from netlet.errors import NetletError
from netlet.evaluation.results import Curve
from netlet.evaluation.splits import Fold
from netlet.model.member import Member
from netlet.nets.registry import Config, build_network
from netlet.parallel.workers import Progress
from netlet.settings import Settings
from netlet.tasks.base import Task
from netlet.terms import option

MOST_NETWORK_WEIGHTS = 100_000_000  # which take about 2 GB to train


@dataclass(frozen=True)
class Plan:
    """Each of a learner's variants is trained on each fold, and the variants are weighted by their held-out losses."""

    folds: int = 5  # held-out sets, which never overlap; with one fold and no refit, its rows are not learned from
    share: float = 0.2  # of the rows in each held-out set, at most 1 / folds
    refits: int = 0  # members of each variant to train on all rows, which are then saved instead of the folds'
    most_held: int = 20_000  # rows in each held-out set
    least_gain: float = 0.0  # a variant that takes less than this share off the first folds' loss is trained no further


@dataclass(frozen=True)
class Job:
    """One network to train. `batch`, `target` and `weight` cover every row; `fold` says which to use."""

    batch: Batch
    target: np.ndarray  # scaled by the training rows
    weight: np.ndarray | None  # float32, with mean 1 over the training rows
    neutral: np.ndarray  # the outputs that predict the training rows best with no features at all
    fold: Fold
    seed: int
    options: Any = None  # one of the learner's variants
    threads: int = 1
    stop: float = 1.0  # with nothing held out: the share of the schedule after which the folds did best
    blocks: np.ndarray | None = None  # each row's group, or else its time, for a learner that splits the rows again
    originals: np.ndarray | None = None  # each row's first copy or near copy, likewise

    def weights(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weight is None else self.weight[rows].astype(float)


@dataclass(frozen=True)
class Trained:
    member: Member
    held_outputs: list[np.ndarray]  # for all held-out rows: as chosen for each part, then by the kept weights
    engine: str
    reason: str | None  # why it was not the native one
    curve: Curve = field(default_factory=Curve)
    stop: float = 1.0  # the share of the schedule at which the weights were kept

    @property
    def is_network(self) -> bool:
        """Whether it learned in epochs, unlike trees or a solved model."""
        return bool(self.curve.epochs)


def new_network(config: Config) -> Any:
    """A network to train, unless it is too large. Its weights are counted first, on a device that stores none."""
    import torch

    with torch.device("meta"):
        weights = sum(each.numel() for each in build_network(config).state_dict().values())
    if weights > MOST_NETWORK_WEIGHTS:
        raise NetletError(
            f"The network would have {weights:,} weights, and netlet takes at most {MOST_NETWORK_WEIGHTS:,}. "
            f"Lower {option('hidden')}, or the sizes in options."
        )
    return build_network(config)


class Learner(ABC):
    """Trains one sort of network. It can be pickled, and holds no rows."""

    subject: str  # as messages name it
    tunable = False
    networks: int | None = None  # how many of the first variants a search may vary, if not all

    def __init__(self, settings: Settings, task: Task, features: Preprocessor, batch: Batch) -> None:
        self.settings, self.task, self.features = settings, task, features
        self.plan, self.variants = self.design(batch)

    @staticmethod
    @abstractmethod
    def suits(settings: Settings, task: Task, features: Preprocessor) -> bool: ...

    @abstractmethod
    def design(self, batch: Batch) -> tuple[Plan, Sequence[Any]]:
        """The folds, and the options of each variant, to which the user's settings have been applied."""

    @abstractmethod
    def train(self, job: Job, progress: Progress) -> Trained:
        """Whatever is fitted to the data comes from `job.fold.train` alone, and all randomness from `job.seed`."""

    @abstractmethod
    def baseline(self, job: Job) -> np.ndarray:
        """A linear model's outputs for the held-out rows, after learning from the training rows."""
