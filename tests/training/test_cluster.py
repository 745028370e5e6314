"""A real scheduler and two worker processes, on loopback."""

import os
import socket
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster

import netlet
from netlet.cli.app import run
from netlet.learners.table.network import TableLearner
from netlet.model import member
from netlet.parallel import cluster

TINY = {"effort": "quick", "epochs": 2, "hidden": (8,), "engine": "torch", "n_jobs": 1, "random_state": 0}


def table(rows=9_000):
    draw = np.random.default_rng(0)
    X = pl.DataFrame({"a": draw.normal(size=rows), "b": draw.normal(size=rows), "c": draw.choice(["x", "y"], rows)})
    return X, (X["a"] * X["b"]).to_numpy() + draw.normal(size=rows)


def start(workers):
    loopback = {"dashboard_address": "127.0.0.1:0", "dashboard": False}  # it serves its health by HTTP even so
    quiet = {"scheduler_kwargs": loopback, "dashboard_address": None}
    return LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", memory_limit=0, **quiet)


@pytest.fixture(scope="module")
def address():
    with start(2) as workers:
        yield workers.scheduler_address


@pytest.fixture
def forbid_local_work(monkeypatch):
    """The workers import netlet afresh, and so are not bound by it."""

    def forbid():
        def train(*_):
            raise AssertionError("this should have run on a worker")

        for name in ("train", "baseline"):
            monkeypatch.setattr(TableLearner, name, train)

    return forbid


def test_the_commands_give_the_local_result(address, tmp_path, monkeypatch, forbid_local_work):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("netlet.model.model.BLOCK_BYTES", 0)
    monkeypatch.setattr("netlet.model.model.FEWEST_BLOCK_ROWS", 1_500)
    X, y = table()
    X.with_columns(y=y > 0).write_csv("data.csv")
    train = ["train", "data.csv", "--target", "y", "--effort", "quick", "--engine", "native", "--threads", "1"]
    assert run([*train, "--out", "local.netlet"]) == 0
    assert run(["predict", "local.netlet", "data.csv", "--out", "local.csv", "--threads", "1"]) == 0
    forbid_local_work()
    assert run([*train, "--cluster", address]) == 0
    monkeypatch.setattr(member, "run_together", None)
    assert run(["predict", "model.netlet", "data.csv", "--cluster", address]) == 0
    assert Path("model.netlet").read_bytes() == Path("local.netlet").read_bytes()
    assert Path("predictions.csv").read_bytes() == Path("local.csv").read_bytes()


def test_killing_a_worker_midway_changes_nothing_in_a_search(address, forbid_local_work):
    def search(progress=None):
        return netlet.Regressor(**TINY).tune(X, y, time_limit=10_000, trials=3, progress=progress)

    X, y = table()
    local, killed = search(), []
    forbid_local_work()
    with Client(address, set_as_default=False) as client, netlet.on_cluster(address):
        processes = client.run(os.getpid)

        def kill_a_busy_worker(share):
            if not killed and (busy := [worker for worker, tasks in client.processing().items() if tasks]):
                killed.append(processes[busy[0]])
                os.kill(killed[0], 9)

        spread = search(kill_a_busy_worker)
    assert killed
    assert [trial.loss for trial in spread.search_.trials] == [trial.loss for trial in local.search_.trials]
    np.testing.assert_array_equal(spread.predict(X), local.predict(X))


def test_a_workers_error_reaches_the_user(address):
    with netlet.on_cluster(address), pytest.raises(netlet.NetletError, match="diverged"):
        netlet.Regressor(**TINY, optimizer="sgd", lr=1e9).fit(*table(500))


def test_a_cluster_without_workers_is_not_waited_for_without_end(monkeypatch):
    monkeypatch.setattr(cluster, "WAIT_SECONDS", 0.3)
    with start(0) as empty, netlet.on_cluster(empty.scheduler_address):
        with pytest.raises(netlet.NetletError, match="no worker"):
            netlet.Regressor(**TINY).fit(*table(100))
        monkeypatch.setattr(cluster, "WAIT_SECONDS", 60)
        threading.Timer(1, empty.close).start()
        with pytest.raises(netlet.NetletError, match="connection to the Dask scheduler was lost"):
            netlet.Regressor(**TINY).fit(*table(100))


def test_a_wrong_address_is_explained(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for wrong in (f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "nonsense://127.0.0.1", ""):
            with pytest.raises(netlet.NetletError, match="No Dask scheduler"), netlet.on_cluster(wrong):
                pass
