from dataclasses import replace

import numpy as np
import onnxruntime
import polars as pl
import pytest

import netlet
from netlet.learners.table.options import EFFORTS, SHARP
from netlet.learners.table.ridge import _leave_one_out
from netlet.learners.table.splits import NO_CUT, SplitFinder

ONE = {"random_state": 0, "n_jobs": 1}


def shares(model):
    """Each type of member's share of the blend."""
    own = model._result.model
    types = np.array([member.config["type"] for member in own.members])
    return {name: own.weights[types == name].sum() / own.weights.sum() for name in set(types)}


@pytest.mark.parametrize("depth", [1, 3, 8])
def test_each_split_is_the_best_one(depth):
    random, first = np.random.default_rng(depth), 50
    bins = random.integers([1, 2, 7, 40, 200], size=(900, 5)).T.astype(np.uint8, order="C")
    finder, own = SplitFinder(bins, depth, 4, 2.0), bins[:, first : first + 800]
    for features in ([4, 0, 2, 3], [1, 2, 3, 4]):  # the second tree finds the first one's histograms
        sums = np.array([random.normal(size=800) + own[3] / 20, random.uniform(0.1, 1, 800)], np.float32)
        leaves = np.zeros(800, int)

        def score(leaves, sums=sums):
            return (np.bincount(leaves, sums[0]) ** 2 / (np.bincount(leaves, sums[1]) + 2)).sum()

        for feature, cut in finder.find(first, sums, np.array(features), np.ones((depth, 4), np.float32)):
            best = max(score(2 * leaves + (own[at] > each)) for at in features for each in range(bins[at].max() + 1))
            leaves = 2 * leaves + (own[feature] > cut)
            assert score(leaves) == pytest.approx(best, rel=1e-4)


def test_nothing_is_split_without_a_gain():
    finder = SplitFinder(np.zeros((1, 9), np.uint8), 2, 1, 2.0)
    splits = finder.find(0, np.ones((2, 9), np.float32), np.array([0]), np.ones((2, 1), np.float32))
    assert splits[:, 1].tolist() == [NO_CUT] * 2


@pytest.mark.parametrize("terms", [4, 40])
def test_leave_one_out_errors_are_those_of_refitting(terms):
    random = np.random.default_rng(terms)
    X = random.normal(size=(20, terms))
    y = X[:, :1] + random.normal(size=(20, 1))
    centred, signals = X - X.mean(0), y - y.mean()
    slopes, errors = _leave_one_out(centred, signals, np.full(20, 1 / 20))
    penalty = (centred.T @ (signals - centred @ slopes))[0, 0] / slopes[0, 0]
    others = X[1:] - X[1:].mean(0)
    refitted = np.linalg.solve(others.T @ others + penalty * np.eye(terms), others.T @ y[1:])
    np.testing.assert_allclose(errors[0], y[0] - y[1:].mean() - (X[0] - X[1:].mean(0)) @ refitted, rtol=1e-4)


def test_a_spectrum_goes_to_the_linear_model():
    """The signal is a faint band under strong ones that overlap it."""
    random, waves = np.random.default_rng(0), np.linspace(0, 1, 60)
    amounts = random.normal(size=(500, 6)) * [0.05, 1, 1, 1, 1, 1]
    X = amounts @ np.exp(-np.square(waves - np.linspace(0.3, 0.7, 6)[:, None]) / 0.03) + random.normal(
        0, 1e-4, (500, 60)
    )
    model = netlet.Regressor(effort="quick", **ONE).fit(X[:100], amounts[:100, 0])
    assert shares(model)["linear"] > 0.9
    assert model.score(X[100:], amounts[100:, 0]) > 0.98


def test_rules_go_to_the_trees_and_idle_variants_stop(tmp_path):
    random = np.random.default_rng(1)
    digits, kinds = random.integers(6, size=(4_000, 20)).astype(float), random.integers(5, size=4_000)
    y = sum(((digits[:, at : at + 3] > 2).all(1) & (kinds != at % 5)) * (-1.0) ** at for at in range(12))
    digits[digits == 0] = np.nan
    X = pl.DataFrame(digits).with_columns(kind=pl.Series(np.array(list("abcde"))[kinds]))
    model, new = netlet.Regressor(**ONE).fit(X[:3_200], y[:3_200] + random.normal(0, 0.1, 3_200)), X[3_200:]
    assert shares(model)["trees"] > 0.4 and "linear" not in shares(model) and model.engine_ == "native"
    assert len(model.held_out_.curves) < 15
    assert model.score(new, y[3_200:]) > 0.8

    model.save(tmp_path / "model.netlet")
    model.export(tmp_path / "model.onnx")
    feeds = {each.name: each.to_numpy() for each in new}
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], feeds)[0]
    for other in (exported, netlet.load(tmp_path / "model.netlet").set_params(engine="torch").predict(new)):
        np.testing.assert_allclose(other, model.predict(new), atol=1e-4)


def test_a_network_that_is_asked_for_stays_alone():
    random = np.random.default_rng(2)
    X = random.normal(size=(200, 3))
    assert set(shares(netlet.Classifier(model="mlp", effort="quick", **ONE).fit(X, X[:, 0] > 0))) == {"table"}


@pytest.mark.filterwarnings("ignore:These rows are unlike")
def test_counts_get_a_log_link_and_still_their_mean():
    random = np.random.default_rng(3)
    X = random.normal(size=(6_000, 3))
    mean = np.exp(0.8 * X[:, 0] - 0.5 * X[:, 1])
    model = netlet.Regressor(effort="quick", options={"log_link": True}, **ONE).fit(
        X[:3_000], random.poisson(mean[:3_000])
    )
    predicted = model.predict(X[3_000:])
    assert set(shares(model)) == {"log link"}
    assert predicted.mean() == pytest.approx(mean[3_000:].mean(), rel=0.05)
    assert np.median(np.abs(predicted / mean[3_000:] - 1)) < 0.1
    assert model.predict([[1e6, -1e6, 0]]) < 10 * mean.max()


@pytest.fixture
def small_blend(monkeypatch):
    """Trees, a linear model, and one small network, which may take a log link."""
    monkeypatch.setitem(EFFORTS, "normal", (EFFORTS["normal"][0], [replace(SHARP, hidden=(8,), steps=100, checks=2)]))


def test_rows_of_little_weight_and_huge_targets_are_no_divergence(small_blend):
    X = np.random.default_rng(4).normal(size=(400, 3))
    y = np.exp(X[:, 0] + X[:, 1])
    model = netlet.Regressor(**ONE).fit(X, y, sample_weight=1 / y**2)
    assert "trees" in shares(model) and model.metrics_["r2"] > 0


@pytest.mark.parametrize("usual", [0.3, 0.7])
def test_a_fold_whose_target_is_constant_gets_no_log_link(small_blend, usual):
    X, y = np.random.default_rng(5).normal(size=(400, 3)), np.full((400, 2), usual)
    y[5] = 1
    np.testing.assert_allclose(np.median(netlet.Regressor(**ONE).fit(X, y).predict(X)), usual, atol=0.01)
