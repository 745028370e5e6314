"""Decide what each column of a table holds. The decisions are stored with the model, and `cells` applies them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Literal, cast, get_args
from unicodedata import normalize

import numpy as np
import polars as pl

from netlet.columns.categories import canonical
from netlet.columns.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, is_date
from netlet.columns.distinct import even_sample
from netlet.columns.numbers import shared_unit, to_number, to_numbers, without_unit
from netlet.columns.roles import counts_days, named_as_identifier, number_role, text_role
from netlet.columns.spellings import WHOLE, Spellings
from netlet.data.marks import MISSING_MARKS
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import quoted
from netlet.terms import option

Kind = Literal["number", "category", "date", "text", "ignored"]

_SPELLED_TYPES = {
    "number:point": ".",
    "number:comma": ",",
    f"date:{DAY_FIRST}": DAY_FIRST,
    f"date:{MONTH_FIRST}": MONTH_FIRST,
}
TYPES = (*get_args(Kind), *_SPELLED_TYPES)
_READABLE_SHARE = 0.9  # of its filled cells, for a column to be numbers or dates


@dataclass(frozen=True)
class ColumnSpec:
    """How one column is read."""

    name: str
    kind: Kind
    reason: str = ""  # why it is ignored: constant, empty, row counter, identifier, requested or unsupported
    spelling: str = ""  # a number's decimal mark or WHOLE, or the order of a date's parts
    unit: str = ""  # written after each number
    note: str = ""  # an assumption that the user should hear of


def read_columns(frame: Table, types: Mapping[str, str] | None = None) -> list[ColumnSpec]:
    """A spec for each column. `types` maps names to one of TYPES, and overrides what the cells suggest."""
    forced = {find_column(name, frame.columns, option("types")): kind for name, kind in (types or {}).items()}
    spellings = Spellings(frame)
    specs = [_read(cells, forced.get(cells.name), spellings, True) for cells in frame.get_columns()]
    if all(spec.kind == "ignored" for spec in specs):
        return [_second_look(frame, spec, spellings) for spec in specs]
    return specs


def read_column(
    cells: pl.Series, kind: str | None = None, *, identifiers: bool = True, beside: Table | None = None
) -> ColumnSpec:
    """One column's spec, such as the target's. The table `beside` it settles spellings that it leaves open."""
    return _read(cells, kind, Spellings(cells.to_frame() if beside is None else beside), identifiers)


def find_column(name: str, columns: Collection[str], role: str) -> str:
    """The column that the user means by `name`."""
    if found := match_column(name, columns):
        return found
    folded = {_folded(column): column for column in columns}
    nearest = [folded[close] for close in get_close_matches(_folded(name), folded, cutoff=0.5)]
    hint = f"Did you mean {quoted(nearest)}?" if nearest else f"The columns are {quoted(columns)}."
    raise NetletError(f"{role}: there is no column {name!r}. {hint}")


def match_column(name: str, columns: Collection[str]) -> str | None:
    """`name` itself, or the only column that differs from it just in letter case and spacing."""
    if name in columns:
        return name
    wanted = _folded(name)
    matches = [column for column in columns if _folded(column) == wanted]
    return matches[0] if len(matches) == 1 else None


def holds_single_values(cells: pl.Series) -> bool:
    return not isinstance(cells.dtype, (pl.List, pl.Array, pl.Struct, pl.Binary, pl.Object))


def _folded(name: str) -> str:
    return "".join(normalize("NFKC", name).casefold().replace("_", " ").split())


def _read(cells: pl.Series, forced: str | None, spellings: Spellings, identifiers: bool) -> ColumnSpec:
    name = cells.name
    if not holds_single_values(cells):
        return ColumnSpec(name, "ignored", "unsupported")
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
        forced = forced or ("category" if 1 < cells.n_unique() < 0.95 * len(cells) else None)
    if forced:
        return _as_requested(cells, forced, spellings)
    sample = [text for text in map(canonical, even_sample(cells, 100)) if text]
    if len(set(sample)) < 2:
        values = {canonical(cell) for cell in cells.unique().head(1000)}
        if len(values) < 2:
            return ColumnSpec(name, "ignored", "constant" if any(values) else "empty")
        sample = [value for value in sorted(values) if value]
        if len(sample) == 1:  # all that it tells is whether the cell is filled
            return ColumnSpec(name, "category")
    if cells.dtype == pl.Boolean:
        return ColumnSpec(name, "category")
    if cells.dtype in (pl.Date, pl.Datetime):
        return ColumnSpec(name, "date", spelling=YEAR_FIRST)
    if cells.dtype != pl.String:
        return _as_numbers(ColumnSpec(name, "number", spelling="."), to_numbers(cells)[0], identifiers)
    return _read_written(cells, sample, spellings, identifiers)


def _read_written(cells: pl.Series, sample: list[str], spellings: Spellings, identifiers: bool) -> ColumnSpec:
    name = cells.name
    filled = [cell for cell in sample if cell.lower() not in MISSING_MARKS]
    if not filled:
        filled = [cell for cell in map(canonical, cells.unique().sort().head(200)) if cell.lower() not in MISSING_MARKS]
    few = filled[:20]
    if sum(to_number(cell, ".") is not None for cell in few) > len(few) / 2 or shared_unit(few):
        spec = _as_requested(cells, "number", spellings)
        values, unreadable = to_numbers(without_unit(cells, spec.unit), spec.spelling)
        if _are_numbers(values, unreadable) and not _are_codes(cells, filled):
            return _as_numbers(spec, values, identifiers)
    elif filled and sum(map(is_date, filled)) >= _READABLE_SHARE * len(filled):
        return _as_requested(cells, "date", spellings)
    present = cells.drop_nulls()
    role = text_role(name, filled or sample, present.n_unique(), len(present))
    if role == "identifier":
        return ColumnSpec(name, "ignored", role) if identifiers else ColumnSpec(name, "category")
    return ColumnSpec(name, cast(Kind, role))


def _are_numbers(values: np.ndarray, unreadable: int) -> bool:
    if not unreadable:
        return True
    # In a column of 0, 1, 2 and "3+", the odd cell is a level and no typing slip.
    present = values[~np.isnan(values)]
    return len(present) >= _READABLE_SHARE * (len(present) + unreadable) and len(np.unique(present[:100_000])) > 10


def _are_codes(cells: pl.Series, filled: list[str]) -> bool:
    """Digits with leading zeros, such as postcodes, name things rather than measure them."""
    return all(cell.isdigit() for cell in filled) and bool(cells.head(100_000).str.contains(r"^\s*0\d").any())


def _as_numbers(spec: ColumnSpec, values: np.ndarray, identifiers: bool) -> ColumnSpec:
    role = number_role(spec.name, values) if identifiers else ""
    if np.isnan(values).all():
        role = "empty"
    elif (values == values[0]).all():
        role = "constant"
    if role:
        return ColumnSpec(spec.name, "ignored", role)
    first = values[~np.isnan(values)][:10_000]
    if counts_days(spec.name, first):
        return ColumnSpec(spec.name, "date", spelling=YEAR_FIRST)
    large_and_whole = (first == np.round(first)).all() and np.median(np.abs(first)) >= 1000
    return replace(spec, spelling=WHOLE) if large_and_whole else spec


def _as_requested(cells: pl.Series, requested: str, spellings: Spellings) -> ColumnSpec:
    if requested not in TYPES:
        raise NetletError(f"The type of {cells.name!r} must be one of {', '.join(TYPES)}; got {requested!r}.")
    spec = ColumnSpec(cells.name, cast(Kind, requested.partition(":")[0]))
    if spec.kind == "number" and cells.dtype == pl.String:
        spec = replace(spec, unit=shared_unit([cell.strip() for cell in even_sample(cells, 20)]))
    if requested in _SPELLED_TYPES:
        return replace(spec, spelling=_SPELLED_TYPES[requested])
    if requested == "number":
        mark, note = spellings.first_decimal(without_unit(cells, spec.unit))
        return replace(spec, spelling=mark, note=note)
    if requested == "date":
        return replace(spec, spelling=spellings.date_order(cells, YEAR_FIRST))
    return replace(spec, reason="requested") if requested == "ignored" else spec


def _second_look(frame: Table, spec: ColumnSpec, spellings: Spellings) -> ColumnSpec:
    """With nothing else to learn from, 1, 2, 3... is the x of a curve, and distinct names are short texts."""
    kind = {"row counter": "number", "identifier": "text"}.get(spec.reason)
    if kind is None or named_as_identifier(spec.name):
        return spec
    return _as_requested(frame[spec.name], kind, spellings)
