"""Jobs on which `engine="auto"` could lose to a plain PyTorch loop, each timed both ways with nothing cached.

python benchmarks/choosing.py [NAME ...]
"""

import os
import sys
import tempfile
import time

import torch
from torch import nn
from torch.nn import functional as F

import netlet


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(8, 64, batch_first=True), nn.Linear(64, 4)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


def perceptron(inputs, width):
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 4))


# Each is a module, the shape of its data, and then the batch size, epochs, calls of `fit` and rows for validation.
JOBS = {
    "lstm": (Reader, (640, 96, 8), 32, 20, 1, 0),
    "one_step_a_call": (lambda: perceptron(4, 64), (128, 4), 128, 1, 1000, 0),
    "validation": (lambda: perceptron(10, 16), (100, 10), 100, 5000, 1, 50),
    "validation_sgd": (lambda: nn.Linear(2, 4), (100, 2), 100, 10_000, 1, 50),
    "too_large": (lambda: perceptron(1000, 3000), (1000, 1000), 1000, 12, 1, 0),
    **{
        f"{steps}_steps": (lambda n=steps: perceptron(30, 40 + n // 100), (640, 30), 64, steps // 10, 1, 0)
        for steps in (10, 100, 300, 1000, 3000)
    },
}


def plain_fit(module, X, y, *, loss, optimizer, batch_size, epochs, validation):
    for _ in range(epochs):
        for rows in torch.randperm(len(X)).split(batch_size) if len(X) > batch_size else [slice(None)]:
            optimizer.zero_grad()
            value = loss(module(X[rows]), y[rows])
            value.backward()
            optimizer.step()
            value.item()
        if validation:
            module.eval()
            with torch.no_grad():
                loss(module(validation[0]), validation[1]).item()
            module.train()


def seconds(name, fit):
    build, shape, batch_size, epochs, calls, held = JOBS[name]
    module, X, y = build(), torch.randn(shape), torch.randint(4, shape[:1])
    optimizer = (torch.optim.SGD if name.endswith("sgd") else torch.optim.Adam)(module.parameters())
    options = {"loss": F.cross_entropy, "optimizer": optimizer, "batch_size": batch_size}
    began = time.process_time()
    for _ in range(calls):
        history = fit(module, X, y, epochs=epochs, validation=(X[:held], y[:held]) if held else None, **options)
    return time.process_time() - began, history and history.engine


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as os.environ["NETLET_CACHE"]:
        JOBS["imports"] = (lambda: nn.Linear(3, 4), (4, 3), 2, 3000, 1, 2)
        seconds("imports", netlet.fit)
        del JOBS["imports"]
        for name in sys.argv[1:] or JOBS:
            (plain, _), (auto, engine) = seconds(name, plain_fit), seconds(name, netlet.fit)
            print(f"{name:16} plain {plain:7.3f} s, auto {auto:7.3f} s ({engine})", flush=True)
