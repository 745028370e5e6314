import os

import pytest

from netlet.cli.app import run

# The hub's offline mode with an empty cache leaves encoder="auto" nothing to find. The hub reads these on import.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.path.join(os.path.dirname(__file__), "no-encoders")}
os.environ["NETLET_BFLOAT16"] = "0"  # so that encoders give the same numbers on every processor


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep compiled code and downloads out of the user's cache. Parallel workers share one folder."""
    root = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NETLET_CACHE", str((root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "cache"))
        yield


@pytest.fixture(scope="session", autouse=True)
def verified_programs():
    """Have the engine check its program after every pass."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NETLET_VERIFY", "1")
        yield


@pytest.fixture
def netlet(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, check its exit status, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def netlet(*arguments, status=0):
        ended = run(list(arguments))
        printed = capsys.readouterr()
        assert ended == status, printed.err
        return printed

    return netlet


@pytest.fixture
def as_a_long_job(monkeypatch):
    """Have `engine="auto"` take any job for long enough to repay compiling."""
    monkeypatch.setattr("netlet.training.trainer.worth_a_trace", lambda *_: True)
    monkeypatch.setattr("netlet.training.choosing.Estimate.decide", lambda _: None)
