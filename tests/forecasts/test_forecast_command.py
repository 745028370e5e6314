import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

COMMAND = ("forecast", "sales.csv", "--target", "sales", "--time", "day", "--horizon", "3", "--effort", "quick")


@pytest.fixture
def sales(netlet):
    days = np.tile(np.arange(70), 2)
    values = 50 + 20 * (days % 7 == 5) + np.random.default_rng(0).normal(0, 1, 140)
    table = pl.DataFrame(
        {"shop": ["007"] * 70 + ["=b"] * 70, "day": np.datetime64("2024-01-01") + days, "sales": values}
    )
    table.write_csv("sales.csv")
    return table


def test_a_forecast_its_model_and_its_report_are_written(netlet, sales):
    assert "add --series shop" in netlet(*COMMAND, status=2).err
    printed = netlet(*COMMAND, "--series", "shop").out
    assert "Step: 1 day" in printed and "the week (7 steps)" in printed and "seasonal naive" in printed
    first = Path("forecast.csv").read_text()
    assert first.startswith("shop,day,prediction,lower,upper\n007,2024-03-11,") and len(first.splitlines()) == 7
    model = Path("forecast.netlet").read_bytes()
    result = json.loads(netlet(*COMMAND, "--series", "shop", "--json").out)
    assert (result["seasons"], result["series"], result["report"]) == ([7], 2, "forecast.html")
    assert Path("forecast.csv").read_text() == first and Path("forecast.netlet").read_bytes() == model

    arguments = ["forecast", "sales.csv", "--using", "forecast.netlet", "--out", "again.csv"]
    program = f"import sys; from netlet.cli.app import run; run({arguments}); print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "False\n"
    assert Path("again.csv").read_text() == first
    assert "trained with --target 'sales'" in netlet(*arguments, "--target", "day", status=2).err
    for other in (["predict", "sales.csv"], ["evaluate", "sales.csv"], ["export"]):
        assert "netlet forecast DATA --using" in netlet(other[0], "forecast.netlet", *other[1:], status=2).err


def test_slips_are_named_and_nothing_else_is_replaced(netlet, sales):
    assert "Add --time COL and --horizon N" in netlet(*COMMAND[:4], status=2).err
    assert "an input" in netlet(*COMMAND, "--out", "sales.csv", status=2).err
    classifier = (Path(__file__).parents[1] / "models/saved/format-2-linear.netlet").read_bytes()
    Path("forecast.netlet").write_bytes(classifier)
    assert "not a netlet forecasting model" in netlet(*COMMAND, "--series", "shop", status=2).err
    assert "does not forecast" in netlet(*COMMAND[:2], "--using", "forecast.netlet", status=2).err
    assert Path("forecast.netlet").read_bytes() == classifier and not Path("forecast.csv").exists()
