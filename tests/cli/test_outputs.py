"""What the commands write: every row, no formula, and never over a file of another sort."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

TRAIN = ["train", "data.csv", "--target", "y", "--model", "linear", "--threads", "1"]
PREDICT = ["predict", "model.netlet", "data.csv"]


def table(labels=("no", "yes")):
    x = np.random.default_rng(0).normal(size=(2, 60)).round(3)
    return pl.DataFrame({"a": x[0], "b": x[1], "y": [labels[int(a > 0)] for a in x[0]]})


@pytest.fixture
def trained(netlet):
    table().write_csv("data.csv")
    netlet(*TRAIN)
    return netlet


@pytest.mark.parametrize(
    ("arguments", "victim"),
    [
        ([*TRAIN, "--out", "index.netlet"], "index.html"),
        ([*TRAIN, "--out", "mine.csv"], "mine.csv"),
        ([*PREDICT, "--out", "mine.csv"], "mine.csv"),
        ([*PREDICT, "--out", "mine.xlsx"], "mine.xlsx"),
        ([*PREDICT, "--out", "mine.parquet"], "mine.parquet"),
        (["export", "model.netlet"], "model.onnx"),
        (["tune", *TRAIN[1:4], "--trials", "1", "--effort", "quick"], "model.search.json"),
        (["demo", "--out", ".", "--threads", "1"], "tumours.csv"),
        (["lesson", "linear"], "linear.html"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_only_force_replaces_a_file_of_another_sort(trained, arguments, victim):
    mine = pl.DataFrame({"id": [1], "prediction": ["rain"], "p_value": [0.5]})
    {".xlsx": mine.write_excel, ".parquet": mine.write_parquet}.get(Path(victim).suffix, mine.write_csv)(victim)
    before = {file: file.read_bytes() for file in Path().iterdir()}
    refusal = trained(*arguments, status=2).err
    assert victim in refusal and "--force" in refusal
    assert {file: file.read_bytes() for file in Path().iterdir()} == before
    trained(*arguments, "--force")
    assert Path(victim).read_bytes() != before[Path(victim)]
    trained(*arguments)  # like replaces like


def test_a_lessons_table_is_checked_before_its_download(netlet):
    Path("otto-submission.csv").write_text("my,own\n")
    assert "--force" in netlet("lesson", "otto", "--data", ".", status=2).err


def test_predictions_replace_predictions_but_no_model(trained):
    trained("train", "data.csv", "--target", "a", "--model", "linear", "--out", "churn.v1")
    trained("train", "data.csv", "--target", "a", "--target", "b", "--model", "linear", "--out", "churn.v2")
    assert Path("churn.v1.html").exists() and Path("churn.v2.html").exists()
    for model in ("churn.v1", "churn.v2", "model.netlet", "churn.v1"):
        trained("predict", model, "data.csv", "--out", "out.tsv.gz")
    assert "--force" in trained(*PREDICT, "--out", "churn.v1", status=2).err


def test_formulas_stay_text_unless_copied_from_csv(netlet):
    table(["=1+2", "-1"]).write_csv("data.csv")
    netlet(*TRAIN)
    note = netlet(*PREDICT).err
    written = pl.read_csv("predictions.csv")
    assert set(written["y"]) == {"=1+2", "-1"}
    assert set(written["prediction"]) == {"'=1+2", "-1"}
    assert f"before {(written['prediction'] != '-1').sum()} cells" in note
    assert "'" not in netlet(*PREDICT, "--out", "-").out

    cells = ["@SUM(A1)", "-2+3", "-2.5", "-", None]
    table()[:5].with_columns(pl.Series("=name", cells, pl.Categorical)).write_parquet("new.parquet")
    netlet("predict", "model.netlet", "new.parquet")
    assert pl.read_csv("predictions.csv")["'=name"].to_list() == ["'@SUM(A1)", "'-2+3", "-2.5", "-", None]


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx"])
def test_a_blank_row_between_others_gets_a_prediction(trained, name):
    Path("new.csv").write_text("a,b\n2,1\n,\n-2,1\n,\n")
    book = openpyxl.Workbook()
    for row in (["a", "b"], [2, 1], [], [-2, 1]):
        book.active.append(row)
    book.save("new.xlsx")
    trained("predict", "model.netlet", name)
    assert pl.read_csv("predictions.csv")["a"].to_list() == [2, None, -2]


def test_lists_of_numbers_go_through_predict(trained):
    table().with_columns(vector=pl.concat_list("a", "b")).write_ndjson("new.jsonl")
    for out, read in (("out.parquet", pl.read_parquet), ("out.csv", pl.read_csv), ("out.xlsx", pl.read_excel)):
        trained("predict", "model.netlet", "new.jsonl", "--out", out)
        assert str(read(out)["vector"].to_list()[0]) == str(list(table().row(0)[:2]))


def test_a_parquet_column_named_like_a_pattern(netlet):
    table().rename({"a": "^a.*$"}).write_parquet("data.parquet")
    netlet("train", "data.parquet", *TRAIN[2:])
    netlet("predict", "model.netlet", "data.parquet")
    written = pl.read_csv("predictions.csv")
    assert (written["prediction"] == written["y"]).mean() > 0.9


def stopped_by(number, setup, *arguments):
    """Run a command in a process in which `setup` arranges for stop() to be called."""
    script = f"import os, sys\nstop = lambda *_: os.kill(os.getpid(), {number:d})\n{setup}\n"
    Path("temporary").mkdir()
    return subprocess.run(
        [sys.executable, "-c", f"{script}from netlet.cli import main\nmain()", *arguments],
        env=os.environ | {"TMPDIR": str(Path("temporary").resolve())},
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.skipif(os.name != "posix", reason="signals")
def test_ctrl_c_while_the_program_loads(netlet):
    setup = "sys.addaudithook(lambda event, details: event == 'import' and details[0] == 'typer' and stop())"
    ended = stopped_by(signal.SIGINT, setup, "--version")
    assert (ended.returncode, ended.stderr) == (130, "Stopped. No file was left half written.\n")


@pytest.mark.skipif(os.name != "posix", reason="signals")
def test_sigterm_while_writing_a_workbook_leaves_nothing(trained):
    setup = "import xlsxwriter.worksheet\nxlsxwriter.worksheet.Worksheet.write_number = stop"
    ended = stopped_by(signal.SIGTERM, setup, *PREDICT, "--out", "out.xlsx")
    assert ended.returncode == 143
    assert ended.stderr.endswith("Stopped. No file was left half written.\n")
    assert {file.name for file in Path().rglob("*") if file.is_file()} == {"data.csv", "model.netlet", "model.html"}
