"""Tables that list pictures."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from pictures.drawings import bars
from PIL import Image
from tiny_encoders import photos, picture_encoder

from netlet import Classifier, NetletError, Regressor

QUICK = {"effort": "quick", "n_jobs": 1, "random_state": 0}


def listed(folder, pixels):
    """Write the pictures, and return their paths as seen from the folder."""
    (folder / "images").mkdir(parents=True)
    for number, picture in enumerate(pixels):
        Image.fromarray(picture).save(folder / "images" / f"{number}.png")
    return [f"images/{number}.png" for number in range(len(pixels))]


@pytest.fixture
def table(tmp_path):
    pixels, labels = bars(60)
    table = pl.DataFrame({"image": listed(tmp_path / "set", pixels), "label": labels})
    table.write_csv(tmp_path / "set" / "train.csv")
    return table


@pytest.mark.parametrize("data", ["set/train.csv", "set"])
def test_paths_start_from_the_table(table, netlet, data):
    pixels, labels = bars(10, seed=1)
    names = [name.replace("/", "\\") for name in listed(Path("new"), pixels)]
    pl.DataFrame({"image": names, "label": labels}).write_csv("new/rows.csv")
    options = ["--target", "label", "--effort", "quick", "--test", "new/rows.csv", "--json"]
    result = json.loads(netlet("train", data, *options).out)
    assert result["columns"] == {"image": "picture"} and result["test_metrics"]["accuracy"] == 1
    assert json.loads(netlet("evaluate", "model.netlet", "new/rows.csv", "--json").out)["metrics"]["accuracy"] == 1
    netlet("predict", "model.netlet", "new/rows.csv")
    assert pl.read_csv("predictions.csv").select("image", "prediction").rows() == list(zip(names, labels, strict=True))
    assert ",tall," in netlet("predict", "model.netlet", "new/images/1.png", "--out", "-").out
    assert b"images/" not in Path("model.netlet").read_bytes() and "Kernels" in Path("model.html").read_text()


@pytest.mark.parametrize("gone", ["7.png", "*"])
def test_a_missing_file_is_named(table, netlet, gone):
    for file in list(Path("set/images").glob(gone)):
        file.unlink()
    assert (
        "images/7.png, since it cannot be opened" in netlet("train", "set/train.csv", "--target", "label", status=2).err
    )


def test_names_without_files_beside_other_columns_are_only_names(table, caplog):
    model = Classifier(model="linear").fit(table.select("image", size=pl.int_range(60) % 7), table["label"])
    assert model.columns_ == {"image": "ignored", "size": "number"} and "images/0.png are not" in caplog.text
    with pytest.raises(NetletError, match=r"images/0\.png"):
        Classifier(types={"image": "picture"}).fit(table.select("image", size=pl.int_range(60) % 7), table["label"])


@pytest.mark.parametrize("pretrained", [False, True])
def test_a_picture_and_a_number_add_up(tmp_path, pretrained):
    (pixels, labels), size = photos(100) if pretrained else bars(100), np.random.default_rng(0).normal(size=100)
    paths = [None, *(str(tmp_path / name) for name in listed(tmp_path, pixels)[1:])]
    X, y = pl.DataFrame({"photo": paths, "size": size}), 2 * (labels == labels[0]) + size
    encoder = picture_encoder(tmp_path / "encoder") if pretrained else "auto"
    model = Regressor(model="linear", encoder=encoder, **QUICK).fit(X, y)
    assert model.metrics_["r2"] > 0.7 and min(model.importances_.values()) > 0.3  # either alone explains half
    assert [each["columns"] for each in model.findings_ if each["kind"] == "missing"] == [["photo"]]
    assert "The effect of size" in model._repr_html_()
    found = model.contributions(X[1:21])
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, model.predict(X[1:21]), atol=1e-4)
    assert np.abs(found.values - np.c_[y - size - 1, size - size.mean()][1:21]).mean() < 0.35
    assert all("photo (" in each for each in model.reasons(X[1:4]))
    if not pretrained:
        model.export(tmp_path / "model.onnx")
        given = {"photo": pixels[1:5, None], "size": size[1:5]}
        exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["prediction"], given)[0]
        np.testing.assert_allclose(exported.ravel(), model.predict(X[1:5]), atol=1e-3)


def test_copies_under_other_names_stay_together(tmp_path):
    random = np.random.default_rng(0)
    pixels, labels = np.repeat(random.integers(0, 256, (30, 8, 8), np.uint8), 3, 0), random.integers(2, size=30)
    X = {"image": [str(tmp_path / name) for name in listed(tmp_path, pixels)]}
    assert Classifier(model="linear", **QUICK).fit(X, np.repeat(labels, 3)).metrics_["accuracy"] < 0.9
