"""How often the linear model's 95% intervals hold the true coefficients, on simulated tables.

python benchmarks/coefficients.py [CASE ...] [--repeats 200]
"""

import argparse
from collections import defaultdict

import numpy as np

import netlet

SLOPES = {"a": 1.0, "b": -0.5, "c": 0.0}
LEVELS = {"u": 0.6, "v": -0.2, "w": -0.4}  # they sum to 0, as a fit's do
INTERCEPT = 0.3


def table(random, rows=200, correlation=0.0):
    a, b, c = random.normal(size=(3, rows))
    b = correlation * a + np.sqrt(1 - correlation**2) * b
    return {"a": a + 1, "b": b, "c": c, "kind": random.choice(list(LEVELS), rows, p=[0.6, 0.3, 0.1])}


def signal(X):
    return INTERCEPT + sum(slope * X[name] for name, slope in SLOPES.items()) + [LEVELS[each] for each in X["kind"]]


def numbers(random, rows=200, correlation=0.0):
    X = table(random, rows, correlation)
    return X, signal(X) + random.normal(size=rows), {}


def classes(random, rows=400, correlation=0.0):
    X = table(random, rows, correlation)
    return X, signal(X) + random.logistic(size=rows) > 0, {}


def unequal_noise(random):
    X = table(random)
    return X, signal(X) + random.normal(size=200) * (0.2 + X["b"] ** 2), {}


def weighted(case):
    def draw(random):
        X, y, _ = case(random)
        return X, y, {"sample_weight": random.lognormal(size=len(y))}

    return draw


def groups(random, count=25):
    X, group = table(random, 300), random.integers(count, size=300)
    X["b"] = random.normal(size=count)[group] + 0.3 * X["b"]
    return X, signal(X) + random.normal(size=count)[group] + random.normal(size=300), {"groups": group}


def in_time(random):
    X, noise = table(random, 600), random.normal(size=600)
    X["b"], noise = (np.convolve(each, np.ones(8) / 8**0.5, "same") for each in (X["b"], noise))
    return X, signal(X) + noise, {"time": np.arange(600)}


CASES = {
    "numbers": numbers,
    "30 rows": lambda random: numbers(random, 30),
    "unequal noise": unequal_noise,
    "weights": weighted(numbers),
    "25 groups": groups,
    "8 groups": lambda random: groups(random, 8),
    "time": in_time,
    "collinear": lambda random: numbers(random, correlation=0.999),
    "classes": classes,
    "classes, 80 rows": lambda random: classes(random, 80),
    "classes, weights": weighted(classes),
    "classes, collinear": lambda random: classes(random, correlation=0.995),
}


def coverage(case, repeats):
    """By term: the share of the bounded intervals that hold the truth, and the share of all that have no bounds."""
    truths = {"intercept": INTERCEPT, **SLOPES, **{f"kind = {level}": effect for level, effect in LEVELS.items()}}
    held, unbounded = defaultdict(list), []
    for seed in range(repeats):
        X, y, roles = case(np.random.default_rng(seed))
        estimator = netlet.Classifier if y.dtype == bool else netlet.Regressor
        model = estimator(model="linear", types={"kind": "category"}, n_jobs=1, random_state=0).fit(X, y, **roles)
        (intervals,) = model.coefficient_intervals_.values()
        for term in truths if truths.keys() <= intervals.keys() else SLOPES:  # a level may be too rare to be kept
            low, high = intervals[term]
            unbounded.append(np.isinf(high))
            if not unbounded[-1]:
                held[term].append(low <= truths[term] <= high)
    return {term: np.mean(each) for term, each in held.items()}, np.mean(unbounded)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--repeats", type=int, default=200)
    arguments = parser.parse_args()
    print("| Case | Held, over all terms | By the worst term | Without bounds |\n|---|---|---|---|")
    for name in arguments.cases:
        shares, unbounded = coverage(CASES[name], arguments.repeats)
        print(
            f"| {name} | {np.mean([*shares.values()]):.1%} | {min(shares.values()):.1%} | {unbounded:.1%} |", flush=True
        )
