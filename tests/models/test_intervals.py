"""A prediction interval follows its own row, and a model in time goes on with a trend."""

import numpy as np
import onnxruntime
import polars as pl
import pytest

import netlet

QUICK = {"effort": "quick", "n_jobs": 1, "random_state": 0}


def covered(model, X, y):
    lower, upper = model.predict_interval(X).T
    return (lower <= y) & (y <= upper)


def widths(model, X):
    return np.ptp(model.predict_interval(X), axis=1)


def shipped_alike(model, X, folder):
    model.save(folder / "model.netlet")
    netlet.load(folder / "model.netlet").export(folder / "model.onnx")
    expected = model.predict_frame(X)[0]
    assert netlet.load(folder / "model.netlet").predict_frame(X)[0].equals(expected)
    inputs = {name: (X[name].dt.epoch("s") if kind == "date" else X[name]) for name, kind in model.columns_.items()}
    inputs = {name: (x if x.dtype == pl.String else x.cast(float)).to_numpy() for name, x in inputs.items()}
    exported = onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)
    np.testing.assert_allclose(np.transpose(exported), expected.to_numpy(), rtol=1e-3, atol=1e-3)


def test_intervals_follow_the_noise_and_unknown_categories(tmp_path):
    random, rows = np.random.default_rng(0), 8_000
    shops = np.where(random.random(rows) < 0.04, random.integers(30, 5_000, rows), random.integers(30, size=rows))
    X = pl.DataFrame(
        {"x": random.normal(size=rows), "noise": random.uniform(-1, 1, rows), "shop": [f"s{n}" for n in shops]}
    )
    y = X["x"].to_numpy() + 4 * random.normal(size=5_000)[shops] + random.normal(0, 4 ** X["noise"].to_numpy() / 4)
    model = netlet.Regressor(**QUICK).fit(X[:2_000], y[:2_000])
    X, y, new = X[2_000:], y[2_000:], shops[2_000:] >= 30
    inside, quiet, loud = covered(model, X, y), (X["noise"] < -0.5).to_numpy(), (X["noise"] > 0.5).to_numpy()
    for rows in (new, ~new, quiet & ~new, loud & ~new):
        assert 0.82 < inside[rows].mean() < 0.98
    width = widths(model, X)
    assert width[new].mean() > 2.5 * width[loud & ~new].mean() > 6 * width[quiet & ~new].mean()
    shipped_alike(model, X[:300].with_columns(noise=pl.when(pl.col("x") < 1).then("noise")), tmp_path)


@pytest.mark.parametrize("form", ["counter", "dates", "values", "counter as values"])
def test_a_trend_is_extended(form, tmp_path):
    t, random = np.arange(1_000), np.random.default_rng(0)
    X = pl.DataFrame(
        {"t": np.datetime64("2020-01-01") + t if form == "dates" else t * (1.5 if form == "values" else 1)}
    )
    X = X.with_columns(x=random.normal(size=1_000))
    y = t + 10 * X["x"].abs().to_numpy() + random.normal(0, 3, 1_000)
    model = netlet.Regressor(**QUICK).fit(X[:800], y[:800], time=t[:800] if "values" in form else "t")
    assert np.abs(model.predict(X[800:]) - y[800:]).mean() < 6
    assert covered(model, X[800:], y[800:]).mean() > 0.8
    assert not {"leak", "baseline"} & {each["kind"] for each in model.findings_}
    assert not model.predict_frame(X[800:])[1]
    shipped_alike(model, X[700:], tmp_path)


@pytest.mark.parametrize(
    ("rows", "time"), [(slice(None, None, 7), np.nan), (100, 60_000), (100, -60_000)], ids=["blank", "late", "early"]
)
def test_a_trend_survives_blank_and_mistyped_times(rows, time):
    t, random = np.arange(500) * 1.5, np.random.default_rng(0)
    y = t + random.normal(0, 3, 500)
    t[:400][rows] = time
    X = pl.DataFrame({"t": t, "x": random.normal(size=500), "shop": random.choice(["a", "b", "c"], 500)})
    model = netlet.Regressor(**QUICK).fit(X[:400], y[:400], time="t")
    assert model.metrics_["rmse"] < 4 and model.evaluate(X[400:], y[400:]).scores.metrics["rmse"] < 4
    named = [each["message"] for each in model.findings_ if each["kind"] == "extreme_time"]
    assert ["1 row, such as row 101." in each for each in named] == ([] if np.isnan(time) else [True])


def test_times_that_thin_out_are_kept():
    random = np.random.default_rng(0)
    X = pl.DataFrame({"t": -random.exponential(size=400), "x": random.normal(size=400)})
    assert netlet.Regressor(model="linear").fit(X, X["x"], time="t").n_rows_ == 400


@pytest.mark.filterwarnings("error")
def test_a_few_rows_in_time_with_rare_categories():
    X = pl.DataFrame({"t": np.arange(9), "shop": list("ccaaccbac")})
    model = netlet.Regressor(model="linear", random_state=0).fit(X, [4, 1, 1, 3, 6, 3, 7, 0, 3], time="t")
    assert np.isfinite(widths(model, X)).all()


def test_an_export_agrees_where_most_predictions_are_at_a_limit(tmp_path):
    random = np.random.default_rng(0)
    X = pl.DataFrame({"x": random.choice([-1, 0.5, 4], 1_500, p=[0.6, 0.3, 0.1]) + random.normal(0, 0.01, 1_500)})
    y = 9 * (X["x"] > 2).to_numpy() + random.exponential(0.2, 1_500) * (random.random(1_500) < 0.3)
    model = netlet.Regressor(model="linear", random_state=0).fit(X, y)
    assert np.mean(model.predict(X) == 0) > 0.5
    shipped_alike(model, X, tmp_path)


def test_a_random_walk_gets_wider_intervals_the_later_it_is():
    inside = []
    for seed in range(5):
        X, y = pl.DataFrame({"t": np.arange(600)}), np.random.default_rng(seed).normal(size=600).cumsum()
        model = netlet.Regressor(**QUICK).fit(X[:500], y[:500], time="t")
        width = widths(model, X[500:])
        assert width[-1] > 1.5 * width[0]
        inside.append(covered(model, X[500:], y[500:]).mean())
    assert np.mean(inside) > 0.85


@pytest.mark.parametrize("options", [QUICK, {"model": "linear"}])
def test_a_target_that_is_never_negative_is_never_predicted_so(options, tmp_path):
    random = np.random.default_rng(1)
    X = pl.DataFrame({"x": random.normal(size=600)})
    model = netlet.Regressor(**options).fit(X, random.poisson(np.exp(1.5 * X["x"].to_numpy())))
    assert model.predict_frame(X)[0].to_numpy().min() == 0
    np.testing.assert_allclose(
        model.module_.in_own_units(model.module_(*model.encode(X))).detach()[:, 0], model.predict(X), atol=1e-4
    )
    shipped_alike(model, X, tmp_path)


def test_ratings_stay_on_their_scale():
    random = np.random.default_rng(2)
    X = random.normal(size=(500, 2))
    bounds = (
        netlet.Regressor(**QUICK)
        .fit(X, (3 + 2 * X[:, 0] + random.normal(size=500)).round().clip(1, 5))
        .predict_interval(X)
    )
    assert (bounds.min(), bounds.max()) == (1, 5)
