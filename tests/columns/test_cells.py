from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from netlet.columns.categories import MISSING, UNSEEN, Categories, Vocabulary
from netlet.columns.cells import parse_cells
from netlet.columns.specs import ColumnSpec, read_columns
from netlet.data.tables import read_table
from netlet.errors import NetletError

# Short columns are parsed in Python and long ones in Polars, so each case runs at both lengths.
both_lengths = pytest.mark.parametrize("copies", [1, 700])


def parsed(cells, spec=None, **others):
    frame = pl.DataFrame({"x": cells, **others})
    return parse_cells(frame, [spec or read_columns(frame)[0]])


@both_lengths
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000"], [1234.5, 12, 1000]),
        (["1.234,5", "12", "1.000", "0,5"], [1234.5, 12, 1000, 0.5]),
        (["1\u00a0234,5", "1'000", " 2 "], [1234.5, 1000, 2]),
        (["1.609", "3.218", "4.827", "8.047", "9.656", "20"], [1.609, 3.218, 4.827, 8.047, 9.656, 20]),
        (["950", "1.200", "1.250.000"], [950, 1200, 1250000]),
        (["$56.7M", "$170K", "$1.2 billion", "$5m", "-$4.1M"], [56.7e6, 170e3, 1.2e9, 5e6, -4.1e6]),
        (["170k", "48.5M", "900", "3万"], [170e3, 48.5e6, 900, 3e4]),
        (["500,000+", "1,000,000+", "10+"], [5e5, 1e6, 10]),
        (["170k", "2.5m", "3m"], [170e3, 2.5e6, 3e6]),
        (["Rs. 1,200.50", "₹3"], [1200.5, 3]),
        (["5m", "12 m"], [5, 12]),
        (["300 K", "273.15 K"], [300, 273.15]),
        (["1 day", "3 days"], [1, 3]),
        (["2h 50m", "45m", "1d 2h", "1,5 hours", "2h50", "PT2H50M"], [10200, 2700, 93600, 5400, 10200, 10200]),
        (["2:50 PM", "12:05 am", "12:00:01 p.m.", "9am"], [53400, 300, 43201, 32400]),
        (["0 days 02:50:00", "1 day, 2:00:00", "-1 days +23:00:00", "1026:00"], [10200, 93600, -3600, 3693600]),
        (["1.200", "2.500"], [1.2, 2.5]),
        (["$1,200.50", "-$5", "(3.5)", "4-", "−2", "1,00,000"], [1200.5, -5, -3.5, -4, -2, 100000]),
        (["12%", "7,5 %"], [0.12, 0.075]),
        (["1,5e3", "2"], [1500, 2]),
        (["１２．５", "3"], [12.5, 3]),
        (["1,5 kg", "2 kg"], [1.5, 2]),
        (["0:01", "1:00:05"], [60, 3605]),
        ([Decimal("1.5"), Decimal(2)], [1.5, 2]),
        ([timedelta(seconds=3), timedelta(days=1)], [3, 86400]),
    ],
)
def test_numbers_as_people_write_them(cells, values, copies):
    assert_allclose(parsed(cells * copies).values["x"], values * copies)


@both_lengths
def test_marks_are_missing_and_words_are_unreadable(copies):
    cells = parsed(
        ["1", "?", "NA", "n/a", "#DIV/0!", " ", "inf", None, "1e999", "abc"] * copies, ColumnSpec("x", "number")
    )
    assert np.count_nonzero(~np.isnan(cells.values["x"])) == copies
    assert (cells.missing, cells.unreadable) == ({"x": 8 * copies}, {"x": copies})


@both_lengths
@pytest.mark.parametrize(
    "layout",
    [
        *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d.%m.%y", "%m/%d/%y", "%Y/%m/%d", "%Y年%m月%d日"),
        *("%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"),
        *("%Y-%m-%d 02:00:00+02:00", "%a %b %d %H:%M:%S %Y", "%a %b %d 02:00:00 +0200 %Y"),
    ],
)
def test_dates_as_people_write_them(layout, copies):
    days = [datetime(2024, 2, 1, tzinfo=UTC), datetime(1999, 12, 25, tzinfo=UTC)]
    cells = parsed([*(day.strftime(layout) for day in days), "?"] * copies)
    assert_array_equal(cells.values["x"], [*(day.timestamp() for day in days), np.nan] * copies)
    assert (cells.missing, cells.unreadable) == ({"x": copies}, {})


def test_a_week_a_month_or_a_quarter_is_its_first_day():
    months = parsed(["04/2024", "4-2024", "2024-04", "Apr 2024", "2024Q2", "Q2 2024", "2024-W14"]).values["x"]
    assert_array_equal(months, datetime(2024, 4, 1, tzinfo=UTC).timestamp())


def test_a_date_is_the_same_in_any_form():
    spec, first_of_february = ColumnSpec("x", "date", spelling="day-first"), datetime(2024, 2, 1, tzinfo=UTC)
    for cell in ("01/02/2024", "2024-02-01", "1 Feb 2024", date(2024, 2, 1), datetime(2024, 2, 1), 20240201, 45323.0):
        assert parsed([cell], spec).values["x"] == [first_of_february.timestamp()]


@both_lengths
def test_impossible_times_are_unreadable(copies):
    times = ["25:99", "10:60", "10:00:75", "13:00 PM"]
    moments = [f"2024-02-01 {time}" for time in ["10:00", "25:00", "10:00+05:99", *times]]
    assert parsed(moments * copies, ColumnSpec("x", "date", spelling="year-first")).unreadable == {"x": 6 * copies}
    assert parsed(["10:00", *times] * copies, ColumnSpec("x", "number")).unreadable == {"x": 4 * copies}


def test_a_zone_that_is_only_an_offset(monkeypatch):
    monkeypatch.setenv("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")  # as reading Parquet sets it
    moments = pl.from_arrow(pa.array([0, 10**12], pa.timestamp("us", "+05:30")))
    assert_array_equal(parsed(moments).values["x"], [0, 10**6])


def test_hours_past_a_day_in_a_workbook(tmp_path):
    hours = [12, 30.5, 24 * 60 + 1, 0]
    with xlsxwriter.Workbook(tmp_path / "times.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(2, 1, ["took", "born"])
        sheet.write_column(3, 1, [each / 24 for each in hours], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_column(3, 2, [3000, 3001, 3002, 3003], book.add_format({"num_format": "yyyy-mm-dd"}))
    table = read_table(tmp_path / "times.xlsx")
    assert_allclose(parsed(table["took"]).values["x"] / 3600, hours)
    assert table["born"][0] == date(1908, 3, 18)


@both_lengths
@pytest.mark.parametrize(
    ("trained", "given", "places"),
    [
        (["007", "7", "None", "NA"], ["7", "007", "NA", "None", "07", None], [1, 0, 3, 2, UNSEEN, MISSING]),
        (["7", "8"], [8.0, 7.0, float("nan"), 9.0], [1, 0, MISSING, UNSEEN]),
        ([7.0, 8.5], [" 7", "8,5", "NA"], [0, 1, MISSING]),
        (["007", "012"], [12, 7], [1, 0]),
        (["007", "12"], ["012", "7"], [UNSEEN, 0]),
        (["TRUE", "FALSE"], [False, True], [1, 0]),
        ([True, False], ["false", "1", "WAHR"], [1, 0, 0]),
        (["Köln", "New York"], ["Ko\u0308ln", "new\u00a0york"], [0, 1]),
        (["2024-01-02", "x"], [datetime(2024, 1, 2)], [0]),
        (["a", "b"], [None], [MISSING]),
    ],
)
def test_categories_match_across_spellings(trained, given, places, copies):
    vocabulary = Vocabulary(Categories.of(pl.Series(trained)).levels)
    assert vocabulary.lookup(Categories.of(pl.Series(given * copies))).tolist() == places * copies


def test_columns_are_matched_by_name():
    specs = [ColumnSpec("Age", "number"), ColumnSpec("note", "text"), ColumnSpec("id", "ignored")]
    cells = parse_cells(pl.DataFrame({"extra": [1], "note": [None], "AGE": [True]}), specs)
    assert (cells.values["Age"], cells.values["note"].to_list(), cells.missing) == ([1], [""], {"note": 1})
    with pytest.raises(NetletError, match="needs the column 'Age'"):
        parse_cells(pl.DataFrame({"note": ["a"]}), specs)


@pytest.mark.parametrize("kind", ["number", "date", "category", "text"])
def test_lists_in_cells_are_refused(kind):
    with pytest.raises(NetletError, match="'x' should hold one"):
        parsed([[1, 2]], ColumnSpec("x", kind, spelling="year-first" if kind == "date" else ""))
