"""Time `netlet train` and `netlet predict` as whole processes on made-up tables of 30 columns. For Linux.

python benchmarks/scaling.py FOLDER [--rows 100000 1000000 10000000] [--format csv|parquet] [--effort quick]

Each table is written to FOLDER and removed afterwards. Ten million rows need about 20 GB free there and in TMPDIR.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from netlet.data.output import write_table

CHUNK_ROWS = 100_000


def made_up(rows: int) -> Iterator[pl.DataFrame]:
    """24 numbers, one of them with blanks, 5 categories and a date, and a class that depends on some of them."""
    draw = np.random.default_rng(0)
    for start in range(0, rows, CHUNK_ROWS):
        count = min(CHUNK_ROWS, rows - start)
        numbers = draw.normal(size=(24, count)).round(4)
        codes = [draw.integers(levels, size=count) for levels in (2, 5, 12, 100, 2_000)]
        score = numbers[0] * numbers[1] + np.sin(2 * numbers[2]) + numbers[3] + codes[2] % 3 - 1
        numbers[4, draw.random(count) < 0.05] = np.nan
        yield pl.DataFrame(
            [pl.Series(f"number_{at}", values, nan_to_null=True) for at, values in enumerate(numbers)]
            + [("kind " + pl.Series(values).cast(pl.String)).alias(f"kind_{at}") for at, values in enumerate(codes)]
            + [pl.Series("day", np.datetime64("2020-01-01") + draw.integers(1_500, size=count))]
            + [pl.Series("label", np.where(score + draw.logistic(size=count) / 2 > 0, "yes", "no"))]
        )


def measure(*arguments: object) -> str:
    """Seconds on the clock, CPU seconds, and the most private (anonymous) memory seen, 50 times a second."""
    began, peak = time.perf_counter(), 0
    process = subprocess.Popen([sys.executable, "-m", "netlet", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        sizes = re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max(peak, sum(map(int, sizes)) * 1024)
        time.sleep(0.02)
    if ended[1]:
        sys.exit(f"netlet {arguments[0]} failed")
    return f"{time.perf_counter() - began:.1f} | {ended[2].ru_utime + ended[2].ru_stime:.1f} | {peak / 1e9:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--effort", default="quick")
    options = parser.parse_args()
    print("| Rows | Command | Seconds | CPU seconds | Private GB |\n|--:|---|--:|--:|--:|")
    for rows in options.rows:
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            data, out, model = (Path(folder, name) for name in (f"a.{options.format}", f"b.{options.format}", "model"))
            write_table(made_up(rows), data)
            trained = measure("train", data, "--target", "label", "--effort", options.effort, "--out", model)
            print(f"| {rows:,} | train | {trained} |", flush=True)
            print(f"| {rows:,} | predict | {measure('predict', model, data, '--out', out)} |", flush=True)


if __name__ == "__main__":
    main()
