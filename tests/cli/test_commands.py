import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from netlet.data.tables import read_table

LINEAR = ["--model", "linear", "--threads", "1"]


def shop(rows=240, seed=0):
    draw = np.random.default_rng(seed)
    size, city = draw.uniform(1, 9, rows).round(2), draw.choice(["007", "7", "None"], rows)
    price = (1000 * size + 2000 * (city == "007") + draw.normal(0, 1500, rows)).round(1)
    days = np.datetime64("2024-01-01") + draw.integers(0, 300, rows)
    sold = np.where(size + draw.normal(0, 2, rows) > 5, "yes", "no")
    return pl.DataFrame({"id": range(rows), "Size [m]": size, "city": city, "day": days, "price": price, "sold": sold})


@pytest.fixture
def netlet(netlet):
    shop().write_csv("shop.csv")
    return netlet


@pytest.fixture
def trained(netlet):
    netlet("train", "shop.csv", "--target", "sold", *LINEAR)
    return netlet


def test_help_loads_no_heavy_library():
    script = "import sys; from netlet.cli.app import run; run(['train', '--help']); print(*sys.modules)"
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "--target" in printed
    assert not {"torch", "polars", "sklearn"} & set(printed.split())


def test_train_prints_one_json_object_and_writes_a_report(netlet):
    shop(seed=1).write_parquet("test.parquet")
    printed = netlet("train", "shop.csv", "--target", "SOLD", "--test", "test.parquet", "--json", *LINEAR)
    result = json.loads(printed.out)
    kinds = {"id": "ignored", "Size [m]": "number", "city": "category", "day": "date", "price": "number"}
    assert (result["task"], result["columns"]) == ("classification", kinds)
    assert result["metrics"]["accuracy"] > 0.7
    assert "because 'sold' holds labels" in printed.err
    assert "netlet train shop.csv --target SOLD" in Path("model.html").read_text(encoding="utf-8")
    assert (
        json.loads(netlet("evaluate", "model.netlet", "test.parquet", "--json").out)["metrics"]
        == result["test_metrics"]
    )


def test_options_reach_the_estimator(netlet):
    import netlet as library

    shop().with_columns(w=1 + pl.col("id") % 3, family=pl.col("id") // 4).write_csv("more.csv")
    netlet(
        *("train", "more.csv", "--target", "sold", "--drop", "price,day", "--type", "size [m]=category", "--seed", "3"),
        *("--hidden", "8,4", "--activation", "Tanh", "--optimizer", "sgd", "--lr", "0.1", "--epochs", "1"),
        *("--batch-size", "50", "--effort", "quick", "--engine", "torch", "--threads", "1"),
        *("--class-weight", "yes=2", "--weight", "w", "--group", "family", "--out", "m.netlet"),
    )
    model = library.load("m.netlet")
    expected = {"hidden": [8, 4], "activation": "tanh", "optimizer": "sgd", "lr": 0.1, "epochs": 1, "batch_size": 50}
    expected |= {"effort": "quick", "class_weight": {"yes": 2}, "random_state": 3}
    assert {name: model.get_params()[name] for name in expected} == expected
    assert {name: kind for name, kind in model.columns_.items() if kind != "ignored"} == {
        "Size [m]": "category",
        "city": "category",
    }


def test_a_leak_is_in_the_headline(netlet):
    shop().with_columns(pl.col("sold").str.to_uppercase().alias("paid up")).write_csv("leak.csv")
    printed = netlet("train", "leak.csv", "--target", "sold", *LINEAR).out
    for words in ("Accuracy 100.0% (95% interval", "% without 'paid up'", "add: --drop 'paid up'", "constant baseline"):
        assert words in printed


def test_predictions_follow_the_users_cells(trained):
    Path("new.csv").write_text(
        "city,extra,price,day,size [M],prediction\n007,=A1,1.50,2024-01-02,1,x\nRome,,9e3,,9,y\n"
    )
    printed = trained("predict", "model.netlet", "new.csv")
    written = read_table("predictions.csv")
    assert written[:, :6].equals(read_table("new.csv"))
    assert written.columns[6:] == ["prediction_2", "p_no", "p_yes"]
    assert written["prediction_2"].to_list() == ["no", "yes"]
    assert "'city'" in printed.err
    assert trained("predict", "model.netlet", "new.csv", "--out", "-").out == Path("predictions.csv").read_text()


def test_every_spelling_of_a_table_trains_and_predicts_alike(netlet):
    table = shop()
    table.write_parquet("shop.parquet")
    table.write_excel("shop.xlsx")
    table.write_csv("german.csv", separator=";", decimal_comma=True, date_format="%d.%m.%Y", include_bom=True)
    names, answers = ["shop.csv", "shop.parquet", "shop.xlsx", "german.csv"], []
    for learned in names:
        netlet("train", learned, "--target", "price", *LINEAR)
        for asked in names:
            netlet("predict", "model.netlet", asked, "--out", "out.parquet")
            answers.append(pl.read_parquet("out.parquet")["prediction", "lower", "upper"].to_numpy())
    assert np.ptp(answers[0][:, 0]) > 5000
    np.testing.assert_allclose(answers, [answers[0]] * 16, rtol=1e-5)


def test_a_file_without_a_header(netlet):
    shop().write_csv("bare.csv", include_header=False)
    assert "--no-header" in netlet("train", "bare.csv", "--target", "sold", status=2).err
    result = json.loads(netlet("train", "bare.csv", "--no-header", "--target", "6", "--json", *LINEAR).out)
    assert (result["target"], result["rows"]) == (["column_6"], 240)


def test_a_file_without_a_header_may_lack_the_target(netlet):
    table = shop()["sold", "Size [m]", "price", "id"]
    table.write_csv("bare.csv", include_header=False)
    table.drop("sold").write_csv("new.csv", include_header=False)
    netlet("train", "bare.csv", "--no-header", "--target", "1", *LINEAR)
    whole, lacking = (
        netlet("predict", "model.netlet", name, "--no-header", "--out", "-").out for name in ("bare.csv", "new.csv")
    )
    assert pl.read_csv(whole.encode())["p_yes"].equals(pl.read_csv(lacking.encode())["p_yes"])
    assert "add --no-header" in netlet("predict", "model.netlet", "new.csv", status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train shop.csv", "--target. shop.csv has these:\n  id\n  Size [m]"),
        ("train shop.csv --target soldd", "Did you mean 'sold'?"),
        ("train shop.csv --target sold --drop sold", "is the target"),
        ("train shop.csv --target sold --type city", "equals sign"),
        ("train shop.csv --target sold --hidden wide", "such as 128,64"),
        ("train shop.csv --target sold --class-weight yes=lots", "such as yes=3"),
        ("train shop.csv --target sold --effort most", "--effort"),
        ("train shop.csv --target sold --out shop.csv", "is an input"),
        ("train shop.csv --target sold --test other.html --out other.netlet", "other.html: it is an input"),
        ("train shop.csv --target sold --out m.html", "both the model and its report"),
        ("train shop.csv --target sold --out nowhere/m.netlet", "no folder nowhere"),
        ("train shop.csv --target sold --test none.csv", "none.csv: there is no such file"),
        ("train other.html --target sold", "only one class"),
        ("predict model.netlet shop.csv --out shop.csv", "is an input"),
        ("predict model.netlet shop.csv --out model.netlet", "is an input"),
        ("predict model.netlet shop.csv --out model.html", "is an input"),
        ("predict model.netlet shop.csv --out p.xls", "is written as .csv"),
        ("predict model.netlet other.html", "needs the columns"),
        ("predict shop.csv shop.csv", "not a netlet model"),
        ("predict shop.csv model.netlet", "Cannot read model.netlet"),
        ("evaluate model.netlet shop.csv --target bought", "no column 'bought'"),
    ],
)
def test_a_mistake_is_one_message_and_changes_no_file(trained, arguments, message):
    Path("other.html").write_text("a,sold\n1,yes\n2,yes\n")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    printed = trained(*arguments.split(), status=2)
    assert message in printed.err
    assert not printed.out
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_full_disk_keeps_the_earlier_model(trained, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {file: file.read_bytes() for file in Path().iterdir()}
    monkeypatch.setattr("os.fsync", full)
    assert "model.netlet: No space left" in trained("train", "shop.csv", "--target", "price", *LINEAR, status=2).err
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_ctrl_c_ends_quietly(netlet, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("netlet.pipeline.fitting.fit", interrupted)
    assert "Stopped" in netlet("train", "shop.csv", "--target", "sold", status=130).err
    assert not Path("model.netlet").exists()


def test_names_reach_a_terminal_as_text(netlet, monkeypatch):
    for stream in (sys.stdout, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    name = "[/red]\x1b]0;title\x07"
    shop().rename({"Size [m]": name}).with_columns(note=pl.when(pl.col("id") == 0).then(pl.lit(name))).write_csv(
        "odd.csv"
    )
    listed = netlet("train", "odd.csv", status=2).err
    summary = netlet("train", "odd.csv", "--target", "price", *LINEAR).out
    rows = netlet("predict", "model.netlet", "odd.csv", "--out", "-").out
    for printed in (listed, summary, rows):
        assert "[/red]\\x1b]0;title\\x07" in printed
        assert "\x1b]" not in printed


def test_the_demo_leaves_its_data_model_and_report(netlet):
    assert json.loads(netlet("demo", "--json", "--threads", "1").out)["metrics"]["accuracy"] > 0.93
    assert sorted(file.suffix for file in Path("netlet-demo").iterdir()) == [".csv", ".html", ".netlet"]
