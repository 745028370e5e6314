"""History from Python or from a file, as one Polars frame whose times keep their zone."""

from typing import Any

import polars as pl

from netlet.columns.frames import as_data
from netlet.data.stored import Table
from netlet.errors import NetletError


def as_table(data: Any, time: str) -> pl.DataFrame:
    is_pandas = hasattr(data, "iloc")
    if is_pandas and (any(data.index.names) or data.index.dtype.kind == "M"):
        named = data if any(data.index.names) else data.rename_axis(time)
        data = named.reset_index(drop=set(named.index.names) <= set(getattr(data, "columns", ())))
    table, has_names = as_data(data)
    if not isinstance(table, Table) or not has_names:
        raise NetletError("Series must come as a table with named columns, such as a pandas or Polars frame.")
    table = table if isinstance(table, pl.DataFrame) else pl.DataFrame(list(table.get_columns()))
    if is_pandas and time in data.columns and (zone := getattr(data[time].dtype, "tz", None)):
        if name := getattr(zone, "key", None) or getattr(zone, "zone", None) or ("UTC" if str(zone) == "UTC" else None):
            return table.with_columns(table[time].dt.replace_time_zone("UTC").dt.convert_time_zone(name))
        return table.with_columns(pl.Series(time, data[time].astype(str).tolist(), pl.String, strict=False))
    return table
