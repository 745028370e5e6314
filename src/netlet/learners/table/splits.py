"""Choosing the splits of one oblivious tree from histograms of the gradient, in native code."""

from typing import Any

import numpy as np

from netlet.engine import loops
from netlet.engine.loops import FloatExpr, IntExpr

NO_CUT = 255  # above every bin, so that all rows are on its low side
LANES = 8  # leaves that are worked on at once
_SAMPLED = 4  # one row in 2 ** this tells which side of a split is the smaller


class SplitFinder:
    """`bins` is (features, rows) of uint8. Level by level, a tree splits where Newton's step lowers the loss most."""

    def __init__(self, bins: np.ndarray, depth: int, features: int, penalty: float) -> None:
        """Each tree chooses among so many `features`. `penalty` is added to the curvature of every leaf."""
        counts = bins.max(1).astype(np.int32) + 1
        most_bins, room = int(counts.max()), (1 << depth - 1) + LANES
        sizes = np.array([depth, features, most_bins, room, bins.shape[1]], np.int64)
        histograms = np.zeros((features + 1) * most_bins * 2 * room, np.float32)
        scratch = [np.empty(bins.shape[1], np.int32) for _ in range(2)]
        penalties, self._depth = np.array([penalty], np.float32), depth
        self._arrays: list[np.ndarray] = [sizes, penalties, bins, counts, histograms, *scratch]

    def find(self, first: int, sums: np.ndarray, features: np.ndarray, luck: np.ndarray) -> np.ndarray:
        """Each level's feature, and the last bin on its low side.

        `sums` has the gradient and the curvature of the rows from `first` on, as float32 (2, rows). `features` is
        int64, and `luck` has a float32 factor for the gain of each level and feature.
        """
        splits = np.full((self._depth, 2), first, np.int32)
        loops.run(_grow, sums.shape[1], sums, features, luck, splits, *self._arrays)
        return splits


def _grow(count: IntExpr, sums: IntExpr, features: IntExpr, luck: IntExpr, splits: IntExpr, *fixed: IntExpr) -> None:
    """A feature's histogram is (bins, 2, leaves): both sums over the rows in each bin and the bins below it.

    At a split, only the rows of the smaller side move to new leaves and are counted again, in a spare histogram. The
    old leaves keep what is left.
    """
    sizes, penalties, bins, counts, histograms, leaves, moved = fixed
    depth, tried, most_bins, room, all_rows = (sizes.read(place, "int64") for place in range(5))
    first_row, penalty, one = splits.read(0), penalties.read_float(0), depth.equals(depth)
    line, parts = room * 2, (room * 0, room)
    spare = tried * most_bins * line

    def bin_of(feature: IntExpr, row: IntExpr) -> IntExpr:
        return bins.read(feature * all_rows + first_row + row, "uint8")

    def blocks(width: IntExpr) -> IntExpr:
        return (width + (LANES - 1)) >> LANES.bit_length() - 1

    def count_rows(feature: IntExpr, movers: IntExpr) -> None:
        def add(turn: IntExpr) -> list[Any]:
            row = moved.read(turn)
            at = spare + bin_of(feature, row) * line + leaves.read(row)
            for part, offset in zip(parts, (row, row + count), strict=True):
                histograms.write_float(at + part, histograms.read_float(at + part) + sums.read_float(offset))
            return []

        movers.loop(0, add)

    def divide(feature: IntExpr, start: IntExpr, old: IntExpr) -> None:
        """Move the spare histogram to the leaves after the `old` ones. Any lanes past those get zeros."""

        def of_block(block: IntExpr) -> list[Any]:
            def of_bin(place: IntExpr, *totals: FloatExpr) -> list[FloatExpr]:
                places = [place * line + part + block * LANES for part in parts]
                new = [
                    total + histograms.read_float(spare + old + at, LANES)
                    for total, at in zip(totals, places, strict=True)
                ]
                for at, total in zip(places, new, strict=True):
                    histograms.write_float(spare + old + at, zeros)
                    histograms.write_float(start + at, histograms.read_float(start + at, LANES) - total)
                    histograms.write_float(start + old + at, total)
                return new

            counts.read(feature).loop(0, of_bin, zeros, zeros)
            return []

        zeros = penalty.filled(0.0, LANES)
        blocks(old + old.equals(0)).loop(0, of_block)

    def score(at: IntExpr, last: IntExpr, level: IntExpr) -> FloatExpr:
        def add(block: IntExpr, total: FloatExpr) -> list[FloatExpr]:
            low, below, whole, within = (
                histograms.read_float(each + part + block * LANES, LANES) for each in (at, last) for part in parts
            )
            high, below, above = whole - low, below + penalty, within - below + penalty
            return [total + (low * low * above + high * high * below) / (below * above)]

        return blocks(one << level).loop(0, add, penalty.filled(0.0, LANES))[0].sum()

    def grow_level(level: IntExpr, movers: IntExpr) -> list[IntExpr]:
        def try_feature(place: IntExpr, *best: Any) -> list[Any]:
            feature, start = features.read(place, "int64"), place * most_bins * line
            count_rows(feature, movers)
            divide(feature, start, one << level >> 1)
            last, factor = start + (counts.read(feature) - 1) * line, luck.read_float(level * tried + place)
            unsplit = score(last, last, level)

            def try_cut(cut: IntExpr, most: FloatExpr, *so_far: IntExpr) -> list[Any]:
                gain = (score(start + cut * line, last, level) - unsplit) * factor
                better = most < gain
                return [better.choose_float(gain, most), *map(better.choose, (feature, cut), so_far)]

            return (counts.read(feature) - 1).loop(0, try_cut, *best)

        _, feature, cut = tried.loop(0, try_feature, 0.0, 0, NO_CUT)
        splits.write(level * 2, feature)
        splits.write(level * 2 + 1, cut)
        rows = (level + 1 < depth).choose(count, 0)
        (high,) = (rows >> _SAMPLED).loop(0, lambda row, high: [high + (bin_of(feature, row) > cut)], 0)
        high_stays = high > rows >> _SAMPLED + 1

        def move(row: IntExpr, movers: IntExpr) -> list[IntExpr]:
            moves = (bin_of(feature, row) > cut) ^ high_stays
            leaves.write(row, leaves.read(row) + (moves << level))
            moved.write(movers, row)
            return [movers + moves]

        return rows.loop(0, move, 0)

    def begin(row: IntExpr) -> list[Any]:
        leaves.write(row, 0)
        moved.write(row, row)
        return []

    count.loop(0, begin)
    depth.loop(0, grow_level, count)
