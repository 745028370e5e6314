import gzip
import os
import struct
import zlib

import numpy as np
import pytest
from pictures.drawings import bars, idx_bytes, write_classes
from PIL import ExifTags, Image, JpegImagePlugin

from netlet.data.picture_folders import read_album
from netlet.data.pictures import as_pictures
from netlet.encoders.pictures import PictureEncoder
from netlet.errors import NetletError

GREY = np.add.outer(np.arange(16) * 9, np.arange(24) * 5).astype(np.uint8)
USUAL = PictureEncoder("x", (1, 16, 24), 0, 255)


def stored(X, form=None):
    pictures = as_pictures(X)
    return (form or PictureEncoder.fit("x", pictures)).transform(pictures).inputs["picture: x"].astype(int)


def album(path, training=True):
    return read_album(path, training=training, labelled=True)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *[(mode, "png") for mode in ("L", "LA", "P", "RGB", "RGBA")],
        *[("RGB", suffix) for suffix in ("JPG", "bmp", "webp", "ppm")],
        *[("CMYK", "jpeg"), ("CMYK", "tif"), ("L", "gif"), ("L", "pgm")],
    ],
)
def test_every_mode_and_format_gives_the_same_picture(tmp_path, mode, suffix):
    Image.fromarray(GREY).convert(mode).save(tmp_path / f"one.{suffix}", quality=95)
    assert np.abs(stored(tmp_path / f"one.{suffix}", USUAL) - GREY).max() <= 3


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_are_scaled_and_not_clipped(tmp_path, suffix):
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / f"deep.{suffix}")
    assert (stored([tmp_path / f"deep.{suffix}", tmp_path / f"deep.{suffix}"]) == GREY).all()
    assert (stored([tmp_path / f"deep.{suffix}"], USUAL) == GREY).all()


def test_twelve_bits_in_sixteen_keep_their_detail(tmp_path):
    Image.fromarray(GREY.astype(np.uint16) * 16).save(tmp_path / "scan.png")
    assert len(np.unique(stored(tmp_path / "scan.png"))) == len(np.unique(GREY))


def test_mixed_sizes_and_modes_get_the_median_size_and_colour_only_if_needed():
    images = [Image.fromarray(GREY).resize(size).convert("RGB") for size in [(24, 16), (12, 8), (48, 32)]]
    assert stored(images).shape == (3, 1, 16, 24)
    assert np.abs(stored(images) - GREY).mean() < 3
    coloured = stored([*images, Image.new("RGB", (24, 16), "red")])
    assert coloured.shape == (4, 3, 16, 24)
    assert coloured[3, :, 0, 0].tolist() == [255, 0, 0]


@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 0)])
def test_a_drawing_on_a_transparent_ground_stays_visible(ink, paper):
    drawing = np.full((16, 24, 4), ink, np.uint8)
    drawing[..., 3] = 255 * (GREY > 100)
    for given in (Image.fromarray(drawing), [drawing]):
        assert (stored(given, USUAL) == np.where(GREY > 100, ink, paper)).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(GREY)).save(tmp_path / f"turned.{suffix}", exif=exif, quality=95)
    assert np.abs(stored(tmp_path / f"turned.{suffix}") - GREY).max() <= 3


def test_a_large_photo_is_reduced_while_it_is_decoded(tmp_path, monkeypatch):
    Image.fromarray(GREY).resize((2400, 1600)).save(tmp_path / "large.jpg")
    decoded, load = [], JpegImagePlugin.JpegImageFile.load
    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load", lambda image: decoded.append(image.size) or load(image))
    assert as_pictures(tmp_path / "large.jpg").arrays[0].shape == (1, 56, 80)
    assert set(decoded) == {(300, 200)}


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_an_absurd_size_is_refused_from_the_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "absurd.png")
    data = bytearray((tmp_path / "absurd.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "absurd.png").write_bytes(data)
    with pytest.raises(NetletError, match=r"absurd\.png, since it has over 150,000,000 pixels"):
        as_pictures(tmp_path / "absurd.png")


def test_hidden_entries_are_ignored_and_damaged_files_are_named(tmp_path):
    write_classes(tmp_path, *bars(6))
    for hidden in (".ipynb_checkpoints", "__MACOSX", "flat/.ipynb_checkpoints"):
        write_classes(tmp_path / hidden, *bars(2))
    for clutter in (".DS_Store", "flat/._000.png", "flat/Thumbs.db", "README.txt", "flat/broken.jpg"):
        (tmp_path / clutter).write_text("no picture")
    (tmp_path / "tall/cut.png").write_bytes((tmp_path / "tall/001.png").read_bytes()[:90])
    Image.fromarray(GREY).save(tmp_path / "loose.png")
    (tmp_path / "empty").mkdir()
    (tmp_path / "tall/loop").symlink_to(tmp_path)
    found = album(tmp_path)
    assert found.labels == ["flat"] * 3 + ["tall"] * 3
    assert set(found.pictures.skipped) == {"flat/broken.jpg", "tall/cut.png", "loose.png"}


def test_wrapping_train_and_test_folders_are_not_classes(tmp_path):
    write_classes(tmp_path / "export/Train", *bars(6))
    write_classes(tmp_path / "export/test", *bars(2))
    assert album(tmp_path).labels == ["flat"] * 3 + ["tall"] * 3
    assert album(tmp_path, training=False).pictures.names == ["export/test/flat/000.png", "export/test/tall/001.png"]


def test_a_file_name_that_is_not_unicode_is_read(tmp_path):
    write_classes(tmp_path, *bars(2))
    os.rename(tmp_path / "flat/000.png", os.fsencode(tmp_path) + b"/flat/caf\xe9.png")
    assert album(tmp_path).pictures.names[0] == "flat/caf\\xe9.png"


def test_a_folder_of_texts_or_tables_with_a_logo_is_not_pictures(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "logo.png")
    with pytest.raises(NetletError, match="sub-folder for each class"):
        album(tmp_path)
    for name in ("good.txt", "bad.txt"):
        (tmp_path / name).write_text("words")
    assert album(tmp_path) is None


def test_idx_files_are_checked(tmp_path):
    pixels = bars(4)[0]
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(pixels)))
    with pytest.raises(NetletError, match="no train-labels"):
        album(tmp_path)
    with pytest.raises(NetletError, match="no t10k-images"):
        album(tmp_path, training=False)
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(idx_bytes(np.arange(3)))
    with pytest.raises(NetletError, match=r"4 pictures, but .* 3 labels"):
        album(tmp_path)
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(idx_bytes(np.arange(4))[:-1])
    with pytest.raises(NetletError, match="damaged"):
        album(tmp_path)
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(idx_bytes(np.arange(4)))
    assert (stored(album(tmp_path).pictures)[:, 0] == pixels).all()


@pytest.mark.parametrize(("scale", "offset"), [(1 / 255, 0), (1.0, 0), (1 / 127.5, -1), (1e-9, 0), (40.0, -1000)])
def test_arrays_in_any_range_give_the_same_bytes(scale, offset):
    pixels = bars(20)[0]
    assert (stored(pixels * scale + offset)[:, 0] == pixels).all()


def test_the_usual_scales_are_bridged_and_others_refused():
    pixels = bars(4)[0]
    for top in (1, 255, 65_535):
        for given in (pixels, pixels / 255, pixels.astype(np.uint16) * 257):
            assert (stored(given, PictureEncoder("x", (1, 12, 12), 0, top))[:, 0] == pixels).all()
    with pytest.raises(NetletError, match="learned from values of 0 to 1"):
        stored(pixels * 40.0 - 1000, PictureEncoder("x", (1, 12, 12), 0, 1))
    with pytest.raises(NetletError, match="learned from values of 0 to 255"):
        stored(pixels / 64 - 1, PictureEncoder("x", (1, 12, 12), 0, 255))


def test_masks_are_the_same_in_every_type():
    masks = bars(4)[0] > 100
    form = PictureEncoder.fit("x", as_pictures(masks.astype(np.uint8)))
    for dtype in (bool, np.uint8, int, float):
        assert (stored(masks.astype(dtype), form)[:, 0] == 255 * masks).all()


def test_one_wild_picture_does_not_flatten_the_others():
    pixels = bars(40)[0]
    values = pixels / 255
    values[0, 0, 0] = 1e6
    assert (stored(values)[1:, 0] == pixels[1:]).all()
    values[2, 0, 0] = np.nan
    with pytest.raises(NetletError, match="Picture 3 holds NaN"):
        stored(values)


@pytest.mark.parametrize("channels", [1, 3, 4, 7])
def test_channels_may_come_first_or_last(channels):
    pixels = np.random.default_rng(0).integers(0, 256, (5, channels, 10, 12), np.uint8)
    for given in (pixels, pixels.transpose(0, 2, 3, 1), list(pixels.transpose(0, 2, 3, 1)), pixels.tolist()):
        assert (stored(given) == pixels).all()
