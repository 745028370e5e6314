"""The members of an ensemble: the job that trains one, what comes back, and the one function that runs jobs."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from threading import Event, Lock
from typing import Any, TypeVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from netlet.engine.bags import Column
from netlet.training.cluster import cluster_threads, map_remotely

Progress = Callable[[float], object]
"""Told the share of the work that is done, from 0 to 1. It raises to call the work off."""
Work = TypeVar("Work")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Fold:
    """Row numbers to train on and to hold out. A fold that trains on everything holds out nothing.

    The held-out rows come in parts. Whatever is chosen for a part (the stopping epoch, the members' weights, the
    calibration) is chosen on its advisers, which are other parts, so no row has a say in its own score.
    """

    train: np.ndarray
    held: np.ndarray
    parts: np.ndarray  # each held-out row's part
    advisers: np.ndarray  # (parts, parts) of bool: line p marks the parts that choose for part p

    @property
    def scored(self) -> np.ndarray:
        """Which held-out rows count. A part that advises itself, as the earliest in time must, does not."""
        return ~self.advisers.diagonal()[self.parts]

    @classmethod
    def whole(cls, rows: int) -> "Fold":
        return cls(np.arange(rows), np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 0), bool))


@dataclass(frozen=True)
class Job:
    """One network to train. `inputs`, `target` and `weight` cover every row; `fold` says which to use."""

    inputs: Sequence[Column]
    target: Tensor  # int64 (rows,) class numbers, or float32 (rows, targets) standardised by the training rows
    weight: Tensor | None  # float32 (rows,), mean 1 over the training rows
    outputs: int  # classes or targets
    fold: Fold
    seed: int
    variant: int = 0  # which of the recipe's kinds of member
    threads: int = 1
    stop: float = 1.0  # with nothing held out: the share of the schedule after which the folds did best
    blocks: np.ndarray | None = None  # each row's group, or else its time, for a recipe that splits the rows again

    @property
    def classifies(self) -> bool:
        return not self.target.is_floating_point()

    @property
    def targets(self) -> list[Tensor]:
        """What a loss takes after the network's output."""
        return [self.target] if self.weight is None else [self.target, self.weight]

    def weights(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weight is None else self.weight.numpy()[rows].astype(float)


@dataclass
class Curve:
    """A member's mean losses as it learned, in the units of `Job.target`."""

    epochs: list[float] = field(default_factory=list)
    train: list[float] = field(default_factory=list)
    held: list[float] = field(default_factory=list)
    kept: float = 0.0  # the epoch whose weights were kept


@dataclass
class Member:
    """A trained network, which maps the inputs to (rows, outputs) logits or standardised targets."""

    network: nn.Module
    blueprint: dict[str, Any]  # JSON, from which the recipe builds the network again
    held_outputs: list[np.ndarray]  # for all held-out rows: as chosen for each part, then by the kept weights
    curve: Curve = field(default_factory=Curve)
    stop: float = 1.0  # the share of the schedule at which the weights were kept
    engine: str = "torch"
    reason: str | None = None


def map_jobs(
    function: Callable[[Work, Progress], Result], jobs: Sequence[Work], workers: int, progress: Progress | None = None
) -> list[Result]:
    """Return `function(job, report)` for each job, in order: on local threads, or within `on_cluster` on its workers.

    The function and the jobs can be pickled.
    """
    if cluster_threads():
        return map_remotely([partial(_on_worker, function, job) for job in jobs], progress)
    shares, lock, called_off = [0.0] * len(jobs), Lock(), Event()

    def run(index: int) -> Result:
        def report(share: float) -> None:
            if called_off.is_set():
                raise CancelledError
            with lock:
                shares[index] = share
                if progress:
                    progress(sum(shares) / len(shares))

        result = function(jobs[index], report)
        report(1.0)
        return result

    if workers == 1 or len(jobs) == 1:
        return [run(index) for index in range(len(jobs))]
    with ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(run, range(len(jobs))))
        finally:
            called_off.set()  # after an error or Ctrl-C, running jobs end at their next report


def threads_each(threads: int, jobs: int) -> int:
    """A job's share of the threads. On a cluster it has one of a worker's."""
    return 1 if cluster_threads() else max(threads // jobs, 1)


def _on_worker(function: Callable[[Work, Progress], Result], job: Work) -> Result:
    with limited_threads(1):
        return function(job, lambda share: None)


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """Hold PyTorch and the linear algebra libraries to `count` threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with _thread_pools().limit(limits=count, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def usual_torch() -> Iterator[None]:
    """PyTorch with gradients and float32, whatever the caller has set. Its random state is put back afterwards."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_default_dtype(before)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
