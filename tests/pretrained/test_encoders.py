"""Models that read with a pretrained encoder."""

import json
import pickle
import shutil

import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch
from PIL import Image
from tiny_encoders import WORDS, photos, texts

import netlet
from netlet import Classifier, NetletError, Regressor
from netlet.columns.frames import as_data
from netlet.encoders.pretrained import backbone, linears
from netlet.learners.pictures import options
from netlet.model.pictures import patch_weights

FAST = {"n_jobs": 1, "random_state": 0}


@pytest.fixture(scope="module")
def text_model(reader):
    return Classifier(encoder=reader, **FAST).fit(*texts())


@pytest.fixture(scope="module")
def photo_model(viewer):
    return Classifier(encoder=viewer, **FAST).fit(*photos())


def test_it_understands_words_that_training_never_saw(text_model):
    assert text_model.score(*texts(120, 200)) == 1
    assert not text_model.predict_frame(texts(120, 200)[0])[1]


def test_an_unseen_word_is_named_as_the_cause(text_model):
    for text, row in zip(texts(150, 152)[0], text_model.explain(texts(150, 152)[0]), strict=True):
        (word, weight), (_, second) = sorted(row["text"], key=lambda piece: -piece[1])[:2]
        assert text.endswith(word) and weight > 2 * second


def test_a_text_has_the_same_answer_in_any_company(text_model):
    mixed = ["", WORDS[150], " ".join(WORDS), f"the {WORDS[151]}", WORDS[150]]
    alone = np.vstack([text_model.predict_proba([text]) for text in mixed])
    np.testing.assert_allclose(text_model.predict_proba(mixed), alone, atol=1e-5)
    np.testing.assert_allclose(alone[0], 0.5, atol=1e-3)


def test_tags(reader):
    (X, sort), new = texts(), texts(150, 152)[0]
    model = Classifier(encoder=reader, **FAST).fit(X, [["odd", "all"] if each else ["all", "even"] for each in sort])
    assert [sorted(tags) for tags in model.predict(new)] == [["all", "even"], ["all", "odd"]]


def test_random_labels_score_as_chance(viewer):
    labels = np.random.default_rng(0).permutation(np.arange(120) % 2)
    assert Classifier(encoder=viewer, **FAST).fit(photos(120)[0], labels).metrics_["log_loss"] > 0.66


def test_a_saved_model_needs_no_encoder_and_holds_no_text(reader, tmp_path):
    folder, (X, y) = shutil.copytree(reader, tmp_path / "copy"), texts()
    model = Classifier(encoder=folder, model="linear", **FAST).fit([f"{text} confidential" for text in X], y)
    model.save(tmp_path / "model.netlet")
    shutil.rmtree(folder)
    for again in (netlet.load(tmp_path / "model.netlet"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(again.predict_proba(X), model.predict_proba(X))
        assert (again.encoder_, again.encoder_reason_) == ("copy", "it was asked for")
    assert b"confidential" not in (tmp_path / "model.netlet").read_bytes()


def test_a_text_beside_columns_adds_to_them_also_without_a_leak(reader):
    (X, sort), size = texts(0, 200), np.random.default_rng(0).normal(size=200)
    table = pl.DataFrame({"note": X, "size": size, "total": (y := 2 * sort + size) * 3})
    model = Regressor(encoder=reader, model="linear", types={"note": "text"}, **FAST).fit(table, y)
    assert model.scores_.without_leaks["r2"] > 0.9  # either column alone explains half
    assert "note (embedding score)" in next(iter(model.coefficients_.values()))
    marked = [dict(row["note"])[word] for row, word in zip(model.explain(table[:2]), WORDS, strict=False)]
    assert marked[0] * marked[1] < 0


def test_files_images_and_arrays_of_a_photo_agree(photo_model, tmp_path):
    pixels, labels = photos(6, seed=1)
    images, files = list(map(Image.fromarray, pixels)), [tmp_path / f"{number}.png" for number in range(6)]
    for image, file in zip(images, files, strict=True):
        image.save(file)
    assert photo_model.predict(pixels).tolist() == labels.tolist()
    for form in (images, files, pixels / 255):
        np.testing.assert_array_equal(photo_model.encode(form)[0], photo_model.encode(pixels)[0])


def test_the_part_that_decided_is_the_coloured_patch(photo_model):
    weights = patch_weights(photo_model.result_.model, as_data(photos(2)[0])[0], np.array([0, 1]))
    upper, lower = np.array_split(weights, 2, axis=1)
    assert (upper.max((1, 2)) > lower[:, 1:].max((1, 2)) + 1).all()


def test_the_report_and_the_looks_inside(photo_model, text_model):
    page = photo_model._repr_html_()
    assert "What decided" in page and "pretrained encoder viewer" in page
    assert photo_model.kernels().shape == (16, 3, 8, 8)
    assert photo_model.feature_maps(photos(1)[0])["encoder"].shape in {(64, 10, 12), (64, 12, 16)}  # by processor
    assert "pretrained encoder reader" in text_model._repr_html_()


def test_a_blend_with_convolutions_exports(viewer, tmp_path, monkeypatch):
    monkeypatch.setitem(options.EFFORTS, "quick", options.Effort((6, 6), 8, 1, 1, 1))
    monkeypatch.setattr(options, "FEWEST_STEPS", 1)
    model = Classifier(encoder=viewer, effort="best", engine="torch", **FAST).fit(*photos())
    assert {member.config["type"] for member in model.result_.model.members} == {"head", "pictures"}
    assert model.export(tmp_path / "model.onnx")["inputs"] == {"pixels": "uint8 (n, 3, 112, 144)"}
    new = photos(3, seed=1)[0]
    new[0] = 0
    pixels = model.encode(new)[0].numpy()
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], {"pixels": pixels})[0]
    np.testing.assert_allclose(exported, model.predict_proba(new), atol=2e-3)
    np.testing.assert_allclose(model.module_(*model.encode(new)).detach().softmax(1), exported, atol=2e-3)


def test_packed_layers_give_what_plain_ones_do(viewer):
    encoder, pixels = backbone.Backbone.fetch(str(viewer)), torch.randn(3, 3, 32, 48)
    torch.testing.assert_close(encoder.network(pixels).pooler_output, encoder.built()(pixels).pooler_output)


@pytest.mark.parametrize(("size", "columns"), [((80, 200), slice(0, 40)), ((200, 80), slice(40, 80))])
def test_it_sees_the_ends_of_oblong_photos(viewer, size, columns):
    pixels, labels = np.random.default_rng(0).integers(60, 160, (40, *size, 3), np.uint8), np.arange(40) % 2
    pixels[labels == 1, :40, columns] = (250, 20, 20)
    assert Classifier(encoder=viewer, model="linear", **FAST).fit(pixels, labels).metrics_["accuracy"] == 1


@pytest.mark.skipif(not linears.has_fast_products(), reason="The processor has no bfloat16.")
def test_bfloat16_gives_nearly_the_same(photo_model, text_model, monkeypatch):
    monkeypatch.delenv("NETLET_BFLOAT16")
    for model, X in ((photo_model, photos(4)[0]), (text_model, texts(0, 4)[0])):
        rough = pickle.loads(pickle.dumps(model))
        assert 0 < np.abs(rough.predict_proba(X) - model.predict_proba(X)).max() < 0.03


def test_a_convolutional_encoder(tmp_path):
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(0)
    ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text("{}")
    assert Classifier(encoder=tmp_path, model="linear", **FAST).fit(*photos(20)).metrics_["accuracy"] > 0.8


def configured(**entries):
    def change(folder):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | entries))

    return change


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "never loaded"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "does not work as an encoder"),
        (lambda folder: (folder / "tokenizer.json").write_text("{"), "does not work as an encoder"),
        (configured(num_hidden_layers=3), "lacks some of its weights"),
        (configured(model_type="own", auto_map={"AutoConfig": "own.Config"}), "does not work as an encoder"),
        (shutil.rmtree, "is no folder here"),
    ],
)
def test_a_bad_encoder_is_refused(reader, tmp_path, damage, message):
    damage(folder := shutil.copytree(reader, tmp_path / "bad"))
    with pytest.raises(NetletError, match=message):
        Classifier(encoder=folder).fit(*texts())


def test_a_configuration_cannot_call_for_code(reader, tmp_path):
    configured(attn_implementation="someone/kernel")(shutil.copytree(reader, tmp_path / "odd"))
    assert backbone.Backbone.fetch(str(tmp_path / "odd")).network.config._attn_implementation == "sdpa"


def test_an_encoder_needs_its_kind_of_data(viewer):
    with pytest.raises(NetletError, match="reads pictures, and the data has none"):
        Classifier(encoder=viewer).fit(*texts())
    with pytest.raises(NetletError, match="needs texts or pictures"):
        Classifier(encoder=viewer).fit({"x": [0.5, 2.5, 1.5, 7.5]}, [0, 1, 0, 1])
