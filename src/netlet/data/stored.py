"""A table too large for memory, kept on disk and read a column or a chunk of rows at a time."""

import mmap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from netlet.data.scratch import needing_room, scratch_file

MOST_BYTES = 768 << 20  # of a table in memory
PIECE_BYTES = 96 << 20
FEW_ROWS = 4_096  # always make a frame, as the report's sample must


@dataclass(frozen=True)
class _Piece:
    first: int  # row
    height: int
    spans: dict[str, slice]  # where each column lies in the file, in Arrow's format


@dataclass(frozen=True, eq=False)
class StoredTable:
    """Offers the part of a Polars frame that reading columns needs. A selection that fits in memory is a frame."""

    _map: mmap.mmap
    _pieces: list[_Piece]
    schema: dict[str, pl.DataType]
    _rows: np.ndarray | None = None  # those selected, if not all

    @property
    def columns(self) -> list[str]:
        return list(self.schema)

    @property
    def height(self) -> int:
        return self._stored_rows if self._rows is None else len(self._rows)

    @property
    def width(self) -> int:
        return len(self.schema)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def __len__(self) -> int:
        return self.height

    def __getitem__(self, key: str | list[str] | np.ndarray) -> Any:
        """A column, some columns, or rows by their numbers."""
        if isinstance(key, str):
            return self.get_column(key)
        if isinstance(key, list):
            chosen = replace(self, schema={name: self.schema[name] for name in key})
        else:
            chosen = replace(self, _rows=key if self._rows is None else self._rows[key])
        spans = [piece.spans[name] for piece in self._pieces for name in chosen.schema]
        size = sum(span.stop - span.start for span in spans) * chosen.height / self._stored_rows
        fits = size <= MOST_BYTES / 2 or chosen.height <= FEW_ROWS
        return pl.DataFrame(list(chosen.get_columns())) if fits else chosen

    def get_column(self, name: str) -> pl.Series:
        if self._rows is None:
            return pl.concat([self._read(piece, name) for piece in self._pieces])
        last = self._rows.max(initial=0)
        cells = pl.concat([self._read(piece, name) for piece in self._pieces if piece.first <= last]).gather(self._rows)
        # Gathered texts would keep the whole column alive.
        return (
            pl.Series(name, cells.to_list(), pl.String)
            if cells.dtype == pl.String and len(cells) <= FEW_ROWS
            else cells
        )

    def get_columns(self) -> Iterator[pl.Series]:
        return map(self.get_column, self.schema)

    def head(self, rows: int) -> pl.DataFrame:
        return self[np.arange(min(rows, self.height))]

    def rename(self, names: dict[str, str]) -> "StoredTable":
        """`names` gives every column's new name."""
        pieces = [replace(each, spans={names[old]: each.spans[old] for old in self.schema}) for each in self._pieces]
        return replace(self, _pieces=pieces, schema={names[old]: dtype for old, dtype in self.schema.items()})

    def hash_rows(self) -> pl.Series:
        hashes = pl.concat([chunk.hash_rows() for chunk in replace(self, _rows=None).iter_slices()])
        return hashes if self._rows is None else hashes.gather(self._rows)

    def iter_slices(self) -> Iterator[pl.DataFrame]:
        assert self._rows is None
        return (pl.DataFrame([self._read(piece, name) for name in self.schema]) for piece in self._pieces)

    @property
    def _stored_rows(self) -> int:
        return self._pieces[-1].first + self._pieces[-1].height

    def _read(self, piece: _Piece, name: str) -> pl.Series:
        return pl.read_ipc_stream(self._map[piece.spans[name]]).to_series().cast(self.schema[name]).alias(name)


Table = pl.DataFrame | StoredTable


def hold(chunks: Iterable[pl.DataFrame]) -> Table:
    """The chunks as one table: in memory if they are small enough, and otherwise on disk."""
    chunks, held, size = iter(chunks), [], 0
    for chunk in chunks:
        held.append(chunk)
        if (size := size + _size(chunk)) > MOST_BYTES:
            return _store(chain((held.pop(0) for _ in range(len(held))), chunks))
    return pl.concat(held, how="vertical_relaxed")


def row_chunks(table: Table, most: int | None = None) -> Iterator[tuple[slice, pl.DataFrame]]:
    """The table's rows in order, as frames with their places. None has more than `most` rows."""
    first = 0
    for piece in table.iter_slices() if isinstance(table, StoredTable) else [table]:
        for chunk in piece.iter_slices(most) if most and piece.height > most else [piece]:
            yield slice(first, first + chunk.height), chunk
            first += chunk.height


def _store(chunks: Iterable[pl.DataFrame]) -> StoredTable:
    pieces, empties, first = [], [], 0
    with needing_room(), scratch_file() as file:
        for frame in _joined(chunks):
            spans = {}
            for cells in frame.get_columns():
                # Arrow's older layout of texts is several times quicker to read back.
                level = pl.CompatLevel.oldest() if cells.dtype == pl.String else pl.CompatLevel.newest()
                packed = cells.to_frame().write_ipc_stream(None, compat_level=level).getbuffer()
                spans[cells.name] = slice(file.tell(), file.tell() + len(packed))
                file.write(packed)
            pieces.append(_Piece(first, frame.height, spans))
            empties.append(frame.clear())
            first += frame.height
        file.flush()
        schema = pl.concat(empties, how="vertical_relaxed").schema
        return StoredTable(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), pieces, dict(schema))


def _joined(chunks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Fewer and longer chunks, since each column of each costs a call to read."""
    waiting, size = [], 0
    for chunk in chunks:
        waiting.append(chunk)
        if (size := size + _size(chunk)) >= PIECE_BYTES:
            yield pl.concat(waiting, how="vertical_relaxed")
            waiting, size = [], 0
    if waiting:
        yield pl.concat(waiting, how="vertical_relaxed")


def _size(chunk: pl.DataFrame) -> int:
    """Polars counts the characters of texts, but not the 16 bytes that hold each in its place."""
    return int(chunk.estimated_size()) + 16 * chunk.height * chunk.dtypes.count(pl.String())
