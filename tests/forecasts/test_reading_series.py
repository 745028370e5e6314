"""From a table to the steps to forecast. Nothing here trains."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from netlet import NetletError
from netlet.series.frames import as_table
from netlet.series.holidays import easter, find_holidays
from netlet.series.layout import Layout
from netlet.series.seasons import find_seasons, found
from netlet.settings import Settings


def read(table, horizon=3, keys=(), future=None):
    later = None if future is None else as_table(future, "t")
    return Layout.fit(as_table(table, "t"), later, "y", "t", keys, horizon, Settings())


def series(times, **columns):
    return pd.DataFrame({"t": times, "y": np.arange(len(times)) % 5 + 1.0, **columns})


def kinds(reading):
    return {finding.kind for finding in reading.findings}


@pytest.mark.parametrize(
    ("step", "name", "layout"),
    [
        ("15min", "15 minutes", "%Y-%m-%d %H:%M"),
        ("h", "1 hour", "%Y-%m-%dT%H:%M:%SZ"),
        ("bh", "1 hour, Monday to Friday, 8 times a day", "%Y-%m-%d %H:%M:%S"),
        ("D", "1 day", "%Y%m%d"),
        ("B", "1 day, Monday to Friday", "%Y-%m-%d"),
        ("W-FRI", "1 week", "%Y/%m/%d"),
        ("4W", "4 weeks", "%Y-%m-%d"),
        ("MS", "1 month", "%Y-%m"),
        ("MS", "1 month", "%Y%m"),
        ("ME", "1 month", "%Y-%m-%d"),
        ("BME", "1 month", "%Y-%m-%d"),
        ("BMS", "1 month", "%Y-%m-%d"),
        ("QE-NOV", "1 quarter", "%Y-%m-%d"),
        ("YE", "1 year", "%Y-%m-%d"),
    ],
)
def test_times_go_on_as_they_were_written(step, name, layout):
    times = pd.date_range(end="2024-01-19 15:00", periods=130, freq=step, normalize="%H" not in layout).strftime(layout)
    table = series(times[:-10]).drop(index=[5, 6, 40]).sample(frac=1, random_state=0)
    fitted, reading = read(table, 10)
    assert fitted.clock.name == name
    assert reading.times.to_list() == list(times[-10:])
    assert "gaps" in kinds(reading) and np.isnan(reading.panel.values).sum() == 3 + 10


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (range(1990, 2020), [2020, 2021, 2022]),
        ([str(year) for year in range(1990, 2020, 5)], [2020, 2025, 2030]),
        ([f"{month % 12 + 1}/1/{2020 + month // 12}" for month in range(24)], [f"2022-0{n}-01" for n in (1, 2, 3)]),
        (range(-5, 9), [9, 10, 11]),
        ([0.1 * step for step in range(20)], [2.0, 2.1, 2.2]),
        ([202310, 202311, 202312, 202401, 202402], [202403, 202404, 202405]),
        (
            [date(2024, month, 15) for month in range(1, 12)],
            [datetime(2024, 12, 15), datetime(2025, 1, 15), datetime(2025, 2, 15)],
        ),
        ([f"{day}.01.2024" for day in range(20, 31)], ["2024-01-31", "2024-02-01", "2024-02-02"]),
        (["2023-Q2", "2023-Q3", "2023-Q4", "2024-Q1"], ["2024-04-01", "2024-07-01", "2024-10-01"]),
    ],
)
def test_other_forms_of_time(times, following):
    assert read(series(list(times)))[1].times.to_list() == following


def test_times_may_be_a_little_early_or_late():
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-9, 10, 200), "s")
    layout, reading = read(series(pd.date_range("2024-01-01", periods=200, freq="10min") + jitter))
    assert layout.clock.name == "10 minutes" and len(reading.panel.observed) == 200


@pytest.mark.parametrize("end", ["2023-10-28 20:00", "2024-03-30 20:00"])
@pytest.mark.parametrize("step", ["h", "D"])
def test_a_zone_is_kept_while_its_clocks_change(end, step):
    past = pd.date_range(end=end, periods=5_000 if step == "h" else 300, freq=step, tz="Europe/Berlin")
    _, reading = read(series(past).set_index("t"), 12)
    assert reading.times.dtype.time_zone == "Europe/Berlin"
    assert reading.times.to_list() == list(pd.date_range(past[-1], periods=13, freq=step)[1:])


@pytest.mark.parametrize("spell", [lambda times: times.astype(str), lambda times: times.tz_localize(None)])
def test_habits_stay_on_the_local_clock(spell):
    times = pd.date_range("2023-10-20", "2023-11-05", freq="h", tz="Europe/Berlin")
    _, reading = read(pd.DataFrame({"t": spell(times), "y": times.hour}))
    cells = reading.panel.observed
    assert (reading.panel.values[cells] == cells % 24).all()
    assert str(reading.times[0]).removesuffix("+01:00") == "2023-11-05 01:00:00"


def test_repeated_times_name_the_columns_that_tell_series_apart():
    table = series(np.repeat(range(10), 4), shop=list("aabb") * 10, item=["01", "2"] * 20)
    with pytest.raises(NetletError, match=r"add series=\['shop', 'item'\]"):
        read(table)
    with pytest.raises(NetletError, match="for the same 'shop'"):
        read(table, keys=["shop"])
    assert read(table, keys=["shop", "item"])[1].keys.rows() == [("a", "01"), ("a", "2"), ("b", "01"), ("b", "2")]


@pytest.mark.parametrize("slip", ["2204-02-01", "2025-02-01", "1900-01-01"])
def test_a_mistyped_date_is_left_out(slip):
    times = list(pd.date_range("2023-01-01", "2024-03-31").strftime("%Y-%m-%d"))
    _, reading = read(series([*times[:50], slip, *times[51:]]))
    assert reading.times[0] == "2024-04-01" and len(reading.panel.values) == len(times) + 3
    assert slip in next(each.private for each in reading.findings if each.kind == "extreme_time")


def test_series_that_lag_share_the_next_steps_and_those_that_ended_do_not():
    table = pd.concat(series(range(end), shop=shop) for shop, end in (("ended", 10), ("lags", 28), ("runs", 30)))
    _, reading = read(table, keys=["shop"])
    assert reading.times.to_list() == [10, 11, 12, 30, 31, 32, 30, 31, 32] and "ended" in kinds(reading)


def test_each_series_keeps_its_weekday():
    days = ("2024-01-01", "2024-01-03")
    table = pd.concat(series(pd.date_range(day, periods=9, freq="7D"), shop=day) for day in days)
    assert read(table, 1, ["shop"])[1].times.to_list() == [datetime(2024, 3, 4), datetime(2024, 3, 6)]


def test_columns_are_known_in_advance_only_where_they_are_given():
    random = np.random.default_rng(0)
    table = series(range(40), price=random.random(40), offer=random.choice(["a", "b"], 40), rain=random.random(40))
    assert set(read(table)[0].uses.values()) == {"past"}
    ahead = pd.DataFrame({"t": [40, 41, 42], "price": [0.5, None, 0.7], "offer": ["a", "b", "new"]})
    for layout, reading in (read(table, future=ahead), read(pd.concat([table, ahead]))):
        assert layout.uses == {"price": "known", "offer": "known", "rain": "past"}
        assert {"future", "new_category"} <= kinds(reading)
    with pytest.raises(NetletError, match="needs 'price', 'offer' for the steps"):
        layout.read(as_table(table, "t"), None, 3)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (series(np.random.default_rng(0).exponential(1, 99).cumsum()), {}, "not evenly spaced"),
        (series(list("abcde")), {}, "must hold dates"),
        (series(range(9)).assign(y=list("abcabcabc")), {}, "must hold numbers"),
        (series(range(9)).assign(y=np.nan), {}, "No row has both"),
        (series([*range(9), *range(10**9, 10**9 + 9)]), {}, "nearly all of them gaps"),
        (series(range(9)), {"horizon": 0}, "horizon must be"),
        (series(range(9)), {"horizon": 10**9}, "the limit is"),
        (series(range(9)), {"keys": ["t"]}, "different columns"),
        (series(range(9)), {"future": {"t": [3]}}, "Those start at 9"),
        (series(range(9)), {"future": {"t": [9, 9]}}, "Times repeat"),
        (np.ones((9, 2)), {}, "named columns"),
    ],
)
def test_what_cannot_be_forecast_is_refused(table, options, message):
    with pytest.raises(NetletError, match=message):
        read(table, **options)


def test_newer_history_must_have_the_models_step():
    layout, _ = read(series(pd.date_range("2024-01-01", periods=30)))
    with pytest.raises(NetletError, match="steps of 1 day, but 't' has steps of 1 week"):
        layout.read(as_table(series(pd.date_range("2024-01-01", periods=30, freq="W")), "t"), None, 3)


@pytest.mark.parametrize(
    ("times", "periods"),
    [
        (np.arange(400), []),
        (np.arange(400), [17]),
        (pd.date_range("2020-01-01", periods=1_500), []),
        (pd.date_range("2020-01-01", periods=1_500), [7, 365]),
        (pd.date_range("2020-01-01", periods=300, freq="B"), [5]),
        (pd.date_range("2020-01-01", periods=1_500, freq="h"), [24, 168]),
    ],
)
def test_seasons_are_found_only_where_they_are(times, periods):
    steps, random = np.arange(len(times)), np.random.default_rng(0)
    values = random.normal(0, 0.3, len(times)) + 0.002 * steps + sum(np.sin(2 * np.pi * steps / x) for x in periods)
    panel = read(series(times).assign(y=values))[1].panel
    assert [season.width for season in found(find_seasons(panel, panel.values))] == periods


def test_holidays_are_found_by_their_rules():
    sundays = easter(np.array([2019, 2020, 2021, 2022, 2023, 2024])).astype("M8[D]")
    assert sundays.astype(str).tolist() == [
        "2019-04-21",
        "2020-04-12",
        "2021-04-04",
        "2022-04-17",
        "2023-04-09",
        "2024-03-31",
    ]
    days = pl.date_range(date(2019, 1, 1), date(2023, 12, 31), eager=True)
    month, day, weekday = (getattr(days.dt, part)().to_numpy() for part in ("month", "day", "weekday"))
    closed = np.isin(days.to_numpy(), sundays + 1) | ((month == 7) & (day == 4))
    closed |= (month == 9) & (day <= 7) & (weekday == 1)
    panel = read({"t": days, "y": np.random.default_rng(0).normal(100, 5, len(days)) - 50 * closed})[1].panel
    names = {holiday.name for holiday in find_holidays(panel, panel.values)}
    assert names == {"Easter Monday", "4 July", "the first Monday of September"}
