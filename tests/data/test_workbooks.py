from datetime import date, datetime, time

import openpyxl
import polars as pl
import pytest

from netlet.data.tables import TableOptions, read_table
from netlet.errors import NetletError


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_cells_keep_their_types_and_digits(tmp_path):
    names = ["n", "x", "day", "moment", "clock", "flag", "code", "mixed", "level"]
    rows = [
        [1, 1.23456789012e-7, date(2024, 1, 2), datetime(2024, 1, 2, 3, 4), time(9, 30), True, "007", 2.5, "NA"],
        [2, 0.1234567890123, date(2024, 2, 1), datetime(2024, 1, 2), time(10), False, "7", "?", "None"],
        [3, 1e-12, None, None, None, None, "8", 3, 1],
    ]
    framed = [[], [None, "Report"], [], *([None, *row] for row in (names, rows[0], [], *rows[1:]))]
    table = read_table(workbook(tmp_path / "a.xlsx", data=framed))
    assert table.columns == names
    assert table.dtypes[:4] == [pl.Int64, pl.Float64, pl.Date, pl.Datetime]
    assert [list(row[:4]) for row in table.rows()] == [row[:4] for row in rows]
    assert [row[4:] for row in table.rows()] == [
        ("09:30:00", True, "007", "2.5", "NA"),
        ("10:00:00", False, "7", "?", "None"),
        (None, None, "8", "3", "1"),
    ]


def test_the_sheet_is_chosen_or_named(tmp_path, caplog):
    path = workbook(tmp_path / "a.xlsx", Notes=[["About"], ["this file"]], Data=[["a", "b"], [1, 2]], Empty=[])
    assert read_table(path).columns == ["a", "b"]
    assert "read the sheet 'Data'" in caplog.text
    assert read_table(path, TableOptions(sheet="notes")).columns == ["About"]
    assert read_table(path, TableOptions(sheet="2", header=False)).height == 2
    with pytest.raises(NetletError, match=r"no sheet 'x'\. Its sheets are 'Notes', 'Data'"):
        read_table(path, TableOptions(sheet="x"))
    with pytest.raises(NetletError, match="'Empty' is empty"):
        read_table(path, TableOptions(sheet="Empty"))


def test_a_sheet_with_a_far_stray_cell_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(NetletError, match="limit"):
        read_table(tmp_path / "a.xlsx")


def test_a_truncated_workbook_is_refused(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["a"], [1]])
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(NetletError, match="damaged"):
        read_table(path)
