"""Running jobs on local threads or on a cluster, and the settings of PyTorch that they run under."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from threading import Event, Lock
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from netlet.training.cluster import cluster_threads, map_remotely
from netlet.training.folds import Progress

Work = TypeVar("Work")
Result = TypeVar("Result")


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
