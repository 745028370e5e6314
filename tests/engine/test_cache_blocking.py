"""What the engine does only for large arrays, tried on small ones by telling it that the cache is tiny."""

import copy
import itertools
import os
import random

import numpy as np
import pytest
import torch
from parity import Net, check_layer
from torch import nn
from torch.nn import functional

import netlet
from netlet.engine.codegen import workspace
from netlet.engine.ir.indexing import Axis, Index
from netlet.engine.passes import blocking, chaining, costs, inlining, parallelizing
from netlet.engine.rules import winograd
from netlet.engine.runtime import jit, running
from netlet.training.trainer import Trainer

SEEDS = int(os.environ.get("NETLET_TEST_SEEDS", 3))
TINY = {
    costs: {"CACHE": 2_000},
    chaining: {"_TURN": 1_000},
    inlining: {"_LARGE": 4},
    blocking: {"_FEWEST_TERMS": 2, "_FEWEST_VECTORS": 1, "_LARGE_FACTOR": 0},
    parallelizing: {"_CYCLES_FOR_A_THREAD": 10},
    workspace: {"_LEAST_SHARED": 0},
    winograd: {"_LEAST_CYCLES": 300, "_WORTHWHILE": 3, "_STAGED_BYTES": 0, "_FEWEST_PATCHES": 4},
}


@pytest.fixture(autouse=True)
def tiny_cache(monkeypatch, tmp_path):
    for module, settings in TINY.items():
        for name, value in settings.items():
            monkeypatch.setattr(module, name, value)
    monkeypatch.setenv("NETLET_CACHE", str(tmp_path))
    monkeypatch.setattr(jit, "_loaded", {})
    torch.manual_seed(0)


def attention(net, x):
    queries, keys, values = (part.unflatten(2, (net.heads, -1)).transpose(1, 2) for part in net.parts(x).chunk(3, 2))
    mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=net.causal)
    return x + mixed.transpose(1, 2).flatten(2)


def self_attention(width, heads, causal):
    return Net(attention, parts=nn.Linear(width, 3 * width), heads=heads, causal=causal)


def test_attention_runs_head_by_head(monkeypatch, capsys):
    monkeypatch.setenv("NETLET_PRINT", "chain")
    check_layer(self_attention(6, 3, True), 5, 32, 6)
    assert "in an outer loop, for t0 in 0..5, t1 in 0..3" in capsys.readouterr().err


def test_threads_that_take_whole_turns_do_not_change_a_bit(monkeypatch, capsys):
    monkeypatch.setenv("NETLET_PRINT", "llvm")
    monkeypatch.setattr(running, "_TRIAL", 0)
    monkeypatch.setattr(running.Loop, "_teams", lambda loop: ((loop._most, 1) for _ in itertools.count()))
    module, X = nn.Sequential(self_attention(8, 2, False), nn.Dropout(), nn.Conv1d(32, 16, 3)), torch.randn(6, 32, 8)
    trained = [copy.deepcopy(module) for _ in range(2)]
    for threads, twin in zip((1, 3), trained, strict=True):
        options = {
            "optimizer": torch.optim.SGD(twin.parameters(), 0.01),
            "batch_size": 6,
            "engine": "native",
            "seed": 0,
        }
        trainer = Trainer(twin, [X], [X[:, :16, :6]], loss=functional.mse_loss, threads=threads, **options)
        trainer.run(np.tile(np.arange(6), (300, 1)))
    assert all(map(torch.equal, *(twin.parameters() for twin in trained)))
    assert capsys.readouterr().err.count("define internal void @turns") >= 4


@pytest.mark.parametrize("rows", [256, 211])
def test_a_long_sum_is_added_in_blocks(rows, monkeypatch, capsys):
    monkeypatch.setenv("NETLET_PRINT", "plan")
    check_layer(nn.Linear(16, 9), rows, 16)
    assert "< 1, 0, " in capsys.readouterr().err  # the first turn starts from zero


def test_a_dropout_mask_that_is_made_twice_is_the_same():
    module = Net(lambda net, x: functional.dropout(x * net.scale), scale=torch.ones(40, 24))
    optimizer, X = torch.optim.SGD(module.parameters(), 1), torch.rand(40, 24) + 1
    history = netlet.fit(
        module, X, X, loss=lambda out, _: out.sum(), optimizer=optimizer, batch_size=40, engine="native"
    )
    gradient = 1 - module.scale.detach()
    assert 0.4 < (gradient == 0).float().mean() < 0.6
    assert history.losses[0] == pytest.approx(gradient.sum().item(), rel=1e-5)


def test_what_is_cut_off_is_not_computed(monkeypatch, capsys):
    monkeypatch.setenv("NETLET_PRINT", "crop")
    check_layer(Net(lambda net, x: net.layer(x)[..., 2:-8].tanh(), layer=nn.Conv1d(2, 3, 3, 1, 8, 4)), 4, 2, 15)
    program = capsys.readouterr().err
    assert "in 0..13" in program
    assert not any("sum over" in line and "in 0..23" in line for line in program.splitlines())


def test_division_finds_whole_multiples_in_a_factor():
    small, large = Index.of(Axis(256)), Index.of(Axis(8))
    assert (large * 256 - small * 2047) // 256 == large - small * 8


def random_block(draw, width):
    """For sequences shaped (rows, length, width)."""
    taps, gap, wider = draw.randint(2, 5), draw.choice([1, 1, 2]), draw.choice([4, 16, 21, 64])
    reach = (taps - 1) * gap
    kind = draw.choice([nn.LSTM, nn.GRU, nn.RNN])
    maps = nn.Sequential(nn.Conv2d(1, wider // 2, 3, padding=1), nn.Tanh(), nn.Conv2d(wider // 2, 1, 3, padding=1))
    blocks = [
        self_attention(width, draw.choice([1, 2]), draw.random() < 0.5),
        nn.TransformerEncoderLayer(width, 2, wider, 0, "gelu", batch_first=draw.random() < 0.7),
        nn.Sequential(nn.Linear(width, wider), nn.SiLU(), nn.Linear(wider, width)),
        Net(lambda net, x: net.layer(x.mT)[..., :-reach].mT.sin(), layer=nn.Conv1d(width, width, taps, 1, reach, gap)),
        Net(lambda net, x: net.layer(x)[0], layer=kind(width, width // 2, batch_first=True, bidirectional=True)),
        Net(lambda net, x: x + net.layer(x[:, None])[:, 0], layer=maps),
    ]
    return draw.choice(blocks)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_blocks_train_as_in_pytorch(seed, monkeypatch):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        monkeypatch.setenv("NETLET_TARGET", ["host", "avx2", "sse"][seed % 3])
    monkeypatch.setattr(costs, "CACHE", draw.choice([300, 2_000, 10_000]))
    rows, length, width = draw.choice([1, 3, 8, 16, 64]), draw.choice([2, 7, 12, 16]), draw.choice([4, 6, 16, 20])
    ending = draw.choice([lambda _, x: x[:, -1], lambda _, x: x.mean(1), lambda _, x: x[:, 1:, :3]])
    module = nn.Sequential(*(random_block(draw, width) for _ in range(draw.randint(1, 2))), Net(ending))
    check_layer(module, rows, length, width, tolerance=3e-4)
