"""A model predicts by compiled code, and without PyTorch once that is cached."""

import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import netlet
from netlet.cli.app import run
from netlet.model import member

random = np.random.default_rng(0)
X = pl.DataFrame({"a": random.normal(size=5_000), "b": random.choice(["x", "y", None], 5_000).tolist()})


@pytest.fixture(scope="module")
def fitted():
    return netlet.Regressor(hidden=(8,), options={"steps": 100}, random_state=0).fit(X[:300], X["a"][:300])


@pytest.fixture
def model(fitted):
    return pickle.loads(pickle.dumps(fitted))


@pytest.mark.parametrize("rows", [1, 3, 5_000])
def test_it_gives_the_modules_outputs(model, rows):
    expected = model.module_.in_own_units(model.module_(*model.encode(X[:rows]))).detach()[:, 0]
    np.testing.assert_allclose(model.predict(X[:rows]), expected, atol=1e-5)


def test_later_changes_to_the_modules_weights_count(model):
    before = model.predict(X[:1])
    model.module_.members[0].layers.biases[-1].data += 100
    assert model.predict(X[:1]) > before + 0.1


def test_threads_can_share_it(model):
    with ThreadPoolExecutor(4) as pool:
        predicted = list(pool.map(model.predict, X[:200].iter_slices(1)))
    np.testing.assert_allclose(np.concatenate(predicted), model.predict(X[:200]), atol=1e-5)


def test_prediction_follows_n_jobs_and_engine(model, monkeypatch):
    threads, real, eager_threads = [], member.run_together, []
    monkeypatch.setattr(member, "run_together", lambda *given: threads.append(threading.get_ident()) or real(*given))
    expected = model.set_params(n_jobs=1).predict(X)
    assert set(threads) == {threading.get_ident()}
    np.testing.assert_array_equal(model.set_params(n_jobs=2).predict(X), expected)
    assert len(set(threads)) > 1

    threads.clear()
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: eager_threads.append(torch.get_num_threads())):
        np.testing.assert_allclose(model.set_params(engine="torch", n_jobs=3).predict(X), expected, atol=1e-5)
    assert not threads and set(eager_threads) == {3}
    with pytest.raises(netlet.NetletError, match="engine must be one of"):
        model.set_params(engine="fast").predict(X)


@pytest.mark.parametrize(
    ("columns", "target"), [(["a", "b"], "y"), (["note"], "y"), (["a", "note"], "y"), (["note"], "tags")], ids=str
)
def test_the_command_imports_no_pytorch_once_the_code_is_cached(tmp_path, monkeypatch, columns, target):
    monkeypatch.chdir(tmp_path)
    notes = [f"order {row} came {'late' if a > 0 else 'early'} that day" for row, a in enumerate(X["a"][:200])]
    table = X[:200].with_columns(note=pl.Series(notes), y=pl.col("a") + random.normal(size=200) > 0)
    table = table.with_columns(tags=random.choice(["late;lost", "late", "lost"], 200))
    table[[*columns, target]].write_csv("data.csv")
    table[:1].write_csv("one.csv")
    assert run(["train", "data.csv", "--target", target, "--effort", "quick", "--epochs", "2"]) == 0
    script = """import sys; from netlet.cli.app import run
assert run(["predict", "model.netlet", "data.csv"]) == run(["predict", "model.netlet", "one.csv"]) == 0
assert run(["predict", "model.netlet", "one.csv", "--explain"]) == 0
if len(sys.argv) > 1:
    assert run(["predict", "model.netlet", "--text", "it came late"]) == 0
print(*sys.modules)"""
    imported = set(
        subprocess.run(
            [sys.executable, "-c", script, *["text"] * (columns == ["note"])],
            check=True,
            capture_output=True,
            text=True,
        ).stdout.split()
    )
    assert "polars" in imported
    assert not imported & {"torch", "sklearn", "scipy", "netlet.learners", "netlet.training", "netlet.pipeline"}


def test_one_pandas_row_is_predicted_as_it_is_among_many():
    draw = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "float": draw.normal(size=60).astype("float32"),
            "nullable": pd.array(draw.integers(30, size=60), "Int64"),
            "word": draw.choice(["a", "b", "NA"], 60),
            "level": pd.Categorical(draw.choice([1, 2, 3], 60)),
            "flag": draw.random(60) < 0.5,
            "when": pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(draw.integers(9_000, size=60), "h"),
        }
    )
    X.loc[0, ["float", "nullable", "word", "level", "when"]] = None
    model = netlet.Regressor(effort="quick", epochs=20, n_jobs=1, random_state=0).fit(X, X["flag"] + draw.random(60))
    for row in range(5):
        torch.testing.assert_close(
            model.encode(X[row : row + 1]), [each[[row]] for each in model.encode(X)], equal_nan=True
        )
        assert model.predict(X[row : row + 1])[0] == pytest.approx(model.predict(X)[row], rel=1e-5)
