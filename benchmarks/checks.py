"""The share of a default fit's CPU time that goes into the checks behind its findings and intervals.

python benchmarks/checks.py [ROWS ...]

The table is made up and clean: twelve numbers, three categories and a number to predict. One thread is used.
"""

import sys
from collections import Counter
from contextlib import ExitStack
from pkgutil import resolve_name
from time import process_time
from unittest.mock import patch

import numpy as np
import polars as pl

import netlet

CHECKS = {
    "copies": ["netlet.pipeline.fitting.find_copies"],
    "leaks": ["netlet.pipeline.suspects.leaks", "netlet.pipeline.suspects.repeated_entities"],
    "target": ["netlet.tasks.regression.Regression.slips", "netlet.tasks.regression.Regression.settled"],
    "scores": [
        "netlet.pipeline.assessing.Assessment._gain",
        "netlet.evaluation.metrics.Scorer.intervals",
        "netlet.evaluation.checks.against_baselines",
    ],
    "intervals": ["netlet.tasks.regression.Regression.calibrated"],
    "drift": ["netlet.model.drift.DriftMonitor.fit"],
}


def table(rows):
    random = np.random.default_rng(0)
    numbers, levels = random.normal(size=(rows, 12)), random.integers([3, 12, 60], size=(rows, 3))
    y = numbers[:, 0] + np.sin(2 * numbers[:, 1]) + random.normal(size=60)[levels].sum(1) + random.normal(size=rows)
    kinds = {f"kind {place}": "k" + pl.Series(each).cast(pl.String) for place, each in enumerate(levels.T)}
    return pl.DataFrame(numbers).with_columns(**kinds), y


def timed(function, name, spent):
    def run(*arguments, **options):
        began = process_time()
        result = function(*arguments, **options)
        spent[name] += process_time() - began
        return result

    return run


def main(sizes):
    netlet.Regressor(n_jobs=1, random_state=0).fit(*table(sizes[0]))  # imports, and fills the cache
    print(f"| Rows | Fit, s | {' | '.join(map(str.capitalize, CHECKS))} | All |\n|" + "--:|" * (len(CHECKS) + 3))
    for rows in sizes:
        data, spent = table(rows), Counter()
        with ExitStack() as stack:
            for name, homes in CHECKS.items():
                for home in homes:
                    stack.enter_context(patch(home, timed(resolve_name(home), name, spent)))
            timed(netlet.Regressor(n_jobs=1, random_state=0).fit, "fit", spent)(*data)
        shares = [spent[name] / spent["fit"] for name in CHECKS]
        print(f"| {rows:,} | {spent['fit']:.1f} | " + " | ".join(f"{x:.1%}" for x in [*shares, sum(shares)]) + " |")


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [1_000, 10_000, 100_000, 1_000_000])
