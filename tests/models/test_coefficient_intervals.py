"""The intervals of the linear model's coefficients. benchmarks/coefficients.py measures their coverage more closely."""

import json

import numpy as np
import polars as pl
import pytest

from netlet import Classifier, Regressor, load
from netlet.evaluation.sandwich import LinearFit
from netlet.tasks.cross_entropy import CrossEntropy
from netlet.tasks.squared_error import SquaredError

LINEAR = {"model": "linear", "n_jobs": 1, "random_state": 0}
TRUE = np.array([0.3, 1.0, -0.5])


@pytest.mark.parametrize("case", ["plain", "unequal noise", "weights", "groups", "collinear", "classes"])
def test_they_hold_the_truth_95_times_in_100(case):
    held, rows = [], 200
    for seed in range(150):
        draw = np.random.default_rng(seed)
        design, noise = np.c_[np.ones(rows), draw.normal(size=(rows, 2))], draw.normal(size=rows)
        weight, clusters = draw.lognormal(size=rows) if case == "weights" else np.ones(rows), np.arange(rows)
        if case == "groups":
            clusters = draw.integers(20, size=rows)
            design[:, 1], noise = design[clusters, 1], noise + draw.normal(size=20)[clusters]
        if case == "collinear":
            design[:, 2] = design[:, 1] + 0.02 * design[:, 2]
        noise *= design[:, 1] ** 2 if case == "unequal noise" else 1
        loss, target, outputs = SquaredError(), (design @ TRUE + noise)[:, None], np.ones((1, 1))
        if case == "classes":
            loss, target, outputs = CrossEntropy(), (design @ TRUE > draw.logistic(size=rows)) * 1, np.array([[-1, 1]])
        fit = LinearFit(loss, design, target, weight / weight.mean(), clusters, np.zeros((0, 3)))
        start = (
            np.linalg.lstsq(design, target)[0] if loss.is_quadratic else np.linalg.lstsq(design, np.eye(2)[target])[0]
        )
        low, high = fit.intervals(start, np.eye(3), outputs)[0].T
        held.append((low <= TRUE) & (high >= TRUE))
    assert 0.92 < np.mean(held) < 0.985


def test_they_are_the_jackknife_s_in_own_units(tmp_path):
    draw = np.random.default_rng(0)
    area, group = draw.normal(1_500, 400, 400), draw.integers(100, size=400)
    y, weight = 9e4 + 0.05 * area**2 + draw.normal(0, 9_000, 100)[group], draw.uniform(1, 2, 400)
    model = Regressor(polynomial=2, **LINEAR).fit({"area": area}, y, weight, groups=group)
    model.save(tmp_path / "model")

    def solved(rows):
        return np.polyfit(area[rows], y[rows], 2, w=np.sqrt(weight[rows]))[::-1]

    whole = solved(group >= 0)
    error = np.sqrt(sum(np.square(solved(group != each) - whole) for each in np.unique(group)))
    low, high = np.transpose([*load(tmp_path / "model").coefficient_intervals_["target"].values()])
    np.testing.assert_allclose((low + high) / 2, whole, atol=0.01 * error.max())
    assert ((high - low) / 2 > 1.96 * error).all() and ((high - low) / 2 < 2.4 * error).all()


def test_what_the_rows_cannot_settle_has_no_bounds():
    draw = np.random.default_rng(0)
    a, b, c = draw.normal(size=(3, 300))
    X = {"a": a, "twice a": 2 * a, "b": b, "c": np.r_[np.nan, c[1:]], "kind": draw.choice(["x", "y"], 300)}
    intervals = Regressor(**LINEAR).fit(X, a + b + draw.normal(size=300)).coefficient_intervals_["target"]
    assert {term for term, ends in intervals.items() if np.isinf(ends).all()} == {"a", "twice a", "c is blank"}
    assert intervals["b"][0] < 1 < intervals["b"][1] < 1.3
    odds = Classifier(**LINEAR).fit(X, a + b > draw.logistic(size=300)).coefficient_intervals_["True"]
    assert {term for term, ends in odds.items() if np.isinf(ends).all()} == {"a", "twice a", "c is blank"}


def test_a_level_of_one_class_is_not_taken_for_certain():
    draw = np.random.default_rng(0)
    kind = np.repeat(["few", "x", "y"], [4, 150, 150])
    y = (draw.random(304) < 0.5) & (kind != "few")
    low, high = (
        Classifier(**LINEAR).fit({"kind": kind, "a": draw.random(304)}, y).coefficient_intervals_["True"]["kind = few"]
    )
    assert low < 0 < high


@pytest.mark.parametrize("task", ["classes", "tags", "targets"])
def test_every_output_has_them(task):
    draw = np.random.default_rng(0)
    x, slopes = draw.normal(size=2_000), np.array([1.0, 0.0, -1.0])
    signal, shape = np.outer(x, slopes), (2_000, 3)
    y = {
        "classes": (signal + draw.gumbel(size=shape)).argmax(1),
        "tags": signal > draw.logistic(size=shape),
        "targets": signal + draw.normal(size=shape) * [1, 2, 0.5] + [0, 50, -9],
    }[task]
    model = (Regressor if task == "targets" else Classifier)(**LINEAR).fit({"x": x}, y)
    for slope, (name, intervals) in zip(slopes, model.coefficient_intervals_.items(), strict=True):
        assert all(low < model.coefficients_[name][term] < high for term, (low, high) in intervals.items())
        assert 0.02 < np.ptp(intervals["x"]) < 0.3 and abs(np.mean(intervals["x"]) - slope) < np.ptp(intervals["x"])
        assert np.ptp(intervals["intercept"]) < 0.3


def test_the_command_shows_them(netlet):
    a, b = np.random.default_rng(0).normal(size=(2, 100))
    pl.DataFrame({"a": a, "y": a + b}).write_csv("data.csv")
    command = ["train", "data.csv", "--target", "y", "--model", "linear", "--threads", "1"]
    low, high = json.loads(netlet(*command, "--json").out)["coefficient_intervals"]["y"]["a"]
    assert f"{low:.4g} to {high:.4g}" in netlet(*command).out
    with open("model.html", encoding="utf-8") as page:
        assert f"{low:.4g} to {high:.4g}" in page.read()


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_intervals_follow_the_units_of_the_target(unit):
    draw = np.random.default_rng(0)
    X = draw.normal(size=(60, 2))
    y = X[:, 0] + draw.normal(size=60)
    usual, scaled = (Regressor(**LINEAR).fit(X, y * each).coefficient_intervals_ for each in (1, unit))
    np.testing.assert_allclose(np.divide([*scaled["target"].values()], unit), [*usual["target"].values()], rtol=1e-3)
