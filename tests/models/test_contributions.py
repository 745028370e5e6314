"""Each column's contribution to a prediction, and the reasons in words."""

import math
import pickle
import re
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from netlet import Classifier, NetletError, Regressor, load
from netlet.batches import CODES, NUMBERS
from netlet.data import stored
from netlet.model.member import RunOptions
from netlet.model.model import Model
from netlet.model.reasons import reasons

LINEAR = {"model": "linear", "n_jobs": 1, "random_state": 0}
QUICK = {"effort": "quick", "n_jobs": 1, "random_state": 0}


def loans(rows=600):
    draw = np.random.default_rng(0)
    income, debt, age = draw.normal(size=(3, rows))
    home = draw.choice(["own", "rent", "other"], rows)
    risk = -1.5 * income + debt * (1 + (home == "rent")) + income * age
    X = {"id": range(rows), "income": (40_000 + 9_000 * income).round(), "debt": debt, "age": age, "home": home}
    return pl.DataFrame(X), risk + draw.logistic(0, 0.5, rows)


def notes(rows=300):
    draw = np.random.default_rng(0)
    late, size = draw.random(rows) < 0.5, draw.normal(size=rows)
    texts = [f"parcel {row} came {'late' if each else 'early'} that day" for row, each in enumerate(late)]
    return pl.DataFrame({"size": size, "note": texts}), 4 * late + size + draw.normal(0, 0.5, rows)


@pytest.fixture(scope="module")
def network():
    X, risk = loans()
    return Classifier(**QUICK).fit(X, np.where(risk > 0.5, "default", "repaid"))


def exact_shapley(predict, row, background):
    """By the definition: over all sets of columns, and all background rows."""
    count = len(row)
    worth = {kept: predict(np.where(kept, row, background)).mean(0) for kept in product([False, True], repeat=count)}
    return [
        sum(
            (worth[*kept[:column], True, *kept[column + 1 :]] - value) / (count * math.comb(count - 1, sum(kept)))
            for kept, value in worth.items()
            if not kept[column]
        )
        for column in range(count)
    ]


@pytest.mark.parametrize(("against", "tolerance"), [("made-up rows", 0.05), ("training rows", 0.1)])
def test_they_agree_with_exact_shapley_values(network, against, tolerance):
    model, X, options = network.result_.model, loans()[0], RunOptions()

    def predict(rows):
        return model.run({NUMBERS: rows[:, :3].astype(np.float32), CODES: rows[:, 3:].astype(np.int32)}, options)

    batch = model.encode(X, options)[0]
    rows, made_up = (np.c_[each[NUMBERS], each[CODES]] for each in (batch, model.background))
    exact = np.array(
        [exact_shapley(predict, row, rows if against == "training rows" else made_up) for row in rows[:30]]
    )
    found = network.contributions(X[:30])
    assert found.feature_names == X.columns and not found.values[:, 0].any()
    assert np.linalg.norm(found.values[:, 1:] - exact) < tolerance * np.linalg.norm(exact)


def test_they_sum_to_the_prediction_whatever_the_company(network, tmp_path):
    X = loans()[0][:150].with_columns(home=pl.Series(["boat", None] + ["rent"] * 148))
    X[2, "income"], X[3, "debt"] = None, 1e9
    with pytest.warns(UserWarning, match="unlike the training rows"):
        found = network.contributions(X)
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, network.predict_values(X)[0], atol=1e-12)
    assert found.base_values[0] == pytest.approx(network.predict_proba(loans()[0]).mean(0), abs=0.04)
    network.save(tmp_path / "model")
    for model, row in product([load(tmp_path / "model"), pickle.loads(pickle.dumps(network))], [0, 2, 140]):
        np.testing.assert_allclose(model.contributions(X[[row]]).values[0], found.values[row], atol=1e-12)
    alone = Model.load(tmp_path / "model")
    assert list(reasons(alone, X[[140]], RunOptions(serving=True))) == network.reasons(X)[140:141]


def test_a_wide_linear_model_gets_its_own_terms():
    draw = np.random.default_rng(0)
    X = draw.normal(size=(900, 60)) + 3
    model = Regressor(**LINEAR).fit(X, X @ draw.normal(size=60) + draw.normal(size=900) - 5)
    found, slopes = model.contributions(X[:40]), np.array([*model.coefficients_["target"].values()])[1:]
    assert found.values.shape == found.data.shape == (40, 60) and found.base_values.shape == (40,)
    np.testing.assert_allclose(found.values - found.values[0], (X[:40] - X[0]) * slopes, atol=1e-3)
    np.testing.assert_allclose(found.values, (X[:40] - X.mean(0)) * slopes, atol=0.15)


def test_a_date_or_a_vector_is_one_column():
    draw = np.random.default_rng(0)
    days, vectors = draw.integers(900, size=200), draw.normal(size=(200, 3))
    X = pl.DataFrame({"day": np.datetime64("2020-01-01") + days, "shape": vectors})
    model = Regressor(**LINEAR).fit(X, days / 100 + vectors.sum(1) + draw.normal(0, 0.3, 200))
    values = model.contributions(X).values
    assert min(np.corrcoef(values[:, 0], days)[0, 1], np.corrcoef(values[:, 1], vectors.sum(1))[0, 1]) > 0.99
    assert re.fullmatch(r"day = 2022-\d\d-\d\d \(\+[\d.]+\); shape \(.*\)", model.reasons(X[[int(days.argmax())]])[0])


def test_the_made_up_rows_hold_no_cell_but_keep_the_correlations():
    draw = np.random.default_rng(0)
    a = draw.normal(50_000, 9_000, 300).round()
    X = {"a": a, "b": (a + draw.normal(0, 3_000, 300)).round(), "rare": np.r_[7_777.0, 5_151.0, np.full(298, np.nan)]}
    model = Regressor(**LINEAR).fit(X, a + draw.normal(0, 9_000, 300)).result_.model
    stored = zip(model.preprocessor.numbers, model.background[NUMBERS].T.astype(float), strict=True)
    made = {feature.column: feature.origin + feature.unit * values for feature, values in stored}
    assert not any((np.abs(made[name][:, None] - X[name]) < 0.05).any() for name in X)
    assert np.corrcoef(made["a"], made["b"])[0, 1] > 0.9
    assert (made["a"].mean(), made["a"].std()) == pytest.approx((a.mean(), a.std()), rel=0.04)


def test_reasons_speak_for_the_predicted_class(network):
    rows = pl.DataFrame({"income": ["12000", "70000", ""], "debt": 0.0, "age": [0.0, 0.0, 0.0], "home": "own"})
    poor, rich, unknown = network.reasons(rows)
    points = 100 * network.contributions(rows).values[0, 1, 0]
    assert network.predict(rows[:2]).tolist() == ["default", "repaid"]
    assert poor.startswith(f"income = 12,000 (+{points:.0f} points)") and rich.startswith("income = 70,000 (+")
    assert "income = " not in unknown


def test_tags_and_several_targets_say_what_each_reason_is_for():
    X, risk = loans()
    tags = pl.DataFrame({"risky": risk > 0, "old": X["age"] > 0.5})
    rows = pl.DataFrame({"income": [15_000, 70_000], "debt": [1.0, -2.0], "age": [2.0, -1.0], "home": "own"})
    both, neither = Classifier(**LINEAR).fit(X, tags).reasons(rows)
    assert {part.split(" = ")[0] for part in both.split(" | ")} == {"risky: income", "old: age"}
    assert "(not given): " in neither and " | " not in neither
    model = Regressor(**LINEAR).fit(X, pl.DataFrame({"u": risk, "v": risk + 20 * X["debt"]}))
    assert re.fullmatch(r"u: income = 15,000 \(\+.* \| v: debt = 1 \(\+.*", model.reasons(rows)[0])
    found = model.contributions(rows)
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, model.predict(rows), atol=1e-4)


def test_a_text_gives_its_phrases():
    X, y = notes()
    late = X.filter(pl.col("note").str.contains("late"))[:5]
    beside = Regressor(types={"note": "text"}, **LINEAR).fit(X, y)
    found = beside.contributions(late)
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, beside.predict(late), atol=1e-5)
    assert found.values[:, 1].mean() == pytest.approx(2, abs=0.3)
    assert all(re.search(r'note has "[^"]*late[^"]*".* \(\+[12]', each) for each in beside.reasons(late))
    alone = Classifier(**QUICK).fit(X[["note"]], y > 2)
    assert all(re.match(r'"[^"]*late[^"]*" \(\+[345]\d points\)', each) for each in alone.reasons(late))


@pytest.mark.parametrize(("name", "message"), [("format-1-linear", "Train it again"), ("format-2-pictures", "alone")])
def test_some_models_have_no_reasons(name, message):
    with pytest.raises(NetletError, match=message):
        reasons(Model.load(Path(__file__).parent / "saved" / f"{name}.netlet"), pl.DataFrame(), RunOptions())


def test_the_command_streams_safe_text_and_replaces_its_own_file(netlet, monkeypatch):
    X, risk = loans(1_500)
    X = X.rename({"income": "=1+2"})
    X.with_columns(risk=risk).write_csv("loans.csv")
    netlet("train", "loans.csv", "--target", "risk", "--model", "linear", "--threads", "1")
    X.with_columns(reasons=pl.lit("mine")).write_csv("new.csv")
    netlet("predict", "model.netlet", "new.csv", "--explain")
    monkeypatch.setattr(stored, "MOST_BYTES", 1_000)
    netlet("predict", "model.netlet", "new.csv", "--explain")
    written, expected = pl.read_csv("predictions.csv"), load("model.netlet").reasons(X)
    assert written.columns[-5:] == ["reasons", "prediction", "lower", "upper", "reasons_2"]
    assert written["reasons_2"].to_list() == ["'" * each.startswith("=") + each for each in expected]
    assert any(each.startswith("=") for each in expected)
