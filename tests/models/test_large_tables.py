"""The thresholds are lowered, so that small tables take the way of large ones."""

import errno
import json
import mmap
import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from netlet.cli.app import run
from netlet.data import scratch, stored
from netlet.data.tables import open_table, read_chunks, read_table

TINY = ["--effort", "quick", "--epochs", "2", "--engine", "torch", "--threads", "1"]


def sales(rows=900):
    draw = np.random.default_rng(0)
    size, city = draw.uniform(1, 9, rows).round(2), draw.choice(["007", "7", "Oslo"], rows)
    city[-2:] = "Rome"  # in the last file alone
    return pl.DataFrame(
        {
            "row": range(rows),
            "size": pl.Series(np.where(np.arange(rows) % 400 == 399, np.nan, size), nan_to_null=True),
            "city": city,
            "shop": draw.integers(40, size=rows),
            "day": np.datetime64("2024-01-01") + draw.integers(300, size=rows),
            "price": pl.Series(size + draw.normal(size=rows)).scatter([5, 700], None),
            "sold": np.where(size + draw.normal(0, 2, rows) > 5, "yes", "no"),
        }
    )


@pytest.fixture
def make_large(tmp_path, monkeypatch):
    def make_large():
        (tmp_path / "scratch").mkdir()
        monkeypatch.setattr(scratch, "_folder", lambda: tmp_path / "scratch")
        monkeypatch.setattr(scratch, "MOST_BYTES", 1_000)
        monkeypatch.setattr(stored, "MOST_BYTES", 20_000)
        monkeypatch.setattr(stored, "PIECE_BYTES", 1)
        monkeypatch.setattr(stored, "FEW_ROWS", 600)

    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    return make_large


def write_parts(suffix):
    for number, part in enumerate(sales().iter_slices(250)):
        getattr(part, f"write_{suffix}")(f"parts/{number}.{suffix}")


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("csv", ["--target", "price", "--time", "day"]),
        ("parquet", ["--target", "sold", "--group", "shop", "--weight", "row"]),
    ],
)
def test_a_table_on_disk_gives_the_same_model_and_predictions(make_large, monkeypatch, capsys, suffix, options):
    def results(name):
        assert run(["train", "parts", *options, *TINY, "--test", "parts", "--out", f"{name}.netlet", "--json"]) == 0
        assert run(["predict", f"{name}.netlet", "parts", "--out", f"{name}.{suffix}", "--json"]) == 0
        trained, predicted = map(json.loads, capsys.readouterr().out.splitlines())
        return Path(f"{name}.netlet").read_bytes(), trained["test_metrics"], predicted["findings"]

    write_parts(suffix)
    monkeypatch.setattr("netlet.model.model.BLOCK_BYTES", 0)
    monkeypatch.setattr("netlet.model.model.FEWEST_BLOCK_ROWS", 128)
    in_memory = results("small")
    make_large()
    assert isinstance(open_table("parts"), stored.StoredTable)
    assert results("large") == in_memory
    assert read_table(f"large.{suffix}").equals(read_table(f"small.{suffix}"))
    assert read_table(f"large.{suffix}")[:, :7].equals(read_table("parts"))
    assert not list(Path("scratch").iterdir())


def test_a_stored_table_selects_as_a_frame_does(make_large):
    write_parts("parquet")
    sales().with_columns(pl.col("shop") / 2).write_parquet("parts/floats.parquet")  # whole numbers in the other parts
    frame, rows = open_table("parts"), np.arange(1800)[::-1][5:]
    make_large()
    table = stored.hold(read_chunks("parts"))
    assert table.shape == frame.shape
    assert table.head(3).equals(frame.head(3))
    assert table["shop"].equals(frame["shop"], check_dtypes=True)
    assert isinstance(table[rows], stored.StoredTable)
    assert table[rows][np.array([7, 1500, 7])].equals(frame[rows][[7, 1500, 7]])
    assert table[rows].hash_rows().equals(frame[rows].hash_rows())
    assert table.rename({name: name.upper() for name in table.columns})["CITY"].equals(frame["city"])


def test_scratch_files_have_no_name_even_while_in_use(make_large):
    write_parts("csv")
    make_large()
    table, array = open_table("parts"), scratch.roomy_empty((100, 100), np.float32)
    assert isinstance(table, stored.StoredTable)
    assert isinstance(array.base.base.obj, mmap.mmap)
    assert os.name == "nt" or not list(Path("scratch").iterdir())


def test_a_full_disk_is_explained(make_large, monkeypatch, capsys):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_parts("csv")
    make_large()
    monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    assert run(["train", "parts", "--target", "sold", *TINY]) == 2
    assert "No space left on device. Make room there, or set TMPDIR" in capsys.readouterr().err
    assert not Path("model.netlet").exists()
