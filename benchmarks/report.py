"""Time the report beside the fit that it describes, on made-up tables of growing size.

python benchmarks/report.py
"""

import time

import numpy as np
import polars as pl

import netlet

SHAPES = [(1_000, 10, 2), (1_000, 2, 0), (20_000, 30, 0), (20_000, 300, 10), (20_000, 10, 500), (1_000_000, 10, 2)]


def main() -> None:
    print("| Rows | Columns | Target | Fit, s | Report, s | Page, MB |\n|---:|---:|---|---:|---:|---:|")
    for rows, columns, classes in SHAPES:
        random = np.random.default_rng(0)
        X = random.normal(size=(rows, columns))
        y = np.sin(X[:, 0]) + X[:, 1] + random.normal(size=rows)
        if classes:
            y = y.argsort().argsort() * classes // rows
        model = (netlet.Classifier if classes else netlet.Regressor)(effort="quick", random_state=0, n_jobs=1)
        started = time.process_time()
        model.fit(pl.DataFrame(X), y)
        fitted = time.process_time()
        from netlet.report.document import report_html  # the first row pays for the import, as a command does

        page = report_html(model).encode()
        times = f"{fitted - started:.1f} | {time.process_time() - fitted:.2f}"
        target = f"{classes} classes" if classes else "a number"
        print(f"| {rows:,} | {columns} | {target} | {times} | {len(page) / 1e6:.1f} |", flush=True)


if __name__ == "__main__":
    main()
