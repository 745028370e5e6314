import json
import sys
from datetime import date

import numpy as np
import onnxruntime
import polars as pl
import pytest

import netlet
from netlet.cli.app import run
from netlet.encoders.dates import PARTS

TINY = {"effort": "quick", "epochs": 3, "engine": "torch", "n_jobs": 1, "random_state": 0}


def shop(rows=400):
    draw = np.random.default_rng(0)
    size, city = draw.normal(5, 2, rows), draw.choice(["Oslo", "北京", "007", "None", ""], rows)
    seconds = draw.integers(1_500_000_000, 1_700_000_000, rows)
    table = pl.DataFrame(
        {
            "id": range(rows),
            "size [m]": np.where(draw.random(rows) < 0.1, np.nan, size),
            "offset": 1e12 + size**2,
            "city": city,
            "open": draw.random(rows) < 0.5,
            "when": (seconds * 1000).astype("datetime64[ms]"),
        }
    )
    return table, 100 + size + 3 * (city == "Oslo") + (seconds // 86_400 % 7) + draw.normal(0, np.abs(size) / 5)


def awkward(table):
    """The table, then rows with blanks, unseen categories, other spellings and wild values."""
    odd = pl.DataFrame(
        {
            "id": range(8),
            "size [m]": [None, np.inf, -np.inf, 1e300, -1e30, 0.0, 1e6, 5.0],
            "offset": [None, 0.0, 1e300, np.inf, 1e12, -1e12, 1e12 + 20, 1e12],
            "city": [None, "Atlantis", "OSLO", " Oslo", "NA", "7", "nan", "北京"],
            "open": [None, True, False, None, True, False, True, False],
            "when": [None, date(1900, 3, 1), date(1969, 12, 31), date(2000, 2, 29), date(2400, 2, 29), *[None] * 3],
        }
    )
    return pl.concat([table, odd.cast(table.schema)])


def feed(session, table):
    def cells(column):
        if column.dtype == pl.Datetime:
            return column.dt.epoch("s").cast(pl.Float64).to_numpy()
        if column.dtype in (pl.String, pl.Boolean):
            return np.array(["" if cell is None else str(cell) for cell in column], object)
        return column.cast(pl.Float64).to_numpy()

    return {each.name: cells(table[each.name]) for each in session.get_inputs()}


def exported(model, folder):
    model.export(folder / "model.onnx")
    return onnxruntime.InferenceSession(folder / "model.onnx")


@pytest.mark.parametrize("options", [TINY, {"model": "linear", "polynomial": 2, "sinusoids": 1}], ids=["net", "linear"])
def test_a_classifier_matches_on_awkward_rows_and_any_batch_size(tmp_path, options):
    table, price = shop()
    model = netlet.Classifier(**options).fit(table, np.array(["low", "中", "top"])[np.digitize(price, [107, 110])])
    session = exported(model, tmp_path)
    assert [(each.name, each.shape) for each in session.get_inputs()] == [(name, ["n"]) for name in table.columns[1:]]
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes_.tolist()
    for rows in (awkward(table), table[:1], table[:7], table[:0]):
        labels, probabilities = session.run(["prediction", "probabilities"], feed(session, rows))
        np.testing.assert_allclose(probabilities, model.predict_proba(rows), rtol=1e-4)
        assert labels.tolist() == model.predict(rows).tolist()
    assert b"netlet/models" not in (tmp_path / "model.onnx").read_bytes().replace(b"\\", b"/")


@pytest.mark.parametrize(
    ("columns", "targets", "options"),
    [(["size [m]", "offset"], 1, TINY), (["city"], 2, TINY), (["when", "open"], 1, {"model": "linear"})],
)
def test_a_regressor_matches_with_its_intervals(tmp_path, columns, targets, options):
    table, price = shop(1200)
    model = netlet.Regressor(**options).fit(table[columns], price if targets == 1 else np.c_[price, 1e9 - price**2])
    session, rows = exported(model, tmp_path), awkward(table)[columns]
    predicted, *bounds = session.run(["prediction", "lower", "upper"], feed(session, rows))
    np.testing.assert_allclose(predicted, model.predict(rows), rtol=1e-5)
    widths = np.stack(bounds, -1) - predicted[..., None]
    np.testing.assert_allclose(widths, model.predict_interval(rows) - model.predict(rows)[..., None], rtol=1e-4)


@pytest.mark.parametrize(("dtype", "scale"), [(np.uint8, 255), (np.float32, 16)])
def test_pictures_match(tmp_path, dtype, scale):
    draw = np.random.default_rng(0)
    labels = draw.integers(3, size=90)
    pictures = (draw.random((90, 1, 12, 12)) * scale * (1 + labels[:, None, None, None]) / 3).astype(dtype)
    model = netlet.Classifier(**TINY).fit(pictures, labels)
    predicted, probabilities = exported(model, tmp_path).run(None, {"pixels": pictures})
    np.testing.assert_allclose(probabilities, model.predict_proba(pictures), rtol=1e-4)
    np.testing.assert_array_equal(predicted, model.predict(pictures), strict=True)


def test_every_part_of_a_date_agrees_with_numpy():
    seconds = np.random.default_rng(0).integers(-2e10, 4e10, 200_000)
    moments = pl.from_epoch(pl.Series(seconds), "s").dt
    expected = {"day of month": moments.day(), "month": moments.month() - 1, "weekday": moments.weekday() - 1}
    for name, values in (expected | {"hour": moments.hour()}).items():
        np.testing.assert_array_equal(PARTS[name](seconds), values)


def test_the_command_keeps_columns_apart_from_the_graphs_own_names(tmp_path, capsys):
    table = pl.DataFrame({"prediction": [1.5, 2.0, 4.0, 0.5] * 9, "netlet/raw": [3.5, 1.0, 2.0] * 12})
    model = netlet.Classifier(model="linear").fit(table, [True, False] * 18)
    model.save(tmp_path / "m.netlet")
    assert run(["export", str(tmp_path / "m.netlet"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["outputs"] == {
        "prediction_2": "bool (n)",
        "probabilities": "double (n, 2)",
    }
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert session.run(None, feed(session, table))[0].tolist() == model.predict(table).tolist()
    assert run(["export", str(tmp_path / "m.netlet"), "--out", str(tmp_path / "m.netlet")]) == 2


def test_a_text_model_is_refused_with_the_reason(tmp_path):
    texts = [f"the {word} film number {n} was like that" for n in range(30) for word in ("good", "bad")]
    model = netlet.Classifier(**TINY).fit(texts, ["good", "bad"] * 30)
    with pytest.raises(netlet.NetletError, match="reads texts cannot be exported: ONNX has no"):
        model.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_names_the_install_command(tmp_path, monkeypatch):
    table, price = shop()
    model = netlet.Regressor(model="linear").fit(table, price)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(netlet.NetletError, match=r'-m pip install "onnx>='):
        model.export(tmp_path / "model.onnx")
