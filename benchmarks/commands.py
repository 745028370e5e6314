"""Wall seconds of each command as a whole process, and of each public method in a warm one.

python benchmarks/commands.py TRAIN.csv TEST.csv TARGET

The target must be a class. The best of three runs is shown, so compiled code is cached.
"""

import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

REALMLP = """
import sys, pandas, pytabkit
X = pandas.read_csv(sys.argv[1])
y = X.pop(sys.argv[2])
X = X.fillna(X.median(numeric_only=True)).fillna("?")
X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
pytabkit.RealMLP_TD_Classifier(device="cpu", random_state=0, verbosity=0).fit(X, y)
"""


def best(work, number=1):
    return min(timeit.repeat(work, number=number, repeat=3)) / number


def processes(train, test, target, folder):
    def run(*arguments):
        return best(lambda: subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True))

    for command in [
        ["--help"],
        ["demo"],
        ["train", train, "--target", target, "--effort", "quick"],
        ["train", train, "--target", target],
        ["predict", "model.netlet", test],
        ["evaluate", "model.netlet", test],
        ["export", "model.netlet", "--out", "model.onnx"],
    ]:
        shown = " ".join(Path(word).name for word in command)
        print(f"| `netlet {shown}` | {run('-m', 'netlet', *command):.2f} |", flush=True)
    print(f"| `import torch, sklearn` | {run('-c', 'import torch, sklearn'):.2f} |")
    print(f"| A RealMLP script that only fits | {run('-c', REALMLP, train, target):.2f} |")


def methods(test, target, folder):
    import pandas as pd
    import polars as pl

    import netlet

    model, frame = netlet.load(folder / "model.netlet"), pl.read_csv(test)
    row, pandas_row = frame[:1], pd.read_csv(test)[:1]
    for name, work in {
        "`predict`, one Polars row": lambda: model.predict(row),
        "`predict`, one pandas row": lambda: model.predict(pandas_row),
        "`predict_proba`, the test rows": lambda: model.predict_proba(frame),
        "`evaluate`": lambda: model.evaluate(frame, frame[target]),
        "`save`": lambda: model.save(folder / "copy.netlet"),
        "`load`": lambda: netlet.load(folder / "model.netlet"),
    }.items():
        print(f"| {name} | {best(work, 10) * 1e3:.2f} ms |")


if __name__ == "__main__":
    train, test = (str(Path(path).resolve()) for path in sys.argv[1:3])
    with tempfile.TemporaryDirectory() as folder:
        processes(train, test, sys.argv[3], folder)
        methods(test, sys.argv[3], Path(folder))
