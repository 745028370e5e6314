"""Where the bins of a number's piecewise-linear encoding lie. The encoding rises from 0 to 1 across each.

Quantile bins join end to end and divide the values evenly (Gorishniy et al., 2022). A jump bin lies between two
neighbouring values at which the target jumps, so that a threshold or one special value takes a weight or two to learn.
"""

from dataclasses import dataclass

import numpy as np

from netlet.learners.table.grid import between, near, places_of

PLACES = 256  # in each column, at which a jump is looked for
ROUGH_PLACES = 32
FEWEST_ROWS = 3  # on each side of a jump
FEWEST_IN_SPIKE = 10
SPIKE_DISCOUNT = 4  # since among so many single values, some stand out by chance


@dataclass(frozen=True)
class Bins:
    starts: np.ndarray  # (columns, bins). One that is not needed ends where it starts.
    ends: np.ndarray
    evidence: np.ndarray  # (columns,) how much of the target each explains by itself, as a chi-squared statistic


def place_bins(
    numbers: np.ndarray, signals: np.ndarray, quantiles: int, most_jumps: int, least_evidence: float
) -> Bins:
    """`numbers` is (n, columns) with no blanks. `signals` is the target as an (n, any) matrix."""
    rows, columns = numbers.shape
    signals, orders, ordered = _sorted(numbers, signals)
    starts, ends = np.zeros((2, columns, quantiles + most_jumps), numbers.dtype)
    counts = np.full((columns, PLACES + 1), rows)  # of the rows below each place,
    sums = np.zeros((columns, PLACES + 1, signals.shape[1]))  # and of their signals, which total 0
    for column, (values, order) in enumerate(zip(ordered, orders, strict=True)):
        bounds = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [rows]])
        knots = np.unique(near(values, values[bounds[_evenly(bounds, quantiles)]]))
        starts[column, : len(knots) - 1], ends[column, : len(knots) - 1] = knots[:-1], knots[1:]
        places = bounds[_evenly(bounds, PLACES - 1)] if len(bounds) > PLACES else bounds[:-1]
        counts[column, : len(places)] = places
        sums[column, 1 : len(places) + 1] = np.add.reduceat(signals[order], places).cumsum(0)

    jumps, evidence = _jumps(counts, sums, most_jumps, least_evidence)
    for column in np.flatnonzero(jumps.any(1)).tolist():
        values, above = ordered[column], jumps[column][jumps[column] > 0]
        used = column, slice(quantiles, quantiles + len(above))
        starts[used], ends[used] = between(values, values[above - 1], values[above])
    return Bins(starts, ends, evidence)


def rough_evidence(numbers: np.ndarray, signals: np.ndarray) -> np.ndarray:
    """The same evidence from each column's one best cut, quickly, for a table with very many."""
    signals, orders, ordered = _sorted(numbers, signals)
    cuts = places_of(ordered, ordered[:, np.arange(ROUGH_PLACES) * len(numbers) // ROUGH_PLACES])
    counts = np.column_stack([cuts, np.full(len(cuts), len(numbers))])
    sums = np.stack([np.take_along_axis(each[orders].cumsum(1), counts - 1, 1) for each in signals.T], -1)
    return _gains(counts, sums, np.zeros_like(counts), np.full_like(counts, ROUGH_PLACES)).max(1)


def _sorted(numbers: np.ndarray, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The signals standardised, and each column's order and its values in that order."""
    signals, orders = signals - signals.mean(0, dtype=float), np.argsort(numbers.T, axis=1)
    signals /= max(np.sqrt(np.square(signals).mean()), 1e-30)
    return signals, orders, np.take_along_axis(numbers.T, orders, 1)


def _evenly(bounds: np.ndarray, pieces: int) -> np.ndarray:
    """Which distinct values cut a column into `pieces`. Each counts by the root of its rows, to favour tails."""
    shares = np.sqrt(np.diff(bounds)).cumsum()
    return np.unique(np.searchsorted(shares, np.linspace(0, shares[-1], pieces + 1)))


def _jumps(counts: np.ndarray, sums: np.ndarray, most: int, least_evidence: float) -> tuple[np.ndarray, np.ndarray]:
    """Cut each column again and again where the mean signal differs most, and give the rows below each cut, or 0."""
    jumps, evidence = np.zeros((len(counts), most), int), np.zeros(len(counts))
    places, active = np.arange(PLACES + 1), np.arange(len(counts))
    left, right = np.zeros_like(counts), np.full_like(counts, PLACES)  # the nearest cuts around each place
    for turn in range(max(most, 1)):
        gains = _gains(counts, sums, left, right)
        best, gain = gains.argmax(1)[:, None], gains.max(1)
        going = gain > least_evidence
        evidence[active] += gain * (going | (turn == 0))
        if turn == most or not going.any():
            break
        jumps[active, turn] = np.take_along_axis(counts, best, 1)[:, 0] * going
        left = np.where(places >= best, np.maximum(left, best), left)
        right = np.where(places <= best, np.minimum(right, best), right)
        active, counts, sums, left, right = (each[going] for each in (active, counts, sums, left, right))
    return jumps, evidence


def _gains(counts: np.ndarray, sums: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """How much of the signals' squares a cut at each place would explain, given the nearest cuts so far."""
    lines = np.arange(len(counts))[:, None]
    below, above = counts - counts[lines, left], counts[lines, right] - counts
    before, rows = sums[lines, left], np.maximum(below + above, 1)
    means = (sums[lines, right] - before) / rows[..., None]
    gains = _mean_square(sums - before - means * below[..., None]) * rows / np.maximum(below * above, 1)
    # One odd value amid ordinary ones hardly moves either side's mean, so it is also judged by itself.
    own = np.diff(counts)
    spikes = _mean_square(np.diff(sums, axis=1) - means[:, :-1] * own[..., None]) / np.maximum(own, 1)
    gains[:, :-1] = np.maximum(gains[:, :-1], spikes * (own >= FEWEST_IN_SPIKE) / SPIKE_DISCOUNT)
    return gains * (np.minimum(below, above) >= FEWEST_ROWS)


def _mean_square(signals: np.ndarray) -> np.ndarray:
    return np.einsum("cps,cps->cp", signals, signals) / signals.shape[2]
