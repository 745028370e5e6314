"""The ends of a numeric target: slips, values that sway the rest, and limits that it never passes."""

import numpy as np

from netlet.data.stored import Table
from netlet.findings import Finding, counted

FAR_OUT = 10  # times the range that holds nearly all targets, and times the next farthest value for a slip
MOST_SLIPS = 3  # different values
FEWEST_ALIKE = 3  # rows with the same cell, for it to account for their targets
FEWEST_ROWS = 20  # to show a limit
PILED_ROWS, PILED_SHARE = 5, 0.02  # at the least or the greatest value, for that to be a limit


def far_out(values: np.ndarray, name: str, places: np.ndarray, X: Table | None) -> tuple[np.ndarray, list[Finding]]:
    """Which rows are slips. Squared errors let one mistyped target, or a code such as 99999, spoil every prediction."""
    slips, inner = np.zeros(len(values), bool), min(max(0.02, 1.5 / len(values)), 0.25)
    low, middle, high = np.quantile(values, [inner, 0.5, 1 - inner], method="nearest")
    distances = np.abs(values - middle)
    far = distances > FAR_OUT * (high - low)
    if len(values) < FEWEST_ROWS or high == low or np.square(distances[far]).sum() <= 0.9 * np.square(distances).sum():
        return slips, []
    # A heavy tail thins out gradually. Slips are few, and nothing lies between them and the rest.
    farthest = np.r_[np.unique(distances[far])[::-1], distances[~far].max()]
    gaps = np.flatnonzero((farthest[:-1] > FAR_OUT * farthest[1:])[: max(MOST_SLIPS, len(values) // 2_000)])
    if len(gaps):
        far = distances >= farthest[gaps[-1]]
        slips = slips if X is not None and _are_singled_out(far, X, places) else far
    text = f"{name!r} lies far from all its usual values in {counted(int(far.sum()), 'row')}, "
    text += f"such as row {places[distances.argmax()] + 1:,}. "
    if slips.any():
        text += "That looks like a slip or a code, and is left out of the training and the score. If it is real,"
    else:
        text += "This sways the score and every prediction. Correct or blank a slip; otherwise"
    remedy = "predict the logarithm" if values.min() >= 0 else "predict the signed square root"
    usual = f"Most values lie from {low:,.6g} to {high:,.6g}."
    return slips, [Finding("extreme_target", [name], f"{text} {remedy}.", private=usual)]


def _are_singled_out(far: np.ndarray, X: Table, places: np.ndarray) -> bool:
    """Whether an input tells these rows from the others, as a plan's name does for its price. Then they are real."""
    for name in X.columns if far.sum() >= FEWEST_ALIKE else ():
        cells = X[name].gather(places)
        keys = cells.hash().to_numpy()
        own = np.unique(keys[far])
        shared, apart = far.sum() >= FEWEST_ALIKE * len(own), np.isin(keys, own).sum() <= 2 * far.sum()
        if shared and apart and not cells.filter(far).has_nulls():
            return True
    return False


def limits(values: np.ndarray, extrapolates: bool) -> tuple[float, float]:
    """A steady sign. Unless the model `extrapolates`, also ends at which values pile up, and 1 for shares."""
    if len(values) < FEWEST_ROWS:
        return -np.inf, np.inf
    least, most = values.min(), values.max()
    low, high = 0.0 if least >= 0 else -np.inf, 0.0 if most <= 0 else np.inf
    if extrapolates:
        return low, high
    piled = max(PILED_ROWS, PILED_SHARE * len(values))
    high = 1.0 if least >= 0 and 0.9 < most <= 1 else high
    return least if np.sum(values == least) >= piled else low, most if np.sum(values == most) >= piled else high
