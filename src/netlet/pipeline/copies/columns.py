"""Rows that are equal in all columns, or in all but one, and whether chance explains that."""

import numpy as np

from netlet.batches import TABLE
from netlet.pipeline.copies.sets import is_original, largest_set, originals_of, set_sizes, targets_disagree
from netlet.pipeline.dataset import Dataset
from netlet.sampling import subsample

SAMPLE_ROWS = 20_000
FEWEST_ROWS, LEAST_SHARE = 8, 0.02  # that repeat another but for one column, for that to be a pattern


def agree_by_chance(data: Dataset, distinct: np.ndarray, without: str | None = None) -> bool:
    """Whether so few rows are possible that equal ones are no copies."""
    # Were the columns independent, how many other rows would a typical row expect to equal?
    expected, sample = np.log(len(distinct)), subsample(distinct, SAMPLE_ROWS)
    for name in TABLE:
        for values in np.delete(data.batch[name][sample].T, data.features.places[without][name] if without else [], 0):
            _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
            measured = values.dtype.kind == "f" and len(counts) >= 30  # so it has room between the values seen
            expected = expected + np.log(counts / len(values) / (4 if measured else 1))[places]
    return bool(np.median(expected) > np.log(0.5))


def exempt_column(data: Dataset, distinct: np.ndarray) -> str | None:
    """The column, such as the date of an export, in which alone many rows differ from another."""
    if len(names := [each.column for each in data.features.encoders]) < 3:
        return None
    sample = subsample(distinct, SAMPLE_ROWS)
    hashes = _cell_hashes(data, sample)
    whole = hashes.sum(0)
    gains = _repeats(whole - hashes) - _repeats(whole)
    best = int(gains.argmax())
    if gains[best] < max(FEWEST_ROWS, LEAST_SHARE * len(sample) ** 2 / len(distinct)):
        return None
    # Where rows are merely crowded, still more of them differ in that column and one other.
    rest = whole - hashes[best]
    if (_repeats(rest - np.delete(hashes, best, 0)) - _repeats(rest)).max() >= gains[best]:
        return None
    return None if data.features.kind == "table" and agree_by_chance(data, distinct, names[best]) else names[best]


def equal_without(data: Dataset, column: str, rows: np.ndarray) -> np.ndarray:
    """The sets among `rows` that are equal in all other columns, provided that their targets agree."""
    others, alone = [name for name in data.features.used_columns if name != column], np.arange(len(rows))
    originals = originals_of(data.X[others].hash_rows().to_numpy()[rows])
    originals = np.where(set_sizes(originals) <= largest_set(len(rows)), originals, alone)
    if np.mean(~is_original(originals)) < LEAST_SHARE or targets_disagree(data, rows, rows[originals]):
        return alone
    return originals


def _cell_hashes(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """(columns, rows) of numbers whose sum over any columns is a hash of those."""
    features = data.features
    inputs = {name: data.batch[name][rows].T for name in TABLE}
    hashes = np.zeros((len(features.encoders), len(rows)), np.uint64)
    factors = np.random.default_rng(0).integers(2**63, size=len(hashes), dtype=np.uint64) * 2 + 1
    for line, factor, encoder in zip(hashes, factors, features.encoders, strict=True):
        parts = [inputs[name][at].view(np.uint32) for name in TABLE for at in features.places[encoder.column][name]]
        for part in parts or [data.X[encoder.column].gather(rows).hash().to_numpy()]:
            line[:] = (line + part + 1) * factor
            line ^= line >> 32
    return hashes


def _repeats(keys: np.ndarray) -> np.ndarray:
    """How many keys of each line equal an earlier one."""
    return np.sum(np.diff(np.sort(keys)) == 0, axis=-1)
