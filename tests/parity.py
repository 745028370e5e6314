"""Trains twice from the same start, natively and by the plain PyTorch loop, and compares all that is left."""

import copy

import torch
from torch import nn

import netlet


class Net(nn.Module):
    """A module from a function `forward(net, *inputs)` and named parts."""

    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if isinstance(part, torch.Tensor) else part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def sgd(parameters):
    return torch.optim.SGD(parameters, 0.05, momentum=0.5)


def plain_loop(module, inputs, targets, loss, optimizer, epochs, batch_size, before_step=None, after_step=None):
    losses = []
    for _ in range(epochs):
        for start in range(0, len(inputs[0]), batch_size):
            rows = slice(start, start + batch_size)
            optimizer.zero_grad()
            value = loss(module(*(x[rows] for x in inputs)), *(y[rows] for y in targets))
            value.backward()
            if before_step:
                before_step()
            optimizer.step()
            if after_step:
                after_step()
            losses.append(value.item())
    return losses


def assert_close(actual, expected, tolerance, name):
    actual, expected = torch.as_tensor(actual), torch.as_tensor(expected)
    scale = float(expected.double().nan_to_num(0, 0, 0).abs().max()) if expected.numel() else 0
    torch.testing.assert_close(
        actual,
        expected,
        rtol=tolerance,
        atol=tolerance * scale + tolerance / 50,
        equal_nan=True,
        msg=lambda m: f"{name}: {m}",
    )


def assert_same_state(module, optimizer, reference, reference_optimizer, tolerance=1e-4):
    for name, expected in reference.state_dict().items():
        assert_close(module.state_dict()[name], expected, tolerance, name)
    state, expected_state = optimizer.state_dict()["state"], reference_optimizer.state_dict()["state"]
    assert {n: set(s) for n, s in state.items() if s} == {n: set(s) for n, s in expected_state.items() if s}
    for number, entries in expected_state.items():
        for name, expected in entries.items():
            assert_close(state[number][name], expected, tolerance * 10, f"{name} of parameter {number}")


def check(module, X, y, loss=nn.functional.mse_loss, optimizer=sgd, batch_size=None, epochs=2, tolerance=1e-4):
    inputs, targets = (x if isinstance(x, tuple) else (x,) for x in (X, y))
    batch_size = batch_size or len(inputs[0])
    reference = copy.deepcopy(module)
    reference_optimizer, own_optimizer = optimizer(reference.parameters()), optimizer(module.parameters())
    expected = plain_loop(reference, inputs, targets, loss, reference_optimizer, epochs, batch_size)
    options = {"epochs": epochs, "batch_size": batch_size, "shuffle": False, "engine": "native"}
    history = netlet.fit(module, X, y, loss=loss, optimizer=own_optimizer, **options)
    assert history.engine == "native"
    assert_close(history.losses, expected, tolerance, "losses")
    assert_same_state(module, own_optimizer, reference, reference_optimizer, tolerance)


def check_layer(layer, *shape, batch_size=None, **options):
    """Train `layer` after a learned scale, so that its input's gradient is checked too."""
    scale = torch.rand(shape[1:]) + 0.5
    module = Net(lambda net, x: net.layer(x * net.scale), layer=layer, scale=scale)
    X = torch.randn(shape)
    check(module, X, torch.randn(copy.deepcopy(module)(X).shape), batch_size=batch_size, **options)
