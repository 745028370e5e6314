"""Every lesson, shortened where it is long, on small made-up data with a pattern that it should find."""

import gzip
import json
import runpy
import struct
import zipfile
from importlib import import_module

import numpy as np
import polars as pl
import pytest
from typer import Typer
from typer.testing import CliRunner

from netlet import NetletError, lessons
from netlet.cli.lesson import lesson
from netlet.lessons.lesson import teach


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_lesson(name, data=True, engine="torch", **constants):
        script = import_module(f"netlet.lessons.scripts.{lessons.module_name(name)}")
        for constant, value in constants.items():
            monkeypatch.setattr(script, constant, value)
        done = teach(script.run, engine=engine, data=tmp_path if data else None, out=tmp_path / "out")
        assert 'class="plot"' in (tmp_path / "out" / f"{name}.html").read_text("utf-8")
        return done.metrics

    return run_lesson


@pytest.fixture
def random():
    return np.random.default_rng(0)


def command(*arguments):
    app = Typer()
    app.command()(lesson)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_gradient_descent(run):
    figures = run("gradient-descent", data=False)
    assert figures["slope"] == pytest.approx(figures["least_squares_slope"], abs=0.05)
    assert figures["scaled_slope"] == pytest.approx(figures["least_squares_slope"])
    assert figures["scaled_intercept"] == pytest.approx(figures["least_squares_intercept"])


@pytest.mark.parametrize("header", ["", "\ufeffx;y\r\n"])
def test_gradient_descent_on_points_so_large_that_it_diverges(run, tmp_path, header):
    (tmp_path / "data.csv").write_text(header + "".join(f"{x};{3 * x + 7},0\n" for x in range(1000, 1020)), "utf-8")
    figures = run("gradient-descent")
    assert (figures["scaled_slope"], figures["scaled_intercept"]) == pytest.approx((3, 7))


@pytest.mark.parametrize("content", ["x,y\n", "1,2,3\n" * 9, "1,2\n3,4\n", "a,b\n" * 9])
def test_gradient_descent_refuses_other_files(run, tmp_path, content):
    (tmp_path / "data.csv").write_text(content)
    with pytest.raises(NetletError, match="two columns of numbers"):
        run("gradient-descent")


def test_backprop(run):
    figures = run("backprop", STEPS=100, RACE_STEPS=3)
    assert figures["gradient_difference"] < 1e-5
    assert figures["adam_loss"] < 0.5 < figures["rmse"]


def test_linear(run):
    assert run("linear")["largest_weight_error"] < 0.01


def test_house_prices(run):
    assert 4 < run("house-prices")["rmse"] < 16


def test_happiness(run, tmp_path, random):
    gdp, freedom, noise = random.normal(size=(3, 60))
    columns = {"Happiness.Score": 5 + gdp + freedom + noise / 10, "Economy..GDP.per.Capita.": gdp, "Freedom": freedom}
    pl.DataFrame(columns).write_csv(tmp_path / "2017.csv")
    figures = run("happiness", STEPS=200)
    assert figures["cross_validated_rmse_both"] < 0.5 * figures["cross_validated_rmse_gdp"]


def test_cross_entropy(run):
    figures = run("cross-entropy")
    assert (figures["good_guesses"], figures["bad_guesses"]) == pytest.approx((0.496635, 1.238900), abs=1e-6)
    assert figures["large_logits"] == pytest.approx(figures["one_row"])
    assert figures["largest_difference"] < 1e-12


@pytest.mark.parametrize("engine", ["torch", "native"])
def test_moons(run, engine):
    assert run("moons", engine=engine)["accuracy"] >= 0.95


def test_titanic(run, tmp_path, random):
    columns = {name: random.normal(size=200) for name in ("age", "fare", "sibsp", "parch")}
    table = pl.DataFrame(columns | {"sex": random.choice(["female", "male"], 200)})
    table = table.with_columns(survived=(pl.col("sex") == "female").cast(int), embarked=pl.lit("S"), pclass=3)
    table[0, "age"] = table[1, "embarked"] = None
    table.write_csv(tmp_path / "titanic3.csv")
    assert run("titanic", STEPS=30)["accuracy"] > 0.95


def test_a_table_without_the_columns_is_refused(run, tmp_path):
    (tmp_path / "titanic3.csv").write_text("a,b\n1,2\n")
    with pytest.raises(NetletError, match=r"titanic3\.csv: there is no column .survived"):
        run("titanic")


def test_bikes(run, tmp_path, random):
    hours = np.delete(np.arange(24 * 60), [900, 1200])
    columns = {name: random.uniform(size=len(hours)) for name in ("temp", "hum", "windspeed")}
    columns |= {"dteday": np.datetime64("2011-01-01") + hours // 24, "hr": hours % 24, "cnt": 100 * columns["temp"]}
    table = pl.DataFrame(columns).with_columns(season=1, weathersit=1, mnth=1, weekday=1, yr=0, holiday=0)
    with zipfile.ZipFile(tmp_path / "bike+sharing+dataset.zip", "w") as archive:
        archive.writestr("hour.csv", table.write_csv())
    figures = run("bikes", STEPS=20, EPOCHS=100)
    assert figures["rmse"] < 0.5 * figures["last_week_rmse"]


def test_sentiment(run, tmp_path):
    for name, word in {"good": "喜欢", "bad": "失望"}.items():
        lines = [f"这条裤子，{word}！ {number}" for number in range(150)]
        (tmp_path / f"{name}.txt").write_text("\n".join([*lines, "", "！！"]), "utf-8")
    figures = run("sentiment")
    assert figures["accuracy"] > 0.9
    assert figures["lines"] == 304
    assert figures["vocabulary"] < 154  # some numbers are only in held-out reviews


@pytest.mark.parametrize(("name", "epochs"), [("fashion", 5), ("mnist-mlp", 40), ("mnist-cnn", 14)])
def test_pictures(run, tmp_path, random, name, epochs):
    for part, count in {"train": 256, "t10k": 40}.items():
        labels = np.arange(count, dtype=np.uint8) % 2
        pixels = random.integers(0, 30, (count, 28, 28), dtype=np.uint8)
        pixels[labels == 0, :14] = pixels[labels == 1, 14:] = 255
        for kind, array in {"images-idx3": pixels, "labels-idx1": labels}.items():
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (tmp_path / f"{part}-{kind}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes(), 1))
    assert run(name, EPOCHS=epochs)["accuracy"] > 0.9


def test_otto_submits_every_class_even_if_never_predicted(run, tmp_path, random):
    classes = random.integers(0, 2, 600)
    counts = random.poisson(0.2 + 3 * (np.arange(93) % 2 == classes[:, None]))
    table = pl.DataFrame(counts, [f"feat_{number}" for number in range(1, 94)]).with_row_index("id", 1)
    table.with_columns(target=pl.Series([f"Class_{label + 1}" for label in classes])).write_csv(tmp_path / "train.csv")
    table.head(5).write_csv(tmp_path / "test.csv")
    assert run("otto", EPOCHS=15)["log_loss"] < 0.6
    submission = pl.read_csv(tmp_path / "out" / "otto-submission.csv")
    assert submission.columns == ["id", *(f"Class_{number}" for number in range(1, 10))]
    assert submission.drop("id").sum_horizontal().to_list() == pytest.approx([1] * 5, abs=1e-5)


def test_the_command_lists_all_fourteen():
    assert len(lessons.NAMES) == 14
    listing = command().stdout
    assert all(name in listing for name in lessons.NAMES)


def test_the_command_prints_figures_or_one_json_object(tmp_path):
    assert "0.496635" in command("cross-entropy", "--out", tmp_path).stdout
    result = json.loads(command("house-prices", "--out", tmp_path, "--engine", "torch", "--json").stdout)
    assert (result["engine"], result["files"]) == ("torch", [str(tmp_path / "house-prices.html")])
    assert result["metrics"]["rmse"] > 0


def test_a_misspelled_lesson_gets_the_nearest():
    with pytest.raises(NetletError, match="Did you mean moons"):
        command("moon")


def test_the_printed_source_runs_by_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(command("cross-entropy", "--source").stdout, "utf-8")
    runpy.run_path("mine.py", run_name="__main__")
    assert "Softmax and cross-entropy" in (tmp_path / "mine.html").read_text("utf-8")
