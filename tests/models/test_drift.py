"""New rows that are unlike the old get a finding, and rows that are like them get none."""

import warnings

import numpy as np
import polars as pl
import pytest

import netlet


def table(rows, seed):
    random = np.random.default_rng(seed)
    X = pl.DataFrame(
        {
            "income": random.lognormal(10, 0.5, rows),
            "change": random.normal(size=rows),
            "bonus": (random.random(rows) < 0.15) * random.gamma(3, 100, rows),
            "town": random.choice(["north", "south", "east"], rows),
            "junk": random.normal(size=rows),
        }
    )
    score = 2 * (X["income"].log() - 10) + 0.6 * X["change"] + X["bonus"] / 250 + (X["town"] == "east").cast(float)
    return X, (score + random.normal(0, 0.2, rows) > 0.5).to_numpy()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("drift") / "model.netlet"
    netlet.Classifier(model="linear", random_state=0).fit(*table(1_500, 0)).save(path)
    return netlet.load(path)


def drifted(model, X):
    return [each for each in model.predict_frame(X)[1] if each["kind"] == "drift"]


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("income", pl.lit(None, float), "no usable value in 100%"),
        ("income", pl.lit(0.0), "same value"),
        ("bonus", pl.lit(0.0), "same value"),
        ("income", pl.col("income") / 1_000, "lower"),
        ("income", pl.col("income") * 1.6, "higher"),
        ("change", pl.col("change") * 100, "other units"),
        ("bonus", pl.col("bonus") * 100, "other units"),
        ("town", pl.col("town") + " side", "other categories"),
    ],
)
def test_a_changed_column_is_named(model, column, change, words):
    X, y = table(400, 1)
    X = X.with_columns(change.alias(column))
    (finding,) = drifted(model, X)
    assert finding["columns"] == [column] and words in finding["message"]
    assert finding in model.evaluate(X, y).findings
    with pytest.warns(UserWarning, match="unlike the training rows"):
        model.predict(X)


def test_columns_are_ranked_by_importance_and_useless_ones_are_not_named(model):
    X = table(400, 1)[0].with_columns(pl.col("change", "junk", "income") * 100)
    assert drifted(model, X)[0]["columns"] == ["income", "change"]


def test_one_row_in_other_units_is_noticed(model):
    assert drifted(model, table(1, 2)[0].with_columns(pl.col("income") * 100))[0]["columns"] == ["income"]


def test_rows_like_the_old_raise_no_alarm(model):
    with warnings.catch_warnings(action="error"):
        for seed, rows in enumerate([1, 5, 20, 25, 50, 200, 5_000] * 10, 10):
            model.predict(table(rows, seed)[0])


def test_texts_in_another_language_and_inverted_pictures():
    texts = [f"the parcel came {'late' if row % 2 else 'early'} on day {row}" for row in range(100)]
    model = netlet.Classifier(effort="quick", random_state=0).fit(texts, np.arange(100) % 2)
    assert not drifted(model, texts[:40]) and drifted(model, ["посылка пришла поздно"] * 40)
    pixels = np.random.default_rng(0).integers(100, size=(100, 6, 6), dtype=np.uint8)
    model = netlet.Classifier(model="linear", effort="quick", epochs=1, random_state=0).fit(
        pixels[:60], np.arange(60) % 2
    )
    assert not drifted(model, pixels[60:]) and drifted(model, 255 - pixels[60:])


def test_the_summary_holds_no_cell():
    X, y = table(40, 3)
    model = netlet.Classifier(model="linear").fit(X.with_columns(pl.col("income").round()), y).result_.model
    feature = model.preprocessor.numbers[0]
    (edges,) = (each.edges for each in model.drift.summaries if each.column == "income")
    assert (
        np.abs(np.multiply(edges, feature.unit)[:, None] + feature.origin - X["income"].round().to_numpy()).min() > 0.5
    )


def test_dates_that_are_no_longer_blank_are_not_called_stuck():
    days = np.random.default_rng(0).integers(900, size=600)
    X = pl.DataFrame({"sold": np.datetime64("2020-01-01") + days})
    gappy = X[:400].select(pl.when(pl.int_range(400) % 8 > 0).then("sold"))
    assert not drifted(netlet.Regressor(model="linear").fit(gappy, days[:400]), X[400:])


def test_a_column_that_was_mostly_blank_and_now_is_wholly_so():
    X, y = table(800, 0)
    X = X.with_columns(pl.when(pl.col("bonus") > 0).then("bonus"))
    model = netlet.Classifier(model="linear", random_state=0).fit(X, y)
    assert "no usable value in 100%" in drifted(model, X.with_columns(bonus=pl.lit(None, float)))[0]["message"]


def test_a_vector_in_other_units():
    vectors = np.random.default_rng(0).normal(size=(400, 3))
    model = netlet.Regressor(model="linear").fit(pl.DataFrame({"place": vectors[:300]}), vectors[:300].sum(1))
    assert not drifted(model, pl.DataFrame({"place": vectors[300:]}))
    assert "other units" in drifted(model, pl.DataFrame({"place": 100 * vectors[300:]}))[0]["message"]


def test_a_few_patients_with_many_rows_each_are_no_drift():
    random = np.random.default_rng(0)
    who = np.arange(400).repeat(10)
    X = pl.DataFrame(random.normal(size=(400, 3))[who] + random.normal(0, 0.3, (4_000, 3)))
    model = netlet.Regressor(model="linear").fit(X[:1_000], X[:1_000].sum_horizontal(), groups=who[:1_000])
    assert sum(bool(drifted(model, X[first : first + 30])) for first in range(1_000, 4_000, 30)) <= 2
    assert drifted(model, X[1_000:1_030] * 1_000) and drifted(model, X[1_000:] + 1.5)
