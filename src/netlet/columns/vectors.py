"""Cells that each hold a list of numbers, such as an embedding: real lists, or texts such as [0.1, -2]."""

import re
from collections import Counter

import numpy as np
import polars as pl

from netlet.columns.distinct import as_text, even_sample
from netlet.data.limits import MAX_COLUMNS
from netlet.data.marks import MISSING_MARKS
from netlet.data.scratch import roomy_empty
from netlet.errors import NetletError

_ITEM = r"[^\s,;\[\](){}]+"
_SEVERAL = r"\s*[-+.\dnN][^\s,;]*+[\s,;]++[^\[\](){}]+"
_BRACKETED = re.compile(rf"\s*(?:\[{_SEVERAL}\]|\({_SEVERAL}\)|\{{{_SEVERAL}\}})\s*")  # (0, 10] is an interval
_ACCOUNTED = re.compile(
    r"\s*\(\d{1,3}(?:(?:[., ]\d{3})+(?:[.,]\d+)?|,\d\d)\)\s*"
)  # a negative amount, as in (1,200.50)
_BLANKS = sorted(MISSING_MARKS - {"..."})  # NumPy prints that in place of most of a long array
_BLOCK_NUMBERS = 1_000_000
_AGREEING_SHARE = 0.9  # of the filled cells


def vector_length(cells: pl.Series, *, requested: bool) -> int:
    """The length of nearly all cells, or 0 if they are no vectors. If `requested`, they need no brackets."""
    length = 0
    if requested or cells.dtype.is_nested() or _are_bracketed(cells):
        present = cells.drop_nulls()
        lists, filled = _as_lists(present.gather_every(len(present) // 300 + 1))
        lengths = Counter(lists.filter(filled).list.len().to_list())
        for commonest, count in lengths.most_common(1):
            if commonest and commonest <= MAX_COLUMNS and (requested or count >= _AGREEING_SHARE * lengths.total()):
                length = commonest
    if requested and not length:
        raise NetletError(f"{cells.name!r} does not hold lists of up to {MAX_COLUMNS:,} numbers, such as [0.1, -2].")
    return length


def to_vectors(cells: pl.Series, length: int) -> tuple[np.ndarray, Counter[str]]:
    """(rows, length) values with NaN for a blank, and the cells that are not so many numbers."""
    values, bad, step = roomy_empty((len(cells), length), float), Counter[str](), _BLOCK_NUMBERS // length
    for start in range(0, len(cells), step):
        some, block = cells[start : start + step], values[start : start + step]
        lists, filled = _as_lists(some)
        fits = (lists.list.len() == length).fill_null(False)
        block[:] = np.nan
        if fits.any():
            block[fits.to_numpy()] = lists.filter(fits).list.to_array(length).to_numpy()
        block[np.isinf(block)] = np.nan
        bad.update(map(str, some.filter(filled & ~fits).to_list()))
    return values, bad


def _are_bracketed(cells: pl.Series) -> bool:
    sample = even_sample(cells, 10) if cells.dtype == pl.String else []
    filled = [cell for cell in sample if cell.strip().lower() not in MISSING_MARKS | {""}]
    bracketed = list(filter(_BRACKETED.fullmatch, filled))
    return len(bracketed) > len(filled) / 2 and not all(map(_ACCOUNTED.fullmatch, bracketed))


def _as_lists(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Lists of floats, null where a cell is anything else; and which cells are not blank."""
    floats = pl.List(pl.Float64)
    if isinstance(cells.dtype, pl.List | pl.Array) and (
        cells.dtype.inner.is_numeric() or cells.dtype.inner == pl.Boolean
    ):
        lists = cells.cast(floats)
        return lists, (lists.list.len() > 0).fill_null(False)
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary):
        return pl.Series([None] * len(cells), dtype=floats), cells.is_not_null()
    texts = as_text(cells).fill_null("")
    items = texts.str.extract_all(_ITEM)
    written = items.list.eval(pl.element().str.to_lowercase().replace(_BLANKS, ["nan"] * len(_BLANKS)))
    lists = written.cast(floats, strict=False)
    readable = lists.list.drop_nulls().list.len() == lists.list.len()
    filled = (items.list.len() > 0) & ~texts.str.strip_chars().str.to_lowercase().is_in(_BLANKS)
    return pl.select(pl.when(readable & filled).then(lists)).to_series(), filled
