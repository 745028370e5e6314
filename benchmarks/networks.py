"""The networks that training steps are timed on, described once so that PyTorch and JAX build the same."""

import math
import random
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Network:
    """Layers are tuples: ("linear", in, out), ("convolution", in, out, taps), ("residual", width), ("tanh",)..."""

    shape: tuple
    layers: tuple
    loss: str
    optimizer: str
    batch: int
    rows: int

    def data(self):
        generator = np.random.default_rng(0)
        if self.layers[0][0] == "embedding":
            X = generator.integers(self.layers[0][1], size=(self.rows, *self.shape))
        else:
            X = generator.standard_normal((self.rows, *self.shape), np.float32)
        outputs = self.layers[-1][2]
        if self.loss == "classes":
            return X, generator.integers(outputs, size=self.rows)
        return X, generator.standard_normal((self.rows, outputs), np.float32)

    def describe(self):
        short = {"linear": "", "batch norm": "BN", "layer norm": "LN", "residual": "res", "convolution": "conv"}
        short |= {"embedding": "emb", "pool": "pool"}
        parts = [
            short[kind] + (str(sizes[1]) if len(sizes) > 1 else "") for kind, *sizes in self.layers if kind in short
        ]
        return "-".join(["x".join(map(str, self.shape)), *parts])


def dense(widths, activation, *settings):
    layers = [layer for pair in zip(widths, widths[1:], strict=False) for layer in (("linear", *pair), (activation,))]  # noqa: RUF007
    return Network((widths[0],), tuple(layers[:-1]), *settings)


STANDARD = {
    "moons": dense([2, 3, 2], "tanh", "classes", "adam", 200, 200),
    "titanic": dense([12, 12, 8, 2], "mish", "classes", "adam", 916, 916),
    "bike": dense([56, 10, 1], "sigmoid", "squares", "sgd", 128, 16768),
    "otto": dense([93, 64, 32, 16, 9], "relu", "classes", "momentum", 64, 61824),
    "wide": dense([1000, 100, 10], "relu", "squares", "adam", 100, 100),
    "tab256": dense([64, 256, 256, 256, 2], "relu", "classes", "adam", 256, 25600),
    "mnist": dense([784, 512, 256, 128, 64, 10], "relu", "classes", "momentum", 64, 19200),
    "conv": Network(
        (1, 28, 28),
        (
            *(("convolution", 1, 4, 5), ("relu",), ("pool",), ("convolution", 4, 8, 5), ("relu",), ("pool",)),
            *(("flatten",), ("linear", 392, 512), ("relu",), ("linear", 512, 10)),
        ),
        *("classes", "momentum", 64, 6400),
    ),
}


def random_network(draw: random.Random, stem: str) -> Network:
    """Widths from 3 to 700 and batches from 1 to 1,000, each uniform in its logarithm."""

    def between(low, high):
        return round(math.exp(draw.uniform(math.log(low), math.log(high))))

    batch, activation = between(1, 1000), (draw.choice(["relu", "relu", "tanh", "silu", "gelu"]),)
    width = between(3, 700)
    shape, layers = (width,), []
    if stem == "embedding":
        shape, size = (between(2, 16),), between(3, 48)
        layers, width = [("embedding", between(10, 5000), size), ("flatten",)], shape[0] * size
    elif stem == "convolution":
        channels, side = draw.choice([1, 3]), draw.randint(8, 32)
        shape = channels, side, side
        for _ in range(draw.randint(1, 2)):
            filters = between(3, 32)
            layers += [("convolution", channels, filters, draw.choice([3, 5]))]
            layers += [("batch norm", filters)] * (draw.random() < 0.5) + [activation, ("pool",)]
            channels, side = filters, side // 2
        layers, width = [*layers, ("flatten",)], channels * side * side
    for _ in range(draw.randint(1, 3)):
        layers += [("linear", width, width := between(3, 700))]
        layers += draw.choice([[], [], [("layer norm", width)], [("batch norm", width)] * (batch > 3)]) + [activation]  # noqa: RUF005
        layers += [("residual", width)] * (draw.random() < 0.3)
    layers += [("linear", width, between(2, 30))]
    loss, optimizer = draw.choice(["classes", "squares"]), draw.choice(["adam", "momentum", "sgd"])
    return Network(shape, tuple(layers), loss, optimizer, batch, batch * min(max(4000 // batch, 8), 200))


def random_networks(seed, count=20):
    draw, stems = random.Random(seed), ["numbers", "embedding", "numbers", "convolution"]
    return {f"{seed}:{number}": random_network(draw, stems[number % 4]) for number in range(count)}


def named(name):
    return STANDARD.get(name) or random_networks(int(name.split(":")[0]))[name]
