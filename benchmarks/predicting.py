"""`netlet predict` as a whole process, CSV to CSV, beside a script that does the same with CatBoost.

python benchmarks/predicting.py TRAIN.csv TARGET

The target must be a number, and so must the inputs. Both have their default model, and the new rows are drawn from the
training rows. The two take turns, and the best of five runs is shown.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import catboost
import pandas as pd

PEER = """
import sys, catboost, pandas
model, rows = catboost.CatBoostRegressor().load_model("model.cbm"), pandas.read_csv(sys.argv[1])
rows.assign(prediction=model.predict(rows[model.feature_names_])).to_csv("peer.csv", index=False)
"""


def seconds(folder, *arguments):
    began = perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return perf_counter() - began


def main(train, target, folder):
    X = pd.read_csv(train)
    y = X.pop(target)
    catboost.CatBoostRegressor(verbose=0, allow_writing_files=False).fit(X, y).save_model(folder / "model.cbm")
    seconds(folder, "-m", "netlet", "train", train, "--target", target, "--task", "regression")
    print("| Rows | netlet, s | CatBoost, s | CatBoost / netlet |\n|--:|--:|--:|--:|")
    for rows in (1, 4_000, 40_000, 400_000):
        X.sample(rows, replace=True, random_state=0).to_csv(folder / "new.csv", index=False)
        commands = [("-m", "netlet", "predict", "model.netlet", "new.csv"), ("-c", PEER, "new.csv")]
        ours, theirs = map(min, zip(*([seconds(folder, *each) for each in commands] for _ in range(5)), strict=True))
        print(f"| {rows:,} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), sys.argv[2], Path(scratch))
