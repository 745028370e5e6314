import pickle

import numpy as np
import polars as pl

from netlet import Forecaster
from netlet.report.forecast import render

MARKUP = "</script><img src=x onerror=alert(1)>"


def test_the_reader_picks_a_series_and_names_stay_text(visit):
    random = np.random.default_rng(0)
    days = np.datetime64("2024-01-01") + np.tile(np.arange(60), 2)
    sales = np.r_[random.normal(10, 1, 60), random.normal(1000, 50, 60)]
    table = pl.DataFrame({"<b>shop": [MARKUP] * 60 + ["large"] * 60, "day": days, "sales": sales})
    model = Forecaster(5, effort="quick", random_state=0).fit(table, "sales", "day", "<b>shop")
    seen = visit(render(model.result_, "sales.csv", "netlet forecast"), width=390)
    seen.check()
    assert seen.page.locator("option").all_inner_texts() == [MARKUP, "large"]
    for place in (1, 0):
        seen.page.select_option("select", index=place)
        traces = seen.page.evaluate("document.querySelector('.picker .plot').data.map(x => [x.name, x.y])")
        assert {"history", "backtests", "90% interval"} < {name for name, _ in traces}
        np.testing.assert_allclose(dict(traces)["forecast"], model.predict()["prediction"][5 * place :][:5], rtol=1e-5)
    assert "alert(1)" not in pickle.loads(pickle.dumps(model))._repr_html_()
    assert "Error by step" in model._repr_html_()
