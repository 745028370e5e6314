"""A training step of networks of well-known kinds, in netlet and in PyTorch, and how long compiling it takes.

python benchmarks/architectures.py [NAME ...] [--only netlet,eager,compile] [--threads 2]

The contenders take turns in one process, so that a change in the machine's load meets them all.
"""

import argparse
import copy
import os
import tempfile
import time
from functools import partial
from statistics import geometric_mean, median

import numpy as np
import torch
from architecture_models import ARCHITECTURES
from torch.nn import functional

from netlet.training.trainer import Trainer

BATCHES = 4
ROUNDS = 3


def with_netlet(module, X, y, batch, precision="float32"):
    """The loop inside `fit`, so that only the first step traces."""
    options = {"optimizer": torch.optim.AdamW(module.parameters()), "engine": "native", "precision": precision}
    trainer = Trainer(module, [X], [y], loss=functional.cross_entropy, batch_size=batch, **options)
    return lambda batches, epochs: trainer.run(trainer.shuffled(np.arange(batches * batch), epochs))


def with_torch(module, X, y, batch, wrap=lambda forward: forward):
    optimizer = torch.optim.AdamW(module.parameters(), fused=True)
    loss = wrap(lambda inputs, targets: functional.cross_entropy(module(inputs), targets))

    def train(batches, epochs):
        for _ in range(epochs):
            for rows in torch.randperm(batches * batch).split(batch):
                optimizer.zero_grad()
                loss(X[rows], y[rows]).backward()
                optimizer.step()

    return train


def with_torch_compile(*job):
    torch.compiler.reset()
    return with_torch(*job, wrap=torch.compile)


CONTENDERS = {
    "netlet": with_netlet,
    "netlet-bfloat16": partial(with_netlet, precision="bfloat16"),
    "eager": with_torch,
    "eager-bfloat16": partial(with_torch, wrap=torch.autocast("cpu", torch.bfloat16)),
    "compile": with_torch_compile,
}


def seconds(train, batches, epochs):
    """On one thread it is CPU time, which other work on the machine disturbs less."""
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    began = clock()
    train(batches, epochs)
    return clock() - began


def measure(architecture, contenders, length):
    """Of each contender: the seconds of its first step, and of a later one in its best round."""
    torch.manual_seed(0)
    module, (X, y) = architecture.build(), architecture.data(BATCHES)
    trainers = {name: CONTENDERS[name](copy.deepcopy(module), X, y, architecture.batch) for name in contenders}
    first = {name: seconds(train, 1, 1) for name, train in trainers.items()}
    epochs = {name: max(round(length / seconds(train, BATCHES, 1)), 1) for name, train in trainers.items()}
    rounds = [{name: seconds(train, BATCHES, epochs[name]) for name, train in trainers.items()} for _ in range(ROUNDS)]
    return first, {name: min(each[name] for each in rounds) / epochs[name] / BATCHES for name in contenders}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(ARCHITECTURES))
    parser.add_argument("--only", default="netlet,netlet-bfloat16,eager,eager-bfloat16", help=",".join(CONTENDERS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.25, help="the length of one timed round")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    contenders, results = options.only.split(","), []
    print("| Network | Batch |", " | ".join(f"{name}, ms" for name in contenders), "| First step, s |")
    with tempfile.TemporaryDirectory() as os.environ["NETLET_CACHE"]:
        for name in options.names:
            first, steps = measure(ARCHITECTURES[name], contenders, options.seconds)
            results.append(steps)
            cells = [name, ARCHITECTURES[name].batch, *(f"{step * 1e3:.3g}" for step in steps.values())]
            print("|", " | ".join(map(str, cells)), "|", ", ".join(f"{x:.2f}" for x in first.values()), "|", flush=True)
    for other in contenders[1:]:
        ratios = [steps[other] / steps[contenders[0]] for steps in results]
        summary = f"least {min(ratios):.2f}, median {median(ratios):.2f}, geometric mean {geometric_mean(ratios):.2f}"
        print(f"{other} / {contenders[0]}: {summary}")


if __name__ == "__main__":
    main()
