import json

import numpy as np
import polars as pl
import pytest

from netlet import Classifier, Regressor

ROWS = 400


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def table(random):
    return pl.DataFrame({name: random.normal(size=ROWS) for name in ("age", "income", "height")})


def found(model, kind):
    return [finding for finding in model.findings_ if finding["kind"] == kind]


def fit(kind, X, y, **options):
    return kind(model="linear", random_state=0, n_jobs=1).fit(X, y, **options)


@pytest.mark.parametrize("form", ["category", "blank", "amount", "zero", "noisy"])
def test_a_column_that_gives_the_class_away(random, table, form):
    y = table["age"].to_numpy() + 2 * random.normal(size=ROWS) > 0
    told = y ^ (np.arange(ROWS) % 60 == 0)
    leak = {
        "category": [f"boat {random.integers(20)}" if row else None for row in told],
        "blank": np.where(told, random.normal(size=ROWS), np.nan),
        "amount": np.where(told, 1.0, 0.0),
        "zero": np.where(told, random.lognormal(size=ROWS), 0),
        "noisy": y + random.normal(0, 0.05, ROWS),
    }[form]
    model = fit(Classifier, table.with_columns(pl.Series("life boat", leak)), y)
    [finding] = found(model, "leak")
    assert finding["columns"] == ["life boat"] and "drop=['life boat']" in finding["message"]
    assert model.columns_["life boat"] != "ignored"
    assert model.metrics_["accuracy"] > 0.8 > model.scores_.without_leaks["accuracy"]
    assert model.scores_.without_leaks == fit(Classifier, table, y).metrics_


@pytest.mark.parametrize("factors", [(1, 1), (1, -1), (1.2, 0.35)])
def test_a_sum_that_gives_the_number_away(random, table, factors):
    table = table.with_columns(casual=random.poisson(30, ROWS), registered=random.poisson(50, ROWS))
    model = fit(Regressor, table, factors[0] * table["casual"] + factors[1] * table["registered"])
    assert [finding["columns"] for finding in found(model, "leak")] == [["casual", "registered"]]
    assert model.scores_.without_leaks["r2"] < 0.05


def test_a_sum_is_found_behind_its_largest_term_and_a_copy(random, table):
    table = table.with_columns(casual=random.poisson(9, ROWS), registered=random.integers(900, size=ROWS))
    total = table["casual"] + table["registered"] + 0.0
    model = fit(Regressor, table.with_columns(copy=total * 1.2), total)
    assert [finding["columns"] for finding in found(model, "leak")] == [["casual", "registered"], ["copy"]]


def test_a_sum_is_found_despite_a_few_slips(random, table):
    total = table["age"] + table["income"] + 3.0 * (np.arange(ROWS) % 50 == 0)
    assert found(fit(Regressor, table, total), "leak")[0]["columns"] == ["age", "income"]


def test_a_product_that_gives_the_number_away(random, table):
    table = table.with_columns(price=random.uniform(1, 50, ROWS), count=random.integers(1, 20, ROWS))
    [finding] = found(fit(Regressor, table, (table["price"] * table["count"]).round(2)), "leak")
    assert finding["columns"] == ["price", "count"] and "product" in finding["message"]


def test_flags_that_name_the_class_between_them(random, table):
    worn, hot = random.random((2, ROWS)) < 0.15
    model = fit(Classifier, table.with_columns(worn=worn * 1, hot=hot, red=random.random(ROWS) < 0.1), worn | hot)
    assert [finding["columns"] for finding in found(model, "leak")] == [["worn", "hot"]]


def test_a_transformed_copy_of_the_target(random, table):
    price = random.lognormal(10, 1, ROWS)
    assert found(fit(Regressor, table.with_columns(log=np.log(price)), price), "leak")[0]["columns"] == ["log"]


def test_good_predictors_are_no_leak(random, table):
    y = 2 * table["age"] - 3.4 * table["income"] + random.normal(0, 0.05, ROWS)
    assert fit(Regressor, table, y).findings_ == []
    assert fit(Classifier, table, table["age"] + random.normal(0, 0.3, ROWS) > 0).findings_ == []
    assert fit(Regressor, table[["age"]], 2 * table["age"]).findings_ == []


def test_useless_columns_are_ignored_and_named(random, table):
    keys = [f"C-{key:x}" for key in random.integers(2**40, size=ROWS)]
    X = table.with_columns(row=np.arange(ROWS), customer=pl.Series(keys), same=pl.lit(1), nothing=None)
    model = fit(Regressor, X, random.normal(size=ROWS))
    assert [finding["columns"] for finding in found(model, "identifier")] == [["row"], ["customer"]]
    assert [finding["columns"] for finding in found(model, "ignored")] == [["same"], ["nothing"]]


def test_time_order_is_noticed_unless_time_is_given(random, table):
    X, y = table.with_columns(when=np.datetime64("2020-01-01") + np.arange(ROWS)), random.normal(size=ROWS)
    assert found(fit(Regressor, X, y), "time_order")[0]["columns"] == ["when"]
    assert not found(fit(Regressor, X, y, time="when"), "time_order")
    assert not found(fit(Regressor, X.sample(fraction=1, shuffle=True, seed=0), y), "time_order")
    assert found(fit(Regressor, table, y.cumsum()), "time_order")
    assert not found(fit(Regressor, table, np.sort(y)), "time_order")


def test_a_class_with_one_row_is_learned_but_not_scored(table):
    y = np.where(table["age"] > 0, "old", "young").astype(object)
    y[0], y[1:5] = "lone", "few"
    model = fit(Classifier, table, y)
    unscored, rare = found(model, "rare_class")
    assert "'lone' (1 row): learned, but never held out" in unscored["message"] and "'few' (4 rows)" in rare["message"]
    assert "lone" in model.classes_ and 0 not in model.held_out_.rows


def test_a_network_that_loses_to_the_linear_baseline(random, table):
    y = table["age"] + random.normal(0, 0.3, ROWS)
    model = Regressor(effort="quick", hidden=(8,), epochs=2, random_state=0).fit(table, y)
    assert "model='linear'" in found(model, "baseline")[0]["message"]
    assert model.scores_.baselines["linear"]["r2"] > 0.85 and abs(model.scores_.baselines["constant"]["r2"]) < 0.05


def test_importances_follow_the_columns_effects(random, table):
    model = fit(Regressor, table, 3 * table["income"] + table["age"] + random.normal(size=ROWS))
    np.testing.assert_allclose(model.feature_importances_, [0.1, 0.9, 0.0], atol=0.04)


def test_a_mistyped_target_is_named_but_a_long_tail_is_not(random, table):
    y = random.lognormal(size=ROWS)
    assert not found(fit(Regressor, table, y), "extreme_target")
    y[6] = 99_999
    message = found(fit(Regressor, table, y), "extreme_target")[0]["message"]
    assert "in 1 row, such as row 7." in message
    assert "99,999" not in message  # a finding is saved with the model, which holds no cell


def test_classes_that_differ_only_in_case_are_named(random, table):
    model = fit(Classifier, table, random.choice(["yes", "Yes", "no", "a", "A"], ROWS))
    assert "case: 'Yes' and 'yes'. " in found(model, "similar_classes")[0]["message"]


def test_a_good_score_on_two_groups_is_called_unproven_rather_than_bad(table):
    groups = np.arange(ROWS) % 2
    model = fit(Regressor, table, table["age"].to_numpy() * (1 + groups / 2), groups=groups)
    assert "too few rows or groups" in found(model, "baseline")[0]["message"]


@pytest.mark.parametrize("slips", [[1e7], [77_123] * 4, [1e5, 1e9]], ids=str)
def test_a_mistyped_target_is_left_out(slips):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 2))
    y = 20 + 3 * X[:, 0] + random.normal(0, 0.3, 400)
    model = Regressor(model="linear").fit(X, np.r_[slips, y[len(slips) :]])
    assert model.score(X, y) > 0.98 and model.metrics_["rmse"] < 0.4 and model.n_rows_ == 400 - len(slips)
    assert "left out" in next(each["message"] for each in model.findings_ if each["kind"] == "extreme_target")


def test_rare_high_targets_that_a_category_explains_are_kept():
    random = np.random.default_rng(0)
    plans = np.where(np.arange(600) % 100 == 0, "enterprise", random.choice(["basic", "team"], 600))
    X = pl.DataFrame({"plan": plans, "seats": random.uniform(1, 20, 600)})
    model = Regressor(model="linear").fit(X, np.where(plans == "enterprise", 90_000, X["seats"]))
    assert model.n_rows_ == 600 and model.predict(X[:1])[0] > 80_000


def test_a_heavy_tail_is_kept():
    random = np.random.default_rng(0)
    X = random.normal(size=(1_000, 2))
    assert Regressor(model="linear").fit(X, np.exp(3 * X[:, 0])).n_rows_ == 1_000


def test_classes_too_rare_to_be_scored_count_as_wrong():
    y = np.r_[np.arange(200) % 2, np.arange(2, 102)]
    X = np.c_[y == 1, y == 0] + np.random.default_rng(0).normal(0, 0.05, (300, 2))
    scores = Classifier(model="linear", random_state=0).fit(X, y).scores_
    low, high = scores.intervals["accuracy"]
    assert scores.metrics["accuracy"] == pytest.approx(2 / 3, abs=0.01) and low < 0.63 < 0.7 < high


@pytest.mark.parametrize("seed", range(6))
def test_no_baseline_finding_contradicts_the_score(seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(1_500, 8))
    weak, rare = X[:150, 0] + random.normal(0, 1.3, 150) > 0, X[:, 0] + random.normal(0, 0.5, 1_500) > 2.2
    for model in (
        Classifier(model="linear", random_state=0).fit(X[:150], weak),
        Classifier(model="linear", class_weight="balanced", random_state=0).fit(X, rare),
    ):
        assert "baseline" not in {each["kind"] for each in model.findings_}


def test_evaluate_knows_the_groups():
    random = np.random.default_rng(0)
    who = np.arange(80).repeat(10)
    X = pl.DataFrame({"x": random.normal(size=800), "ward": who})
    y = X["x"].to_numpy() + 3 * random.normal(size=80)[who]
    model = Regressor(model="linear").fit(X[:400], y[:400], groups="ward")
    known, given, ignorant = (
        np.ptp(model.evaluate(rows, y[400:], groups=groups).scores.intervals["mae"])
        for rows, groups in ((X[400:], None), (X[400:, ["x"]], who[400:]), (X[400:, ["x"]], None))
    )
    assert known == pytest.approx(given) and known > 2 * ignorant


def test_a_drop_gives_the_figure_that_was_promised():
    random = np.random.default_rng(0)
    X = pl.DataFrame({"x": random.normal(size=200), "z": random.normal(size=200)})
    y = X["x"] + random.normal(size=200) > 0
    X, options = X.with_columns(paid=y), {"effort": "quick", "epochs": 5, "random_state": 0}
    model = Classifier(**options).fit(X, y)
    assert model.scores_.without_leaks == Classifier(**options, drop=["paid"]).fit(X, y).metrics_
    assert "95% interval" in model.findings_[0]["message"]


def test_repeated_patients_are_scored_both_ways(netlet):
    random, who = np.random.default_rng(0), np.arange(60).repeat(8)
    X = pl.DataFrame({"x": random.normal(size=480), "patient_id": [f"P{each:03}" for each in who]})
    X.with_columns(ill=X["x"] + 5 * random.normal(size=60)[who] > 0).write_csv("visits.csv")
    train = ["train", "visits.csv", "--target", "ill", "--model", "linear"]
    assert "--group patient_id" in netlet(*train).out
    both, grouped = (json.loads(netlet(*train, "--json", *more).out) for more in ([], ["--group", "patient_id"]))
    assert both["metrics"]["accuracy"] > 0.85 > 0.65 > both["on_new_groups"]["accuracy"]
    assert both["on_new_groups"] == grouped["metrics"] and grouped["on_new_groups"] is None
