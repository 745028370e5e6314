"""Printing and verifying programs, and the work that is taken out of the loop over steps."""

import re
from dataclasses import replace

import pytest
import torch
from parity import Net, check
from torch import nn

import netlet
from netlet.engine import compiler
from netlet.engine.ir.expressions import Buffer, Constant, Total
from netlet.engine.ir.indexing import ZERO, Axis, Index
from netlet.engine.ir.printing import format_program
from netlet.engine.ir.program import FAULT, Array, Kernel, Program, Store, external
from netlet.engine.ir.verifying import verify

X, Y = external("x", [4], "float32"), external("y", [4], "float32")
AXIS = Axis(4)
HERE = Index.of(AXIS)
COPY = Kernel((AXIS,), (Store(Y.at([HERE]), X.at([HERE])),))


def storing(value, place=HERE):
    return replace(COPY, stores=(Store(Y.at([place]), value),))


BROKEN = {
    "axis outside its loop": [storing(X.at([Index.of(Axis(4))]))],
    "axis that it does not have": [replace(COPY, lane=Axis(4))],
    "reduction without a term": [storing(Total("float32"))],
    "one place from several points": [storing(X.at([HERE]), ZERO)],
    "another type": [storing(Constant(1, "int32"))],
    "mixes types": [storing(Constant(2, "int32") * X.at([HERE]))],
    "outside a buffer": [storing(X.at([HERE + 1]))],
    "nothing has written": [storing(Buffer((4,), "float32").at([HERE]))],
    "checks the data after": [COPY, Kernel((), (Store(FAULT.at([]), Constant(1, "int32")),))],
}


@pytest.mark.parametrize("breach", BROKEN)
def test_the_verifier_catches(breach):
    program = Program(rows=4)
    program.kernels = [COPY]
    verify(program, "a sound pass")
    program.kernels = BROKEN[breach]
    with pytest.raises(AssertionError, match=f"after a test, kernel .* {breach}"):
        verify(program, "a test")


def test_a_pass_that_breaks_the_program_is_named(monkeypatch):
    def lose_a_kernel(program, target):
        del program.kernels[0]

    monkeypatch.setattr(compiler, "PASSES", [lose_a_kernel, *compiler.PASSES])
    with pytest.raises(AssertionError, match="after lose_a_kernel"):
        netlet.predict(nn.Linear(41, 43), torch.ones(1, 41), engine="native")


def test_a_program_reads_like_its_loops():
    program = Program(rows=4)
    total = program.reduce([4], [9], lambda at, _: (value := X.at(at) + 1) * value)
    program.put(Y, Array([4], "float32", lambda at: (total.at(at) - 2) / 3))
    assert format_program(program).splitlines()[3:] == [
        "kernel 0:",
        "    for i0 in 0..4",
        "    v4 = x[i0] + 1",
        "    total = sum over i1 in 0..9 of v4 * v4",
        "    b1[i0] = total",
        "kernel 1:",
        "    for i0 in 0..4",
        "    y[i0] = (b1[i0] - 2) / 3",
    ]


def test_cached_code_is_printed_after_each_pass(monkeypatch, capsys):
    def train():
        module = nn.Sequential(nn.EmbeddingBag(9, 6), nn.Unflatten(1, (2, 3)), nn.Conv1d(2, 2, 2), nn.Flatten())
        check(module, torch.randint(9, (5, 3)), torch.randn(5, 4))
        return capsys.readouterr().err

    assert not train()
    monkeypatch.setenv("NETLET_PRINT", "all")
    assert re.findall("# after (.*)", train()) == ["lower", *(each.__name__ for each in compiler.PASSES)]
    monkeypatch.setenv("NETLET_PRINT", "tile,llvm")
    assert re.findall("# after .*|define i32 @step", train()) == ["# after tile", "define i32 @step"]
    monkeypatch.setenv("NETLET_PRINT", "tiles")
    with pytest.raises(netlet.NetletError, match="NETLET_PRINT takes some of lower,"):
        train()


def test_work_on_frozen_weights_is_done_once_a_run_and_stays_right(monkeypatch, capsys):
    monkeypatch.setenv("NETLET_PRINT", "hoist")
    module = Net(lambda net, x: net.layer(x @ net.frozen.exp()), layer=nn.Linear(5, 2), frozen=torch.randn(6, 5))
    module.frozen.requires_grad_(False)
    for _ in range(2):
        check(module, torch.randn(21, 6), torch.randn(21, 2), batch_size=8)
        module.frozen.mul_(0.5)
    assert re.search(r"only for a new run\n.*\n.*exp\(", capsys.readouterr().err)
