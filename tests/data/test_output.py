from datetime import UTC, date, datetime

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from netlet.data.destinations import PREDICTIONS, check_output
from netlet.data.output import beside, write_table
from netlet.data.tables import read_table
from netlet.errors import NetletError

CELLS = [
    "=1+1",
    "{=A1}",
    "+1",
    "@x",
    "007",
    "1.50",
    "1e5",
    "12345678901234567890",
    " a ",
    "NA",
    "<r>x</r>",
    "http://a.b",
]
TABLE = pl.DataFrame({"=name": CELLS, "*": ['a,"b"\nc'] * len(CELLS)})


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.csv.gz", "a.parquet", "a.XLSX"])
def test_cells_come_back_unchanged(tmp_path, name):
    write_table([TABLE[:5], TABLE[5:]], tmp_path / name, verbatim=TABLE.columns)
    assert_frame_equal(read_table(tmp_path / name), TABLE)


def test_a_sheet_holds_no_formulas_or_links(tmp_path):
    write_table([TABLE], tmp_path / "a.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in cells] == [
        (c, "s", None) for c in ["=name", *CELLS]
    ]


def test_a_sheet_holds_numbers_and_dates_as_such(tmp_path):
    table = pl.DataFrame({"a": ["1.5"], "b": [2], "c": [date(2024, 1, 2)], "d": [2**60], "e": [[1, 2]], "f": [True]})
    write_table([table], tmp_path / "a.xlsx")
    row = [cell.value for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active[2]]
    assert row == [1.5, 2, datetime(2024, 1, 2), str(2**60), "[1, 2]", True]


def test_a_sheet_keeps_a_time_zone(tmp_path):
    write_table([pl.DataFrame({"a": [datetime(2024, 1, 2, tzinfo=UTC)]})], tmp_path / "a.xlsx")
    assert read_table(tmp_path / "a.xlsx").item().endswith("+00:00")


def test_a_sheets_column_is_not_half_numbers_and_half_numerals(tmp_path):
    write_table(
        [pl.DataFrame({"code": ["7", "007"], "german": ["1.234", "0,5"], "age": ["7", "?"]})], tmp_path / "a.xlsx"
    )
    rows = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.values)
    assert rows[1:] == [("7", "1.234", 7), ("007", "0,5", "?")]


@pytest.mark.parametrize("failure", [NetletError, KeyboardInterrupt])
@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.xlsx"])
def test_a_failure_midway_leaves_the_earlier_file(tmp_path, name, failure):
    def chunks():
        yield TABLE
        raise failure

    (tmp_path / name).write_text("earlier")
    with pytest.raises(failure):
        write_table(chunks(), tmp_path / name)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "earlier")]


def test_a_taken_name_stays_with_the_users_column():
    table = pl.DataFrame({"prediction": ["old"], "prediction_2": ["older"]})
    joined = beside(table, pl.DataFrame({"prediction": ["new"], "p_new": [1.0]}))
    assert joined.to_dicts() == [{"prediction": "old", "prediction_2": "older", "prediction_3": "new", "p_new": 1.0}]


def test_an_input_is_refused_under_any_name(tmp_path):
    (tmp_path / "a.csv").touch()
    (tmp_path / "soft.csv").symlink_to("a.csv")
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "a.csv")
    for name in ("a.csv", "soft.csv", "hard.csv"):
        with pytest.raises(NetletError, match="is an input"):
            check_output(tmp_path / name, PREDICTIONS, [tmp_path / "a.csv"], force=True)
