import csv
import json
import pickle

import numpy as np
import pytest
import torch
from pictures.drawings import bars, idx_bytes, write_classes
from PIL import ExifTags, Image

import netlet
from netlet.errors import NetletError
from netlet.learners.pictures.augmenting import random_affine
from netlet.learners.pictures.options import design
from netlet.nets.pictures import PictureNetwork
from netlet.settings import Settings

QUICK = {"effort": "quick", "n_jobs": 1, "random_state": 0}


@pytest.fixture(scope="module")
def model():
    return netlet.Classifier(**QUICK).fit(*bars(200))


@pytest.fixture
def command(netlet):
    def command(line, status=0):
        printed = netlet(*line.split(), "--threads", "1", "--json", status=status)
        return printed.err if status else json.loads(printed.out)

    return command


def predictions():
    with open("predictions.csv") as file:
        return list(csv.DictReader(file))


def test_it_learns_natively_and_is_scored_beside_baselines(model):
    assert (model.kind_, model.engine_) == ("pictures", "native")
    assert model.score(*bars(100, seed=1)) > 0.95
    assert model.metrics_["accuracy"] > 0.95
    assert model.metrics_["log_loss"] < model.scores_.baselines["linear"]["log_loss"]
    assert model.scores_.baselines["constant"]["accuracy"] == pytest.approx(0.5, abs=0.05)


def test_a_seed_repeats_the_model_and_a_file_keeps_it(model, tmp_path):
    new = bars(10, seed=1)[0]
    state = torch.get_rng_state()
    again = netlet.Classifier(**QUICK).fit(*bars(200))
    assert torch.equal(state, torch.get_rng_state())
    model.save(tmp_path / "bars.netlet")
    loaded = netlet.load(tmp_path / "bars.netlet").set_params(n_jobs=model.n_jobs)  # threads change the rounding
    for other in (again, loaded, pickle.loads(pickle.dumps(model))):
        assert (other.predict_proba(new) == model.predict_proba(new)).all()


def test_pictures_in_other_forms_get_the_same_answers(model):
    pixels, labels = bars(10, seed=1)
    larger = [Image.fromarray(one).resize((50, 40)).convert("RGB") for one in pixels]
    for given in (pixels / 255, pixels[..., None], torch.from_numpy(pixels), larger):
        assert model.predict(given).tolist() == labels.tolist()
    assert model.predict_proba(pixels[:0]).shape == (0, 2)


def test_other_data_is_refused_in_plain_words(model):
    with pytest.raises(NetletError, match="takes pictures"):
        model.predict(np.zeros((12, 12)))
    with pytest.raises(NetletError, match=r"pass \[picture\]"):
        model.predict(np.zeros((12, 12, 3)))
    table_model = netlet.Regressor(model="linear").fit(np.random.default_rng(0).random((20, 2)), np.arange(20))
    with pytest.raises(NetletError, match="cannot take pictures"):
        table_model.predict(bars(2)[0])
    with pytest.raises(NetletError, match="Only a model of pictures"):
        table_model.kernels()


def test_feature_maps_are_the_responses_to_the_kernels(model):
    pixels = bars(1)[0]
    kernels, maps = model.kernels(), model.feature_maps(pixels[0])
    assert kernels.shape[1:] == (1, 3, 3)
    assert list(maps) == [f"layer {depth + 1}" for depth in range(len(model.module_.members[0].layers))]
    assert len(maps["layer 1"]) == len(kernels)
    assert not np.allclose(maps["layer 1"], model.feature_maps(pixels[0].T)["layer 1"])


@pytest.mark.parametrize("kind", ["mlp", "linear"])
def test_plainer_models_learn_and_show_their_weights(kind):
    pixels, labels = bars(200)
    pixels[labels == "tall", :3] += 100
    model = netlet.Classifier(model=kind, epochs=10, **QUICK).fit(pixels, labels)
    assert model.metrics_["accuracy"] > 0.9
    assert model.kernels().shape[1:] == (1, 12, 12)
    assert model.feature_maps(pixels) == {}


def test_copies_do_not_flatter_the_score_of_random_labels():
    random = np.random.default_rng(0)
    pixels, labels = random.integers(0, 256, (300, 12, 12), np.uint8), random.integers(0, 2, 300)
    model = netlet.Classifier(model="mlp", epochs=5, **QUICK).fit(np.tile(pixels, (3, 1, 1)), np.tile(labels, 3))
    assert model.metrics_["accuracy"] < 0.68
    assert {"repeated_rows", "baseline"} <= {finding["kind"] for finding in model.findings_}


def test_mirroring_keeps_left_and_right_apart():
    def arrows(count, seed):
        random = np.random.default_rng(seed)
        pixels = random.integers(0, 60, (count, 12, 12), np.uint8)
        for picture, (top, left) in zip(pixels, random.integers(0, 6, (count, 2)), strict=True):
            picture[top : top + 7, left : left + 4] = 255 * (np.abs(np.arange(-3, 4))[:, None] == np.arange(4))
        pixels[::2] = pixels[::2, :, ::-1]
        return pixels, np.arange(count) % 2

    model = netlet.Classifier(options={"mirrors": True}, **QUICK).fit(*arrows(200, 0))
    assert model.score(*arrows(200, 1)) > 0.95


def test_classes_that_differ_only_in_place_are_learned():
    random = np.random.default_rng(0)
    pixels, corners = random.integers(0, 60, (120, 56, 56), np.uint8), np.arange(120) % 4
    for picture, corner in zip(pixels, corners, strict=True):
        top, left = 22 * np.array(divmod(corner, 2)) + random.integers(10, 20, 2)
        picture[top : top + 4, left : left + 4] = 255
    model = netlet.Classifier(**QUICK).fit(pixels, corners)
    assert model.result_.model.members[0].config["anywhere"]
    assert model.metrics_["accuracy"] > 0.9


def test_numbers_are_learned_from_pictures_with_weights():
    random = np.random.default_rng(0)
    brightness = random.uniform(0, 100, 200)
    pixels = brightness[:, None, None] + random.uniform(0, 50, (200, 12, 12))
    model = netlet.Regressor(**QUICK).fit(pixels, brightness, sample_weight=random.uniform(1, 2, 200))
    assert model.metrics_["r2"] > 0.9


def test_a_diverging_rate_is_reported():
    with pytest.raises(NetletError, match="diverged"):
        netlet.Classifier(lr=1e9, **QUICK).fit(*bars(200))


@pytest.mark.parametrize("effort", ["quick", "normal", "best"])
@pytest.mark.parametrize("count", [10, 100_000])
def test_the_network_fits_any_shape(effort, count):
    for shape in [(1, 1, 1), (1, 2, 90), (3, 7, 9), (1, 8, 512), (1, 17, 31), (1, 28, 28), (3, 33, 47), (5, 56, 80)]:
        chosen = design(shape, count, True, Settings(effort=effort))[1][0]
        network = PictureNetwork(shape, chosen.layers, chosen.hidden, 3, "gelu", chosen.anywhere, chosen.mirrors, True)
        assert network(torch.zeros(2, *shape, dtype=torch.uint8)).shape == (2, 3)
        assert sum(each.numel() for each in network.parameters()) < 3_000_000


def test_moves_grow_with_their_strength():
    pixels = torch.from_numpy(bars(50, side=20)[0][:, None, :16])
    changed = [(random_affine(pixels, each, np.random.default_rng(0)) != pixels).float().mean() for each in (0, 0.2, 1)]
    assert 0 == changed[0] < changed[1] < changed[2]


def test_the_commands_take_folders_and_single_files(command, tmp_path):
    write_classes(tmp_path / "bars", *bars(200))
    pixels, labels = bars(20, seed=1)
    write_classes(tmp_path / "new", pixels, labels)
    (tmp_path / "bars/flat/broken.png").write_text("no picture")
    result = command("train bars --effort quick --test new")
    assert (result["rows"], result["test_metrics"]["accuracy"]) == (200, 1)
    assert any("flat/broken.png" in finding["message"] for finding in result["findings"])
    assert "Feature maps" in (tmp_path / "model.html").read_text()
    assert command("evaluate model.netlet new")["metrics"] == result["test_metrics"]

    command("predict model.netlet new")
    assert list(predictions()[0]) == ["file", "prediction", "p_flat", "p_tall"]
    assert [row["prediction"] for row in predictions()] == [row["file"][:4] for row in predictions()]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(pixels[0])).save("turned.jpg", exif=exif)
    command("predict model.netlet turned.jpg")
    assert [(row["file"], row["prediction"]) for row in predictions()] == [("turned.jpg", "flat")]

    assert "broken.png, since it is damaged" in command("predict model.netlet bars/flat/broken.png", status=2)
    assert "an input" in command("predict model.netlet new --out new/flat/000.png", status=2)
    assert "sub-folder for each class" in command("train new/flat", status=2)


def test_a_model_file_counts_skipped_files_without_naming_them(command, tmp_path):
    write_classes(tmp_path / "bars", *bars(40))
    (tmp_path / "bars/flat/a-private-name.png").write_bytes(b"no picture")
    assert "a-private-name" in str(command("train bars --model linear")["findings"])
    assert b"a-private-name" not in (tmp_path / "model.netlet").read_bytes()
    assert "Skipped 1 file." in [finding["message"] for finding in netlet.load("model.netlet").findings_]


def test_idx_files_and_png_files_give_the_same_model(command, tmp_path):
    (tmp_path / "idx").mkdir()
    for part, (pixels, labels) in {"train": bars(200), "t10k": bars(20, seed=1)}.items():
        order = np.argsort(labels, kind="stable")
        pixels, digits = pixels[order], (labels[order] == "tall").astype(int)
        (tmp_path / f"idx/{part}-images-idx3-ubyte").write_bytes(idx_bytes(pixels))
        (tmp_path / f"idx/{part}-labels-idx1-ubyte").write_bytes(idx_bytes(digits))
        write_classes(tmp_path / part, pixels, digits.astype(str))
    from_files = command("train train --effort quick --test t10k")
    from_idx = command("train idx --effort quick --test idx")
    assert (from_idx["metrics"], from_idx["test_metrics"]) == (from_files["metrics"], from_files["test_metrics"])
    assert command("evaluate model.netlet t10k")["metrics"] == from_idx["test_metrics"]
    assert command("predict model.netlet idx")["rows"] == 20
    assert all(row["label"] == row["prediction"] for row in predictions())
