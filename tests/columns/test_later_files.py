"""What a model makes of cells that are written otherwise than in training."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from netlet.columns.cells import parse_cells
from netlet.columns.specs import ColumnSpec, read_columns
from netlet.errors import NetletError

both_lengths = pytest.mark.parametrize("copies", [1, 700])
POINT, COMMA = (ColumnSpec("x", "number", spelling=mark) for mark in ".,")
DAY_FIRST = ColumnSpec("x", "date", spelling="day-first")
FIRST_OF_FEBRUARY = datetime(2024, 2, 1, tzinfo=UTC).timestamp()


def trained_on(cells, **options):
    return read_columns(pl.DataFrame({"x": cells}), **options)[0]


def given(cells, *specs, **others):
    return parse_cells(pl.DataFrame({"x": cells, **others}), specs)


def messages(cells):
    return " ".join(finding.message for finding in cells.findings)


@both_lengths
def test_a_whole_number_proves_nothing(copies):
    miles = ["1.609", "3.218", "4.827", "8.047", "9.656", "20"] * copies
    for spec in (trained_on(["50.8", "16.3"]), trained_on(miles, types={"x": "number:point"})):
        cells = given(miles, spec)
        assert cells.values["x"].tolist() == list(map(float, miles))
        assert not cells.findings


def test_a_cell_that_fits_one_mark_is_read_by_it():
    assert given(["1,5", "1.234,5", "2"], POINT).values["x"].tolist() == [1.5, 1234.5, 2]
    assert [given(["1,234"], spec).values["x"][0] for spec in (POINT, COMMA)] == [1234, 1.234]
    assert given([1.234], COMMA).values["x"] == [1.234]


@both_lengths
def test_a_file_with_the_other_mark_is_refused_if_a_cell_depends_on_it(copies):
    with pytest.raises(NetletError, match=r"decimal comma.*'1,609' is in doubt"):
        given(["2,5", "3,25"] * copies + ["1,609"], POINT)
    with pytest.raises(NetletError, match=r"'x'.*decimal comma"):
        given(["1,609"] * 2 * copies, POINT, ColumnSpec("y", "number", spelling="."), y=["2,5", "3,25"] * copies)


@both_lengths
def test_one_stray_cell_changes_no_other_but_is_named(copies):
    cells = given(["1.25", "1,609"] * copies + ["2,5"], POINT)
    assert cells.values["x"][1] == 1609
    assert "'1,609' is in doubt because of '2,5'" in messages(cells)
    assert "1,609" not in cells.findings[0].text


def test_other_columns_change_no_cell():
    cells = given(["1.234"], POINT, y=["2,5"])
    assert cells.values["x"] == [1.234]
    assert "decimal comma" in messages(cells)
    assert not given(["1.234"], POINT, ColumnSpec("y", "number", spelling=","), y=["2,5"]).findings


@both_lengths
def test_a_point_among_large_whole_numbers_is_read_by_their_size(copies):
    prices, counts = trained_on([245000, 310500]), trained_on([1200, 3100])
    cells = given(["245.000", "245,000", "245000"] * copies, prices)
    assert_array_equal(cells.values["x"], 245000)
    assert "thousands mark" in messages(cells)
    assert given(["950.125", "1200.5"] * copies, counts).values["x"][0] == 950.125


def test_a_stored_date_order_is_never_overruled():
    few = given(["01/02/2024", "12/25/2024"], DAY_FIRST)
    assert few.values["x"][0] == FIRST_OF_FEBRUARY
    assert "the month first" in messages(few)
    with pytest.raises(NetletError, match=r"month first.*'02/01/2024' is in doubt"):
        given([f"02/{day:02}/2024" for day in range(1, 29)], DAY_FIRST)


def test_a_model_without_a_date_order_needs_proof_of_one():
    spec = trained_on(["2024-01-01", "2024-05-06"])
    cells = given(["02/01/2024", "02/25/2024"], spec)
    assert cells.values["x"][0] == FIRST_OF_FEBRUARY
    assert "the month first" in messages(cells)
    with pytest.raises(NetletError, match="day or the month first"):
        given(["02/01/2024"], spec)


@both_lengths
@pytest.mark.parametrize(
    ("trained", "cell", "named"),
    [
        (["10%", "45%"], "10", "percentages.*plain numbers"),
        (["10%", "45%"], 10, "percentages.*plain numbers"),
        (["10%", "45%"], 10.5, "percentages.*plain numbers"),
        (["10", "45"], "10%", "plain numbers.*percentages"),
        (["$10", "$45"], "¥10", r"\$.*¥"),
        (["¥10", "¥45"], "10 USD", "¥.*USD"),
        (["$10", "$45"], "10%", r"\$.*percentages"),
        (["10 kg", "45 kg"], "10 lb", "kg.*lb"),
        (["10 g", "45 g"], "10kg", "in g.*in kg"),
        (["10", "45"], "10 kg", "plain numbers.*kg"),
        (["10", "45"], "1:30", "plain numbers.*times"),
        (["10", "45"], timedelta(minutes=10), "plain numbers.*times"),
        (["1:30", "2:45"], "90", "times.*plain numbers"),
    ],
)
def test_a_changed_unit_is_named_and_not_used(trained, cell, named, copies):
    spec = trained_on(trained)
    with pytest.raises(NetletError, match=named):
        given([cell] * copies, spec)
    if isinstance(cell, str):
        cells = given([cell, *trained] * copies, spec)
        assert np.isnan(cells.values["x"][0])
        assert (cells.unreadable, [finding.kind for finding in cells.findings]) == ({"x": copies}, ["unit"])


@both_lengths
@pytest.mark.parametrize(
    ("trained", "cell", "value", "named"),
    [
        (["10%", "45%"], 0.1, 0.1, False),
        (["10%", "45%"], "0", 0, False),
        (["10%", "45%"], "0.1", 0.1, True),
        ([0.1, 0.45], "10%", 0.1, True),
        (["10", "45"], "$10", 10, True),
        (["$10", "$45"], "10", 10, False),
        (["$10", "$45"], "10 USD", 10, False),
        (["10 kg", "45 kg"], "10", 10, False),
        (["10 min", "45 min"], "1h 30m", 90, False),
    ],
)
def test_the_same_amount_in_another_form_is_read(trained, cell, value, named, copies):
    cells = given([cell] * copies, trained_on(trained))
    assert_allclose(cells.values["x"], value)
    assert bool(cells.findings) == named


def test_specs_of_the_first_model_format_read_as_they_did():
    cells = given(["10%", "$10", "1:30", "10"], POINT)
    assert (cells.values["x"].tolist(), cells.findings) == ([0.1, 10, 5400, 10], [])
    assert given(["170k", "170"], ColumnSpec("x", "number", spelling=".", unit="k")).values["x"].tolist() == [170, 170]
    assert given(["245.000"], ColumnSpec("x", "number", spelling="whole")).values["x"] == [245000]
