"""Seeded properties: values survive any spelling, rows do not affect each other, and no cell crashes a parser."""

import json
import random
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from netlet.columns.cells import parse_cells, parse_column
from netlet.columns.specs import TYPES, ColumnSpec, read_column, read_columns
from netlet.errors import NetletError

MARKS = [(".", ""), (".", ","), (".", " "), (".", "'"), (",", ""), (",", "."), (",", "\u00a0")]
FORMS = {"{}": 1, " {} ": 1, "${}": 1, "{} €": 1, "USD {}": 1, "{} kg": 1, "{}%": 0.01, "{} %": 0.01, "{}+": 1}
FORMS |= {"{}k": 1e3, "${}M": 1e6, "£{} bn": 1e9, '="{}"': 1}
NEGATIVES = ["-{}", "({})", "−{}"]
DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%y", "%m/%d/%y", "%d %b %Y", "%B %d, %Y"]
TIMES = {"": 86400, " %H:%M": 60, " %H:%M:%S": 1, "T%H:%M:%SZ": 1, " %I:%M:%S %p": 1, " %H:%M:%S+00:00": 1}
DURATIONS = [
    lambda span: str(timedelta(seconds=span)),
    lambda span: f"{span // 86400} days {span // 3600 % 24:02}:{span // 60 % 60:02}:{span % 60:02}",
    lambda span: f"{span // 3600}:{span // 60 % 60:02}:{span % 60:02}",
    lambda span: f"{span // 3600}h {span // 60 % 60}m {span % 60}s",
    lambda span: f"{span // 60} minutes and {span % 60} seconds",
    lambda span: f"P{span // 86400}DT{span % 86400}S",
    lambda span: timedelta(seconds=span),
]
PIECES = [
    *"0123456789" * 3,
    *".,.,.,:/-+ ()%$€¥<>='\"kMmhdTZeE°万²٣１\u00a0\n\0{",
    *("000", "999", "12", "31", "2024", "1e308", "9" * 30, "1,234", "1.234", "01/02/", "-200", " days ", " PM", "Jan"),
    *("kg", " min", "ND", "NA", "inf", "true", "USD", "Q1", "P", "+05:30", " 10:30", "million"),
]
TYPED = [
    [1.5, None, float("inf"), float("nan"), -1e308, 1e308, 5e-324],
    [2**63 - 1, -(2**63), 0, None, 20240131],
    [True, False, None],
    [Decimal("1.5"), Decimal(-200)],
    [date(1, 1, 1), date(9999, 12, 31), None],
    [datetime(2024, 1, 2, tzinfo=UTC), datetime(1900, 1, 2, 3, tzinfo=UTC)],
    [time(1, 2), time(23, 59, 59), None],
    [timedelta(days=-3), timedelta(seconds=1.5), None],
    [None],
    [b"a", b"b"],
]


def written_numbers(draw, rows):
    (decimal, group), (form, factor) = draw.choice(MARKS), draw.choice(list(FORMS.items()))
    negative, marks = draw.choice(NEGATIVES), str.maketrans({".": decimal, ",": group})
    places = [draw.choice([1, 2])] * 5 + [draw.randrange(5) for _ in range(rows - 5)]  # some cells show the mark
    values = [round(draw.uniform(-1, 3) * 10 ** draw.randrange(1, 7), each) for each in places]
    texts = [f"{abs(value):,.{each}f}".translate(marks) for value, each in zip(values, places, strict=True)]
    cells = [
        form.format(negative.format(text) if value < 0 else text) for value, text in zip(values, texts, strict=True)
    ]
    return cells, np.array(values) * factor


def written_dates(draw, rows):
    day, (clock, step) = draw.choice(DAYS), draw.choice(list(TIMES.items()))
    values = [20 * 86400] + [draw.randrange(2 * 10**9) // step * step for _ in range(rows - 1)]
    return [datetime.fromtimestamp(value, UTC).strftime(day + clock) for value in values], values


def written_durations(draw, rows):
    values = [draw.randrange(10 ** draw.randrange(2, 8)) for _ in range(rows)]
    return list(map(draw.choice(DURATIONS), values)), values


WRITERS = [written_numbers, written_dates, written_durations]


def noise(draw, rows):
    return ["".join(draw.choices(PIECES, k=draw.randrange(7))) for _ in range(rows)]


def damaged(draw, cells):
    def damage(cell):
        place = draw.randrange(len(cell) + 1)
        return cell[:place] + draw.choice(PIECES) + cell[place + draw.randrange(2) :]

    share = draw.choice([0.02, 0.3, 1])
    return [damage(str(cell)) if draw.random() < share else str(cell) for cell in cells]


@pytest.mark.parametrize("write", WRITERS)
def test_values_read_back_from_any_spelling(write):
    for seed in range(120):
        draw = random.Random(seed)
        cells, values = write(draw, draw.choice([12, 12, 90, 90, 1300]))
        column = pl.Series("x", cells)
        assert_allclose(parse_column(column, read_column(column)), values, rtol=1e-12, err_msg=str(cells[:6]))


@pytest.mark.parametrize("write", WRITERS)
def test_rows_read_the_same_together_and_alone(write):
    compared = 0
    for seed in range(40):
        draw = random.Random(seed)
        trained = write(draw, 20)[0]
        spec = read_column(pl.Series("x", trained))
        cells = [*map(str, trained[:8]), *damaged(draw, trained[:8]), *map(str, write(draw, 8)[0]), *noise(draw, 4)]
        with suppress(NetletError):  # a refusal is no answer, and so no other answer
            together = parse_column(pl.Series("x", cells * draw.choice([1, 50])), spec)
            for cell, value in zip(cells, together, strict=False):
                with suppress(NetletError):
                    assert_allclose(parse_column(pl.Series("x", [cell]), spec), value, rtol=1e-14, err_msg=cell)
                    compared += 1
    assert compared > 400


@pytest.mark.parametrize(
    ("usual", "odd"),
    [("$15", "$152$"), ("25/01/2023", "25/ 1/2023"), ("2020-12-10 22:32", "2020-12-10 22:3"), ("1,5", "1.5")],
)
def test_the_quick_pass_takes_no_more_than_the_careful_one(usual, odd):
    spec = read_column(pl.Series("x", [usual]), "date" if len(usual) > 9 else "number")
    short, long = (parse_column(pl.Series("x", [usual, None] * copies + [odd]), spec)[-1] for copies in (1, 2000))
    assert_allclose(short, long)


def any_column(draw, rows):
    match draw.randrange(4):
        case 0:
            return pl.Series("x", draw.choices(draw.choice(TYPED), k=rows))
        case 1:
            return pl.Series("x", draw.choices([*noise(draw, draw.choice([2, 40])), None], k=rows), pl.String)
    cells = damaged(draw, draw.choice(WRITERS)(draw, max(rows, 5))[0])[:rows]
    return pl.Series("x", cells, draw.choice([pl.String, pl.String, pl.Categorical]))


def fuzz(seed):
    draw = random.Random(seed)
    trained, later = (any_column(draw, draw.choice([1, 2, 9, 30, 100])).to_frame() for _ in range(2))
    with suppress(NetletError):
        (spec,) = read_columns(trained, draw.choice([None, {"x": draw.choice(TYPES)}]))
        assert ColumnSpec(**json.loads(json.dumps(asdict(spec), allow_nan=False))) == spec
        for frame in (trained, later, later.clear()):
            cells = parse_cells(frame, [spec])
            if spec.kind in ("number", "date"):
                values = cells.values["x"]
                assert values.shape == (frame.height,) and not np.isinf(values).any()
                assert np.isnan(values).sum() == cells.missing.get("x", 0) + cells.unreadable.get("x", 0)
    with suppress(NetletError):
        read_column(trained["x"], identifiers=False)


@pytest.mark.filterwarnings("error")
def test_any_cells_give_values_or_a_clear_error():
    for seed in range(400):
        fuzz(seed)
