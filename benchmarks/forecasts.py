"""netlet beside statsforecast, NHITS and the seasonal naive forecast, on one thread.

python benchmarks/forecasts.py FOLDER CONTENDER [SET ...]    quick, normal, best, naive, statsforecast or nhits
python benchmarks/forecasts.py --scale SERIES ...            the command's time and memory, with 200 days a series

FOLDER has a folder for each set, with train.csv, test.csv, and future.csv, which is test.csv without the target. Its
tasks.json gives each set's "kind" ("series"), "target", "time", "series", "horizon", "season", and "step" as pandas
names it. Only netlet's contenders need netlet, so the peers can run in an environment of their own.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter, process_time

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import numpy as np
import pandas as pd


def named_for_peers(rows, task):
    keys = rows[task["series"]] if task["series"] else "all"
    return rows.assign(unique_id=keys, ds=pd.to_datetime(rows[task["time"]]).astype("datetime64[ns]"))


def read(path, task):
    return named_for_peers(pd.read_csv(path), task).dropna(subset=task["target"]).rename(columns={task["target"]: "y"})


def without_gaps(rows, task):
    """As the peers need it."""
    parts = {}
    for key, own in rows.groupby("unique_id"):
        times = pd.date_range(own.ds.min(), rows.ds.max(), freq=task["step"], name="ds")
        parts[key] = own.set_index("ds").y.reindex(times).interpolate()
    return pd.concat(parts, names=["unique_id"]).reset_index()


def contender(name, folder, task, history):
    """A function that fits and forecasts."""
    horizon, season = task["horizon"], task["season"]
    if name in ("naive", "statsforecast"):
        from statsforecast import StatsForecast, models

        long = models.MSTL({168: [24, 168], 336: [48, 336]}.get(season, season))
        model = models.SeasonalNaive(season) if name == "naive" else models.AutoETS(season) if season <= 24 else long
        model.alias, bounds = "prediction", {"prediction-lo-90": "lower", "prediction-hi-90": "upper"}
        return lambda: (
            StatsForecast([model], task["step"]).forecast(horizon, history, level=[90]).rename(columns=bounds)
        )
    if name == "nhits":
        from neuralforecast import NeuralForecast, models

        silent = {"logger": False, "enable_progress_bar": False, "enable_checkpointing": False}
        peer = NeuralForecast([models.NHITS(horizon, 2 * horizon, alias="prediction", **silent)], task["step"])
        return lambda: peer.fit(history) or peer.predict()

    from netlet import Forecaster

    train, future = pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "future.csv")

    def forecast():
        model = Forecaster(horizon, effort=name, n_jobs=1, random_state=0)
        model.fit(train, task["target"], task["time"], task["series"], future=future)
        return named_for_peers(model.predict().to_pandas(), task)

    forecast()  # which imports and compiles
    return forecast


def compare(root, name, chosen):
    for key, task in json.loads((root / "tasks.json").read_text()).items():
        if task["kind"] != "series" or key not in (chosen or [key]):
            continue
        history, truth = without_gaps(read(root / key / "train.csv", task), task), read(root / key / "test.csv", task)
        run, start = contender(name, root / key, task, history), process_time()
        forecast, seconds = run(), process_time() - start
        both = truth[["unique_id", "ds", "y"]].merge(forecast)
        assert len(both) == len(truth), "a step has no forecast"
        changes = history.groupby("unique_id").y.diff(task["season"]).abs().groupby(history.unique_id).mean()
        mase = ((both.y - both.prediction).abs().groupby(both.unique_id).mean() / changes).mean()
        coverage = f", coverage {both.y.between(both.lower, both.upper).mean():.1%}" if "lower" in both else ""
        print(f"{name} on {key}: MASE {mase:.4f}{coverage}, {seconds:.1f} s", flush=True)


def scale(count, days=200):
    random, week = np.random.default_rng(0), np.sin(np.arange(days) * 2 * np.pi / 7)
    levels = random.normal(4, 1, (count, 1)) + random.normal(0, 0.02, (count, days)).cumsum(1)
    sales = random.poisson(np.exp(levels + random.uniform(0, 0.4, (count, 1)) * week))
    dates = pd.date_range("2024-01-01", periods=days).strftime("%Y-%m-%d")
    rows = pd.DataFrame({"shop": np.arange(count).repeat(days), "day": np.tile(dates, count), "sales": sales.ravel()})
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(Path(folder, "sales.csv"), index=False)
        command = "netlet forecast sales.csv --target sales --time day --series shop --horizon 28 --threads 1"
        start = perf_counter()
        process = subprocess.Popen([sys.executable, "-m", *command.split()], cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
    times = f"{perf_counter() - start:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU seconds"
    print(f"{count:,} series: {times}, {usage.ru_maxrss / 1e6:.2f} GB", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--scale":
        for count in sys.argv[2:]:
            scale(int(count))
    else:
        compare(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
