import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import safetensors.numpy
from polars.testing import assert_frame_equal

import netlet
from netlet import Classifier, NetletError
from netlet.model import file

SAVED = sorted(Path(__file__).with_name("saved").glob("*.netlet"))
random = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "size": random.normal(size=100),
        "town": ["Onlyville", *random.choice(["north", "south"], 99)],
        "key": [f"secret-{n}" for n in range(100)],
    }
)


@pytest.fixture(scope="module")
def model():
    options = {"effort": "quick", "hidden": (8,), "epochs": 3, "class_weight": {True: 2}, "random_state": 0}
    return Classifier(**options).fit(TABLE, TABLE["size"] > 0)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.netlet")
    return tmp_path / "model.netlet"


def test_a_loaded_model_is_the_same_model(model, path):
    loaded = netlet.load(path)
    np.testing.assert_array_equal(loaded.predict_proba(TABLE), model.predict_proba(TABLE))
    for name in ("scores_", "findings_", "importances_", "columns_", "engine_", "class_weight", "epochs"):
        assert getattr(loaded, name) == getattr(model, name)


def test_a_seed_repeats_the_file(path):
    before = path.read_bytes()
    netlet.load(path).fit(TABLE, TABLE["size"] > 0).save(path)
    assert path.read_bytes() == before


def test_the_file_holds_no_rows(path):
    assert b"secret" not in path.read_bytes() and b"Onlyville" not in path.read_bytes()
    assert all(100 not in array.shape for array in safetensors.numpy.load_file(path).values())


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"", "not a netlet model"),
        (lambda data: pickle.dumps({"weights": [1]}), "not a netlet model"),
        (lambda data: safetensors.numpy.save({"weight": np.ones(3)}), "not a netlet model"),
        (lambda data: data[:-3] + bytes([data[-3] ^ 1]) + data[-2:], "checksum"),
        (lambda data: data.replace(b"north", b"nurth"), "checksum"),
        (lambda data: data.replace(b'format\\": %d' % file.FORMAT, b'format\\": 9'), "newer netlet"),
    ],
)
def test_a_bad_file_is_refused(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(NetletError, match=message):
        netlet.load(path)


def test_a_missing_file_or_folder_is_named(model, tmp_path):
    with pytest.raises(NetletError, match="no model file"):
        netlet.load(tmp_path / "nothing.netlet")
    with pytest.raises(NetletError, match="no folder"):
        model.save(tmp_path / "nowhere" / "model.netlet")


def test_a_failed_save_leaves_the_earlier_model(model, path, monkeypatch):
    before, write = path.read_bytes(), Path.write_bytes

    def full_disk(self, data):
        write(self, data[:100])
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_every_format_has_a_sample():
    assert {int(path.name.split("-")[1]) for path in SAVED} == set(range(1, file.FORMAT + 1))


def test_the_samples_hold_each_member_and_reading_of_a_table():
    models = [netlet.load(path).result_.model for path in SAVED if "encoder" not in path.name]
    assert {member.config["type"] for model in models for member in model.members} >= {"trees", "log link", "linear"}
    readings = {encoder.stored_as for model in models for encoder in model.preprocessor.encoders}
    assert readings >= {"category with parts", "number code"}


@pytest.mark.parametrize("saved", SAVED, ids=lambda path: path.stem)
def test_saved_samples_predict_as_they_did(saved):
    expected = json.loads(saved.with_suffix(".json").read_text())
    predicted = netlet.load(saved).predict_frame(expected["rows"])[0]
    assert_frame_equal(
        predicted, pl.DataFrame(expected["predictions"]), check_dtypes=False, rel_tol=1e-4, abs_tol=1e-12
    )
