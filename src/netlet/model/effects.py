"""What each column does to a model's outputs by itself: a sketch of the model that costs next to nothing to run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from netlet.batches import CODES, NUMBERS, TABLE, Batch
from netlet.encoders.preprocessor import Preprocessor

MOST_KNOTS, FEWEST_KNOTS = 9, 2
MOST_CONTEXTS = 8
MOST_CELLS = 1 << 22  # of inputs that are made at once


@dataclass(frozen=True)
class MainEffects:
    """The outputs as one feature changes, averaged over a few background rows. Each has a constant of its own."""

    knots: np.ndarray  # (numbers, knots), ascending
    heights: np.ndarray  # (numbers, knots + 1, outputs), the last for a blank
    levels: np.ndarray  # (codes, outputs)
    unknown: np.ndarray  # (code features, outputs)

    @classmethod
    def measure(
        cls, outputs: Callable[[Batch], np.ndarray], features: Preprocessor, background: Batch, budget: int
    ) -> "MainEffects":
        """`outputs` runs the model on shared inputs, for about `budget` rows in all unless the table is very wide."""
        numbers, categories = len(features.numbers), len(features.codes)
        count = int(np.clip(budget // max(numbers, 1) - 1, FEWEST_KNOTS, MOST_KNOTS))
        knots = np.array([_knots(values, count) for values in background[NUMBERS].T]).reshape(numbers, count)
        owners = np.repeat(np.arange(categories), np.diff(features.blank_codes))
        changes = {
            NUMBERS: (np.repeat(np.arange(numbers), count + 1), np.c_[knots, np.full(numbers, np.nan)].ravel()),
            CODES: (np.r_[np.arange(categories), owners], np.r_[np.zeros(categories), np.arange(len(owners)) + 1]),
        }
        total = sum(len(places) for places, _ in changes.values())
        contexts = _contexts(background, int(np.clip(budget // max(total, 1), 1, MOST_CONTEXTS)))
        width = outputs(contexts).shape[1]
        heights, by_code = (_changed(outputs, contexts, name, *changes[name], width) for name in TABLE)
        levels = np.concatenate([np.zeros((1, width)), by_code[categories:]])
        return cls(knots, heights.reshape(numbers, count + 1, width), levels, by_code[:categories])

    def of(self, batch: Batch) -> np.ndarray:
        """(rows, features, outputs), the numbers first. Their lines run straight on beyond the outer knots."""
        values, codes, each = batch[NUMBERS], batch[CODES], np.arange(len(self.knots))
        left = (values[:, :, None] > self.knots[:, 1:-1]).sum(2)
        along = (values - self.knots[each, left]) / (self.knots[each, left + 1] - self.knots[each, left])
        low, high = self.heights[each, left], self.heights[each, left + 1]
        numbers = np.where(np.isnan(values)[:, :, None], self.heights[:, -1], low + along[:, :, None] * (high - low))
        return np.concatenate([numbers, np.where(codes[:, :, None] == 0, self.unknown, self.levels[codes])], 1)


def _knots(values: np.ndarray, count: int) -> np.ndarray:
    """Numbers are stored with about their middle at 0 and their spread as 1, which fills in for a lack of values."""
    distinct = np.unique(values[~np.isnan(values)]).astype(float)
    if len(distinct) < count:
        distinct = np.union1d(distinct, [0.0])
        return np.r_[distinct, distinct[-1] + 1 + np.arange(count - len(distinct))]
    return distinct[np.linspace(0, len(distinct) - 1, count).round().astype(int)]


def _contexts(background: Batch, count: int) -> Batch:
    rows = np.linspace(0, len(background[NUMBERS]), count, endpoint=False).astype(int)
    return {name: background[name][rows] for name in TABLE}


def _changed(
    outputs: Callable[[Batch], np.ndarray],
    contexts: Batch,
    name: str,
    places: np.ndarray,
    values: np.ndarray,
    width: int,
) -> np.ndarray:
    """For each of the `values`: the mean outputs of the `contexts`, with it at its place in the input `name`."""
    count, means = len(contexts[name]), [np.zeros((0, width))]
    step = MOST_CELLS // max(sum(each.size for each in contexts.values()), 1) + 1
    for start in range(0, len(places), step):
        where, what = (np.repeat(each[start : start + step], count) for each in (places, values))
        batch = {key: np.tile(rows, (len(where) // count, 1)) for key, rows in contexts.items()}
        batch[name][np.arange(len(where)), where] = what
        means.append(outputs(batch).reshape(-1, count, width).mean(1))
    return np.concatenate(means)
