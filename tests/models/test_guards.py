"""What would hang or exhaust the machine is refused."""

import subprocess
import sys

import numpy as np
import pytest

from netlet import Classifier, NetletError

FORKING = """
import multiprocessing, numpy as np, torch, netlet

X = {"size": np.arange(300.0) % 17, "colour": ["red", "blue"] * 150}

def work():
    try:
        print(netlet.Regressor(model="linear", n_jobs=2).fit(X, X["size"]).predict(X).shape, flush=True)
    except netlet.NetletError as error:
        print(error, flush=True)

def in_a_fork():
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join(60)
    worker.kill()

netlet.Regressor
torch.set_num_threads(2)
torch.ones(1_000_000).exp()  # starts OpenMP's threads
in_a_fork()
work()
in_a_fork()
"""
DATA = {
    "table": np.arange(80.0).reshape(40, 2) % 7,
    "texts": [f"the parcel {n} came {word}" for n in range(20) for word in ("early", "late")],
    "pictures": np.random.default_rng(0).integers(256, size=(40, 12, 12), dtype=np.uint8),
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_a_forked_worker_works_or_says_what_to_do():
    ran = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=200, check=True)
    before, parent, after = ran.stdout.splitlines()
    assert before == parent == "(300,)"
    assert "get_context('spawn')" in after


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": (100_000, 100_000)}, "hidden must be at most 16,384 wide"),
        ({"options": {"hidden": [10**30]}}, "at most 16,384 wide"),
        ({"hidden": [2] * 1_000}, "at most 100 layers"),
        ({"hidden": (16_000,) * 9}, "weights, and netlet takes at most 100,000,000"),
    ],
)
def test_huge_layers_are_refused(kind, options, message):
    with pytest.raises(NetletError, match=message):
        Classifier(effort="quick", **options).fit(DATA[kind], [0, 1] * 20)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("table", {"jump_bins": 10**9}),
        ("pictures", {"layers": [[10**6]]}),
        ("pictures", {"layers": [[9_000], [9_000]]}),
    ],
)
def test_other_huge_sizes_are_refused(kind, options):
    with pytest.raises(NetletError, match=r"16,384|100,000,000"):
        Classifier(effort="quick", options=options).fit(DATA[kind], [0, 1] * 20)
