from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import netlet
from netlet import Classifier, NetletError, Regressor
from netlet.tasks.registry import choose_task

X = np.random.default_rng(0).normal(size=(60, 2)) + np.array([[-4, 0], [4, 0]] * 30)


@pytest.mark.parametrize(
    ("values", "task", "reason"),
    [
        (["cat", "dog", "bird"] * 20, "classification", "labels"),
        ([0.5, 1.5] * 30, "classification", "two values"),
        (list(range(10)) * 9, "classification", "from 0 to 9"),
        (["1", "2", "3", "4", "5", "NA"] * 9, "classification", "5 different"),
        (list(range(26)) * 30, "classification", "classes"),
        ([1.0, 2.5, 3.0, 4.5] * 20, "regression", "fractions"),
        (list(range(100_000, 160_000, 500)), "regression", "amounts"),
        (np.random.default_rng(0).poisson(9, 3000), "regression", "amounts"),
        (["$1,200", "$950", "$14,000", "$75"], "regression", "amounts"),
    ],
)
def test_the_task_comes_with_its_reason(values, task, reason):
    chosen, why = choose_task(pl.Series("y", values))
    chosen = chosen.name
    assert chosen == task and reason in why


@pytest.mark.parametrize(
    "y",
    [
        np.array([-1, 7] * 30, np.int8),
        np.array([True, False] * 30),
        np.array([0.5, 2.0] * 30, np.float32),
        np.array(["2020-01-01", "2021-06-01"] * 30, "datetime64[ns]"),
        ["007", "7"] * 30,
        ["None", "NA"] * 30,
        ["好", "差"] * 30,
        [1, "one"] * 30,
        [2**62, 2**62 + 1] * 30,
        [date(2020, 1, 1), date(2021, 1, 1)] * 30,
        [Decimal("1.10"), Decimal("2")] * 30,
        [b"\xff", b"a"] * 30,
        pd.Series([3, 5] * 30, dtype="Int64"),
        pd.Series(["b", "a"] * 30, dtype="category"),
        pl.Series([True, False] * 30),
        pl.Series(["b", "a"] * 30, dtype=pl.Categorical),
    ],
)
def test_labels_come_back_as_given(y, tmp_path):
    Classifier(model="linear", random_state=0).fit(X, y).save(tmp_path / "model.netlet")
    model = netlet.load(tmp_path / "model.netlet")
    given = y.tolist() if hasattr(y, "tolist") else list(y)
    predicted = model.predict(X)
    assert predicted.tolist() == given
    assert [type(label) for label in predicted.tolist()] == [type(label) for label in given]
    assert not isinstance(y, np.ndarray) or predicted.dtype == y.dtype
    assert model.evaluate(X, y).scores.metrics["accuracy"] == 1
    assert model.predict_frame(X)[0].shape == (60, 3)


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (Classifier, [None, " ", float("nan"), "b", *["a", "b"] * 28]),
        (Classifier, pl.Series(["", "NA", "?", "1.0", *["0", "1"] * 28])),
        (Classifier, pd.Series([None] * 3 + [1] + [0, 1] * 28, dtype="Int64")),
        (Regressor, [np.nan, np.inf, None, *X[3:, 0]]),
        (Regressor, pl.Series(["", "n/a", "#DIV/0!", *(f"{value:.2f}".replace(".", ",") for value in X[3:, 0])])),
    ],
)
def test_blank_targets_are_left_out_and_counted(kind, y):
    model = kind(model="linear", random_state=0).fit(X, y)
    assert model.n_rows_ == 57 and model.held_out_.rows.min() == 3
    assert any(each["kind"] == "blank_target" and "3 rows" in each["message"] for each in model.findings_)
    scores = model.evaluate(X, y).scores
    assert scores.rows == 57 and scores.metrics.get("accuracy", scores.metrics.get("r2")) > 0.99


def test_an_unseen_label_counts_as_wrong():
    model = Classifier(model="linear").fit(X, [0, 1] * 30)
    result = model.evaluate(X, pl.Series(["0", "1.0"] * 27 + ["2"] * 6))
    assert result.scores.metrics["accuracy"] == 0.9 and np.isfinite(result.scores.metrics["log_loss"])
    assert [(each["kind"], "6 rows" in each["message"]) for each in result.findings] == [("unseen_label", True)]


def test_several_targets_keep_their_own_units():
    y = pd.DataFrame({"mass": 1e9 + X[:, 0], "length": 1e-6 * X[:, 1]})
    model = Regressor(effort="quick", hidden=(16,), epochs=60, lr=0.03, random_state=0).fit(X, y)
    assert model.predict(X).shape == (60, 2) and model.predict_interval(X).shape == (60, 2, 2)
    metrics = model.evaluate(X, y[["length", "mass"]]).scores.metrics
    assert min(metrics["r2[mass]"], metrics["r2[length]"]) > 0.8
    assert model.predict_frame(X)[0].columns[:4] == ["prediction_mass", "lower_mass", "upper_mass", "prediction_length"]


def test_a_constant_target_is_predicted():
    model = Regressor(effort="quick", hidden=(4,), epochs=2).fit(X, np.full(60, 0.1))
    np.testing.assert_allclose(model.predict_interval(X), 0.1)


@pytest.mark.parametrize(
    ("kind", "y", "message"),
    [
        (Classifier, ["a"] * 60, "only one class"),
        (Classifier, [f"row {n}" for n in range(60)], "identifier"),
        (Classifier, X[:, 0], "netlet.Regressor"),
        (Classifier, [None] * 60, "no rows with a target"),
        (Classifier, [0, 1], "60 rows, but y has 2"),
        (Classifier, np.full((60, 2), 2), "one label for each row"),
        (Regressor, ["low", "high"] * 30, "netlet.Classifier"),
    ],
)
def test_targets_that_cannot_be_learned(kind, y, message):
    with pytest.raises(NetletError, match=message):
        kind().fit(X, y)


def test_limits_on_classes_and_columns():
    with pytest.raises(NetletError, match="at most 2,000 classes"):
        Classifier().fit(np.ones((5000, 1)), np.arange(5000) // 2)
    with pytest.raises(NetletError, match="at most 10,000"):
        Classifier().fit(np.ones((2, 10_001)), [0, 1])
