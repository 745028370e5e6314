"""Findings about the cells of a number column that were not simply read."""

from collections.abc import Iterable

import polars as pl

from netlet.columns.distinct import UNREADABLE, Remarks, even_sample
from netlet.columns.notation import ASSUMED_THOUSANDS, ASSUMED_UNIT, OTHER_UNIT, PLACEHOLDER
from netlet.columns.numbers import unit_of
from netlet.columns.specs import KEEP_CODES, ColumnSpec
from netlet.columns.units import described
from netlet.errors import NetletError
from netlet.findings import Finding, capped, counted
from netlet.terms import option

_TOLD = {
    OTHER_UNIT: ("unit", "could not be used, since the model reads {unit} there"),
    ASSUMED_UNIT: (
        "unit",
        "had to be taken at face value, with 10% as 0.1 and $10 as 10, since the model reads {unit} there",
    ),
    ASSUMED_THOUSANDS: (
        "spelling",
        "had a point read as a thousands mark, since training saw only large whole numbers",
    ),
    PLACEHOLDER: ("placeholder", "held a word or a bound in place of a number, and counted as missing"),
    UNREADABLE: ("amounts", "could not be read as numbers, which is over a tenth"),
}


def assumptions(specs: Iterable[ColumnSpec]) -> list[Finding]:
    return capped(Finding("reading", [spec.name], spec.note) for spec in specs if spec.note)


def remark_findings(spec: ColumnSpec, remarks: Remarks, readable: int) -> list[Finding]:
    """What to tell of a column with `readable` values. If a change of unit leaves it none, that is an error."""
    findings = []
    for remark, (kind, told) in _TOLD.items():
        cells = remarks.get(remark)
        if not cells or (remark == UNREADABLE and cells.total() <= readable / 9):
            continue
        first = next(iter(cells))
        example = f"They are {described(unit_of(first) or '')}, such as" if kind == "unit" else "One is"
        text = f"{counted(cells.total(), 'cell')} in {spec.name!r} {told.format(unit=described(spec.unit))}."
        findings.append(Finding(kind, [spec.name], text, f"{example} {first[:60]!r}."))
        if remark == OTHER_UNIT and not readable:
            raise NetletError(f"{findings[-1].message} Write them as in training.")
    return findings


def code_finding(spec: ColumnSpec, rows: int) -> Finding:
    codes = " or ".join(f"{code:.15g}" for code in spec.missing_codes)
    kind = "number:comma" if spec.spelling == "," else "number"
    return Finding(
        "missing_code",
        [spec.name],
        f"{counted(rows, 'cell')} in {spec.name!r} held {codes}, which lies apart from the other numbers and was taken "
        f"as a code for missing. If it is a real value, train with {option('types', {spec.name: kind + KEEP_CODES})}.",
    )


def unused_amounts(spec: ColumnSpec, cells: pl.Series) -> Finding:
    """Name a column that is ignored because most of its amounts cannot be read, with one of them."""
    sample = even_sample(cells, 40) if cells.dtype == pl.String else []
    bad = [
        cell
        for cell in sample
        if spec.notation.read(cell.strip())[1] in (UNREADABLE, OTHER_UNIT) and any(map(str.isdigit, cell))
    ]
    text = (
        f"{spec.name!r} looks like amounts, but is not used, since most cells cannot be read as numbers of one unit. "
        f"Write them as plain numbers, or train with {option('types', {spec.name: 'category'})}."
    )
    return Finding("amounts", [spec.name], text, f"One is {bad[0][:60]!r}." if bad else "")
