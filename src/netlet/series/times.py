"""The time column: read as the local clock showed it, since habits follow that, and written back in its own form."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from netlet.columns.cells import parse_column
from netlet.columns.dates import DAY_FIRST, MONTH_FIRST, order_evidence, to_dates
from netlet.columns.distinct import as_text, even_sample
from netlet.columns.specs import KEEP_CODES, ColumnSpec, holds_single_values, read_column
from netlet.data.stored import Table
from netlet.encoders.dates import DAY
from netlet.errors import NetletError
from netlet.series.clock import HOUR, Clock

_ZONE = r"\d:\d\d(?::\d\d(?:\.\d+)?)?(\s*(?:Z|UTC|GMT)?(?:([-+])([01]\d):?([0-5]\d)?)?)$"
_DIGITS = r"^(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])?(?:\.0)?$"  # 202403 or 20240315
_CLOCK_TIMES = (" %H:%M:%S%.f", "T%H:%M:%S%.f", " %H:%M", "T%H:%M", " %H:%M:%S%.3f", "T%H:%M:%S%.3f")
_LAYOUTS = ("%Y-%m-%d", "%Y-%m", "%Y/%m/%d", "%Y%m%d", "%Y%m", *("%Y-%m-%d" + each for each in _CLOCK_TIMES))


def time_spec(cells: pl.Series, kind: str | None, table: Table) -> ColumnSpec:
    """Dates, or else plain numbers such as years."""
    if kind is None and holds_single_values(cells) and not (kind := _even_order(cells)):
        sample = as_text(pl.Series(even_sample(cells), dtype=cells.dtype) if cells.dtype.is_numeric() else cells[:300])
        guess = read_column(cells, identifiers=False, beside=table).kind
        if guess == "date" or cells.dtype in (pl.Date, pl.Datetime) or sample.str.contains(_DIGITS).all():
            kind = "date"
        elif guess == "number" or sample.str.contains(r"^\s*\d+(?:\.0)?\s*$").all():
            kind = "number" + KEEP_CODES
        elif guess == "ignored" or sample.str.contains(r"^\d{4}-\d\d-\d\d").any():
            kind = "date"
    if not (kind or "").startswith(("date", "number")):
        raise NetletError(
            f"The time column {cells.name!r} must hold dates, such as 2024-03-15 or 2024-03-15 14:30, or numbers, such "
            f"as years. It holds values like {str(next(iter(even_sample(cells, 1)), ''))[:60]!r}."
        )
    return read_column(cells, kind, beside=table)


def _even_order(cells: pl.Series) -> str | None:
    """Dates such as 01/02/2024 and 01/03/2024 could have either order, but only one makes their steps even."""
    if cells.dtype != pl.String or (evidence := order_evidence(cells)).proofs or not evidence.unclear:
        return None
    gaps = {order: np.diff(np.unique(to_dates(cells.unique(), order)[0])) for order in (DAY_FIRST, MONTH_FIRST)}
    even = [order for order, own in gaps.items() if len(own) and np.nanmax(own, initial=0) < 4 * np.nanmedian(own)]
    return f"date:{even[0]}" if len(even) == 1 else None


@dataclass(frozen=True)
class Times:
    cells: pl.Series
    dated: bool
    moments: np.ndarray  # local, with NaN where a cell is blank or unreadable
    offset: float  # of the latest row from UTC

    @classmethod
    def read(cls, cells: pl.Series, spec: ColumnSpec, like: "Times | None" = None) -> Self:
        """A time whose zone is over an hour from that of the latest row, or of `like`, is moved into that zone."""
        moments = np.array(parse_column(cells.alias(spec.name), spec))
        moments[~np.isfinite(moments)] = np.nan
        offsets = _offsets(cells) if spec.kind == "date" else np.full(len(cells), np.nan)
        latest = np.nan_to_num(moments, nan=-np.inf).argmax() if len(cells) else None
        offset = like.offset if like else 0.0 if latest is None else float(np.nan_to_num(offsets[latest]))
        offsets = np.nan_to_num(np.where(np.abs(offsets - offset) > HOUR, offset, offsets))
        return cls(cells, spec.kind == "date", moments + offsets, offset)

    def written(self, moments: np.ndarray, clock: Clock) -> tuple[pl.Series, np.ndarray]:
        """Cells for the (series, steps) moments, and the moments again as they are after any change of the clocks."""
        name, dtype, flat = self.cells.name, self.cells.dtype, moments.ravel()
        if not self.dated:
            whole = (flat % 1 == 0).all() and np.abs(flat).max() < 2**62
            return pl.Series(name, flat.astype(np.int64) if whole else flat.round(6)), moments
        stamps = pl.Series(name, as_datetimes(flat))
        if isinstance(dtype, pl.Datetime) and (zone := _named_zone(self.cells)):
            stamps = _in_zone(stamps, zone)
            if clock.seconds <= HOUR and not clock.slots:  # such steps go evenly on while the clocks change
                first = stamps.to_physical().to_numpy().reshape(moments.shape)[:, :1] / 1e6
                even = as_datetimes((first + clock.size * np.arange(moments.shape[1])).ravel())
                stamps = pl.Series(name, even).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
                moments = stamps.dt.replace_time_zone(None).to_physical().to_numpy().reshape(moments.shape) / 1e6
            return stamps.dt.cast_time_unit(dtype.time_unit), moments
        if dtype in (pl.Date, pl.Datetime):
            return stamps.cast(pl.Datetime(dtype.time_unit) if isinstance(dtype, pl.Datetime) else dtype), moments
        return self._as_latest_cell(stamps, bool((flat % DAY).any())), moments

    def _as_latest_cell(self, stamps: pl.Series, has_hours: bool) -> pl.Series:
        """As the latest time is spelled if that starts with the year, and otherwise as ISO 8601."""
        latest = int(np.nanargmax(self.moments))
        cell = as_text(self.cells[latest : latest + 1]).str.strip_chars()
        zone, stamp = cell.str.extract(_ZONE).item() or "", pl.Series(as_datetimes(self.moments[[latest]]))
        wanted = cell.item().removesuffix(zone).removesuffix(".0")
        fitting = (each for each in _LAYOUTS if stamp.dt.to_string(each).item() == wanted)
        layout = next(fitting, "%Y-%m-%d")
        if (has_hours or zone) and "%H" not in layout:
            layout = "%Y-%m-%d" + _CLOCK_TIMES[0]
        texts = stamps.dt.to_string(layout + zone)
        return texts.cast(pl.Int64) if self.cells.dtype.is_numeric() and "-" not in layout else texts


def as_datetimes(moments: np.ndarray) -> np.ndarray:
    return (moments * 1e6).round().astype(np.int64).astype("M8[us]")


def _offsets(cells: pl.Series) -> np.ndarray:
    """Each cell's seconds ahead of UTC, or NaN if it names no zone."""
    if _named_zone(cells):
        return (cells.dt.base_utc_offset() + cells.dt.dst_offset()).dt.total_seconds().to_numpy().astype(float)
    if cells.dtype != pl.String or not cells.str.contains(r":.*[-+ZC]").any():
        return np.full(len(cells), np.nan)
    zone, sign, hours, minutes = cells.str.strip_chars().str.extract_groups(_ZONE).struct.unnest()
    seconds = (hours.cast(float) * HOUR + minutes.cast(float).fill_null(0) * 60).fill_null(0).to_numpy()
    return np.where((zone != "").fill_null(False), np.where((sign == "-").fill_null(False), -seconds, seconds), np.nan)


def _named_zone(cells: pl.Series) -> str | None:
    """Polars knows no zone called +05:30, so such a column is taken in UTC."""
    zone = cells.dtype.time_zone if isinstance(cells.dtype, pl.Datetime) else None
    return zone if zone and zone[0] not in "+-" else None


def _in_zone(stamps: pl.Series, zone: str) -> pl.Series:
    """A time that the clocks skip becomes the hour after."""
    exact, later = (
        stamps.dt.offset_by(shift).dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for shift in ("0h", "1h")
    )
    return exact.fill_null(later)
