"""Forward passes that are found in the cache by a name, and run on NumPy arrays."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from parity import Net
from torch import nn

from netlet import Bags, NotCompilable
from netlet.engine.forward import CompiledForward, run_together


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.codes, self.words = nn.Embedding(5, 3), nn.EmbeddingBag(9, 4, mode="sum", include_last_offset=True)
        self.layers = nn.Sequential(nn.Linear(12, 20), nn.SiLU(), nn.Linear(20, 2))
        self.register_buffer("swapped", torch.tensor([1, 0]), persistent=False)

    def forward(self, numbers, codes, texts):
        words = self.words(texts.indices, texts.offsets, texts.weights)
        features = [numbers[:, self.swapped] * 0.3 + torch.tensor(2.0), self.codes(codes).flatten(1), words]
        return self.layers(torch.cat(features, 1))


def mixed_inputs(rows):
    random = np.random.default_rng(rows)
    offsets = np.cumsum([0, *random.integers(0, 4, rows)])  # int64, unlike the indices
    texts = Bags(random.integers(0, 9, offsets[-1], np.int32), offsets, random.random(offsets[-1], np.float32))
    return [random.random((rows, 2), np.float32), random.integers(0, 5, (rows, 2)), texts]


def as_tensors(inputs):
    return [x.map(torch.tensor) if isinstance(x, Bags) else torch.tensor(x) for x in inputs]


def weights_of(module):
    return {name: tensor.numpy() for name, tensor in module.state_dict().items()}


def compiled(batch_size=16):
    return CompiledForward("mixed", Mixed, mixed_inputs(3), batch_size)


@pytest.mark.parametrize("batch_size", [1, 16])
def test_it_agrees_with_pytorch_and_follows_the_weights(batch_size):
    module, inputs = Mixed().requires_grad_(False), mixed_inputs(37)
    forward = compiled(batch_size).bind(weights_of(module))
    module.layers[0].weight.mul_(2)
    outputs = forward(inputs)
    np.testing.assert_allclose(outputs, module(*(x[:] for x in as_tensors(inputs))), atol=1e-5)
    assert np.array_equal(forward(as_tensors(inputs)), outputs)
    assert np.array_equal(forward([x[5:30] for x in inputs]), outputs[5:30])
    assert forward([x[9:9] for x in inputs]).shape == (0, 2)


def test_members_and_threads_do_not_disturb_each_other():
    members, inputs = [compiled().bind(weights_of(Mixed())) for _ in range(3)], mixed_inputs(3000)
    expected = np.stack([member(inputs) for member in members])
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(x, expected) for x in pool.map(run_together, [members] * 20, [inputs] * 20))
    with pytest.raises(ValueError, match="must agree"):
        run_together([members[0], compiled(1).bind(weights_of(Mixed()))], inputs)


def test_a_fault_gives_none_and_spoils_nothing():
    forward, inputs = compiled().bind(weights_of(Mixed())), mixed_inputs(20)
    expected = forward(inputs)
    assert forward([inputs[0], inputs[1] + 1, inputs[2]]) is None
    assert np.array_equal(forward(inputs), expected)


@pytest.mark.parametrize("spoil", [lambda x: x[1:], np.asfortranarray, np.float16, lambda x: None])
def test_wrong_weights_are_refused(spoil):
    weights = weights_of(Mixed())
    with pytest.raises(ValueError, match=r"codes.weight must be a contiguous float32 array of shape \(5, 3\)"):
        compiled().bind(weights | {"codes.weight": spoil(weights["codes.weight"])})


@pytest.mark.parametrize("spoil", [lambda x: x[1:], lambda x: x[:, :1], np.int32])
def test_wrong_inputs_are_refused(spoil):
    numbers, codes, texts = mixed_inputs(4)
    with pytest.raises(ValueError, match="the inputs must"):
        compiled().bind(weights_of(Mixed()))([numbers, spoil(codes), texts])


@pytest.mark.parametrize(
    ("module", "reason"),
    [(nn.Dropout(), "random numbers"), (Net(lambda net, x: x @ net.w, w=torch.ones(4, 3).T), "w is not contiguous")],
)
def test_what_cannot_stand_alone_is_refused(module, reason):
    with pytest.raises(NotCompilable, match=reason):
        CompiledForward(reason, lambda: module, [np.ones((2, 3), np.float32)], 4)


def test_cached_code_runs_without_pytorch():
    state = torch.get_rng_state()
    CompiledForward("line", lambda: nn.Linear(2, 1), [np.ones((1, 2), np.float32)], 4)
    assert torch.equal(state, torch.get_rng_state())
    program = """
import sys, numpy as np, netlet.engine.loops
from netlet.engine.forward import CompiledForward
x = np.float32([[3, 4]])
print(CompiledForward("line", None, [x], 4).bind({"weight": x, "bias": x[0, :1]})([x]), "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[[28.]] False"
