import json
from dataclasses import asdict
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from netlet.columns.specs import ColumnSpec, find_column, read_columns
from netlet.errors import NetletError

ROWS = 300
DRAW = np.random.default_rng(0)
WORDS = ["good", "bad", "parcel", "came", "late", "very", "would", "buy", "again", "never"]
PRICES = DRAW.choice(900_000, ROWS, replace=False) + 1000


def repeated(*cells):
    return [cells[row % len(cells)] for row in range(ROWS)]


def spec_of(name, cells, **options):
    return read_columns(pl.DataFrame({name: cells, "other": repeated(1.5, 2.5)}), **options)[0]


COLUMNS = [
    ("x", [*map(str, PRICES[:-6]), "?", "NA", "n/a", "#DIV/0!", " ", "inf"], "number"),
    ("x", [*map(str, PRICES[:-1]), "about 12"], "number"),
    ("x", [f"{price} kg" for price in PRICES], "number"),
    ("x", repeated("5 kg", "300 g", "2 kg"), "category"),
    ("price", np.sort(PRICES), "number"),
    ("amount_paid", PRICES, "number"),
    ("row_sum", PRICES, "number"),
    ("humid", PRICES, "number"),
    ("x", np.linspace(0, 1, ROWS), "number"),
    ("year", range(1700, 1700 + ROWS), "number"),
    ("x", [None] * (ROWS - 2) + ["1", "2"], "number"),
    ("x", repeated("007", "7", "12"), "category"),
    ("x", repeated("None", "NA"), "category"),
    ("x", repeated("0", "1", "2")[:-5] + ["3+"] * 5, "category"),
    ("x", repeated("0", "1", "2", "many"), "category"),
    ("x", repeated(*map(str, range(1, 17)), "A", "B", "C", "D"), "category"),
    ("x", repeated("$0-$10", "$10-$20", "$20+"), "category"),
    ("x", repeated(*(f"{row}{seat}" for row in range(1, 21) for seat in "ABCDEK")), "category"),
    ("x", [f"555-{price % 10000:04}" for price in PRICES], "identifier"),
    ("x", [f"{price} Long Street" for price in PRICES], "identifier"),
    ("x", [f"${price}-${price + 10}" for price in PRICES], "unreadable"),
    ("x", [f"{price} ml red wine" for price in PRICES], "text"),
    ("x", [f"{price}" if row % 2 else f"<{price}" for row, price in enumerate(PRICES)], "number"),
    ("x", repeated("1.2.10", "1.3.11"), "category"),
    ("x", repeated("yes", None), "category"),
    ("x", repeated(True, False), "category"),
    ("x", repeated("Bank transfer by standing order", "Credit card kept on file"), "category"),
    ("x", repeated(*(f"Anna Smith{n}" for n in range(100))), "category"),
    ("shop_id", repeated(*(f"S{n}" for n in range(30))), "category"),
    ("x", [" ".join(DRAW.choice(WORDS, 4)) for _ in range(ROWS)], "text"),
    ("x", ["".join(DRAW.choice(list("质量很好不太满意物流快"), 9)) for _ in range(ROWS)], "text"),
    ("x", [date(2024, 1, 1) + timedelta(n) for n in range(ROWS)], "date"),
    ("x", [f"{date(2024, 1, 1) + timedelta(n):%d %b %Y}" for n in range(ROWS)], "date"),
    ("OrderDate", repeated(45000, 45100), "date"),
    ("date", repeated("20240131", "20240201"), "date"),
    ("salary", repeated(45000, 45100), "number"),
    ("x", ["a"] * ROWS, "constant"),
    ("x", repeated("1", "1.00"), "constant"),
    ("x", repeated(None, " "), "empty"),
    ("x", ["NA"] * ROWS, "constant"),
    ("x", [float("nan")] * ROWS, "empty"),
    ("instant", range(1, ROWS + 1), "row counter"),
    ("instant", [f"{n}.0" for n in DRAW.permutation(ROWS)], "row counter"),
    ("PassengerId", PRICES, "identifier"),
    ("userid", PRICES, "identifier"),
    ("x", [f"{price}-AB{price % 7}" for price in PRICES], "identifier"),
    ("name", [f"Smith{n}, Mrs. Anna Maria" for n in range(ROWS)], "identifier"),
    ("x", [[1, 2]] * ROWS, "vector"),
    ("x", [["a", "b"]] * ROWS, "unsupported"),
]


@pytest.mark.parametrize(("name", "cells", "expected"), COLUMNS)
def test_what_a_column_holds(name, cells, expected):
    found = spec_of(name, cells)
    assert (found.reason or found.kind) == expected
    assert ColumnSpec(**json.loads(json.dumps(asdict(found)))) == found


def test_a_counter_is_kept_when_it_is_all_there_is():
    assert read_columns(pl.DataFrame({"x": range(100)}))[0].kind == "number"
    assert read_columns(pl.DataFrame({"id": range(100)}))[0].kind == "ignored"


def test_a_requested_type_wins():
    assert spec_of("Id", range(ROWS), types={"id": "number"}).kind == "number"
    assert spec_of("x", PRICES, types={"x": "category"}).kind == "category"
    assert spec_of("x", repeated("1,234", "2,345"), types={"x": "number:comma"}).spelling == ","
    with pytest.raises(NetletError, match="must be one of number, category"):
        spec_of("x", PRICES, types={"x": "float"})


def test_an_assumed_thousands_mark_is_noted():
    assert "types={'x': 'number:comma'}" in spec_of("x", repeated("1,234", "2,345")).note
    assert not spec_of("x", repeated("1,234", "2,345.5")).note


def test_dates_that_fit_either_order_are_refused_unless_something_settles_it():
    unclear = repeated("01/02/2024", "03/04/2024")
    with pytest.raises(NetletError, match=r"0./0./2024 could have the day or the month first.*'x': 'date:day-first'"):
        spec_of("x", unclear)
    assert spec_of("x", unclear, types={"x": "date:month-first"}).spelling == "month-first"
    assert spec_of("x", [*unclear[1:], "13/04/2024"]).spelling == "day-first"
    beside = pl.DataFrame({"x": unclear, "y": repeated("01/25/2024", "01/02/2024")})
    assert read_columns(beside)[0].spelling == "month-first"
    with pytest.raises(NetletError, match="mixes dates"):
        spec_of("x", repeated("13/01/2024", "01/13/2024"))


def test_names_match_in_any_case_and_unknown_ones_get_the_nearest():
    columns = ["Sale Price (€)", "价格", "a", "A"]
    assert find_column("sale price (€)", columns, "target") == "Sale Price (€)"
    assert find_column("A", columns, "target") == "A"
    with pytest.raises(NetletError, match=r"no column 'saleprise'. Did you mean 'Sale Price"):
        find_column("saleprise", columns, "target")
