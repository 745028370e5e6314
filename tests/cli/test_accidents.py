"""A kill, a full disk and a second run, each for real, leave every earlier file usable."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

resource = pytest.importorskip("resource")

TRAIN = ["train", "data.csv", "--target", "y", "--effort", "quick", "--threads", "1"]
# Dies as soon as it has written a file with the given suffix, and before that file takes its place.
DOOMED = """
import os, pathlib, signal, sys
from netlet.cli.app import run
replace = pathlib.Path.replace
def die(self, final):
    return os.kill(os.getpid(), signal.SIGKILL) if final.suffix == sys.argv[1] else replace(self, final)
pathlib.Path.replace = die
run(sys.argv[2:])
"""


@pytest.fixture
def netlet(netlet):
    x = np.random.default_rng(0).normal(size=(2, 400))
    pl.DataFrame({"a": x[0], "y": x.sum(0)}).write_csv("data.csv")
    netlet(*TRAIN, "--model", "linear")
    return netlet


def visible_files():
    return {file.name: file.read_bytes() for file in Path().glob("[!.]*.*")}


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_kill_while_saving_keeps_the_earlier_model_and_report(netlet):
    before = visible_files()
    doomed = subprocess.run([sys.executable, "-c", DOOMED, ".netlet", *TRAIN], capture_output=True, check=False)
    assert doomed.returncode == -signal.SIGKILL
    assert visible_files() == before
    netlet(*TRAIN)
    assert visible_files()["model.netlet"] != before["model.netlet"]


@pytest.mark.parametrize("out", ["old.csv", "old.csv.gz", "old.xlsx", "old.parquet"])
def test_a_full_disk_keeps_earlier_predictions(netlet, out):
    netlet("predict", "model.netlet", "data.csv", "--out", out)
    before = visible_files()
    with room_for(2_000):
        printed = netlet("predict", "model.netlet", "data.csv", "--out", out, status=2)
    assert f"Cannot write {out}" in printed.err
    assert visible_files() == before
    assert not list(Path().glob(".*"))


def test_a_disk_with_no_room_for_the_report_says_that_the_model_is_new(netlet):
    before = visible_files()
    with room_for(1_000_000):
        assert "model.netlet is saved, but not its report" in netlet(*TRAIN, status=2).err
    assert visible_files()["model.html"] == before["model.html"]
    netlet("evaluate", "model.netlet", "data.csv")


def test_two_runs_at_once_share_an_output_and_an_empty_cache(netlet, monkeypatch, tmp_path):
    monkeypatch.setenv("NETLET_CACHE", str(tmp_path / "cache"))
    runs = [subprocess.Popen([sys.executable, "-m", "netlet", *TRAIN], stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    raced = visible_files()
    netlet(*TRAIN)
    assert raced["model.netlet"] == visible_files()["model.netlet"]
    assert raced["model.html"].rstrip().endswith(b"</html>")
    assert not list(Path().rglob(".*"))
