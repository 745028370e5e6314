"""Save a small forecasting model in today's format, with a forecast. Run it once when the format number goes up."""

import json
from pathlib import Path

import numpy as np
import polars as pl

import netlet
from netlet.model.file import FORMAT

random, days = np.random.default_rng(0), np.datetime64("2020-01-01") + np.arange(1_105)
heat, offer, visits = (
    random.normal(15, 5, len(days)).round(1),
    random.random(len(days)) < 0.2,
    random.poisson(9, len(days)),
)
is_new_year = days == days.astype("M8[Y]")
sales = 90 + 20 * (days.astype(int) % 7 == 2) + heat + 15 * offer + np.roll(visits, 2) - 60 * is_new_year
columns = {"day": days.astype(str), "heat": heat, "offer": np.where(offer, "yes", "no"), "visits": visits}
table = pl.DataFrame({"shop": "a", **columns, "sales": random.normal(sales, 2).round(1)})
path = Path(__file__).with_name(f"format-{FORMAT}-forecast.netlet")
if not path.exists():
    rows = table[:1_098].with_columns(pl.when(pl.int_range(pl.len()) < 1_093).then("sales"))
    model = netlet.Forecaster(5, effort="quick", random_state=0).fit(rows, "sales", "day", "shop")
    model.save(path)
    history = rows[-40:].to_dict(as_series=False)
    expected = {"history": history, "forecast": model.predict(history).to_dict(as_series=False)}
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
