"""The forms in which people give tags: a matrix of 0 and 1, lists, or texts such as "late;damaged"."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import polars as pl

from netlet.columns.categories import Categories, canonical
from netlet.columns.distinct import even_sample
from netlet.columns.frames import as_array, as_series, is_blank
from netlet.data.marks import MISSING_MARKS
from netlet.errors import NetletError
from netlet.tasks.tag_separators import likeliest_separator, plain_separator, split_tags
from netlet.tasks.targets import only_column, shape_of, target_columns

COLLECTIONS = (list, tuple, set, frozenset, np.ndarray, pl.Series)
NO_TAG_MARKS = {"none", "nil", "-", "--", "–", "—"}
UNKNOWN_MARKS = MISSING_MARKS - NO_TAG_MARKS - {"", "missing", "unknown"}  # those two are likelier to be tags
FLAGS = dict.fromkeys(("1", "true", "yes", "y", "x"), 1) | dict.fromkeys(("0", "false", "no", "n", "-"), 0)
SAMPLED_CELLS = 3_000


@dataclass(frozen=True)
class Form:
    kind: Literal["matrix", "lists", "texts"]
    separator: str = ";"
    empty: str = ""  # how a row with no tag is written. Where that is not a blank, a blank is a missing target.
    dtype: str = "<i8"  # of a matrix

    def answers(self, chosen: np.ndarray, tags: Sequence[Any]) -> Any:
        if self.kind == "lists":
            return [list(compress(tags, row)) for row in chosen]
        return chosen.astype(self.dtype) if self.kind == "matrix" else self.texts(chosen, tags).to_numpy()

    def texts(self, chosen: np.ndarray, tags: Sequence[Any]) -> pl.Series:
        """Each distinct set of tags is joined once."""
        packed = np.ascontiguousarray(np.packbits(chosen, axis=1))
        _, firsts, places = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        empty = self.empty if self.kind == "texts" else ""
        joined = [self.separator.join(map(str, compress(tags, row))) or empty for row in chosen[firsts]]
        return pl.Series("prediction", joined, pl.String).gather(places)


def plain_form(y: Any) -> str | None:
    """What `y` holds, in words, if that is plainly tags."""
    if is_matrix(y):
        return "a column of 0 and 1 for each tag"
    if len(shape := shape_of(y)) not in (1, 2) or 0 in shape:
        return None
    if shape[1:] > (1,):  # lists of one length, or else several targets of classes
        return "lists of tags" if isinstance(y, list) and all(map(_is_set, y)) else None
    dtype = getattr(cells := only_column(y), "dtype", None)
    if getattr(dtype, "kind", "O") not in "OUT" or str(dtype).lower().startswith(("categor", "enum")):
        return None
    sample = even_sample(_column(cells), SAMPLED_CELLS)
    if _are_lists(sample):
        return "lists of tags"
    separator = plain_separator([cell.strip() for cell in sample if isinstance(cell, str)])
    return separator and f"tags that {separator!r} separates"


def is_matrix(y: Any) -> bool:
    """Whether `y` has several columns, all of which say yes or no."""
    if len(shape := shape_of(y)) != 2 or shape[1] < 2:
        return False
    if isinstance(y, list):  # of lists, which may as well hold tags that are called "x" and "y"
        cells = (cell for row in y for cell in row if not is_blank(cell))
        return all(isinstance(cell, Real | np.bool_) and cell in (0, 1) for cell in cells)
    return all(_stranger(Categories.of(cells)) is None for cells in _flag_columns(y))


def read_matrix(y: Any) -> tuple[np.ndarray, np.ndarray, Form]:
    """The flags, and the rows that have all of theirs. Where no cell says no, as with ticks, a blank does."""
    columns = _flag_columns(y)
    flags = np.empty((len(columns[0]), len(columns)), np.int8)
    for place, cells in enumerate(columns):
        categories = Categories.of(cells)
        if stranger := _stranger(categories):
            raise NetletError(f"Each column of tags must hold 0 and 1, but {cells.name!r} holds {stranger!r}.")
        meanings = [FLAGS.get(level.lower(), -1) for level in categories.levels]
        flags[:, place] = np.array([*meanings, -2])[categories.codes]
    if not (flags == 0).any():
        flags[flags == -2] = 0
    dtype = y.dtype if isinstance(getattr(y, "dtype", None), np.dtype) else columns[0][:0].to_numpy().dtype
    if dtype.kind not in ("b" if isinstance(y, list) else "biuf"):  # a list's numbers were all read as floats
        dtype = np.dtype(int)
    return (flags > 0).view(np.uint8), flags.min(1) >= 0, Form("matrix", dtype=dtype.str)


def read_lists(y: Any, learned: Form | None = None, tags: Collection[str] = ()) -> tuple[list, np.ndarray, Form]:
    """Lists of tags, with None for a missing one; each row's place among them; and their form.

    A model's `learned` form and its `tags` settle what a few later rows would leave open.
    """
    column = _column(y if isinstance(y, list) else only_column(y))
    if column.dtype.is_nested() or column.dtype == pl.Object:
        cells, places = column.to_list(), np.arange(len(column))
    else:
        categories = Categories.of(column)
        cells, places = [*categories.levels, None], categories.codes
    lists = [_as_list(cell) for cell in cells]
    texts = {canonical(cell) for cell, own in zip(cells, lists, strict=True) if own is None} - {"", *tags}
    keeps = learned and (learned.kind == "texts" and any(learned.separator.strip() in text for text in texts))
    separator = learned.separator if learned and keeps else likeliest_separator(texts)

    # "NA" is a tag, and no mark, if it also stands beside another.
    beside = {part for text in texts if len(parts := split_tags(text, separator)) > 1 for part in parts}
    marks = {text: text.lower() for text in sorted(texts - beside)}
    meanings: dict[str, list | None] = {text: [] for text, mark in marks.items() if mark in NO_TAG_MARKS}
    form = Form("lists", empty="[]") if _are_lists(cells) else Form("texts", separator, next(iter(meanings), ""))
    meanings |= {text: None for text, mark in marks.items() if mark in UNKNOWN_MARKS}
    meanings |= {tag: [tag] for tag in tags} | {"": None if (learned or form).empty else []}
    for place, cell in enumerate(cells):
        if lists[place] is None:
            lists[place] = meanings.get(text := canonical(cell), split_tags(text, separator))
    return lists, places, form


def _column(cells: Any) -> pl.Series:
    """Lists stay as they were given."""
    if isinstance(cells, pl.Series):
        return cells
    objects = cells if isinstance(cells, list) else as_array(cells)
    if any(issubclass(kind, COLLECTIONS) for kind in set(map(type, objects))):
        return pl.Series("target", np.fromiter(objects, object), pl.Object)
    return as_series(cells, "target")


def _flag_columns(y: Any) -> list[pl.Series]:
    return target_columns(y.toarray() if hasattr(y, "toarray") else y)


def _stranger(categories: Categories) -> str | None:
    """A cell that says neither yes nor no."""
    return next((each for each in categories.levels if each.lower() not in FLAGS.keys() | UNKNOWN_MARKS), None)


def _as_list(cell: Any) -> list | None:
    """Also from a text such as "['late', 'damaged']", which is how a list is saved to CSV."""
    if isinstance(cell, str) and cell.startswith("[") and cell.endswith("]"):
        try:
            cell = ast.literal_eval(cell)
        except (ValueError, SyntaxError, TypeError):
            return None
    return list(cell) if isinstance(cell, COLLECTIONS) else None


def _are_lists(cells: Sequence[Any]) -> bool:
    """Texts such as "[0, 10]" and "[10, 20]", which are all of one length, are more likely ranges."""
    filled = [cell for cell in cells if isinstance(cell, COLLECTIONS) or canonical(cell)]
    lists = [each for each in map(_as_list, filled) if each is not None]
    return 2 * len(lists) > len(filled) and (len(set(map(len, lists))) > 1 or not isinstance(filled[0], str))


def _is_set(row: Any) -> bool:
    return all(isinstance(tag, str | Integral) for tag in row) and len(set(row)) == len(row)
