"""Microseconds for a training step of `netlet.fit` and its peers, each in a process of its own, one after another.

python benchmarks/steps.py [NETWORK ...] [--random SEED] [--only netlet,jax] [--json FILE]
"""

import argparse
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean

from networks import STANDARD, named, random_networks
from step_contenders import CONTENDERS, IN_BFLOAT16


def seconds(train, epochs):
    began = time.perf_counter()
    train(epochs)
    return time.perf_counter() - began


def measure(contender, name, length):
    """The best of five runs of about `length` seconds, and the set-up: how much longer the first epoch took."""
    network = named(name)
    train = (CONTENDERS | IN_BFLOAT16)[contender](network)
    first, epochs = seconds(train, 1), 1
    while (taken := min(seconds(train, epochs), seconds(train, epochs))) < length / 2:
        epochs = int(epochs * min(length / taken, 30))
    epoch = min(taken, *(seconds(train, epochs) for _ in range(3))) / epochs
    return {"step": epoch / (network.rows // network.batch) * 1e6, "epoch": epoch, "set-up": max(first - epoch, 0)}


def first_epoch(name):
    return seconds(CONTENDERS["netlet"](named(name)), 1)


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*")
    parser.add_argument("--random", type=int, metavar="SEED", help="draw twenty networks")
    parser.add_argument("--only", default=",".join(CONTENDERS), help=f"also takes {','.join(IN_BFLOAT16)}")
    parser.add_argument("--seconds", type=float, default=0.4, help="the length of one timed run")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    names = options.networks or list(STANDARD if options.random is None else random_networks(options.random))
    contenders, results, ratios = options.only.split(","), {}, []
    print("| Network | Batch |", " | ".join(contenders), "| Best peer / netlet | Set-up, s |")
    with tempfile.TemporaryDirectory() as os.environ["NETLET_CACHE"]:
        for name in names:
            row = results[name] = {one: apart(measure, one, name, options.seconds) for one in contenders}
            peers = [timing["step"] for one, timing in row.items() if one != "netlet" and one not in IN_BFLOAT16]
            ratios += [min(peers) / row["netlet"]["step"]] if peers and "netlet" in row else []
            label = f"{name} {named(name).describe()} | {named(name).batch}"
            steps = " | ".join(f"{timing['step']:.1f}" for timing in row.values())
            set_ups = ", ".join(f"{timing['set-up']:.2f}" for timing in row.values())
            print(f"| {label} | {steps} | {f'{ratios[-1]:.2f}' if ratios else ''} | {set_ups} |", flush=True)
            if "netlet" in row and name in STANDARD:
                row["netlet"]["from cache"] = apart(first_epoch, name) - row["netlet"]["epoch"]
    print(
        "netlet's set-up from the cache:",
        {n: round(r["netlet"]["from cache"], 3) for n, r in results.items() if "from cache" in r.get("netlet", {})},
    )
    if ratios:
        print(f"Geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
