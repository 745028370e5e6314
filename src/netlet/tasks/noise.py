"""Which inputs make a prediction's error larger or smaller."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from netlet.onnx_graph import Node
from netlet.sampling import subsample

MOST_FACTORS = 4
MOST_BINS, ROWS_A_BIN = 8, 50
MOST_CELLS, MOST_FEATURES = 400_000, 100  # that are searched
PRIOR_ROWS = 10  # imagined rows in each bin, whose errors have the usual size


@dataclass(frozen=True)
class NoiseFactor:
    """A factor for the size of errors, interpolated from one column of an input."""

    input: str
    place: int
    knots: np.ndarray
    factors: np.ndarray
    blank: float

    def of(self, batch: Any) -> np.ndarray:
        values = batch[self.input][:, self.place]
        return np.where(np.isnan(values), self.blank, np.interp(values, self.knots, self.factors))

    def export(self, batch: dict[str, Node]) -> Node:
        values = batch[self.input].column(self.place)
        return values.where_known(values.interpolate(self.knots[None], self.factors[None]), self.blank)


def noise_factors(batch: Any, sizes: np.ndarray) -> list[NoiseFactor]:
    """Those that explain the errors' `sizes` far beyond chance, each given the earlier ones."""
    features = [(name, place) for name, table in batch.items() for place in range(table.shape[1])][:MOST_FEATURES]
    rows = subsample(np.arange(len(sizes)), MOST_CELLS // max(len(features), 20))
    if len(rows) < 2 * ROWS_A_BIN or not features or not sizes[rows].any():
        return []
    binnings = {(name, place): _bins(batch[name][rows, place]) for name, place in features}
    sizes, found = sizes[rows], list[NoiseFactor]()
    while binnings and len(found) < MOST_FACTORS:
        # Roots, so that a few huge errors prove nothing.
        roots, sizes = np.sqrt(sizes), sizes / sizes.mean()
        evidence = {feature: _evidence(bins, roots) for feature, (bins, _) in binnings.items()}
        best = max(evidence, key=evidence.__getitem__)
        if evidence[best] < 3 + np.log(len(features)):
            break
        bins, knots = binnings.pop(best)
        totals, counts = (np.bincount(bins, each, len(knots) + 1) for each in (sizes, None))
        factors = (totals + PRIOR_ROWS) / (counts + PRIOR_ROWS)
        found.append(NoiseFactor(*best, knots, factors[:-1], float(factors[-1])))
        sizes = sizes / found[-1].of({best[0]: batch[best[0]][rows]})
    return found


def _bins(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's bin, of which the last is for blanks, and the other bins' means."""
    known = ~np.isnan(values)
    if not known.any():
        return np.ones(len(values), int), np.zeros(1)
    levels, places, counts = np.unique(values[known], return_inverse=True, return_counts=True)
    if values.dtype.kind == "f":
        wanted = np.clip(len(places) // ROWS_A_BIN, 1, MOST_BINS)
        groups = (counts.cumsum() - counts / 2) * wanted // len(places)
    else:  # codes have no order: each common one is a bin, and so is each run of rare ones between them
        common = counts >= max(ROWS_A_BIN // 2, len(places) // 50)
        groups = np.cumsum(common | np.r_[True, common[:-1]])
    groups = np.unique(groups, return_inverse=True)[1]
    knots = np.bincount(groups, levels * counts) / np.bincount(groups, counts)
    bins = np.full(len(values), len(knots))
    bins[known] = groups[places]
    return bins, knots


def _evidence(bins: np.ndarray, values: np.ndarray) -> float:
    """By how many standard deviations the differences between the bins' means exceed what chance gives."""
    counts = np.bincount(bins)
    statistic = (np.bincount(bins, values - values.mean()) ** 2 / np.maximum(counts, 1)).sum() / (values.var() + 1e-300)
    freedom = max(int(np.count_nonzero(counts)) - 1, 1)
    return float((statistic - freedom) / np.sqrt(2 * freedom + 2))
