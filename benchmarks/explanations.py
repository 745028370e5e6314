"""The time that `contributions` takes with the default model on one thread, and its distance from Shapley's values.

python benchmarks/explanations.py SPLITS TABLE [TABLE ...] [--most-rows 3000]

SPLITS is as for tables.py. The reference walks many random paths from real training rows, with no sketch.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import polars as pl

import netlet
from netlet.batches import CODES, NUMBERS
from netlet.model.member import RunOptions

TIMED_ROWS, COMPARED_ROWS, PATHS = 200, 12, 512
MOST_COMPARED_COLUMNS = 100


def reference(model, training, rows):
    features, options, random = model.preprocessor, RunOptions(), np.random.default_rng(0)
    (background, _), (batch, _) = model.encode(training, options), model.encode(rows, options)
    columns, values = list(features.columns), []
    owners = {NUMBERS: features.numbers, CODES: features.codes}
    owners = {name: np.array([columns.index(each.column) for each in own], int) for name, own in owners.items()}
    for row in range(len(rows)):
        turns = random.random((PATHS // 2, len(columns))).argsort(1)
        turns, starts = np.r_[turns, len(columns) - 1 - turns], random.integers(len(training), size=(PATHS, 1))
        moved = turns[:, None] < np.arange(len(columns) + 1)[:, None]
        mixed = {
            name: np.where(moved[..., own], batch[name][row], background[name][starts]) for name, own in owners.items()
        }
        flat = {name: np.ascontiguousarray(each.reshape(moved[..., 0].size, -1)) for name, each in mixed.items()}
        gains = np.diff(model.run(flat, options).reshape(PATHS, len(columns) + 1, -1), axis=1)
        values.append(gains[np.arange(PATHS)[:, None], turns].mean(0))
    return np.array(values)


def milliseconds(function, rows):
    started = time.process_time()
    function(rows)
    return 1_000 * (time.process_time() - started)


def measure(folder, task, most_rows):
    training, test = (pl.read_csv(folder / f"{part}.csv", infer_schema_length=None) for part in ("train", "test"))
    training, rows = training.head(most_rows), test.drop(task["target"]).head(TIMED_ROWS)
    estimator = netlet.Regressor if task["task"] == "regression" else netlet.Classifier
    model = estimator(n_jobs=1, random_state=0).fit(training.drop(task["target"]), training[task["target"]])
    first = milliseconds(model.contributions, rows[:1])
    alone = np.median([milliseconds(model.reasons, rows[row : row + 1]) for row in range(min(len(rows), 9))])
    each = [milliseconds(function, rows) / len(rows) for function in (model.contributions, model.reasons)]
    cells = [str(rows.width), *(f"{value:.1f}" for value in [*each, alone]), f"{first:.0f}"]
    if rows.width > MOST_COMPARED_COLUMNS:
        return [*cells, "", ""]
    exact = reference(model.result_.model, training, rows[:COMPARED_ROWS])
    found = model.contributions(rows[:COMPARED_ROWS]).values.reshape(exact.shape)
    error = np.linalg.norm(found - exact) / np.linalg.norm(exact)
    return [*cells, f"{error:.0%}", f"{np.corrcoef(found.ravel(), exact.ravel())[0, 1]:.3f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", type=Path)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--most-rows", type=int, default=3_000)
    arguments = parser.parse_args()
    tasks = json.loads((arguments.splits / "tasks.json").read_text())
    print("| Table | Columns | `contributions` | `reasons` | One row alone | First call | Distance | Correlation |")
    print("|---" * 8 + "|")
    for name in arguments.tables:
        print(
            "|",
            " | ".join([name, *measure(arguments.splits / name, tasks[name], arguments.most_rows)]),
            "|",
            flush=True,
        )
