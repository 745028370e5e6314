"""Finding the rows that are copies of each other, and so must stay on one side of every split."""

import hashlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from netlet.batches import TABLE
from netlet.pipeline.dataset import Dataset
from netlet.sampling import subsample

OWN_TEXT_BYTES = 20  # a text this long is no stock phrase,
MOST_COPIES = 0.01  # unless this share of the rows, and over ten, have it
FEWEST_TEXTS = 5  # fewer are a few set answers, and leave nothing to hold out


@dataclass(frozen=True)
class Copies:
    sets: np.ndarray  # rows with the same number stay together
    distinct: np.ndarray  # the first row of each set
    repeats: int  # rows with the inputs of an earlier one, even if they may be split

    @property
    def together(self) -> bool:
        return len(self.distinct) < len(self.sets)


def find_copies(data: Dataset) -> Copies:
    every, prints = np.arange(len(data.rows)), _fingerprints(data)
    if np.diff(np.sort(prints)).all():  # far quicker, for the many tables that have none
        return Copies(every, every, 0)
    _, distinct, sets = np.unique(prints, return_index=True, return_inverse=True)
    # Numbered by first appearance, so that the folds do not depend on how the cells were spelled or typed.
    distinct, sets, repeats = np.sort(distinct), np.argsort(np.argsort(distinct))[sets], len(sets) - len(distinct)
    # Were all of a shop's sales held out together because their inputs agree, no model could learn that shop.
    if _agree_by_chance(data, distinct) or (repeats > len(distinct) and _targets_disagree(data, sets)):
        return Copies(every, every, repeats)
    return Copies(sets, distinct, repeats)


def _fingerprints(data: Dataset) -> np.ndarray:
    """An integer for each row, equal for copies."""
    features = data.features
    if features.kind == "pictures":
        pixels = data.batch[features.encoders[0].input_name]
        return np.frombuffer(b"".join(hashlib.sha256(picture).digest()[:8] for picture in pixels), np.int64)
    # From the cells, since the codes make all rare categories alike.
    whole = data.X[list(features.used_columns)].hash_rows().to_numpy()
    if features.kind == "table":
        return whole
    # Texts that differ only in case or spacing are copies, and so are rows that share a text of their own.
    texts = pl.DataFrame([data.X[each.column].cast(pl.String).fill_null("") for each in features.of_kind("text")])
    plain = pl.all().str.to_lowercase().str.replace_all(r"\s+", "")
    prints = np.concatenate([piece.select(plain).hash_rows().to_numpy() for piece in texts.iter_slices()])
    if texts.width == len(features.encoders):
        return prints
    _, places, counts = np.unique(prints, return_inverse=True, return_counts=True)
    sizes = np.sum([each.str.len_bytes().to_numpy() for each in texts], axis=0)
    return np.where((sizes >= OWN_TEXT_BYTES) & (counts[places] <= max(MOST_COPIES * len(prints), 10)), prints, whole)


def _agree_by_chance(data: Dataset, distinct: np.ndarray) -> bool:
    """Whether so few rows are possible that equal ones are no copies."""
    if data.features.kind != "table" or len(distinct) < 2:
        return len(distinct) < (FEWEST_TEXTS if data.features.kind == "text" else 2)
    # Were the columns independent, how many other rows would a typical row expect to equal?
    expected = np.log(len(distinct))
    for name in TABLE:
        for values in data.batch[name][subsample(distinct, 20_000)].T:
            _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
            measured = values.dtype.kind == "f" and len(counts) >= 30  # so it has room between the values seen
            expected = expected + np.log(counts / len(values) / (4 if measured else 1))[places]
    return bool(np.median(expected) > np.log(0.5))


def _targets_disagree(data: Dataset, sets: np.ndarray) -> bool:
    order, target = np.argsort(sets, kind="stable"), data.rows.target
    paired = np.diff(sets[order]) == 0
    return data.task.disagree(target[order[:-1][paired]], target[order[1:][paired]], target)
