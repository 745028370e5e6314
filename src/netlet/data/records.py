"""Text formats other than CSV, each read whole: JSON, fastText, ARFF and libsvm."""

import io
import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
import polars as pl

from netlet.data import limits
from netlet.data.layout import column_names, plain_name
from netlet.data.notes import note, plural
from netlet.errors import NetletError

_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_SPACE = re.compile(r"[\s\ufeff]*")


def read_json(stream: IO[str], source: str, header: bool) -> pl.DataFrame:
    """A record a line, an array of records, or an object with one such array. Inner records give columns like `a.b`."""
    try:
        rows = [dict(_fields(record)) for record in _records(list(_json_values(stream.read())), source)]
    except json.JSONDecodeError as error:
        raise NetletError(f"it is not valid JSON at line {error.lineno:,} ({error.msg}).") from None
    except RecursionError:
        raise NetletError("its JSON is nested too deeply.") from None
    names = list(dict.fromkeys(name for row in rows for name in row))
    limits.check_columns(len(names))
    limits.check_cells(len(rows) * len(names), limits.MAX_SHEET_CELLS)
    columns = (_json_column([row.get(name) for row in rows]) for name in names)
    return pl.DataFrame(dict(zip(column_names(list(map(_encodable, names)), len(names)), columns, strict=True)))


def read_fasttext(stream: IO[str], source: str, header: bool) -> pl.DataFrame:
    lines = [line for line in (line.lstrip("\ufeff").strip() for line in stream) if line]
    labels = [sorted(set(_LABEL.findall(line))) for line in lines]
    if several := sum(len(each) > 1 for each in labels):
        note(source, f"joined the labels into one class on {plural(several, 'line')} with several.")
    columns = [[" ".join(each) or None for each in labels], [_LABEL.sub("", line).strip() for line in lines]]
    return pl.DataFrame(columns, dict.fromkeys(column_names(["label", "text"] if header else None, 2), pl.String))


def read_arff(stream: IO[str], source: str, header: bool) -> pl.DataFrame:
    from scipy.io import arff

    text = stream.read().lstrip("\ufeff")
    try:
        rows, _ = arff.loadarff(io.StringIO(text, newline=None))
        columns = {plain_name(name): pl.Series(rows[name], nan_to_null=True) for name in rows.dtype.names}
    except Exception as error:  # SciPy raises whatever its parsing runs into
        raise NetletError(
            "it is an ARFF file that is damaged, sparse, or has strings or classes beyond ASCII "
            f"({error or type(error).__name__}). Save it as CSV."
        ) from error
    return pl.DataFrame(columns).with_columns(pl.col(pl.Binary).cast(pl.String).replace("?", None))


def read_libsvm(stream: IO[str], source: str, header: bool) -> pl.DataFrame:
    """Each feature is named by its own index, so that the columns of two files match."""
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO(stream.read().lstrip("\ufeff").encode())
    try:
        features, labels = load_svmlight_file(content, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise NetletError(f"it is not a valid libsvm file ({error}).") from error
    limits.check_columns(features.shape[1])
    limits.check_cells(features.shape[0] * features.shape[1], limits.MAX_SHEET_CELLS)
    first = 0 if (features.indices == 0).any() else 1
    columns = {f"feature_{index}": cells for index, cells in enumerate(features.T.toarray()) if index >= first}
    is_whole = ((labels == labels.round()) & (abs(labels) < 2**53)).all()
    return pl.DataFrame({"label" if header else "column_1": labels.astype(np.int64) if is_whole else labels} | columns)


READERS: dict[str, Callable[[IO[str], str, bool], pl.DataFrame]] = {
    "json": read_json,
    "fasttext": read_fasttext,
    "arff": read_arff,
    "libsvm": read_libsvm,
}


def _json_values(text: str) -> Iterator[Any]:
    """Python's parser, unlike Polars', takes the NaN that Python writes, and names the line of a mistake."""
    decoder, end = json.JSONDecoder(parse_int=_whole_number, strict=False), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        value, end = decoder.raw_decode(text, space.end())
        yield value


def _whole_number(digits: str) -> int | str:
    return int(digits) if len(digits) < 19 else digits  # a longer one is a code, and would lose digits as a float


def _records(values: list[Any], source: str) -> list[dict[str, Any]]:
    if len(values) == 1 and isinstance(whole := values[0], dict):
        arrays = [name for name, value in whole.items() if isinstance(value, list) and dict in map(type, value)]
        if len(arrays) == 1:
            note(source, f"read the records under {arrays[0]!r}.")
            values = [whole[arrays[0]]]
        elif all(isinstance(value, dict | list) for value in whole.values()):
            raise NetletError("it is one JSON object. Give an array of records, or a record a line.")
    records = [record for value in values for record in (value if isinstance(value, list) else [value])]
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict):
            raise NetletError(f"item {number:,} of its JSON is not a record with named fields.")
    return records


def _fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{name}.")
        else:
            yield prefix + name, None if value != value else value


def _json_column(values: list[Any]) -> pl.Series:
    """Numbers, truth values or lists of numbers if all are such, and otherwise text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds in ({int}, {bool}):
        return pl.Series(values)
    if kinds and kinds <= {int, float}:
        return pl.Series(values, dtype=pl.Float64)
    if kinds == {list}:
        inner = {type(item) for value in values for item in value or []} - {type(None)}
        if inner <= {int, float}:
            return pl.Series(values, dtype=pl.List(pl.Int64 if inner == {int} else pl.Float64))
    texts = (value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False) for value in values)
    return pl.Series([text and _encodable(text) for text in texts], dtype=pl.String)


def _encodable(text: str) -> str:
    """JSON can hold half of an emoji, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
