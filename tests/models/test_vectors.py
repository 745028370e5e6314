import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest

from netlet import NetletError, Regressor, load
from netlet.columns.cells import parse_cells
from netlet.columns.specs import read_column

VECTORS = np.random.default_rng(0).normal(size=(80, 3)).round(3)
COLOURS = ["red", "blue"] * 40
Y = VECTORS @ [1, -2, 0.5] + np.arange(80) % 2
FORMS = {
    "json text": lambda: {"e": [str(row) for row in VECTORS.tolist()], "c": COLOURS},
    "numpy text": lambda: {"e": list(map(str, VECTORS)), "c": COLOURS},
    "matrix": lambda: {"e": VECTORS, "c": COLOURS},
    "records": lambda: [{"e": row, "c": colour} for row, colour in zip(VECTORS.tolist(), COLOURS, strict=True)],
    "pandas arrays": lambda: pd.DataFrame({"e": list(VECTORS), "c": COLOURS}),
    "pandas tuples": lambda: pd.DataFrame({"e": list(map(tuple, VECTORS)), "c": COLOURS}),
    "polars lists": lambda: pl.DataFrame({"e": VECTORS.tolist(), "c": COLOURS}),
    "polars arrays": lambda: pl.DataFrame({"e": VECTORS.astype(np.float32), "c": COLOURS}),
}


@pytest.fixture(scope="module")
def model():
    return Regressor(model="linear", random_state=0).fit(FORMS["matrix"](), Y)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_trains_and_predicts_alike(model, form):
    X = FORMS[form]()
    fitted = Regressor(model="linear", random_state=0).fit(X, Y)
    assert fitted.columns_ == {"e": "vector", "c": "category"}
    assert fitted.importances_.keys() == {"e", "c"}
    for each in (model, fitted):
        np.testing.assert_allclose(each.predict(X), Y, atol=0.05)


def test_one_row(model):
    frame = FORMS["pandas arrays"]()
    for row in (frame[:1], frame.iloc[0], {"e": VECTORS[0].tolist(), "c": "red"}):
        np.testing.assert_allclose(model.predict(row), Y[:1], atol=0.05)


def test_blank_and_unreadable_cells_are_counted():
    cells = pl.Series("e", ["[1, 2]"] * 40 + ["[3, null]", None, "NA", "[]", "[1, 2, 3]", "[1, x]"])
    parsed = parse_cells(cells.to_frame(), [read_column(cells)])
    np.testing.assert_array_equal(parsed.values["e"][39:], [[1, 2], [3, np.nan]] + [[np.nan] * 2] * 5)
    assert (parsed.missing, parsed.unreadable, parsed.bad_cells) == ({"e": 3}, {"e": 2}, {"e": "[1, 2, 3]"})


@pytest.mark.parametrize(
    "cells",
    [
        ["(0, 10]", "(10, 20]"],
        ["(12)", "(13)"],
        ["[1, 2]", "[1, 2, 3]"],
        [[1], [1, 2]],
        [["a"], ["b"]],
        ["[1 ... 2]", "[3 ... 4]"],
        ["47.902,52", "19,26", "(47.417,62)"],
        ["(1,200.50)", "(3,450.00)"],
    ],
)
def test_other_cells_are_no_vectors(cells):
    assert read_column(pl.Series("e", cells * 10)).kind != "vector"


def test_numbers_without_brackets_can_be_asked_for():
    assert read_column(pl.Series("e", ["1 2 3", "4;5;6"]), "vector").length == 3
    with pytest.raises(NetletError, match="does not hold lists"):
        read_column(pl.Series("e", ["a", "b"]), "vector")


def test_export(model, tmp_path):
    assert model.export(tmp_path / "model.onnx")["inputs"]["e"] == "double (n, 3)"
    rows = {"e": np.r_[VECTORS[:3], [[np.nan, 1, 2]]], "c": np.array(COLOURS[:4], object)}
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], rows)
    np.testing.assert_allclose(exported, model.predict(rows), rtol=1e-4)


@pytest.mark.parametrize("write", [pl.DataFrame.write_parquet, pl.DataFrame.write_ndjson])
def test_the_commands_take_real_lists(netlet, write):
    write(FORMS["polars lists"]().with_columns(y=Y), "data")
    netlet("train", "data", "--target", "y", "--model", "linear")
    netlet("predict", "model.netlet", "data")
    written = pl.read_csv("predictions.csv")
    np.testing.assert_allclose(written["prediction"], Y, atol=0.05)
    np.testing.assert_allclose(load("model.netlet").predict(written), Y, atol=0.05)
