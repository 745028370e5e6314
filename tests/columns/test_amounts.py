"""Columns of amounts in which some cells are something else."""

import json
from dataclasses import asdict

import numpy as np
import polars as pl
import pytest

from netlet.columns.cells import parse_cells
from netlet.columns.remarks import unused_amounts
from netlet.columns.specs import ColumnSpec, read_column, read_columns
from netlet.errors import NetletError

DRAW = np.random.default_rng(0)
AMOUNTS = (DRAW.choice(9000, 100, replace=False) + 10).tolist()
LEVELS = DRAW.uniform(1, 12, 200).round(1).tolist()


def read(cells, kind=None, target=False):
    column = pl.Series("x", cells)
    spec = read_column(column, kind, identifiers=not target)
    assert ColumnSpec(**json.loads(json.dumps(asdict(spec)))) == spec
    return spec, parse_cells(column.to_frame(), [spec])


@pytest.mark.parametrize("target", [False, True])
@pytest.mark.parametrize("others", [["ND"], ["n.d."], ["<=5"], ["< 0.01", ">10,000"], ["Withheld", "*"]])
@pytest.mark.parametrize(("form", "rows"), [("{}", 30), ("£{:,}.00", 300)])
def test_amounts_among_many_placeholders_are_numbers(form, rows, others, target):
    spec, cells = read([*others * rows, *map(form.format, AMOUNTS)], target=target)
    assert spec.kind == "number"
    assert cells.values["x"][-100:].tolist() == AMOUNTS
    assert (cells.missing, cells.unreadable) == ({"x": len(others) * rows}, {})
    assert f"{len(others) * rows} cells in 'x'" in cells.findings[0].text


def test_a_word_in_one_row_is_not_saved():
    spec, cells = read([*map(str, AMOUNTS), "ask Ann"])
    assert "Ann" not in json.dumps(asdict(spec))
    assert (cells.unreadable, cells.bad_cells) == ({"x": 1}, {"x": "ask Ann"})


@pytest.mark.parametrize("form", ["${0}-${0}9", "about {}", "{} kg 5 g", "{}.5 EUR/m2", "{0} - {0}9"])
def test_amounts_that_cannot_be_read_are_named(form):
    odd = [*map(form.format, AMOUNTS)]
    for column, kind in ((odd, "ignored"), ([*odd[:30], *(f"{each}.5" for each in AMOUNTS)], "number")):
        spec, cells = read(column)
        (finding,) = cells.findings or [unused_amounts(spec, pl.Series(column))]
        assert spec.kind == kind
        assert any(repr(cell) in finding.private for cell in odd)
        assert not any(cell in finding.text + spec.note for cell in odd)
        with pytest.raises(NetletError, match=r"looks like amounts.*such as '.*\d"):
            read(column, target=True)
    assert read(odd, "category", target=True)[0].kind == "category"


def test_mixed_units_are_not_taken_for_one():
    spec, cells = read([f"{amount} {'kg' if row % 4 else 'lb'}" for row, amount in enumerate(AMOUNTS)])
    assert (spec.kind, spec.unit, cells.unreadable) == ("number", "kg", {"x": 25})
    assert "lb" in cells.findings[0].message


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32, pl.String])
@pytest.mark.parametrize(
    ("codes", "values"),
    [
        ([-200], LEVELS),
        ([-200], AMOUNTS),
        ([-9999], [level - 6 for level in LEVELS]),
        ([-999.9], LEVELS),
        ([-99, -98], LEVELS),
        ([999], LEVELS),
        ([-9, 99], [1, 2, 3, 4, 5] * 20),
    ],
)
def test_a_code_for_missing_is_missing(codes, values, dtype):
    column = pl.Series([*codes * 10, *values], dtype=pl.Float64).cast(dtype)
    for kind in (None, "number"):
        _, cells = read(column, kind, target=True)
        assert cells.missing == {"x": 10 * len(codes)}
        assert str(codes[0]) in cells.findings[0].text
        assert "types={'x': 'number:keep-codes'}" in cells.findings[0].text
    _, kept = read(column, "number:keep-codes")
    assert not kept.missing and not kept.findings


@pytest.mark.parametrize(
    "values",
    [
        [0] * 500 + [amount + 100_000 for amount in AMOUNTS],  # mostly zero
        [99999] * 10 + [0] * 500 + [4 * amount for amount in AMOUNTS],  # top-coded
        [500] * 30 + LEVELS,  # capped
        [999] * 900 + LEVELS,  # the usual value
        [-100] * 30 + AMOUNTS,  # all lost
        [-200] * 5 + [amount - 150 for amount in AMOUNTS] + [-20, -130],
        [-200, -100, 0, 100, 200, 300] * 9,
        [-1] * 30 + LEVELS,
        [-9999, *LEVELS],
        [0, 1, 99] * 20,
    ],
)
def test_real_values_are_not_taken_for_codes(values):
    assert not read(pl.Series(values, dtype=pl.Float64))[1].missing


def test_a_code_is_decided_by_training_alone():
    with_code, without = (read_columns(pl.DataFrame({"x": LEVELS + more})) for more in ([-200.0] * 5, []))
    assert np.isnan(parse_cells(pl.DataFrame({"x": ["-200"]}), with_code).values["x"]).all()
    assert not parse_cells(pl.DataFrame({"x": LEVELS + [-200.0] * 5}), without).missing
