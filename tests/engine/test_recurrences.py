"""Recurrent layers, which compile as loops over time."""

import copy
import re
import warnings

import pytest
import torch
from parity import Net, assert_close, check, check_layer, sgd
from torch import nn

import netlet


def everything(net, x):
    """The outputs and the last states, from learned first states."""
    rows = x.shape[not net.layer.batch_first]
    hidden = net.first.expand(-1, rows, -1).contiguous()
    outputs, last = net.layer(x, (hidden, hidden.cos()) if isinstance(net.layer, nn.LSTM) else hidden)
    parts = [outputs if net.layer.batch_first else outputs.transpose(0, 1)]
    parts += [state.transpose(0, 1) for state in (last if isinstance(last, tuple) else [last])]
    return torch.cat([part.flatten(1) for part in parts], 1)


LAYERS = {  # with the batch's rows and the sequences' length
    "lstm": (lambda: nn.LSTM(5, 16, batch_first=True), 9, 6),
    "lstm, both ways, deep": (lambda: nn.LSTM(5, 19, 2, bidirectional=True), 3, 4),
    "lstm, one step of one row": (lambda: nn.LSTM(5, 7, bias=False), 1, 1),
    "gru, narrow": (lambda: nn.GRU(5, 3, 2, batch_first=True, bidirectional=True), 32, 5),
    "gru, no biases": (lambda: nn.GRU(5, 20, bias=False), 2, 7),
    "tanh": (lambda: nn.RNN(5, 1, 2, batch_first=True), 10, 3),
    "relu": (lambda: nn.RNN(5, 33, nonlinearity="relu", bidirectional=True), 17, 2),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_trains_as_in_pytorch(name):
    torch.manual_seed(0)
    make, rows, length = LAYERS[name]
    layer = make()
    first = torch.randn(layer.num_layers * (1 + layer.bidirectional), 1, layer.hidden_size)
    module = Net(
        lambda net, x: everything(net, x if layer.batch_first else x.transpose(0, 1)), layer=layer, first=first
    )
    check_layer(module, rows, length, 5)


def last_output(layer):
    return Net(lambda net, x: net.layer(x)[0][:, -1], layer=layer)


def test_a_compiled_step_carries_the_state_between_calls():
    module = nn.GRU(3, 5)
    results, X = [], torch.randn(4, 6, 2, 3)
    for wrap, layer in [(lambda step: step, copy.deepcopy(module)), (netlet.compile, module)]:
        optimizer, state = sgd(layer.parameters()), torch.zeros(1, 2, 5)

        def step(x, state, layer=layer, optimizer=optimizer):
            outputs, state = layer(x, state)
            optimizer.zero_grad()
            outputs.square().mean().backward()
            optimizer.step()
            return state.detach()

        wrapped = wrap(step)
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # as on falling back to PyTorch
            for x in X:
                state = wrapped(x, state)
        results.append([state, *layer.parameters(), *(weight.grad for weight in layer.parameters())])
    for expected, actual in zip(*results, strict=True):
        assert_close(actual.detach(), expected.detach(), 1e-4, "a state, weight or gradient")


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_projected_states_are_unrolled():
    check(last_output(nn.LSTM(3, 6, batch_first=True, proj_size=2)), torch.randn(4, 2, 3), torch.randn(4, 2))


def test_a_second_derivative_is_right():
    def slope(net, x):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(net.layer(x)[0].sum(), x, create_graph=True)[0]

    check(Net(slope, layer=nn.GRU(2, 3, batch_first=True)), torch.randn(4, 2, 2), torch.randn(4, 2, 2))


def test_dropout_comes_between_layers_and_only_in_training():
    module = last_output(nn.RNN(1, 1, 2, "relu", bias=False, batch_first=True, dropout=0.25))
    for name, weight in module.named_parameters():
        weight.data.fill_("_ih_" in name)
    X = torch.ones(4_000, 3, 1)
    options = {"optimizer": torch.optim.SGD(module.parameters(), 0), "batch_size": 4_000, "engine": "native"}
    history = netlet.fit(module, X, X, loss=lambda output, _: output.square().mean(), **options)
    assert history.losses[0] == pytest.approx(1 / 0.75, rel=0.04)
    assert_close(netlet.predict(module, X[:5], engine="native"), torch.ones(5, 1), 1e-6, "outputs")


def compiled_text(module, X, capsys):
    y = torch.zeros(module(X).shape)
    netlet.fit(module, X, y, loss=nn.functional.mse_loss, optimizer=sgd(module.parameters()), engine="native")
    return capsys.readouterr().err


def test_the_program_does_not_grow_with_the_sequence(monkeypatch, capsys):
    monkeypatch.setenv("NETLET_PRINT", "plan")
    module = last_output(nn.LSTM(3, 16, batch_first=True))
    short, long = (compiled_text(module, torch.randn(8, length, 3), capsys) for length in (10, 300))
    assert "in an outer loop, for t0 in 0..300" in long
    assert long.count("kernel") <= short.count("kernel") + 4


def test_the_steps_of_a_loop_in_python_share_their_code(monkeypatch, capsys):
    def unrolled(net, x):
        hidden = None
        for step in x.unbind(1):
            hidden = net.cell(step, hidden)
        return hidden

    module = Net(unrolled, cell=nn.GRUCell(3, 16))
    check(module, torch.randn(16, 5, 3), torch.randn(16, 16))
    monkeypatch.setenv("NETLET_PRINT", "llvm")
    texts = (compiled_text(module, torch.randn(16, length, 3), capsys) for length in (6, 18))
    short, long = (len(re.findall("define internal void @kernel", text)) for text in texts)
    assert long <= short + 4
