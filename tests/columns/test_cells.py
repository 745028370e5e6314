from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from netlet.columns.categories import MISSING, UNSEEN, Categories, Vocabulary
from netlet.columns.cells import parse_cells
from netlet.columns.specs import ColumnSpec, read_columns
from netlet.errors import NetletError

# Short columns are parsed in Python and long ones in Polars, so each case runs at both lengths.
both_lengths = pytest.mark.parametrize("copies", [1, 700])


def parsed(cells, reading=None, **others):
    frame = pl.DataFrame({"x": cells, **others})
    return parse_cells(frame, [reading or read_columns(frame)[0]])


@both_lengths
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12", "1,000"], [1234.5, 12, 1000]),
        (["1.234,5", "12", "1.000", "0,5"], [1234.5, 12, 1000, 0.5]),
        (["1\u00a0234,5", "1'000", " 2 "], [1234.5, 1000, 2]),
        (["950", "1.200", "2.500", "13.000", "4.100", "5.050"], [950, 1200, 2500, 13000, 4100, 5050]),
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


def test_the_stored_decimal_mark_decides_only_what_the_file_leaves_open():
    point, comma = ColumnSpec("x", "number", spelling="."), ColumnSpec("x", "number", spelling=",")
    assert parsed(["1,234"], comma).values["x"] == [1.234]
    assert parsed(["1,234"], point).values["x"] == [1234]
    assert parsed(["1,5"], point).values["x"] == [1.5]
    assert parsed(["1.234"], point, y=["2,5"]).values["x"] == [1234]
    assert parsed(["1.234"], comma, y=["2.5"]).values["x"] == [1.234]
    prices = read_columns(pl.DataFrame({"x": [245000, 310500]}))[0]
    assert [parsed([cell], prices).values["x"][0] for cell in ("245.000", "245,000", "245000.5")] == [
        245000,
        245000,
        245000.5,
    ]
    assert parsed([1.234], comma).values["x"] == [1.234]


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


def test_a_month_or_a_quarter_is_its_first_day():
    months = parsed(["04/2024", "4-2024", "2024-04", "Apr 2024", "2024Q2", "Q2 2024"]).values["x"]
    assert_array_equal(months, datetime(2024, 4, 1, tzinfo=UTC).timestamp())


def test_a_stored_date_order_is_not_guessed_again_from_a_few_rows():
    stored, first_of_february = (
        ColumnSpec("x", "date", spelling="day-first"),
        datetime(2024, 2, 1, tzinfo=UTC).timestamp(),
    )
    for cell in ("01/02/2024", "2024-02-01", "1 Feb 2024", date(2024, 2, 1), datetime(2024, 2, 1), 20240201, 45323.0):
        assert parsed([cell], stored).values["x"] == [first_of_february]
    few = parsed(["01/02/2024", "12/25/2024"], stored)
    assert (few.values["x"][0], few.unreadable) == (first_of_february, {"x": 1})
    assert parsed([f"02/{day:02}/2024" for day in range(1, 29)], stored).values["x"][0] == first_of_february
    with pytest.raises(NetletError, match="day or the month first"):
        parsed(["01/02/2024"], ColumnSpec("x", "date", spelling="year-first"))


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
    readings = [ColumnSpec("Age", "number"), ColumnSpec("note", "text"), ColumnSpec("id", "ignored")]
    cells = parse_cells(pl.DataFrame({"extra": [1], "note": [None], "AGE": [True]}), readings)
    assert (cells.values["Age"], cells.values["note"].to_list(), cells.missing) == ([1], [""], {"note": 1})
    with pytest.raises(NetletError, match="needs the column 'Age'"):
        parse_cells(pl.DataFrame({"note": ["a"]}), readings)


@pytest.mark.parametrize("kind", ["number", "date", "category", "text"])
def test_lists_in_cells_are_refused(kind):
    with pytest.raises(NetletError, match="'x' should hold one"):
        parsed([[1, 2]], ColumnSpec("x", kind, spelling="year-first" if kind == "date" else ""))
