"""Test loss and CPU seconds to fit, on one thread, of netlet's efforts and of its peers.

python benchmarks/tables.py SPLITS [TABLE ...] [--kind hard] [--only normal,catboost] [--json FILE]

SPLITS holds NAME/train.csv and NAME/test.csv for each table, and tasks.json, which gives each NAME's "target",
"task" (classification or regression) and "kind".
"""

import argparse
import json
import logging
import time
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
import torch
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import netlet

OURS = {effort: {"effort": effort} for effort in ("quick", "normal", "best")} | {"networks": {"model": "mlp"}}


def netlet_model(classifies, categories, **settings):
    return (netlet.Classifier if classifies else netlet.Regressor)(n_jobs=1, random_state=0, **settings)


def scaled(categories):
    flags = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((flags, categories), remainder=StandardScaler())


def linear(classifies, categories):
    logistic = LogisticRegressionCV(scoring="neg_log_loss", cv=3, max_iter=300)
    return make_pipeline(scaled(categories), logistic if classifies else RidgeCV(np.logspace(-6, 5, 23)))


def mlp(classifies, categories):
    network = (MLPClassifier if classifies else MLPRegressor)(early_stopping=True, random_state=0)
    return make_pipeline(
        scaled(categories),
        network if classifies else TransformedTargetRegressor(network, transformer=StandardScaler()),
    )


def lightgbm(classifies, categories):
    from lightgbm import LGBMClassifier, LGBMRegressor

    return (LGBMClassifier if classifies else LGBMRegressor)(n_jobs=1, verbose=-1)


def catboost(classifies, categories):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if classifies else CatBoostRegressor
    return kind(cat_features=categories, thread_count=1, verbose=0, allow_writing_files=False)


def realmlp(classifies, categories):
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    shared = {"device": "cpu", "n_threads": 1, "random_state": 0, "verbosity": 0}
    if classifies:  # its defaults aim at accuracy, and would cost it log loss
        return RealMLP_TD_Classifier(use_ls=False, val_metric_name="cross_entropy", **shared)
    return RealMLP_TD_Regressor(**shared)


CONTENDERS = {name: partial(netlet_model, **settings) for name, settings in OURS.items()}
CONTENDERS |= {peer.__name__: peer for peer in (linear, mlp, lightgbm, catboost, realmlp)}


def for_peer(train, test, categories, fills_blanks):
    """Peers need a blank or new category to be a value of its own, and the networks need blank numbers filled."""
    kinds = {name: pd.CategoricalDtype(sorted({*train[name].dropna().astype(str), "?"})) for name in categories}
    medians = train.drop(columns=categories).median().to_dict() if fills_blanks else {}
    for frame in (train, test):
        words = {name: frame[name].astype(str) for name in categories}
        known = {name: cells.where(cells.isin(kinds[name].categories), "?") for name, cells in words.items()}
        yield frame.assign(**known).astype(kinds).fillna(medians)


def measure(contender, folder, task):
    train, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "test"))
    target, truth = train.pop(task["target"]).to_numpy(), test.pop(task["target"]).to_numpy()
    if classifies := task["task"] == "classification":
        classes, target = np.unique(target, return_inverse=True)
        truth = np.searchsorted(classes, truth)
    categories = list(train.select_dtypes(exclude="number"))
    make = partial(CONTENDERS[contender], classifies, categories)
    if contender in OURS:
        make().fit(train, target)  # leaves the compiled code in the cache
    else:
        train, test = for_peer(train, test, categories, fills_blanks=contender in ("linear", "mlp", "realmlp"))

    model, began = make(), time.process_time()
    model.fit(train, target)
    result = {"seconds": time.process_time() - began}
    if classifies:
        return result | {"loss": log_loss(truth, model.predict_proba(test), labels=range(len(classes)))}
    if contender in OURS:
        result["coverage"] = model.evaluate(test, truth).scores.metrics["coverage"]
    return result | {"loss": root_mean_squared_error(truth, model.predict(test).ravel())}


def cell(result):
    coverage = f", {result['coverage']:.1%}" if "coverage" in result else ""
    return f"{result['loss']:.{4 if result['loss'] < 1000 else 6}g} ({result['seconds']:.3g} s{coverage})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("splits", type=Path)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--only", default="quick,normal,mlp,lightgbm,catboost", help=f"of {','.join(CONTENDERS)}")
    parser.add_argument("--kind", default="table")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    tasks = json.loads((options.splits / "tasks.json").read_text())
    tables = options.tables or [name for name, task in tasks.items() if task["kind"] == options.kind]
    contenders, results = options.only.split(","), {}
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)

    print("| Table |", " | ".join(contenders), "|\n" + "|---" * (len(contenders) + 1) + "|")
    for name in tables:
        with threadpool_limits(1):
            results[name] = {one: measure(one, options.splits / name, tasks[name]) for one in contenders}
        print(f"| {name} |", " | ".join(map(cell, results[name].values())), "|", flush=True)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))
    peers = [one for one in contenders if one not in OURS] or contenders[:1]
    means = [
        {
            "loss": geometric_mean(
                row[one]["loss"] / min(row[peer]["loss"] for peer in peers) for row in results.values()
            ),
            "seconds": geometric_mean(row[one]["seconds"] for row in results.values()),
        }
        for one in contenders
    ]
    print(f"| **Geometric mean, loss over the best of {', '.join(peers)}** |", " | ".join(map(cell, means)), "|")


if __name__ == "__main__":
    main()
