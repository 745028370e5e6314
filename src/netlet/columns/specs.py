"""Decide what each column of a table holds. The decisions are stored with the model, and `cells` applies them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Literal, cast, get_args
from unicodedata import normalize

import numpy as np
import polars as pl

from netlet.columns.amounts import Amounts, learn_amounts, look_like_amounts
from netlet.columns.categories import canonical
from netlet.columns.dates import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, is_date
from netlet.columns.distinct import even_sample, without_zone
from netlet.columns.notation import Notation
from netlet.columns.numbers import decimal_evidence, is_bound, unit_of
from netlet.columns.roles import counts_days, named_as_identifier, number_role, text_role
from netlet.columns.spellings import Spellings
from netlet.columns.vectors import vector_length
from netlet.data.marks import MISSING_MARKS
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import counted, quoted
from netlet.terms import option

Kind = Literal["number", "category", "date", "text", "vector", "ignored"]
Types = Mapping[str, str]  # from names of columns to one of TYPES

_SPELLED_TYPES = {
    "number:point": ".",
    "number:comma": ",",
    f"date:{DAY_FIRST}": DAY_FIRST,
    f"date:{MONTH_FIRST}": MONTH_FIRST,
}
KEEP_CODES = ":keep-codes"  # after a type of number, so that -9999 is a value like any other
TYPES = (*get_args(Kind), *_SPELLED_TYPES, *(kind + KEEP_CODES for kind in ("number", "number:point", "number:comma")))
_READABLE_SHARE = 0.9  # of its filled cells, for a column to be numbers or dates


@dataclass(frozen=True)
class ColumnSpec:
    """How one column is read."""

    name: str
    kind: Kind
    reason: str = ""  # why it is ignored: constant, empty, row counter, identifier, requested, unreadable, unsupported
    spelling: str = ""  # a number's decimal mark or WHOLE, or the order of a date's parts
    unit: str = ""  # of its numbers: %, a currency, TIME, or a word such as kg
    note: str = ""  # an assumption that the user should hear of
    scale: float = 0  # a round number above all of its numbers, or 0 if not known
    placeholders: tuple[str, ...] = ()  # texts such as ND that stand for a missing number
    missing_codes: tuple[float, ...] = ()  # numbers such as -9999 that do
    length: int = 0  # of its vectors

    def __post_init__(self) -> None:
        for name in ("placeholders", "missing_codes"):  # JSON gives them back as lists
            object.__setattr__(self, name, tuple(getattr(self, name)))

    @cached_property
    def notation(self) -> Notation:
        return Notation(self.spelling or ".", self.unit, self.scale, self.placeholders)


def read_columns(frame: Table, types: Types | None = None) -> list[ColumnSpec]:
    """A spec for each column. `types` overrides what the cells suggest."""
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


def given_type(name: str, types: Types) -> str | None:
    return types.get(match_column(name, types) or "")


def holds_single_values(cells: pl.Series) -> bool:
    return not isinstance(cells.dtype, (pl.List, pl.Array, pl.Struct, pl.Binary, pl.Object))


def _folded(name: str) -> str:
    return "".join(normalize("NFKC", name).casefold().replace("_", " ").split())


def _read(cells: pl.Series, forced: str | None, spellings: Spellings, identifiers: bool) -> ColumnSpec:
    name, cells = cells.name, without_zone(cells)
    if forced in (None, "vector") and (length := vector_length(cells, requested=bool(forced))):
        return ColumnSpec(name, "vector", length=length)
    if not holds_single_values(cells) and forced != "ignored":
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
        return _with_role(*_as_numbers(cells, "number", spellings), identifiers)
    return _read_written(cells, sample, spellings, identifiers)


def _read_written(cells: pl.Series, sample: list[str], spellings: Spellings, identifiers: bool) -> ColumnSpec:
    name = cells.name
    filled = [cell for cell in sample if cell.lower() not in MISSING_MARKS]
    if not filled:
        filled = [cell for cell in map(canonical, cells.unique().sort().head(200)) if cell.lower() not in MISSING_MARKS]
    distinct = list(dict.fromkeys(filled))  # so that a word in many rows does not outvote the numbers
    few, tried = distinct[:20], None
    if sum(unit_of(cell) is not None or is_bound(cell) for cell in few) > len(few) / 2:
        tried = spec, amounts = _as_numbers(cells, "number", spellings)
        is_numbers = amounts.readable_share >= _READABLE_SHARE and not amounts.are_levels(distinct)
        if is_numbers and not _are_padded(cells, filled):
            return _with_role(spec, amounts, identifiers)
    elif filled and sum(map(is_date, filled)) >= _READABLE_SHARE * len(filled):
        return _as_requested(cells, "date", spellings)
    present = cells.drop_nulls()
    levels = present.n_unique()
    varied = levels > 50 or levels > max(len(present) / 5, 10)  # a few bands such as $0-$10 are categories
    if varied and look_like_amounts(distinct) and not _are_padded(cells, filled):
        return _as_odd_amounts(*(tried or _as_numbers(cells, "number", spellings)), identifiers)
    role = text_role(name, filled or sample, levels, len(present))
    if role == "identifier":
        return ColumnSpec(name, "ignored", role) if identifiers else ColumnSpec(name, "category")
    return ColumnSpec(name, cast(Kind, role))


def _are_padded(cells: pl.Series, filled: list[str]) -> bool:
    """Digits with leading zeros, such as postcodes, name things rather than measure them."""
    numeric = [cell for cell in filled if any(map(str.isdigit, cell))]
    return all(map(str.isdigit, numeric)) and bool(cells.head(100_000).str.contains(r"^\s*0\d").any())


def _as_numbers(cells: pl.Series, requested: str, spellings: Spellings) -> tuple[ColumnSpec, Amounts]:
    given = _SPELLED_TYPES.get(requested.removesuffix(KEEP_CODES))
    mark, note = (given, "") if given else spellings.first_decimal(cells)
    amounts = learn_amounts(cells, mark, keep_codes=requested.endswith(KEEP_CODES))
    found = amounts.notation
    mark = found.decimal or (spellings.agreed(decimal_evidence) if cells.dtype == pl.String else "") or "."
    spec = ColumnSpec(cells.name, "number", "", mark, found.unit, note, found.scale, found.placeholders, amounts.codes)
    return spec, amounts


def _as_odd_amounts(spec: ColumnSpec, amounts: Amounts, is_input: bool) -> ColumnSpec:
    """Amounts of which many cannot be read. An input keeps the rest if they are most, but a target would lose rows."""
    if amounts.readable_share >= (0.5 if is_input else _READABLE_SHARE):
        return _with_role(spec, amounts, is_input)
    if is_input:
        return replace(spec, kind="ignored", reason="unreadable")
    raise NetletError(
        f"{spec.name!r} looks like amounts, but {counted(amounts.unreadable.total(), 'cell')} cannot be read as "
        f"numbers of one unit, such as {next(iter(amounts.unreadable))[:60]!r}. Write them as plain numbers, or add "
        f"{option('types', {spec.name: 'category'})} if they are labels."
    )


def _with_role(spec: ColumnSpec, amounts: Amounts, identifiers: bool) -> ColumnSpec:
    values = amounts.values
    role = number_role(spec.name, values) if identifiers else ""
    if np.isnan(values).all():
        role = "empty"
    elif (values == values[0]).all():
        role = "constant"
    if role:
        return ColumnSpec(spec.name, "ignored", role)
    if not spec.unit and counts_days(spec.name, values[~np.isnan(values)][:10_000]):
        return ColumnSpec(spec.name, "date", spelling=YEAR_FIRST)
    return spec


def _as_requested(cells: pl.Series, requested: str, spellings: Spellings) -> ColumnSpec:
    if requested not in TYPES:
        raise NetletError(f"The type of {cells.name!r} must be one of {', '.join(TYPES)}; got {requested!r}.")
    kind = cast(Kind, requested.partition(":")[0])
    if kind == "number":
        return _as_numbers(cells, requested, spellings)[0]
    if kind == "date":
        return ColumnSpec(cells.name, kind, spelling=_SPELLED_TYPES.get(requested) or spellings.first_order(cells))
    return ColumnSpec(cells.name, kind, "requested" if kind == "ignored" else "")


def _second_look(frame: Table, spec: ColumnSpec, spellings: Spellings) -> ColumnSpec:
    """With nothing else to learn from, 1, 2, 3... is the x of a curve, and distinct names are short texts."""
    kind = {"row counter": "number", "identifier": "text"}.get(spec.reason)
    if kind is None or named_as_identifier(spec.name):
        return spec
    return _as_requested(frame[spec.name], kind, spellings)
