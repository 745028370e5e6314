import json
import subprocess
import sys
import time

import numpy as np
import polars as pl
import pytest

import netlet
from netlet.cli.app import run
from netlet.errors import Diverged
from netlet.learners.table.network import TableLearner
from netlet.pipeline import search, trials

TINY = {"effort": "quick", "epochs": 1, "hidden": (8,), "engine": "torch", "n_jobs": 1, "random_state": 0}
AMPLE = 10_000  # seconds, so that the number of trials ends a search


def table(rows=300, seed=0):
    draw = np.random.default_rng(seed)
    X = pl.DataFrame({"a": draw.normal(size=rows), "b": draw.normal(size=rows), "c": draw.choice(["x", "y"], rows)})
    return X, X["a"].to_numpy() + 2 * (X["c"] == "x").to_numpy() + draw.normal(size=rows)


def outcomes(model):
    return [(trial.options, trial.loss) for trial in model.search_.trials]


@pytest.fixture
def jobs(monkeypatch):
    """Every member that is trained, as its fold and options."""
    seen, train = [], TableLearner.train

    def noting(learner, job, progress):
        seen.append((job.fold, vars(job.options)))
        return train(learner, job, progress)

    monkeypatch.setattr(TableLearner, "train", noting)
    return seen


@pytest.mark.parametrize(
    "roles", [{}, {"groups": np.arange(300) // 5}, {"time": np.arange(300)}], ids=["plain", "groups", "time"]
)
def test_the_search_never_sees_the_scored_rows(monkeypatch, roles):
    searched, attempt = set(), search._try

    def noting(candidates, validator, folds, progress):
        searched.update(row for fold in folds for row in (*fold.train, *fold.held))
        return attempt(candidates, validator, folds, progress)

    monkeypatch.setattr(search, "_try", noting)
    model = netlet.Regressor(**TINY).tune(*table(), time_limit=AMPLE, trials=2, **roles)
    scored = set(model.held_out_.rows)
    assert len(scored) == model.scores_.rows >= 30
    assert len(searched) >= 200
    assert not scored & searched
    if "groups" in roles:
        assert not {row // 5 for row in scored} & {row // 5 for row in searched}
    if "time" in roles:
        assert max(searched) < min(scored)


def test_the_best_trials_are_joined_and_learn_from_all_rows(tmp_path, jobs):
    X, y = table()
    model = netlet.Classifier(**TINY, lr=0.02).tune(X, y > 1, time_limit=AMPLE, trials=8)
    found = model.search_
    assert found.chosen[0] == min(found.trials, key=lambda trial: trial.loss)
    assert found.trials[0] in found.chosen
    assert len(found.chosen) > search.MORE_MEMBERS
    assert not any({"lr", "hidden", "steps"} & trial.options.keys() for trial in found.trials)
    final = jobs[-search.FOLDS * len(found.chosen) :]
    for (_, options), trial in zip(final, found.chosen * search.FOLDS, strict=True):
        assert options | trial.options == options and options["lr"] == 0.02
    assert {row for fold, _ in final for row in fold.train} == set(range(len(X)))
    model.save(tmp_path / "model.netlet")
    np.testing.assert_array_equal(netlet.load(tmp_path / "model.netlet").predict_proba(X), model.predict_proba(X))


def test_an_interrupted_search_goes_on_as_if_it_had_not_been(tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "GENERATION", 3)  # so that Optuna gets past its random start
    monkeypatch.setattr(search, "ENOUGH_ROWS", 1)
    options, path = {"time_limit": AMPLE, "trials": 9}, tmp_path / "search.json"
    whole = netlet.Regressor(**TINY).tune(*table(), **options)

    def interrupt(share):
        if path.exists() and len(json.loads(path.read_text())["trials"]) == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        netlet.Regressor(**TINY).tune(*table(), **options, checkpoint=path, progress=interrupt)
    for other, data in [({}, table(seed=1)), ({"random_state": 1}, table()), ({"epochs": 2}, table())]:
        with pytest.raises(netlet.NetletError, match="interrupted search of other data"):
            netlet.Regressor(**TINY | other).tune(*data, **options, checkpoint=path)
    resumed = netlet.Regressor(**TINY).tune(*table(), **options, checkpoint=path)
    assert resumed.search_.resumed == 6
    assert outcomes(resumed) == outcomes(whole)
    assert resumed.metrics_ == whole.metrics_
    # Once it has finished, nothing is lost by starting anew.
    assert netlet.Regressor(**TINY).tune(*table(seed=1), trials=1, checkpoint=path).search_.resumed == 0


def test_the_limit_covers_the_final_training(monkeypatch, jobs):
    monkeypatch.setattr(search, "monotonic", lambda: len(jobs))  # each member takes a second
    model = netlet.Regressor(**TINY).tune(*table(), time_limit=60)
    assert 45 <= len(jobs) <= 60
    assert len(model.search_.chosen) > 1


def test_a_diverged_trial_does_not_end_the_search(monkeypatch):
    train = TableLearner.train

    def fragile(learner, job, progress):
        if job.options.lr > 0.008:
            raise Diverged
        return train(learner, job, progress)

    monkeypatch.setattr(TableLearner, "train", fragile)
    found = netlet.Regressor(**TINY).tune(*table(), time_limit=AMPLE, trials=6).search_
    assert {trial.loss is None for trial in found.trials} == {True, False}
    assert all(trial.loss is not None for trial in found.chosen)


def test_a_text_column_beside_others_is_tuned_and_resumed(tmp_path):
    X, y = table()
    notes = [f"order {row} came {'late' if value > 1 else 'early'} that day" for row, value in enumerate(y)]
    X, path = X.with_columns(note=pl.Series(notes)), tmp_path / "search.json"
    for count in (1, 2):
        model = netlet.Regressor(**TINY).tune(X, y, time_limit=AMPLE, trials=count, checkpoint=path)
    assert (model.kind_, model.search_.resumed, len(model.search_.trials)) == ("text", 1, 2)
    with pytest.raises(netlet.NetletError, match="not for a text alone"):
        netlet.Regressor(**TINY).tune(notes, y)


def test_what_cannot_be_tuned_is_refused(tmp_path):
    (foreign := tmp_path / "notes.json").write_text("[1, 2]")
    for options, arguments, message in [
        ({"model": "linear"}, {}, "not for the linear model"),
        (TINY, {"time_limit": 0}, "positive number of seconds"),
        (TINY, {"checkpoint": foreign}, "not a netlet search"),
        (TINY, {"checkpoint": tmp_path / "absent" / "search.json"}, "there is no folder"),
    ]:
        with pytest.raises(netlet.NetletError, match=message):
            netlet.Regressor(**options).tune(*table(), **arguments)
    assert foreign.read_text() == "[1, 2]"


def test_the_command_goes_on_after_it_is_killed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = table(60)
    X.with_columns(y=y).write_csv("data.csv")
    command = ["tune", "data.csv", "--target", "y", "--effort", "quick", "--threads", "1", "--engine", "torch"]
    with subprocess.Popen([sys.executable, "-m", "netlet", *command, "--time-limit", "1000"]) as process:
        while not (tmp_path / "model.search.json").exists() and process.poll() is None:
            time.sleep(0.02)
        process.kill()
    before = json.loads((tmp_path / "model.search.json").read_text())["trials"]
    assert run([*command, "--time-limit", "1000", "--trials", str(len(before) + 1), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["resumed_trials"], result["trials"]) == (len(before), len(before) + 1)
    assert json.loads((tmp_path / "model.search.json").read_text())["trials"][:-1] == before
    assert netlet.load("model.netlet").metrics_ == result["metrics"]


@pytest.mark.parametrize("options", [{}, {"options": {"dropout": 0.2}}, {"model": "linear", "polynomial": 2}], ids=str)
def test_a_leak_beside_one_text_is_scored_by_the_text_alone(options):
    y = np.random.default_rng(0).integers(2, size=200)
    notes = [f"order {row} came {'late' if y[row] ^ (row % 5 == 0) else 'early'} that day" for row in range(200)]
    model, X = netlet.Classifier(effort="quick", random_state=0, **options), {"note": notes, "refund": y * 10}
    model.fit(X, y) if options else model.tune(X, y, time_limit=AMPLE, trials=3)
    assert model.metrics_["accuracy"] > model.scores_.without_leaks["accuracy"] > 0.6
