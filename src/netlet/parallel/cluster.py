"""Sending jobs to the workers of a Dask cluster, for `workers.map_jobs`."""

import io
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import monotonic
from typing import Any

import numpy as np

from netlet.errors import NetletError
from netlet.system import import_extra

CONNECT_SECONDS = 10
WAIT_SECONDS = 60  # for a worker, while the cluster has none
SHARED_BYTES = 1 << 16  # an array of this size is sent once, however many jobs use it

_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def on_cluster(address: str) -> Iterator[None]:
    """Within this block, folds, trials and predictions run on the workers of the Dask scheduler at `address`."""
    distributed = import_extra("distributed", "cluster")
    if not address.strip():  # for which Dask would start a cluster
        raise NetletError("No Dask scheduler was named: the address is empty.")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise NetletError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that `dask scheduler` printed."
        ) from error
    # Dask warns against data in a task. But what the scheduler holds outlives any worker, as scattered data does not.
    with client, import_extra("dask", "cluster").config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
        token = _client.set(client)
        try:
            yield
        finally:
            _client.reset(token)


def cluster_threads() -> int:
    """How many jobs the cluster in use can run at once, or 0 outside `on_cluster`."""
    client = _client.get()
    return 0 if client is None else max(sum(client.nthreads().values()), 1)


def map_remotely(calls: Sequence[Callable[[], Any]], progress: Callable[[float], object]) -> list[Any]:
    """Each call's result, in order. Dask runs a call again if its worker is lost."""
    from distributed import KilledWorker

    client, shared, futures = _client.get(), {}, []
    try:
        for call in calls:
            packed, arrays = _pack(call)
            for array in arrays:
                if id(array) not in shared:
                    shared[id(array)] = array, client.submit(np.asarray, array, pure=False)
            futures.append(client.submit(_run, packed, *(shared[id(array)][1] for array in arrays), pure=False))
        return _collect(client, futures, progress)
    except KilledWorker as error:
        raise NetletError("Several workers died in turn on the same job. They may have too little memory.") from error
    except ImportError as error:
        raise NetletError(f"Every worker needs the same netlet as this machine, but one says: {error}.") from error
    finally:
        for future in futures:
            future.release()


def _collect(client: Any, futures: list[Any], progress: Callable[[float], object]) -> list[Any]:
    results: dict[str, Any] = {}
    staffed = monotonic()
    while waiting := [future for future in futures if future.key not in results]:
        with suppress(TimeoutError):
            waiting[0].exception(timeout=0.2)  # only to wait
        if client.status != "running" or any(future.cancelled() for future in waiting):
            raise NetletError("The connection to the Dask scheduler was lost, or it cancelled the work.")
        with suppress(TimeoutError):  # a result that is lost with its worker is fetched in a later round
            for future in waiting:
                if future.done():
                    results[future.key] = future.result(timeout=WAIT_SECONDS)
        progress(len(results) / len(futures))
        if client.nthreads():
            staffed = monotonic()
        elif monotonic() - staffed > WAIT_SECONDS:
            raise NetletError(
                f"The cluster has had no worker for {WAIT_SECONDS} seconds. Start one with `dask worker`."
            )
    return [results[future.key] for future in futures]


def _pack(call: Callable[[], Any]) -> tuple[bytes, list[Any]]:
    """Pickle a call without its large arrays, which are returned apart."""
    arrays: list[Any] = []

    class Packer(pickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if type(value) is not np.ndarray or value.nbytes < SHARED_BYTES:
                return None
            arrays.append(value)
            return len(arrays) - 1

    Packer(packed := io.BytesIO()).dump(call)
    return packed.getvalue(), arrays


def _run(packed: bytes, *arrays: np.ndarray) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, place: int) -> np.ndarray:
            return np.require(arrays[place], requirements=["WRITEABLE", "ALIGNED"])

    return Unpacker(io.BytesIO(packed)).load()()
