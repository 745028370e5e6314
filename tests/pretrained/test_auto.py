"""Where `auto` takes an encoder, and what it does when none can be had."""

import io
import json
import os
import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image
from tiny_encoders import photos, texts

from netlet import Classifier, Regressor
from netlet.data import progress_bars
from netlet.encoders.pretrained import hub
from netlet.encoders.pretrained.pictures import Embedder
from netlet.errors import NetletError
from netlet.learners.pictures import options
from netlet.pipeline.dataset import Dataset
from netlet.pipeline.encoder_choice import ENGLISH, MULTILINGUAL, PHOTOS, choose_encoders
from netlet.pipeline.rows import Roles
from netlet.settings import Settings
from netlet.tasks.classification import Classification

FAST = {"n_jobs": 1, "random_state": 0}


def sentences(text, count=40):
    return [f"{text} {number}" for number in range(count)]


@pytest.mark.parametrize(
    ("X", "options", "expected"),
    [
        (sentences("where is my new card"), {}, ENGLISH),
        (sentences("wo ist meine neue Karte"), {}, MULTILINGUAL),
        (sentences("the 我的新卡在哪里"), {}, MULTILINGUAL),
        (sentences("where is my new card"), {"effort": "quick"}, "take too long"),
        (sentences("where is my new card"), {"hidden": (8,)}, "from scratch"),
        (sentences("where is my new card", 2_100), {}, "this many texts"),
        (sentences("where is my new card", 2_100), {"effort": "best"}, ENGLISH),
        (photos(10)[0], {}, PHOTOS),
        (photos(10)[0][:, :28, :28], {}, "small enough"),
        (photos(10)[0][:, :32, :32], {}, PHOTOS),
        (photos(10)[0][:, :32, :32], {"effort": "quick"}, "small enough"),
        (photos(10)[0][:, :48, :48, 0], {}, "small enough"),
    ],
    ids=lambda value: None if isinstance(value, str) else "",
)
def test_what_it_would_try(X, options, expected):
    settings = Settings(**options)
    data = Dataset.read(X, np.arange(len(X)) % 2, Classification, Roles(), settings)
    choice = choose_encoders(data, settings, searching=False)
    assert expected in (choice.reason or choice.sources.values()) and bool(choice.reason) != bool(choice.sources)


def test_it_stays_where_it_wins_and_the_summary_says_so(at_hand, reader, netlet):
    X, y = texts()
    pl.DataFrame({"text": X, "label": y}).write_csv("texts.csv")
    printed = " ".join(netlet("train", "texts.csv", "--target", "label").out.split())
    assert f"pretrained encoder {reader.name}, because it clearly lowers the loss" in printed
    assert json.loads(netlet("predict", "model.netlet", "--text", texts(151, 152)[0][0], "--json").out)["p_1"] > 0.5
    result = json.loads(netlet("train", "texts.csv", "--target", "label", "--encoder", "none", "--json").out)
    assert result["encoder"] is None and result["metrics"]["accuracy"] < 0.7


def test_it_goes_where_it_does_not_win(at_hand):
    random = np.random.default_rng(0)
    y = random.integers(2, size=200)
    X = [f"it is {['good', 'bad'][label ^ (random.random() < 0.1)]} {row}" for row, label in enumerate(y)]
    model = Classifier(**FAST).fit(X, y)
    assert model.encoder_ is None and "does not clearly help" in model.encoder_reason_
    np.testing.assert_array_equal(model.predict_proba(X), Classifier(encoder="none", **FAST).fit(X, y).predict_proba(X))


def test_photos_get_one(at_hand, viewer):
    assert Classifier(**FAST).fit(*photos()).encoder_ == viewer.name


@pytest.fixture
def tiny_convolutions(monkeypatch):
    monkeypatch.setitem(options.EFFORTS, "quick", options.Effort((6, 6), 8, 1, 1e9, 3))
    monkeypatch.setattr(options, "FEWEST_STEPS", 1)


def test_other_columns_do_not_earn_it_a_place(at_hand, tiny_convolutions, tmp_path):
    files, size = [str(tmp_path / f"{row}.png") for row in range(100)], np.random.default_rng(0).normal(size=100)
    for file, picture in zip(files, photos(100)[0], strict=True):
        Image.fromarray(picture).save(file)
    y = size + np.random.default_rng(1).normal(0, 0.2, 100)
    model = Regressor(effort="quick", engine="torch", **FAST).fit({"photo": files, "size": size}, y)
    assert model.encoder_ is None and "does not clearly help" in model.encoder_reason_


def test_large_pictures_lose_it_where_pixels_do_better(at_hand, tiny_convolutions, monkeypatch):
    """An encoder that sees nothing stands for one that was made for other pictures."""
    monkeypatch.setattr(Embedder, "by_patch", lambda _, pixels: torch.ones(len(pixels), 1, 1, 4))
    model = Classifier(effort="quick", engine="torch", **FAST).fit(*photos(60))
    assert model.encoder_ is None and "does not clearly help" in model.encoder_reason_


def test_a_download_moves_a_bar_below_that_of_training(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def download(name, tqdm_class, **_):
        with tqdm_class(total=4_000_000, unit="B", name="bytes") as bar:
            bar.update(3_000_000)
            progress_bars._display.get().refresh()
        return "folder"

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", lambda *_, **__: SimpleNamespace(size=4_000_000))
    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    with progress_bars.progress_bar("Training"):
        hub.locate(ENGLISH)
    assert re.search("Training.*\n.*Downloading.*75%", terminal.getvalue())


@pytest.mark.parametrize(("absent", "cause"), [(None, "offline"), ("huggingface_hub", "pip install")])
def test_without_one_it_trains_from_scratch_and_says_what_is_missing(absent, cause, monkeypatch):
    if absent:
        monkeypatch.setitem(sys.modules, absent, None)
    model = Classifier(**FAST).fit(*texts())
    (message,) = [each["message"] for each in model.findings_ if each["kind"] == "encoder"]
    assert model.encoder_ is None and "points of accuracy" in message and cause in message


def test_a_silent_hub_is_given_up(monkeypatch):
    import huggingface_hub

    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_url", lambda *_, **__: f"http://127.0.0.1:{silent.getsockname()[1]}"
        )
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hub, "PATIENCE", 0.1)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(NetletError, match="cannot be downloaded: timed out"):
            hub.locate(ENGLISH)


def test_a_real_encoder_knows_what_words_mean(tmp_path):
    """The one test that may download. Its own process is not held offline, and uses the usual cache."""
    animals = ["dog", "cat", "horse", "rabbit", "lion", "sheep", "wolf", "goat", "zebra", "monkey", "bear", "fox"]
    vehicles = ["car", "bus", "train", "truck", "bicycle", "van", "tram", "ship", "taxi", "tractor", "boat", "plane"]
    rows = {"text": [f"we saw the {word}" for word in animals + vehicles], "label": ["animal"] * 12 + ["vehicle"] * 12}
    pl.DataFrame(rows).write_csv(tmp_path / "things.csv")
    online = {name: value for name, value in os.environ.items() if name not in ("HF_HUB_OFFLINE", "HF_HUB_CACHE")}
    command = [sys.executable, "-m", "netlet", "train", "things.csv", "--target", "label", "--json"]
    result = json.loads(subprocess.run(command, cwd=tmp_path, env=online, stdout=subprocess.PIPE, check=True).stdout)
    if any("cannot be downloaded" in each["message"] for each in result["findings"]):
        pytest.skip("The hub cannot be reached.")
    assert result["encoder"] == ENGLISH.partition("@")[0] and result["metrics"]["accuracy"] > 0.9
