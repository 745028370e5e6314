"""Finding columns that give the target away, alone or in a sum or a product."""

from collections.abc import Iterator, Mapping

import numpy as np

from netlet.evaluation.results import Finding

FEWEST_ROWS = 30
# The share of the target that one column must explain, on rows left out of the estimate. A flag or a code that nearly
# names the class is suspect sooner than a measurement is.
FLAG_LIMIT, MEASUREMENT_LIMIT = 0.85, 0.975
MOST_TERMS = 12
MOST_SUMMED = 500
MOST_SEARCHES = 6


def find_leaks(
    numbers: Mapping[str, np.ndarray], codes: Mapping[str, np.ndarray], target: np.ndarray, alone: bool
) -> tuple[list[Finding], dict[str, float]]:
    """Return the findings, and the share of the target that each column explains by itself.

    `numbers` are in their own units, with NaN for a blank. `target` is (n,) class numbers or (n, targets) numbers.
    A column that is `alone` in its table is what the user means to predict from, however much it tells.
    """
    findings: list[Finding] = []
    strengths = dict.fromkeys([*numbers, *codes], 0.0)
    if len(target) < FEWEST_ROWS or alone:
        return findings, strengths
    # Ranks, so that a few huge values can neither hide a leak nor pass for one.
    aims = [target] if target.ndim == 1 else [_ranks(values) for values in target.T]
    leaking: set[str] = set()
    own_bins: dict[str, np.ndarray] = {}
    for name, bins, few_values in _binnings(numbers, codes, len(target)):
        strength = max(_explained(bins, aim) for aim in aims)
        strengths[name] = max(strengths[name], strength)
        if strength >= (FLAG_LIMIT if few_values and target.ndim == 1 else MEASUREMENT_LIMIT):
            leaking.add(name)
        own_bins.setdefault(name, bins)

    if target.ndim == 2:
        ranked = sorted(numbers, key=lambda name: -strengths[name])[:MOST_SUMMED]
        suspects = [name for name in ranked if name in leaking]
        candidates = {name: values for name, values in numbers.items() if name in ranked}
        for values in target.T:
            findings += _formulas(candidates, suspects, values)
    elif flags := _telling_flags({name: bins for name, bins in own_bins.items() if name not in leaking}, target):
        findings.append(_leak(flags, f"Taken together, {_listed(flags)} give the target away."))
    leaking -= {name for finding in findings for name in finding["columns"]}
    for name in (name for name in strengths if name in leaking):
        findings.append(
            _leak([name], f"{name!r} gives the target away: alone it explains {strengths[name]:.0%} of it.")
        )
    return findings, strengths


def _formulas(numbers: Mapping[str, np.ndarray], suspects: list[str], target: np.ndarray) -> Iterator[Finding]:
    """One formula hides another, as does a copy of the target, so search again without each, strongest first."""
    numbers = dict(numbers)
    for _ in range(MOST_SEARCHES):
        if found := _formula(numbers, target):
            yield found
        spent = found["columns"] if found else [name for name in suspects if name in numbers][:1]
        if not spent:
            return
        for name in spent:
            del numbers[name]


def _formula(numbers: Mapping[str, np.ndarray], target: np.ndarray) -> Finding | None:
    if terms := _sum_terms(numbers, target):
        return _leak(terms, f"The target can be worked out from a sum of {_listed(terms)}.")
    if (positive := target > 0).mean() > 0.5:
        kept = {name: values[positive] for name, values in numbers.items()}
        logarithms = {name: np.log(values) for name, values in kept.items() if not (values <= 0).any()}
        if terms := _sum_terms(logarithms, np.log(target[positive])):
            return _leak(terms, f"The target can be worked out from a product of {_listed(terms)}.")
    return None


def _telling_flags(columns: Mapping[str, np.ndarray], target: np.ndarray) -> list[str]:
    """Two-valued columns that each point to one class and between them name it, such as one for each kind of fault."""
    shares, named, flags = np.bincount(target) / len(target), np.zeros_like(target), []
    for name, bins in columns.items():
        if bins.max() == 1:
            raised = bins == np.bincount(bins).argmin()
            counts = np.bincount(target[raised])
            likeliest = counts.argmax()
            if (
                counts.max() >= 0.95 * counts.sum()
                and shares[likeliest] ** counts.max() < 1e-3
                and shares[likeliest] < 0.7
            ):
                named[raised] = likeliest + 1
                flags.append(name)
    return flags if len(flags) > 1 and _explained(named, target) >= FLAG_LIMIT else []


def _leak(columns: list[str], cause: str) -> Finding:
    advice = f"If {'it' if len(columns) == 1 else 'they'} will not be known when you predict, the score is too good."
    return Finding(kind="leak", columns=columns, message=f"{cause} {advice}")


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(map(repr, names[:-1])), repr(names[-1])]))


def _ranks(values: np.ndarray) -> np.ndarray:
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(values))[places]


def _binnings(
    numbers: Mapping[str, np.ndarray], codes: Mapping[str, np.ndarray], rows: int
) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Ways to sort the rows into bins by one column, and whether the bins are a few values rather than ranges."""
    most = int(np.clip(rows // 4, 8, 200))
    for name, values in numbers.items():
        levels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(levels) <= most:
            yield name, places, len(levels) <= 10
            continue
        blank = np.isnan(values)
        yield name, np.where(blank, most, ((counts.cumsum() - counts / 2) * (most / rows)).astype(int)[places]), False
        if blank.any():
            yield name, blank.astype(int), True
        if counts.max() > rows // 20:  # such as a refund, which is 0 unless the customer left
            yield name, (places == counts.argmax()).astype(int), True
    for name, values in codes.items():
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        yield name, places, True
        yield name, (places == counts.argmax()).astype(int), True


def _explained(bins: np.ndarray, aim: np.ndarray) -> float:
    """R squared (for classes, of their indicators) when each row is predicted by the other rows of its bin."""
    rows, sizes = len(aim), np.bincount(bins)
    if aim.dtype.kind == "f":
        total = aim.var() * rows
        within = np.bincount(bins, aim * aim) - np.bincount(bins, aim) ** 2 / np.maximum(sizes, 1)
    else:
        classes = aim.max() + 1
        total = rows - np.square(np.bincount(aim)).sum() / rows
        together = np.bincount(bins * classes + aim, minlength=len(sizes) * classes).reshape(-1, classes)
        within = sizes - np.square(together).sum(1) / np.maximum(sizes, 1)
    left_out = np.where(sizes > 1, within * np.square(sizes / np.maximum(sizes - 1, 1)), sizes * total / rows)
    return float(1 - left_out.sum() / total) if total > 1e-12 else 0.0


def _sum_terms(numbers: Mapping[str, np.ndarray], target: np.ndarray) -> list[str]:
    """Columns whose sum is the target: nearly, with signs alone, or exactly, with any factors."""
    if len(numbers) < 2 or target.std() == 0:
        return []
    names, table = list(numbers), np.column_stack(list(numbers.values()))
    centred = np.nan_to_num(table - np.nansum(table, 0) / np.maximum((~np.isnan(table)).sum(0), 1))
    lengths = np.linalg.norm(centred, axis=0) + 1e-300
    unexplained, aim = centred / lengths, target - target.mean()
    chosen: list[int] = []
    for _ in range(min(MOST_TERMS, len(names), len(target) // 5)):  # forward selection by least squares
        room = np.einsum("nc,nc->c", unexplained, unexplained)
        best = int(np.where(room > 1e-9, np.square(aim @ unexplained) / np.maximum(room, 1e-9), -1).argmax())
        if room[best] <= 1e-9:
            break
        chosen.append(best)
        direction = unexplained[:, best] / np.sqrt(room[best])
        unexplained = unexplained - np.outer(direction, direction @ unexplained)
        aim = aim - direction * (direction @ aim)
    if len(chosen) < 2 or aim.var() > 0.5 * target.var():
        return []

    whole = ~np.isnan(table[:, chosen]).any(1)
    if whole.sum() < 5 * len(chosen):  # blanks stand for nothing to add
        whole, table = np.ones_like(whole), np.nan_to_num(table)
    terms, target = table[whole][:, chosen], target[whole]
    terms, target = terms - terms.mean(0), target - target.mean()
    factors = np.linalg.lstsq(terms / lengths[chosen], target)[0] / lengths[chosen]
    factors[np.abs(factors) * terms.std(0) < 3e-3 * target.std()] = 0
    for trial, tolerance in ((np.clip(factors.round(), -1, 1), 0.03), (factors, 1e-3)):
        left = target - terms @ trial
        left -= np.median(left)
        # Or exactly but for a few slips of the pen.
        exact = np.quantile(np.abs(left), 0.95) < 1e-5 * np.median(np.abs(target - np.median(target)))
        if np.count_nonzero(trial) > 1 and (exact or left.std() < tolerance * target.std()):
            return [names[index] for index in sorted(np.array(chosen)[trial != 0])]
    return []
