"""Products in bfloat16: what is rounded, what is not, and what happens on other processors."""

import copy

import pytest
import torch
from parity import Net, assert_close, plain_loop, sgd
from torch import nn

import netlet
from netlet.engine.targets import has_bfloat16


@pytest.fixture
def instructions(monkeypatch):
    monkeypatch.delenv("NETLET_BFLOAT16")
    if not has_bfloat16():
        pytest.skip("this processor has no bfloat16 instructions")


def weighted(output, y):
    return (output * y).sum()


def fit(module, X, y, loss=weighted, rate=1.0, **options):
    options = {"batch_size": len(X), "shuffle": False, "engine": "native", "precision": "bfloat16"} | options
    return netlet.fit(module, X, y, loss=loss, optimizer=torch.optim.SGD(module.parameters(), rate), **options)


LAYERS = {
    "dense": (lambda: nn.Linear(96, 64, bias=False), (64, 96)),
    "odd sizes": (lambda: nn.Linear(67, 45, bias=False), (51, 67)),
    "sequences": (lambda: nn.Linear(48, 70, bias=False), (3, 21, 48)),
    "convolution": (lambda: nn.Conv2d(8, 11, 4, padding=1, bias=False), (32, 8, 9, 9)),
    "few pictures": (lambda: nn.Conv2d(13, 24, 2, dilation=2, bias=False), (5, 13, 18, 18)),
    "groups": (lambda: nn.Conv1d(32, 48, 5, groups=2, bias=False), (33, 32, 20)),
}


@pytest.mark.usefixtures("instructions")
@pytest.mark.parametrize("name", LAYERS)
def test_factors_are_rounded_and_sums_and_weights_are_not(name):
    """So each of a layer's three products equals PyTorch's in float32, on factors that were rounded beforehand."""
    torch.manual_seed(0)
    make, shape = LAYERS[name]
    module = Net(lambda net, x: net.layer(x + net.shift), layer=make(), shift=torch.zeros(shape))
    X = torch.randn(shape)
    y, start, reference = torch.randn(module(X).shape), copy.deepcopy(module), copy.deepcopy(module)
    reference.layer.weight.data = reference.layer.weight.data.bfloat16().float()
    weighted(reference(X.bfloat16().float()), y.bfloat16().float()).backward()
    expected = weighted(reference(X.bfloat16().float()), y)
    history = fit(module, X, y)
    assert history.precision == "bfloat16"
    assert_close(history.losses[0], expected.item(), 1e-4, "loss")
    for after, before, rounded in zip(module.parameters(), start.parameters(), reference.parameters(), strict=True):
        assert_close(before - after, rounded.grad, 1e-5, "gradient")


BLOCKS = {
    "attention": lambda: nn.TransformerEncoderLayer(32, 2, 64, 0, "gelu", batch_first=True),
    "recurrent": lambda: Net(
        lambda net, x: net.layer(x)[0], layer=nn.LSTM(32, 16, batch_first=True, bidirectional=True)
    ),
}


@pytest.mark.usefixtures("instructions")
@pytest.mark.parametrize("name", BLOCKS)
def test_a_network_trains_nearly_as_in_float32(name):
    torch.manual_seed(0)
    block = BLOCKS[name]()
    module, X = nn.Sequential(block, nn.Flatten(), nn.Linear(512, 3)), torch.randn(64, 16, 32)
    y, reference = X[:, 0, :3].argmax(1), copy.deepcopy(module)
    loss, optimizer = nn.functional.cross_entropy, torch.optim.SGD(reference.parameters(), 0.02)
    expected = plain_loop(reference, [X], [y], loss, optimizer, 5, 32)
    losses = fit(module, X, y, loss, 0.02, epochs=5, batch_size=32).losses
    assert losses == pytest.approx(expected, rel=5e-3)
    assert losses != pytest.approx(expected, rel=1e-6)


@pytest.mark.usefixtures("instructions")
@pytest.mark.filterwarnings("ignore:the loss is NaN")
def test_nan_and_infinity_survive_rounding():
    for value in (torch.nan, torch.inf):
        module, X = nn.Linear(64, 64), torch.ones(64, 64)
        module.weight.data.abs_()
        X[5, 63] = value
        assert_close(fit(module, X, torch.ones(64, 64)).losses[0], value, 0, "loss")


def same_as_in_float32(width, **options):
    module, X, y = nn.Linear(width, width), torch.randn(64, width), torch.randn(64, width)
    twin = copy.deepcopy(module)
    history = fit(module, X, y, **options)
    fit(twin, X, y, precision="float32", **options)
    assert torch.equal(module.weight, twin.weight)
    return history


@pytest.mark.usefixtures("instructions")
def test_small_products_and_pytorch_keep_to_float32():
    same_as_in_float32(4)
    assert same_as_in_float32(64, engine="torch").precision == "float32"


@pytest.mark.parametrize(("name", "value"), [("NETLET_BFLOAT16", "0"), ("NETLET_TARGET", "sse")])
def test_without_the_instructions_it_is_float32(monkeypatch, instructions, name, value):
    monkeypatch.setenv(name, value)
    assert same_as_in_float32(64).precision == "float32"


def test_an_unknown_precision_is_refused():
    module, X = nn.Linear(2, 2), torch.ones(4, 2)
    with pytest.raises(netlet.NetletError, match="precision must be one of float32, bfloat16; got 'float16'"):
        netlet.fit(module, X, X, loss=weighted, optimizer=sgd(module.parameters()), precision="float16")
