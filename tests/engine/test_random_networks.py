"""Seeded property tests: random modules, odd shapes and batch sizes, on each kind of vector instructions."""

import os
import platform
import random

import pytest
import torch
from llvmlite import binding as llvm
from parity import Net, check, sgd
from torch import nn, optim

from netlet.engine.runtime import jit
from netlet.engine.runtime.support import runtime_module
from netlet.engine.targets import Target

SEEDS = int(os.environ.get("NETLET_TEST_SEEDS", 8))
TARGETS = ["host", "avx2", "sse"] if platform.machine() in ("x86_64", "AMD64") else ["host"]
# The large eps keeps rounding noise in a gradient of zero, such as a bias has before a norm, from becoming a step.
OPTIMIZERS = [
    sgd,
    lambda parameters: optim.Adam(parameters, 0.003, eps=1e-3),
    lambda parameters: optim.AdamW(parameters, 0.003, eps=1e-3, weight_decay=0.1),
    lambda parameters: optim.RMSprop(parameters, 0.001, eps=1e-3),
    lambda parameters: optim.Adagrad(parameters, 0.01, eps=1e-2),
]
ACTIVATIONS = [nn.Tanh, nn.Sigmoid, nn.Mish, nn.SiLU, nn.GELU, nn.ELU, nn.Softplus]


def size(draw, most):
    return draw.choice([draw.randint(1, 5), draw.randint(1, most), draw.randint(1, most), min(16, most)])


def convolutions(draw, rows):
    channels, side = draw.randint(1, 4), draw.randint(6, 13)
    layers, X = [], torch.randn(rows, channels, side, side + draw.randint(0, 8))
    for _ in range(draw.randint(1, 2)):
        taps, filters = draw.randint(1, 4), size(draw, 18)
        layers += [nn.Conv2d(channels, filters, taps, draw.choice([1, 1, 2]), draw.randint(taps // 2, 2))]
        layers += draw.choice([[], [nn.BatchNorm2d(filters)]]) if len(layers) == 1 else []
        layers += [draw.choice(ACTIVATIONS)(), draw.choice([nn.Identity(), nn.AvgPool2d(2, padding=1)])]
        channels = filters
    return [*layers, nn.Flatten()], X


def stem(draw, rows):
    kind = draw.choice(["numbers", "numbers", "words", "sequence", "pictures"])
    if kind == "pictures":
        return convolutions(draw, rows)
    if kind == "words":
        return [nn.Embedding(30, size(draw, 20)), nn.Flatten()], torch.randint(30, (rows, size(draw, 6)))
    if kind == "sequence":
        width = size(draw, 20)
        return [nn.Linear(width, size(draw, 20)), nn.Tanh(), nn.Flatten()], torch.randn(rows, size(draw, 6), width)
    return [nn.Identity()], torch.randn(rows, size(draw, 90))


def random_job(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    batch = size(draw, 140)
    last = draw.choice([0, 0, draw.randrange(batch)])
    layers, X = stem(draw, batch * 2 + last)
    width = nn.Sequential(*layers)(X).shape[1]
    for _ in range(draw.randint(0, 3)):
        wider = size(draw, 130)
        norms = [nn.LayerNorm(wider)] * (wider > 5) + [nn.BatchNorm1d(wider)] * (min(batch, last or batch) > 7)
        block = nn.Sequential(nn.Linear(width, wider), draw.choice([nn.Identity(), *norms]), draw.choice(ACTIVATIONS)())
        join = draw.choice(["plain", "residual", "beside"])
        if join == "residual":
            block, wider = (
                Net(lambda net, x: x + net.back(net.block(x)), block=block, back=nn.Linear(wider, width)),
                width,
            )
        elif join == "beside":
            block, wider = Net(lambda net, x: torch.cat([net.block(x), x], 1), block=block), width + wider
        layers.append(block)
        width = wider
    outputs = size(draw, 40)
    y, loss = draw.choice(
        [(torch.randint(outputs, (len(X),)), nn.CrossEntropyLoss()), (torch.randn(len(X), outputs), nn.HuberLoss())]
    )
    return nn.Sequential(*layers, nn.Linear(width, outputs)), X, y, loss, draw.choice(OPTIMIZERS), batch


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("target", TARGETS)
def test_random_network_trains_as_in_pytorch(target, seed, monkeypatch):
    monkeypatch.setenv("NETLET_TARGET", target)
    check(*random_job(seed * 3 + TARGETS.index(target)), epochs=1, tolerance=5e-4)


def test_compiles_for_aarch64(monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    arm, objects = Target("aarch64-unknown-linux-gnu", "generic", "+neon", 4, 32), []

    def assemble_only(signature, write):
        objects.extend(jit.assemble(text, arm) for text in (write(arm)[0], runtime_module(x86=False)))
        raise InterruptedError

    monkeypatch.setattr(jit, "load", assemble_only)
    module = nn.Sequential(nn.Conv2d(1, 5, 3), nn.GELU(), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten(), nn.Linear(45, 3))
    with pytest.raises(InterruptedError):
        check(module, torch.randn(9, 1, 8, 8), torch.randint(3, (9,)), nn.CrossEntropyLoss(), optim.Adam)
    assert [code[18] for code in objects] == [183, 183]  # ELF's number for the architecture
