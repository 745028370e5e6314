"""Category cells as codes, matched across the ways that files and frames spell the same value."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from unicodedata import normalize

import numpy as np
import polars as pl

from netlet.columns.distinct import distinct_cells
from netlet.data.marks import MISSING_MARKS

MISSING = -1
UNSEEN = -2

_WHOLE_FLOAT = re.compile(r"(-?(?:0|[1-9]\d*))\.0")
_NUMBER = re.compile(r"[-+]?\d{1,15}(?:[.,]\d+)?")
_PADDED = re.compile(r"0\d+")
_TRUTH = {"true": "1", "false": "0", "wahr": "1", "falsch": "0", "vrai": "1", "faux": "0"}


def canonical(cell: object) -> str:
    """The one text for a cell, however a library typed it: 7, 7.0 and "7" agree, "007" differs. Blank is ""."""
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    text = normalize("NFC", str(cell).strip())
    if text.endswith(".0") and _WHOLE_FLOAT.fullmatch(text):
        return text[:-2]
    return text.lower() if text in ("True", "TRUE", "False", "FALSE") else text


@dataclass(frozen=True)
class Categories:
    """A column as its distinct values and, for each row, an index into them or MISSING."""

    levels: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: pl.Series) -> "Categories":
        if cells.dtype in (pl.Float32, pl.Categorical, pl.Enum):  # widening a float would add digits
            cells = cells.cast(pl.String)
        distinct, places = distinct_cells(cells)
        index = {"": MISSING}
        codes = [index.setdefault(canonical(cell), len(index) - 1) for cell in distinct]
        return cls(list(index)[1:], np.array(codes, dtype=np.int32)[places])


class Vocabulary:
    """Finds cells among the levels that a model was trained on.

    A cell that is not there as written still matches when exactly one level is the same value in another spelling, as
    happens when a library has typed a column: "007" became 7, "TRUE" became 1, or "NA" became a blank.
    """

    def __init__(self, levels: Sequence[str]) -> None:
        self._exact = {level: place for place, level in enumerate(levels)}
        self._padded = any(map(_PADDED.fullmatch, levels))
        keys = [_loose(level) for level in levels]
        uses = Counter(keys)
        self._loose = {key: place for place, key in enumerate(keys) if uses[key] == 1}
        # Levels that differ only in spelling show that spelling matters in this column.
        if len(self._loose) < len(keys):
            self._loose = {}

    def lookup(self, categories: Categories) -> np.ndarray:
        """Each row's index into the levels, or MISSING, or UNSEEN."""
        places = [*map(self._find, categories.levels), MISSING]
        return np.array(places, dtype=np.int32)[categories.codes]

    def _find(self, level: str) -> int:
        if level in self._exact:
            return self._exact[level]
        if self._padded and _PADDED.fullmatch(level):  # zeros get lost on the way, but never gained
            return UNSEEN
        key = _loose(level)
        return self._loose.get(key, MISSING if key in MISSING_MARKS else UNSEEN)


def _loose(level: str) -> str:
    key = " ".join(level.casefold().split())
    key = _TRUTH.get(key, key)
    return repr(float(key.replace(",", "."))) if _NUMBER.fullmatch(key) else key
