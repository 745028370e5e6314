"""Small networks of well-known kinds, with the shapes of their usual data. `architectures.py` times them."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional


class Architecture(NamedTuple):
    build: Callable[[], nn.Module]  # which gives scores for ten classes
    shape: tuple[int, ...]  # of one example
    batch: int
    words: int = 0  # if examples are texts: the size of the vocabulary

    def data(self, batches):
        rows = self.batch * batches
        X = torch.randint(self.words, (rows, *self.shape)) if self.words else torch.randn(rows, *self.shape)
        return X, torch.randint(10, (rows,))


class Applied(nn.Module):
    """`function(x, *parts)` as a module."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def skip(*layers):
    return Applied(lambda x, body: x + body(x), nn.Sequential(*layers))


def normed(before, after, taps=3, stride=1, groups=1):
    convolution = nn.Conv2d(before, after, taps, stride, taps // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())


def pooled(channels):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))


def averaged(width):
    return nn.Sequential(Applied(lambda x: x.mean(1)), nn.Linear(width, 10))


def lenet():
    stages = [nn.Sequential(nn.Conv2d(a, b, 5), nn.ReLU(), nn.MaxPool2d(2)) for a, b in pairwise([3, 6, 16])]
    dense = [nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)]
    return nn.Sequential(*stages, nn.Flatten(), *dense)


def vgg():
    stages = [nn.Sequential(normed(a, b), normed(b, b), nn.MaxPool2d(2)) for a, b in pairwise([3, 32, 64, 128])]
    return nn.Sequential(*stages, nn.Flatten(), nn.Dropout(0.3), nn.Linear(128 * 16, 10))


def resnet():
    stages = [
        nn.Sequential(normed(a, b, stride=2), skip(normed(b, b), normed(b, b))) for a, b in pairwise([24, 48, 96])
    ]
    return nn.Sequential(normed(1, 24), *stages, pooled(96))


def mobilenet():
    def separable(before, after, stride):
        return nn.Sequential(normed(before, before, stride=stride, groups=before), normed(before, after, 1))

    blocks = [separable(*sizes) for sizes in [(16, 32, 1), (32, 64, 2), (64, 64, 1), (64, 128, 2)]]
    return nn.Sequential(normed(3, 16), *blocks, pooled(128))


def unet():
    def level(before, width, inner):
        def run(x, down, inner, up, join):
            x = down(x)
            return join(torch.cat([x, up(inner(functional.max_pool2d(x, 2)))], 1))

        return Applied(
            run, normed(before, width), inner, nn.ConvTranspose2d(2 * width, width, 2, 2), normed(2 * width, width)
        )

    return nn.Sequential(level(1, 16, level(16, 32, normed(32, 64))), pooled(16))


def discriminator():
    stages = [nn.Sequential(nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2)) for a, b in pairwise([3, 32, 64, 128])]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(128 * 16, 10))


def signals():
    stages = [
        nn.Sequential(nn.Conv1d(a, b, 5, padding=2), nn.ReLU(), nn.MaxPool1d(2)) for a, b in pairwise([9, 64, 64, 128])
    ]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(128 * 16, 10))


def recurrent(layer, *before):
    last = Applied(lambda x, layer: layer(x)[0][:, -1], layer)
    return nn.Sequential(*before, last, nn.Linear(layer.hidden_size * (1 + layer.bidirectional), 10))


def cell_loop():
    def run(x, cell):
        state = None
        for step in x.unbind(1):
            state = cell(step, state)
        return state[0]

    return nn.Sequential(Applied(run, nn.LSTMCell(6, 48)), nn.Linear(48, 10))


def encoder(width, heads, depth, dropout):
    return [
        nn.TransformerEncoderLayer(width, heads, 2 * width, dropout, "gelu", batch_first=True) for _ in range(depth)
    ]


def patches(width):
    return nn.Sequential(nn.Conv2d(3, width, 4, 4), Applied(lambda x: x.flatten(2).mT))


def mixer():
    def mixing(width):
        return nn.Sequential(nn.Linear(width, 128), nn.GELU(), nn.Linear(128, width))

    def block():
        across = Applied(lambda x, layers: layers(x.mT).mT, mixing(64))
        return nn.Sequential(skip(nn.LayerNorm(80), across), skip(nn.LayerNorm(80), mixing(80)))

    return nn.Sequential(patches(80), block(), block(), averaged(80))


ARCHITECTURES = {
    "lenet": Architecture(lenet, (3, 32, 32), 64),
    "vgg": Architecture(vgg, (3, 32, 32), 32),
    "resnet": Architecture(resnet, (1, 28, 28), 50),
    "mobilenet": Architecture(mobilenet, (3, 32, 32), 32),
    "unet": Architecture(unet, (1, 48, 48), 8),
    "discriminator": Architecture(discriminator, (3, 32, 32), 64),
    "signals": Architecture(signals, (9, 128), 32),
    "lstm": Architecture(lambda: recurrent(nn.LSTM(7, 32, 2, batch_first=True, dropout=0.1)), (96, 7), 32),
    "gru": Architecture(
        lambda: recurrent(nn.GRU(48, 64, batch_first=True, bidirectional=True), nn.Embedding(2_000, 48)),
        (60,),
        20,
        2_000,
    ),
    "cell-loop": Architecture(cell_loop, (40, 6), 16),
    "vit": Architecture(lambda: nn.Sequential(patches(64), *encoder(64, 4, 3, 0.1), averaged(64)), (3, 32, 32), 32),
    "long-text": Architecture(
        lambda: nn.Sequential(nn.Embedding(2_000, 64), *encoder(64, 4, 2, 0.0), averaged(64)), (256,), 8, 2_000
    ),
    "mixer": Architecture(mixer, (3, 32, 32), 32),
}
