"""Whether scores and prediction intervals hold on fresh rows, and how often findings are false alarms.

python benchmarks/honesty.py SPLITS [SORT ...] [--seeds 20] [--first-seed 0] [--workers 2]

SPLITS has a folder for each real table, with train.csv and test.csv. Fits have the default settings, except
that texts get no pretrained encoder, which would take hours on so many fresh rows.
"""

import argparse
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from honesty_data import sorts

import netlet

ALARMS = ("leak", "drift", "baseline")
BATCHES = (30, 300, None)  # the sizes in which fresh rows are offered to the check for drift


def run(folder, name, seed):
    warnings.simplefilter("ignore")
    case = sorts(folder)[name](np.random.default_rng([zlib.crc32(name.encode()), seed]))
    model = (netlet.Classifier if case.classes else netlet.Regressor)(encoder="none", random_state=seed, n_jobs=1)
    model.fit(case.X[: case.rows], case.y[: case.rows], **case.roles)
    X, y, key = case.X[case.rows :], case.y[case.rows :], "accuracy" if case.classes else "rmse"
    truth, scores = model.evaluate(X, y).scores.metrics, model.scores_
    if case.remedy:
        scores = (
            getattr(scores, case.remedy)
            and netlet.Classifier(random_state=seed, n_jobs=1)
            .fit(case.X[: case.rows], case.y[: case.rows], groups="patient_id")
            .scores_
        )
    low, high = scores.intervals[key]
    findings = model.findings_ + [each for rows in BATCHES for each in model.predict_frame(X[:rows])[1]]
    record = {
        "holds": low <= truth[key] <= high,
        "width": (high - low) / (1 if case.classes else truth[key]),
        "error": (scores.metrics[key] - truth[key]) / (1 if case.classes else truth[key]),
    }
    if not case.classes:
        bounds = model.predict_interval(X)
        # Beside the one width that would have covered 90% of these rows.
        ideal = np.ptp(np.quantile(y - model.predict(X), [0.05, 0.95]))
        record |= {"coverage": truth["coverage"], "span": np.ptp(bounds, axis=1).mean() / ideal}
    if case.clean:
        record |= {kind: any(each["kind"] == kind for each in findings) for kind in ALARMS}
    return record


def line(name, records):
    def mean(key, style):
        values = [record[key] for record in records if key in record]
        return format(np.mean(values), style) if values else ""

    cells = [
        mean("holds", ".1%"),
        mean("width", ".1%"),
        mean("error", "+.1%"),
        mean("coverage", ".1%"),
        mean("span", ".2f"),
    ]
    return f"| {' | '.join([name, *cells, *(mean(kind, '.1%') for kind in ALARMS)])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    given, everything = parser.parse_intermixed_args(), []
    print("| Sort | Holds | Width | Error | Coverage | Span | Leak | Drift | Baseline |\n|---|" + "--:|" * 8)
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        for name in given.names or sorts(given.folder):
            seeds = range(given.first_seed, given.first_seed + given.seeds)
            records = list(pool.map(partial(run, given.folder, name), seeds))
            everything += records
            print(line(name, records), flush=True)
    print(line("**All**", everything))


if __name__ == "__main__":
    main()
