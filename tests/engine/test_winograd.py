"""Convolutions by Winograd's method."""

import pytest
import torch
from parity import check, check_layer
from torch import nn

from netlet.engine.rules import winograd


@pytest.fixture
def always(monkeypatch, capsys):
    """Use the method however small the convolution, in many short turns, and see that it was used."""
    for name, value in {"_LEAST_CYCLES": 0, "_WORTHWHILE": 1e9, "_STAGED_BYTES": 0, "_FEWEST_PATCHES": 4}.items():
        monkeypatch.setattr(winograd, name, value)
    monkeypatch.setenv("NETLET_PRINT", "lower")  # which also passes the cache by
    yield
    assert "in an outer loop" in capsys.readouterr().err


LAYERS = {
    "usual": (lambda: nn.Conv2d(16, 32, 3, padding=1), (4, 16, 8, 8)),
    "uneven": (lambda: nn.Conv2d(5, 19, 3, padding=(0, 3), bias=False), (3, 5, 11, 6)),
    "five taps": (lambda: nn.Conv2d(17, 3, 5), (2, 17, 12, 9)),
    "mixed taps": (lambda: nn.Conv2d(4, 6, (2, 4), dilation=(3, 1)), (5, 4, 10, 9)),
    "one row": (lambda: nn.Conv2d(1, 1, (1, 3), padding=(0, 1)), (1, 1, 9, 20)),
    "sequences": (lambda: nn.Conv1d(30, 30, 7, padding=6, dilation=2), (3, 30, 21)),
    "volumes": (lambda: nn.Conv3d(3, 4, (3, 1, 3), padding=1), (2, 3, 5, 3, 6)),
}


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_trains_as_in_pytorch(name):
    torch.manual_seed(0)
    make, shape = LAYERS[name]
    check_layer(make(), *shape, tolerance=2e-5)


@pytest.mark.usefixtures("always")
def test_frozen_weights_and_plain_inputs_need_no_gradient():
    torch.manual_seed(0)
    module = nn.Sequential(nn.Conv2d(2, 4, 3), nn.Tanh(), nn.Conv2d(4, 3, 3).requires_grad_(False))
    check(module, torch.randn(6, 2, 10, 10), torch.randn(6, 3, 6, 6))


def test_a_network_uses_it_where_it_pays(monkeypatch, capsys):
    torch.manual_seed(0)
    monkeypatch.setenv("NETLET_PRINT", "lower")
    module = nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.BatchNorm2d(32), nn.SiLU(), nn.Conv2d(32, 32, 3, padding=1), nn.AvgPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 36, 3)),
    )
    check(module, torch.randn(16, 1, 14, 14), torch.randint(3, (16,)), nn.functional.cross_entropy)
    assert capsys.readouterr().err.count("in an outer loop") == 3 + 6  # the second layer's, forward and backward
