"""Class labels of any type: numbering them, and writing them as JSON."""

from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from netlet.columns.categories import MISSING, Categories, Vocabulary, canonical
from netlet.columns.distinct import distinct_cells
from netlet.columns.frames import as_array, is_blank
from netlet.columns.numbers import to_number
from netlet.data.marks import MISSING_MARKS
from netlet.errors import NetletError
from netlet.findings import quoted
from netlet.tasks.targets import only_column, shape_of, target_names
from netlet.terms import option

# Labels that JSON has no type for are written as text, and read back by these.
LABEL_READERS: dict[str, Any] = {
    "datetime": datetime.fromisoformat,
    "Timestamp": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
    "bytes": bytes.fromhex,
}


def read_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct labels in order, and each row's place among them or MISSING."""
    shape = shape_of(y)
    if len(shape) == 2 and shape[1] == 1:
        y = only_column(y)
    elif len(shape) != 1:
        raise NetletError(f"A classifier takes one label for each row, but y has the shape {shape}.")
    if isinstance(y, pl.Series) and y.dtype in (pl.String, pl.Categorical, pl.Enum):  # spare an object for each row
        texts, places = distinct_cells(y.cast(pl.String))
        labels, merged = _merged(np.array(texts, object), np.bincount(places, minlength=len(texts)))
        return labels, merged[places]
    if isinstance(y, pl.Series):
        filled, given = y.is_not_null().to_numpy(), y.drop_nulls().to_numpy()
    elif hasattr(y, "notna"):
        filled, given = np.asarray(y.notna()), np.asarray(y.dropna())
    else:
        filled, given = np.ones(shape[0], bool), as_array(y)
    if given.dtype.kind == "c":
        raise NetletError("Complex data not supported as labels.")

    if given.dtype == object:
        index: dict[Any, int] = {}
        places = np.array([index.setdefault(label, len(index)) for label in given], np.int64)
        distinct = np.fromiter(index, object, len(index))
    else:
        distinct, places = np.unique(given, return_inverse=True)
    labels, merged = _merged(distinct, np.bincount(places, minlength=len(distinct)))
    codes = np.full(shape[0], MISSING)
    codes[filled] = merged[places]
    return labels, codes


def typed_labels(y: Any) -> Any:
    """Written labels as numbers, if all of them would be written the same way again: 7 and 0.5, but not 007."""
    labels, codes = read_labels(y)
    written = pl.Series(target_names(y, 1)[0], [*map(str, labels), None], pl.String)  # MISSING is the last place
    for dtype in (pl.Int64, pl.Float64):
        numbers = written.cast(dtype, strict=False)
        if numbers.is_finite().all() and numbers.cast(pl.String).equals(written):
            return numbers.gather(codes)
    return y


def _merged(distinct: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop the blanks and join spellings such as "1" and "1.0 " under the commonest. Also map old places to new."""
    keys = ["" if is_blank(label) else canonical(label) for label in distinct.tolist()]
    proper = {key for key in keys if key and key.lower() not in MISSING_MARKS}
    if len(proper) > 1 and all(to_number(key, ".") is not None for key in proper):
        keys = [key if key in proper else "" for key in keys]  # among numbers, "NA" is a blank and no class
    commonest = {keys[place]: place for place in np.argsort(counts, kind="stable").tolist() if keys[place]}
    labels = distinct[list(commonest.values())]
    if labels.dtype == object and len(types := set(map(type, labels))) == 1 and np.dtype(types.pop()).kind in "biuf":
        labels = np.array(labels.tolist())
    try:
        order = np.argsort(labels, kind="stable")
    except TypeError:  # labels of several types
        order = np.argsort(list(commonest))
    new_places = dict(zip(commonest, np.argsort(order).tolist(), strict=True))
    return labels[order], np.array([new_places.get(key, MISSING) for key in keys], np.int64)


def find_labels(y: Any, known: list[Any]) -> np.ndarray:
    """Each row's place among the `known` labels, or MISSING, or UNSEEN."""
    labels, codes = read_labels(y)
    return Vocabulary(list(map(canonical, known))).lookup(Categories(list(map(canonical, labels.tolist())), codes))


def label_weights(class_weight: Any, known: list[Any]) -> np.ndarray:
    """The weight that the user gave each label, or else 1."""
    name = option("class_weight")
    if not isinstance(class_weight, Mapping) or not all(0 <= value < np.inf for value in class_weight.values()):
        raise NetletError(f"{name} must be 'balanced' or map labels to weights of at least 0: {class_weight!r}.")
    given = {canonical(label): value for label, value in class_weight.items()}
    labels = list(map(canonical, known))
    # A fold of a search may lack a class, so an extra label is a mistake only if another label has no weight.
    if (strangers := given.keys() - set(labels)) and set(labels) - given.keys():
        raise NetletError(f"{name} names {quoted(sorted(strangers))}, but the classes are {quoted(labels)}.")
    return np.array([given.get(label, 1.0) for label in labels], float)


def labels_to_json(labels: np.ndarray) -> dict[str, Any]:
    return {"dtype": labels.dtype.str, "labels": list(map(label_to_json, labels.tolist()))}


def labels_from_json(saved: dict[str, Any]) -> np.ndarray:
    return np.array(list(map(label_from_json, saved["labels"])), saved["dtype"])


def label_to_json(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, str | int | float):
        return label
    if (kind := type(label).__name__) not in LABEL_READERS:
        raise NetletError(f"Labels of the type {kind} cannot be saved. Train with texts, numbers or dates as labels.")
    return {"type": kind, "text": label.hex() if isinstance(label, bytes) else str(label)}


def label_from_json(saved: Any) -> Any:
    return LABEL_READERS[saved["type"]](saved["text"]) if isinstance(saved, dict) else saved
