"""Taking some of many rows."""

import numpy as np


def subsample(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the rows, the same ones every time. They are drawn at random, since files have periods."""
    return rows if len(rows) <= most else np.sort(np.random.default_rng(0).choice(rows, most, replace=False))
