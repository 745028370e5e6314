"""A linear model, stated in the columns' own units."""

import math
from collections import defaultdict
from itertools import groupby, product

import numpy as np

from netlet.encoders.preprocessor import Preprocessor
from netlet.model.model import Model


def coefficients(model: Model) -> dict[str, dict[str, float]] | None:
    """By target or class and then by term, or None for any other model."""
    config, weights, features = model.members[0].config, model.members[0].weights, model.preprocessor
    if config["type"] == "stacked":
        config, features = config["table"], features.with_scores(model.task.outputs)
        weights = {name.removeprefix("table."): values for name, values in weights.items()}
    if config["type"] != "linear" or len(model.members) > 1:
        return None
    terms = in_own_units(config, weights, features)
    table = np.array(list(terms.values())) * model.weights[0] * model.scaler.unit
    table[0] += model.scaler.unscaled(model.offset)
    stated = model.task.coefficients(table)
    return {name: dict(zip(terms, values.tolist(), strict=True)) for name, values in stated.items()}


def with_terms(model: Model, bounds: np.ndarray | None) -> dict[str, dict[str, list[float]]] | None:
    """The (outputs, terms, 2) `bounds` of the coefficients, under the same keys."""
    if bounds is None or not (stated := coefficients(model)):
        return None
    return {
        name: dict(zip(terms, own.tolist(), strict=True))
        for (name, terms), own in zip(stated.items(), bounds, strict=True)
    }


def in_own_units(config: dict, arrays: dict[str, np.ndarray], features: Preprocessor) -> dict[str, np.ndarray]:
    """Each term's effect on the network's outputs, the intercept first."""
    from netlet.nets.linear import monomials

    arrays = {name: values.astype(float) for name, values in arrays.items()}
    names = [feature.name for feature in features.numbers]
    origins, units = np.reshape([(feature.origin, feature.unit) for feature in features.numbers], (-1, 2)).T
    centres, slopes = origins + units * arrays["centre"], arrays["inverse_scale"] / units
    weights = iter(arrays["weight"].T)

    expanded: dict[tuple[int, ...], np.ndarray] = defaultdict(lambda: np.zeros_like(arrays["bias"]))
    expanded[()] += arrays["bias"]
    for term in monomials(len(names), config["polynomial"]):  # multiply out the product of slope * (x - centre)
        weight = next(weights) * slopes[list(term)].prod()
        for picks in product((True, False), repeat=len(term)):
            kept = tuple(place for place, picked in zip(term, picks, strict=True) if picked)
            expanded[kept] += weight * math.prod(-centres[at] for at, pick in zip(term, picks, strict=True) if not pick)
    result = {_spelled(term, names): weight for term, weight in expanded.items()}

    for name in names[: config["blanks"]]:
        result[f"{name} is blank"] = next(weights)
    for harmonic, wave in product(range(1, config["sinusoids"] + 1), ("sin", "cos")):
        for name, centre, slope in zip(names, centres, slopes, strict=True):
            result[f"{wave}({harmonic * slope:.6g} * ({name} - {centre:.7g}))"] = next(weights)
    effects = arrays["effects"]
    for feature, blank in zip(features.codes, features.blank_codes, strict=False):
        if feature.has_blanks:
            result[f"{feature.name} is blank"] = effects[blank]
        result |= {f"{feature.name} = {level}": effects[code] for code, level in enumerate(feature.levels, blank + 1)}
    return result


def _spelled(term: tuple[int, ...], names: list[str]) -> str:
    powers = [(names[place], len(list(repeats))) for place, repeats in groupby(term)]
    spelled = " * ".join(name if power == 1 else f"{name}^{power}" for name, power in powers)
    return "intercept (column)" if spelled == "intercept" else spelled or "intercept"
