"""Which columns are read in a second way: categories by their parts, and whole numbers as codes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from netlet.columns.roles import named_as_identifier
from netlet.columns.specs import ColumnSpec
from netlet.encoders.base import Encoder
from netlet.encoders.categories import CategoryEncoder
from netlet.encoders.number_codes import NumberCodeEncoder
from netlet.encoders.numbers import NumberEncoder
from netlet.encoders.parts import PartsEncoder
from netlet.sampling import subsample
from netlet.tasks.base import Task, ranks

MOST_ROWS = 50_000
FEWEST_LEVELS = 17  # with fewer, a number's piecewise-linear encoding has a bin for each
FEWEST_ROWS = 3  # at a level
LEAST_EVIDENCE = 6.0  # in standard deviations, which chance never gives: so the choice tells nothing of a row's target
LEAST_ROUGHNESS = 0.55  # a smooth effect has 0, and a code 1


@dataclass(frozen=True)
class Refiner:
    rows: np.ndarray
    signals: np.ndarray  # (rows, any) their target, as ranks
    time: str | None

    @classmethod
    def of(cls, task: Task, target: np.ndarray, time: str | None) -> "Refiner":
        rows = subsample(np.arange(len(target)), MOST_ROWS)
        signals = task.loss.dense(target[rows], min(task.hints.free_outputs, 3), commonest=True)
        return cls(rows, np.column_stack([ranks(each.astype(float)) for each in signals.T]), time)

    def __call__(self, encoder: Encoder, spec: ColumnSpec, values: Any) -> Encoder:
        if isinstance(encoder, CategoryEncoder):
            return PartsEncoder.of(encoder, values) or encoder
        if isinstance(encoder, NumberEncoder) and spec.name != self.time and self._are_codes(spec, values[self.rows]):
            return NumberCodeEncoder.of(encoder, values, spec.missing_codes) or encoder
        return encoder

    def _are_codes(self, spec: ColumnSpec, values: np.ndarray) -> bool:
        known = ~np.isnan(values)
        if spec.unit or (values[known] != np.round(values[known])).any():
            return False
        _, places, counts = np.unique(values[known], return_inverse=True, return_counts=True)
        if (counts >= FEWEST_ROWS).sum() < FEWEST_LEVELS or counts[counts >= FEWEST_ROWS].sum() < len(places) / 2:
            return False
        return named_as_identifier(spec.name) or any(_is_rough(places, counts, each) for each in self.signals[known].T)


def _is_rough(places: np.ndarray, counts: np.ndarray, signal: np.ndarray) -> bool:
    """Whether the mean target differs about as much between neighbouring values as between any two."""
    means = np.bincount(places, signal) / counts
    noise = np.square(signal - means[places]).sum() / (len(signal) - len(counts)) + 1e-12
    means, counts = means[counts >= FEWEST_ROWS], counts[counts >= FEWEST_ROWS]
    steps, chance = np.square(np.diff(means)), noise * (1 / counts[1:] + 1 / counts[:-1])
    # Capped, so that one threshold or special value does not make a code.
    evidence = (np.minimum(steps / chance, 9).mean() - 1) / np.sqrt(3 / len(steps))
    spread = np.average(np.square(means - np.average(means, weights=counts)) - noise / counts, weights=counts)
    return bool(
        evidence > LEAST_EVIDENCE and np.average(steps - chance, weights=1 / chance) > LEAST_ROUGHNESS * 2 * spread
    )
