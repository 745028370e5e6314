"""Shuffles rows in native code. NumPy's shuffle would outlast a small network's steps."""

import numpy as np

from netlet.engine.loops import IntExpr, run


def shuffled(rows: np.ndarray, passes: int, seed: int) -> np.ndarray:
    """A line of `rows` for each pass, each in its own order."""
    order = np.tile(rows.astype(np.int64, copy=False), (passes, 1))
    run(_shuffle, order.size, order, np.array([len(rows), seed], np.int64))
    return order


def _shuffle(size: IntExpr, order: IntExpr, settings: IntExpr) -> None:
    """Fisher and Yates' shuffle of each line, drawing from SplitMix64."""
    length, seed = settings.read(0, "int64"), settings.read(1, "int64")

    def swap(here: IntExpr, line_start: IntExpr, state: IntExpr) -> list[IntExpr]:
        state += 0x9E3779B97F4A7C15
        mixed = (state ^ state >> 30) * 0xBF58476D1CE4E5B9
        choices = here + 1 - line_start
        there = line_start + ((mixed ^ mixed >> 27) * 0x94D049BB133111EB).high_product(choices)
        mine, theirs = order.read(here, "int64"), order.read(there, "int64")
        order.write(here, theirs, "int64")
        order.write(there, mine, "int64")
        return [choices.equals(length).choose(here + 1, line_start), state]

    size.loop(0, swap, 0, seed)
