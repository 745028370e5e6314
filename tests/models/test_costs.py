"""Rare classes, and decisions by cost."""

import json
import pickle
import re

import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn import metrics
from sklearn.base import clone

from netlet import Classifier, NetletError, Regressor, load
from netlet.evaluation.metrics import Scorer
from netlet.tasks.classification import Classification
from netlet.tasks.stakes import watched_classes

LINEAR = {"model": "linear", "n_jobs": 1, "random_state": 0}
TRAIN = ["train", "claims.csv", "--target", "verdict", "--model", "linear", "--threads", "1"]


def claims(rows=1_500, seed=0):
    """The rare class sorts first, so it is not the positive one by accident."""
    draw = np.random.default_rng(seed)
    X = pl.DataFrame({"a": draw.normal(size=rows), "b": draw.normal(size=rows)})
    return X, np.where(2 * X["a"].to_numpy() + draw.logistic(size=rows) > 4, "<=bad", "good")


def grades(rows=900):
    draw = np.random.default_rng(0)
    X = draw.normal(size=(rows, 3))
    return X, (X + draw.gumbel(size=X.shape)).argmax(1)


@pytest.fixture
def netlet(netlet):
    X, y = claims()
    X.with_columns(verdict=y).write_csv("claims.csv")
    return netlet


@pytest.mark.parametrize("weighted", [False, True])
def test_the_metrics_are_of_the_rare_class(weighted):
    X, y = claims()
    weight = np.random.default_rng(1).uniform(1, 3, len(y)) if weighted else None
    model = Classifier(**LINEAR).fit(X, y, weight)
    real, chance = model.held_out_.truth == 0, model.held_out_.predicted[:, 0]
    expected = {
        "average_precision": metrics.average_precision_score(real, chance, sample_weight=weight),
        "recall": metrics.recall_score(real, chance > 0.5, sample_weight=weight),
        "precision": metrics.precision_score(real, chance > 0.5, sample_weight=weight),
    }
    for key, value in expected.items():
        low, high = model.scores_.intervals[key]
        assert low < model.metrics_[key] == pytest.approx(value) and value < high
    assert model.scores_.baselines["constant"]["average_precision"] == pytest.approx(np.average(real, weights=weight))
    assert model.scores_.counts.get("caught") == (None if weighted else np.sum(real & (chance > 0.5)))


@pytest.mark.parametrize(
    ("sizes", "costs", "watched"),
    [
        ([900, 100], [1, 1], [1]),
        ([700, 300], [1, 1], []),
        ([700, 300], [4, 1], [0]),
        ([30, 950, 20], [1, 1, 1], [2, 0]),
        ([490, 490, 20], [1, 1, 1], [2]),
        ([490, 490, 2], [1, 1, 1], []),
        ([20] * 50, [1] * 50, []),
    ],
)
def test_which_classes_are_watched(sizes, costs, watched):
    assert watched_classes(np.repeat(np.arange(len(sizes)), sizes), None, np.array(costs)) == watched


def test_catching_all_of_a_few_cases_is_no_proof():
    truth = np.r_[np.ones(8, int), np.zeros(2_000, int)]
    task = Classification(["y"], np.arange(2), watched=[1])
    intervals = Scorer(task, truth, None, None).intervals(0.1 + 0.8 * np.eye(2)[truth])
    assert max(intervals[key][0] for key in ("recall", "precision", "average_precision")) < 0.7


def test_the_intervals_of_a_rare_class_hold():
    def scorer(rows, seed):
        draw = np.random.default_rng(seed)
        chance = 1 / (1 + np.exp(4.5 - 2 * draw.normal(size=rows)))
        return Scorer(task, (draw.random(rows) < chance).astype(int), None, None), np.c_[1 - chance, chance]

    task = Classification(["y"], np.arange(2), np.array([1.0, 8.0]), [1])
    whole, chances = scorer(400_000, 1_000)
    truths = whole.metrics(chances)
    intervals = [each.intervals(chances) for each, chances in (scorer(1_200, seed) for seed in range(200))]
    for key in ("average_precision", "recall", "precision", "mean_cost"):
        assert 0.9 <= np.mean([each[key][0] <= truths[key] <= each[key][1] for each in intervals]) <= 0.995


@pytest.mark.parametrize(("data", "cost"), [(claims, {"<=bad": 12}), (grades, {"1": 4, 2.0: 0.5})])
def test_predictions_have_the_least_expected_cost(data, cost, tmp_path):
    X, y = data()
    plain, model = (Classifier(cost=each, **LINEAR).fit(X, y) for each in (None, cost))
    costs, chances = np.array([12, 1] if data is claims else [1, 4, 0.5]), model.predict_proba(X)
    np.testing.assert_array_equal(chances, plain.predict_proba(X))
    losses = costs[:, None] * (1 - np.eye(len(costs)))  # by the true class and the answer
    cheapest = model.classes_[(chances @ losses).argmin(1)]
    assert (cheapest != plain.predict(X)).any()

    model.save(tmp_path / "model")
    refitted = clone(plain).set_params(cost=cost).fit(X, y)
    for each in (model, load(tmp_path / "model"), pickle.loads(pickle.dumps(model)), refitted):
        assert each.get_params()["cost"] == cost
        np.testing.assert_array_equal(each.predict(X), cheapest)
        np.testing.assert_array_equal(each.predict_frame(X)[0]["prediction"], cheapest)

    held, places = model.held_out_, np.searchsorted(model.classes_, [y, cheapest])
    assert model.metrics_["mean_cost"] == pytest.approx(losses[held.truth, (held.predicted @ losses).argmin(1)].mean())
    assert model.metrics_["mean_cost"] < losses[held.truth, held.predicted.argmax(1)].mean()
    scores = model.evaluate(X, y).scores
    assert scores.metrics["mean_cost"] == pytest.approx(losses[*places].mean())
    assert scores.metrics["accuracy"] == pytest.approx(model.score(X, y))


def test_the_rule_is_exported(tmp_path):
    X, y = claims()
    model = Classifier(cost={"<=bad": 12}, **LINEAR).fit(X, y)
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    labels, chances = session.run(None, {name: X[name].to_numpy() for name in X.columns})
    np.testing.assert_array_equal(labels, model.predict(X))
    np.testing.assert_allclose(chances, model.predict_proba(X), atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["costs"]) == [12, 1]


def test_new_rows_may_lack_the_rare_class_or_bring_another():
    X, y = claims()
    model = Classifier(cost={"<=bad": 12}, **LINEAR).fit(X, y)
    scores = model.evaluate(pl.DataFrame({"a": [-3.0, -3.0], "b": [0.0, 0.0]}), ["good", "new"]).scores
    assert scores.metrics["mean_cost"] == 0.5 and "recall" not in scores.metrics


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": {"god": 2}}, "cost names 'god', but the classes are '<=bad', 'good'. Did you mean 'good'"),
        ({"cost": {"good": 2, " good": 3}}, "twice"),
        *(({"cost": {"good": bad}}, "a positive number") for bad in (0, -1, np.nan, np.inf, "2")),
        ({"cost": 5}, "for each label"),
        ({"cost": {"good": 2}, "class_weight": "balanced"}, "only one of the two"),
    ],
)
def test_bad_costs_are_refused(options, message):
    with pytest.raises(NetletError, match=message):
        Classifier(**options, **LINEAR).fit(*claims(100))


def test_tags_and_numbers_are_told_what_to_do_instead():
    X, y = grades(60)
    with pytest.raises(NetletError, match=r"regression.*upper bound"):
        Regressor(cost={1: 2}).fit(X, y)
    with pytest.raises(NetletError, match=r"multilabel.*1 / \(1 \+ N\)"):
        Classifier(cost={1: 2}).fit(X, X > 0)


def test_the_summary_leads_with_what_is_caught(netlet):
    lead = netlet(*TRAIN).out.split("\n\n")[1].replace("\n", " ")
    counts = json.loads(netlet(*TRAIN, "--json").out)["counts"]
    assert lead.startswith(f"The model catches {counts['caught']} of {counts['cases']} cases of '<=bad'")
    assert f"{counts['false_alarms']} of its {counts['alarms']} alarms are false" in lead
    assert re.search(r"Average precision 0\.\d+ \(95% interval", lead) and "Accuracy" not in lead


def test_a_leak_is_judged_by_the_rare_class_too():
    X, y = claims()
    model = Classifier(**LINEAR).fit(X.with_columns(refused=y == "<=bad"), y)
    assert "average_precision goes from 1 to 0." in model.findings_[0]["message"]


def test_the_commands_follow_a_cost(netlet):
    assert re.search(r"above\s5%", netlet(*TRAIN, "--cost", "<=bad=19").out)
    netlet("predict", "model.netlet", "claims.csv")
    rows = pl.read_csv("predictions.csv")
    assert ((rows["prediction"] == "<=bad") == (rows["p_<=bad"] > 0.05)).all()
    result = json.loads(netlet("evaluate", "model.netlet", "claims.csv", "--json").out)
    paid = np.where(rows["verdict"] == "good", 1, 19) * (rows["prediction"] != rows["verdict"]).to_numpy()
    assert result["metrics"]["mean_cost"] == pytest.approx(paid.mean())
    assert (result["costs"], result["watched"]) == ({"<=bad": 19, "good": 1}, ["<=bad"])


@pytest.mark.parametrize("argument", ["good", "<=bad", "=3", "good=", "good=0", "good=-2", "good=nan", "good=1e99"])
def test_the_command_refuses_a_malformed_cost(netlet, argument):
    assert re.search("--cost .*positive number", netlet(*TRAIN, "--cost", argument, status=2).err)
