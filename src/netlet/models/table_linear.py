"""Fitting the linear model of a table, which is also the baseline, and stating it in the columns' own units."""

import math
from collections import defaultdict
from itertools import groupby, product
from typing import Any

import numpy as np
import torch
from scipy import sparse

from netlet.errors import NetletError
from netlet.features.scaling import quantiles
from netlet.features.table import TableLayout
from netlet.nets.linear import LinearTable, monomials
from netlet.sampling import subsample
from netlet.training.folds import Job
from netlet.training.linear import solve_linear

MOST_TERMS = 20_000
MOST_DEGREE = 12
MOST_CELLS = 100_000_000  # of the dense terms: more rows than fit would hardly change the coefficients
BASELINE_ROWS = 10_000


def blueprint(layout: TableLayout, outputs: int, polynomial: int = 1, sinusoids: int = 0) -> dict[str, Any]:
    numbers = len(layout.numbers)
    if polynomial > MOST_DEGREE or math.comb(numbers + polynomial, polynomial) + 2 * sinusoids * numbers > MOST_TERMS:
        raise NetletError(
            f"The linear model takes a degree of at most {MOST_DEGREE} and at most {MOST_TERMS:,} terms. "
            "Lower polynomial or sinusoids, or drop columns."
        )
    sizes = {"numbers": numbers, "blanks": layout.blank_count, "codes": layout.code_count, "outputs": outputs}
    return {**sizes, "polynomial": polynomial, "sinusoids": sinusoids}


@torch.no_grad()
def fit(job: Job, plan: dict[str, Any], *, rough: bool = False) -> LinearTable:
    """Solve for the coefficients on the job's training rows. A `rough` fit, for the baseline, stops sooner."""
    network = LinearTable(**plan)
    cells = MOST_CELLS // 20 if rough else MOST_CELLS
    rows = subsample(job.fold.train, min(cells // max(network.weight.shape), BASELINE_ROWS if rough else cells))
    all_numbers, all_codes = (np.asarray(column) for column in job.inputs[:2])
    rows = rows[_standardise(network, all_numbers[rows], reach=3 if rough else 10)]
    dense = network.terms(torch.from_numpy(all_numbers[rows])).numpy()
    codes, width = all_codes[rows], dense.shape[1]

    learned = np.flatnonzero(np.bincount(codes.ravel())[1:] > 1) + 1
    design: Any = np.hstack([np.ones((len(rows), 1)), dense])
    if len(learned):
        starts = np.arange(len(rows) + 1) * codes.shape[1]
        flags = sparse.csr_array((np.ones(codes.size), codes.ravel(), starts))[:, learned]
        if len(learned) <= 8 * (codes.shape[1] + width):
            design = np.hstack([design, flags.toarray()])
        else:
            design = sparse.hstack([sparse.csr_array(design), flags], format="csr")

    # With rows to spare, numbers get plain least squares. Categories are always pulled a little toward their average.
    ample = len(rows) >= 5 * width
    on_numbers = (1.0 if job.classifies or rough else 1e-4) if ample else 10.0
    penalty = np.r_[1e-9, np.full(width, on_numbers), np.ones(len(learned))]
    solved = solve_linear(
        design, job.target.numpy()[rows], job.weights(rows), job.outputs, penalty, 30 if rough else 500
    )
    coefficients = torch.from_numpy(solved).float()
    network.bias[:] = coefficients[0]
    network.weight[:] = coefficients[1 : width + 1].T
    network.effects[learned] = coefficients[width + 1 :]
    return network.eval()


def _standardise(network: LinearTable, numbers: np.ndarray, reach: float) -> np.ndarray:
    """Set the scales and the fences, and return which rows lie within them: a stray value would own its slope."""
    least, low, high, most = quantiles(numbers, [0, 0.01, 0.99, 1])
    low, high = np.where(low < high, [low, high], [least, most])
    low, high = low - reach * (high - low), high + reach * (high - low)
    inside = ~((numbers < low) | (numbers > high)).any(1)
    if inside.mean() < 0.97:  # the tails are heavy, not stray
        inside[:] = True
    kept = np.clip(numbers[inside], low, high).astype(float)
    count = np.maximum((~np.isnan(kept)).sum(0), 1)
    centre = np.nansum(kept, 0) / count
    spread = np.sqrt(np.nansum(np.square(kept - centre), 0) / count)
    inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12)
    fitted = {"centre": centre, "inverse_spread": inverse}
    fitted |= {"low": (low - centre) * inverse, "high": (high - centre) * inverse}
    for name, values in fitted.items():
        network.get_buffer(name).copy_(torch.from_numpy(values))
    return inside


def coefficients(network: LinearTable, layout: TableLayout) -> dict[str, np.ndarray]:
    """Each term's effect on the network's outputs, with the numbers in their own units."""
    names = [slot.name for slot in layout.numbers]
    origins, units = (np.array([getattr(slot, field) for slot in layout.numbers]) for field in ("origin", "unit"))
    centres = origins + units * network.centre.double().numpy()
    slopes = network.inverse_spread.double().numpy() / units
    weights = iter(network.weight.detach().double().numpy().T)

    expanded: dict[tuple[int, ...], np.ndarray] = defaultdict(lambda: np.zeros(len(network.bias)))
    expanded[()] += network.bias.detach().numpy()
    for term in monomials(len(names), network.polynomial):  # multiply out the product of slope * (x - centre)
        weight = next(weights) * slopes[list(term)].prod()
        for picks in product((True, False), repeat=len(term)):
            kept = tuple(place for place, picked in zip(term, picks, strict=True) if picked)
            expanded[kept] += weight * math.prod(-centres[at] for at, pick in zip(term, picks, strict=True) if not pick)
    result = {_spelled(term, names): weight for term, weight in expanded.items()}

    for name in names[: network.blanks]:
        result[f"{name} is blank"] = next(weights)
    for harmonic, wave in product(range(1, network.sinusoids + 1), ("sin", "cos")):
        for name, centre, slope in zip(names, centres, slopes, strict=True):
            result[f"{wave}({harmonic * slope:.6g} * ({name} - {centre:.7g}))"] = next(weights)
    effects = network.effects.detach().double().numpy()
    for slot in layout.codes:
        if slot.blanks:
            result[f"{slot.name} is blank"] = effects[slot.first]
        result |= {f"{slot.name} = {level}": effects[code] for code, level in enumerate(slot.levels, slot.first + 1)}
    return result


def _spelled(term: tuple[int, ...], names: list[str]) -> str:
    powers = [(names[place], len(list(repeats))) for place, repeats in groupby(term)]
    spelled = " * ".join(name if power == 1 else f"{name}^{power}" for name, power in powers)
    return "intercept (column)" if spelled == "intercept" else spelled or "intercept"
