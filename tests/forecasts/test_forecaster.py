import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.base import clone

import netlet
from netlet import Forecaster, NetletError
from netlet.model.forecast import Candidates
from netlet.model.member import RunOptions
from netlet.pipeline.forecast import backtest, scoring

DAYS, HORIZON, ANSWERS = 260, 7, ["prediction", "lower", "upper"]


def shops(seed=0):
    """Twelve shops of very different sizes. Offers are planned; visits run three days ahead of sales."""
    random, days, parts = np.random.default_rng(seed), np.arange(DAYS), []
    for shop in range(12):
        offer, visits = random.random(DAYS) < 0.2, random.normal(0, 1, DAYS + 3)
        shape = 1 + 0.3 * (days % 7 > 4) + 0.4 * offer + 0.1 * visits[:-3] + random.normal(0, 0.03, DAYS)
        columns = {"offer": np.where(offer, "yes", "no"), "visits": visits[3:], "sales": shape * 3.0**shop}
        parts.append(pl.DataFrame({"shop": f"secret-{shop}", "day": np.datetime64("2024-01-01") + days, **columns}))
    return pl.concat(parts)


def split(table, days):
    early = pl.col("day") < np.datetime64("2024-01-01") + days
    later = table.filter(~early, pl.col("day") < np.datetime64("2024-01-01") + days + HORIZON)
    return table.filter(early), later.select("shop", "day", "offer"), later


def fit(history, future=None, horizon=HORIZON, **options):
    model = Forecaster(horizon, effort="quick", random_state=0, **options)
    return model.fit(history, "sales", "day", "shop" if "shop" in history else (), future=future)


TABLE = shops()
HISTORY, FUTURE, TRUTH = split(TABLE, 200)


@pytest.fixture(scope="module")
def model():
    return fit(HISTORY, FUTURE)


def relative_errors(forecast, truth):
    both = truth.join(forecast, ["shop", "day"])
    assert len(both) == len(truth) == len(forecast)
    return both.with_columns(error=(pl.col("prediction") / pl.col("sales") - 1).abs())


def test_it_learns_the_week_the_offers_and_the_leading_column(model):
    forecast = model.predict()
    assert forecast.columns == ["shop", "day", *ANSWERS] and forecast["day"].dtype == pl.Date
    assert (model.step_, model.seasons_, model.engine_) == ("1 day", [7], "native")
    assert model.columns_ == {"offer": "known", "visits": "past"}
    assert relative_errors(forecast, TRUTH)["error"].mean() < 0.08
    assert model.metrics_["mase"] < 0.4 * model.scores_.baselines["seasonal naive"]["mase"]
    errors = model.by_step_["mae"]
    assert max(errors[:3]) < 0.7 * min(errors[3:])  # the visits tell of three days, and no more


def test_it_forecasts_again_from_newer_history_and_its_intervals_hold(model, tmp_path):
    model.save(tmp_path / "shops.netlet")
    loaded = netlet.load(tmp_path / "shops.netlet")
    assert_frame_equal(loaded.predict(HISTORY, FUTURE), model.predict())
    assert (loaded.scores_, loaded.findings_, loaded.get_params()["horizon"]) == (model.scores_, model.findings_, 7)
    parts = (split(table, days) for table in (TABLE, shops(1)) for days in range(207, 250, 7))
    scored = pl.concat(relative_errors(loaded.predict(history, future), truth) for history, future, truth in parts)
    assert scored["error"].mean() < 0.08
    assert 0.85 < scored["sales"].is_between(scored["lower"], scored["upper"]).mean() < 0.95
    assert len(loaded.set_params(horizon=2).predict(HISTORY, FUTURE)) == 24
    with pytest.raises(NetletError, match="learned to forecast 7 steps"):
        loaded.set_params(horizon=8).predict(HISTORY, FUTURE)


def test_neither_a_file_nor_a_pickle_holds_rows(model, tmp_path):
    model.save(tmp_path / "shops.netlet")
    for saved in ((tmp_path / "shops.netlet").read_bytes(), pickle.dumps(model)):
        assert b"secret" not in saved
        assert not any(value.tobytes() in saved for value in HISTORY["sales"].to_numpy()[::20])
    with pytest.raises(NetletError, match="Pass the history"):
        pickle.loads(pickle.dumps(model)).predict()
    assert clone(model).get_params() == model.get_params()


def test_what_comes_after_the_horizon_or_names_the_target_changes_nothing(model):
    later = TABLE.join(HISTORY, ["shop", "day"], "anti").drop("visits").with_columns(sales=pl.lit(1e9))
    later = later.with_columns(
        offer=pl.when(pl.col("day") > FUTURE["day"].max()).then(pl.lit("odd")).otherwise("offer")
    )
    assert_frame_equal(
        fit(HISTORY.sample(fraction=1, shuffle=True, seed=0), later).predict(), model.predict(), check_exact=True
    )
    with_blank_rows = pl.concat([HISTORY, TRUTH.with_columns(sales=None, visits=pl.lit(99.0))])
    assert_frame_equal(model.predict(with_blank_rows), model.predict(), check_exact=True)
    changed = model.predict(HISTORY, FUTURE.with_columns(offer=pl.lit("yes")))
    assert changed["prediction"].sum() > 1.1 * model.predict()["prediction"].sum()


def test_no_input_reads_past_its_origin(model):
    panel, variants = model.result_.shown.reading.panel, model.result_.model.variants
    for days in (0, 2, 6, 9, 100):
        origins, targets = backtest.pairs(panel, panel.edges[:-1] + days, HORIZON)
        late = panel.steps > panel.steps[days]
        past = panel.past | {"numbers": np.where(late[:, None], np.float32(5), panel.past["numbers"])}
        changed = replace(panel, values=np.where(late, -7 * panel.values[::-1], panel.values), past=past)
        first, second = (Candidates.of(variants, each, origins, targets, RunOptions()) for each in (panel, changed))
        np.testing.assert_allclose(first.forecasts, second.forecasts, rtol=1e-5)
        np.testing.assert_allclose(first.spread.sizes, second.spread.sizes, rtol=1e-4)


def test_a_backtest_is_unchanged_by_what_follows_its_origin(monkeypatch):
    seen, scores = [], scoring.Scored.scores
    monkeypatch.setattr(scoring.Scored, "scores", lambda self, count: seen.append(self) or scores(self, count))
    late = pl.col("day") > np.datetime64("2024-01-01") + 185
    fit(HISTORY, FUTURE)
    fit(HISTORY.with_columns(sales=pl.when(late).then(pl.col("sales") * 1.5).otherwise("sales")), FUTURE)
    before = seen[0].trials.origins - seen[0].trials.panel.starts[seen[0].trials.origins] <= 185
    np.testing.assert_allclose(seen[0].answers[:, before], seen[1].answers[:, before], rtol=1e-5)
    assert not np.isnan(seen[0].answers[:, before]).all(1).any()
    assert (seen[1].answers[0, ~before] > seen[0].answers[0, ~before]).mean() > 0.9


def test_odd_series_among_others_get_sound_forecasts():
    random = np.random.default_rng(0)
    series = {
        "constant": np.full(60, 7.3),
        "zero": np.zeros(60),
        "sparse": random.poisson(0.2, 60) * 5.0,
        "new": np.array([40.0]),
        "short": np.array([10.0, 12, 11]),
        "huge": 1e15 * random.normal(10, 1, 60),
        "tiny": 1e-12 * random.normal(10, 1, 60),
        "gappy": np.where(random.random(60) < 0.5, np.nan, random.normal(10, 1, 60)),
    }
    parts = [pl.DataFrame({"shop": name, "day": np.arange(60 - len(y), 60), "sales": y}) for name, y in series.items()]
    model = fit(pl.concat(parts))
    forecast = model.predict()
    predicted, lower, upper = forecast[ANSWERS].to_numpy().T
    assert (lower >= 0).all() and (lower <= predicted).all() and (predicted <= upper).all()
    own = {name: rows for (name,), rows in forecast.group_by("shop")}
    assert set(own["constant"]["prediction"]) == {7.3} and set(own["zero"]["upper"]) == {0}
    assert own["sparse"]["prediction"].max() < 2 < own["sparse"]["upper"].min()
    assert (own["new"]["upper"] > own["new"]["lower"]).all()
    for name in ("new", "short", "huge", "tiny", "gappy"):
        np.testing.assert_allclose(own[name]["prediction"], np.nanmean(series[name]), rtol=0.2)
    assert {"short", "intermittent", "gaps"} <= {finding["kind"] for finding in model.findings_}


@pytest.mark.parametrize("count", [4, 12])
def test_a_horizon_longer_than_the_history_widens_and_says_so(count):
    model = fit({"day": range(2000, 2000 + count), "sales": -50 + np.sin(np.arange(count))}, horizon=40)
    forecast = model.predict()
    widths = forecast["upper"] - forecast["lower"]
    assert widths[-1] > 2 * widths[0] > 0 and (forecast["prediction"] + 50).abs().max() < 10
    assert "horizon" in {finding["kind"] for finding in model.findings_}


def test_a_line_goes_on_and_pytorch_agrees():
    line = {"day": range(80), "sales": 100 + 2.0 * np.arange(80)}
    for engine in ("native", "torch"):
        model = fit(line, engine=engine)
        np.testing.assert_allclose(model.predict()["prediction"], 100 + 2 * np.arange(80, 87), atol=2.5)
        assert model.engine_ == engine


@pytest.mark.parametrize("place", [-1, -4])
def test_one_wild_value_does_not_carry_the_forecast_away(place):
    sales = np.random.default_rng(0).normal(50, 5, 90)
    sales[place] = 1e6
    np.testing.assert_allclose(fit({"day": range(90), "sales": sales}).predict()["prediction"], 50, rtol=0.3)


def test_too_little_history_is_refused():
    with pytest.raises(NetletError, match="at least 4 values"):
        fit({"day": [1, 2, 3], "sales": [1, 2, 3]})


@pytest.mark.parametrize(
    "saved", sorted(Path(__file__).with_name("saved").glob("*.netlet")), ids=lambda path: path.stem
)
def test_saved_samples_forecast_as_they_did(saved):
    expected = json.loads(saved.with_suffix(".json").read_text())
    forecast = netlet.load(saved).predict(expected["history"])
    assert_frame_equal(forecast, pl.DataFrame(expected["forecast"]), rel_tol=1e-4)
