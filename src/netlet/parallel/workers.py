"""Running jobs on local threads or on a cluster, and holding the libraries to a number of threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from threading import Event, Lock
from typing import Any, TypeVar

from netlet.parallel.cluster import cluster_threads, map_remotely
from netlet.parallel.forks import is_forked

Work = TypeVar("Work")
Result = TypeVar("Result")
Progress = Callable[[float], object]
"""Told the share of the work that is done, from 0 to 1. It raises to call the work off."""


def unwatched(share: float) -> None:
    """The `Progress` of work that nobody follows."""


def map_jobs(
    function: Callable[[Work, Progress], Result], jobs: Sequence[Work], workers: int, progress: Progress = unwatched
) -> list[Result]:
    """Return `function(job, progress)` for each job, in order: on local threads, or within `on_cluster` on its workers.

    The function and the jobs can be pickled.
    """
    if cluster_threads():
        return map_remotely([partial(_on_worker, function, job) for job in jobs], progress)
    return map_on_threads(function, jobs, workers, progress)


def map_on_threads(
    function: Callable[[Work, Progress], Result], jobs: Sequence[Work], workers: int, progress: Progress = unwatched
) -> list[Result]:
    shares, lock, called_off = [0.0] * len(jobs), Lock(), Event()

    def run(index: int) -> Result:
        def advance(share: float) -> None:
            if called_off.is_set():
                raise CancelledError
            with lock:
                shares[index] = share
                progress(sum(shares) / len(shares))

        result = function(jobs[index], advance)
        advance(1.0)
        return result

    if workers == 1 or len(jobs) == 1:
        return [run(index) for index in range(len(jobs))]
    with ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(run, range(len(jobs))))
        finally:
            called_off.set()  # after an error or Ctrl-C, running jobs end when they next tell their progress


def threads_each(threads: int, jobs: int) -> int:
    """A job's share of the threads. On a cluster it has one of a worker's."""
    return 1 if cluster_threads() else max(threads // jobs, 1)


def _on_worker(function: Callable[[Work, Progress], Result], job: Work) -> Result:
    with limited_threads(1):
        return function(job, unwatched)


@contextmanager
def limited_threads(count: int) -> Iterator[None]:
    """Hold PyTorch and the linear algebra libraries to `count` threads."""
    import torch

    before, count = torch.get_num_threads(), 1 if is_forked() else count  # OpenMP would wait for its parent's threads
    torch.set_num_threads(count)
    try:
        with _thread_pools().limit(limits=count, user_api="blas"):
            yield
    finally:
        torch.set_num_threads(before)


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
