"""What a trace would misrepresent runs in PyTorch, exactly as if it had never been traced. Bad data is an error."""

import copy
import itertools
import random
import threading
import types
import warnings

import numpy as np
import pytest
import torch
from parity import Net, assert_same_state, check, plain_loop, sgd
from torch import nn
from torch.utils.checkpoint import checkpoint

import netlet

CALLS = 0


def counts_in_attribute(net, x):
    net.calls += 1
    return x * (net.calls > 3)


def counts_in_global(net, x):
    global CALLS
    CALLS += 1
    return x * (CALLS > 3)


def counts_in_class(net, x):
    Tally.calls += 1
    return x * (Tally.calls > 3)


def counts_in_list(net, x):
    net.log.append(None)
    return x * (len(net.log) > 3)


def counts_in_array(net, x):
    net.array[0] += 1
    return x * bool(net.array[0] > 3)


def rebinds_buffer(net, x):
    net.average = 0.5 * net.average + x.detach().mean()
    return x - net.average


def rebinds_data(net, x):
    net.layer.bias.data = net.layer.bias.data * 0.5
    return x


def swallows_errors(net, x):
    try:
        return x * x.mean().item()
    except Exception:
        return x


class Tally:
    calls = 0


class PeeksBackward(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return gradient * (gradient.tolist()[0][0] < 99)


REFUSED = [
    (lambda net, x: x if x.sum() > 0 else -x, "branch on data"),
    (lambda net, x: x * x.mean().item(), "item"),
    (lambda net, x: x * float(x.detach().numpy().max() < 99), "numpy"),
    (lambda net, x: nn.functional.interpolate(x[None], scale_factor=1.4)[0], "whole sizes"),
    (swallows_errors, "item"),
    (lambda net, x: x * torch.tensor([net.layer.bias.detach().sum()]), "values in Python"),
    (lambda net, x: x * torch.Tensor([net.layer.bias.detach().sum()]), "values in Python"),
    (lambda net, x: x * net.optimizer.param_groups[0]["lr"], "progress of an optimizer"),
    (lambda net, x: checkpoint(torch.tanh, x, use_reentrant=True), "backward pass"),
    (lambda net, x: PeeksBackward.apply(x), "tolist"),
    (lambda net, x: x * x[x > -99].mean(), "mask"),
    (lambda net, x: x * (random.random() < 0.99), "Python's random"),
    (lambda net, x: x * (np.random.rand() < 0.99), "NumPy's random"),
    (lambda net, x: x * bool(net.generator.random() < 0.99), "keeps state"),
    (lambda net, x: x * torch.rand(1) * bool(torch.manual_seed(1)), "sets PyTorch's seed"),
    (lambda net, x: x * (next(net.counter) > 3), "iterator"),
    (lambda net, x: x.double().exp().float(), "float64"),
    (lambda net, x: x.cummax(1).values, "cummax"),
    (lambda net, x: x * (x.relu() + 1e-40).log().detach().tanh(), "takes for 0"),
    (lambda net, x: x if net.layer.bias.grad is None else -x, "uses .grad"),
    *((step, "keeps state") for step in (counts_in_attribute, counts_in_global, counts_in_class, counts_in_list)),
    *((step, "keeps state") for step in (counts_in_array, rebinds_buffer, rebinds_data)),
]


def fresh(step):
    global CALLS
    CALLS = Tally.calls = 0
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)
    parts = {"calls": 0, "log": [], "array": np.zeros(1), "generator": np.random.default_rng(0)}
    parts |= {"counter": itertools.count()} if "counter" in step.__code__.co_names else {}
    module = Net(
        lambda net, x: step(net, net.norm(net.layer(x))), layer=nn.Linear(3, 2), norm=nn.BatchNorm1d(2), **parts
    )
    module.register_buffer("average", torch.zeros(()))
    module.optimizer = sgd(module.parameters())
    return module, module.optimizer, torch.randn(12, 3), torch.randn(12, 2)


@pytest.mark.parametrize(("step", "reason"), REFUSED)
def test_runs_in_pytorch_with_one_warning(step, reason, as_a_long_job):
    reference, reference_optimizer, X, y = fresh(step)
    expected = plain_loop(reference, [X], [y], nn.MSELoss(), reference_optimizer, 3, 4), random.random()
    module, optimizer, X, y = fresh(step)
    options = {"loss": nn.MSELoss(), "optimizer": optimizer, "epochs": 3, "batch_size": 4, "shuffle": False}
    with pytest.raises(netlet.NotCompilable, match=reason):
        netlet.fit(module, X, y, engine="native", **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        history = netlet.fit(module, X, y, callback=lambda _: None, **options)
    assert len(caught) == 1 and history.reason in str(caught[0].message) and caught[0].filename == __file__
    assert "(test_refusals.py, line " in history.reason or reason in ("iterator", "backward pass", "takes for 0")
    assert history.engine == "torch" and (history.losses, random.random()) == expected
    assert_same_state(module, optimizer, reference, reference_optimizer)


@pytest.mark.parametrize("reason", ["keeps state", "itself trained", "TorchScript"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_lies_outside_the_forward_pass_is_noticed(reason):
    module, X, seen = nn.Linear(2, 2), nn.Parameter(torch.randn(8, 2)), []
    optimizer = sgd([*module.parameters(), X] if reason == "itself trained" else module.parameters())
    module.weight.register_hook(seen.append)
    if reason == "TorchScript":
        if not hasattr(torch.jit, "script"):
            pytest.skip("this PyTorch has no TorchScript")
        module = torch.jit.script(module)
    with pytest.raises(netlet.NotCompilable, match=reason):
        netlet.fit(module, X, torch.ones(8, 2), loss=nn.MSELoss(), optimizer=optimizer, engine="native")
    assert not seen


def test_a_distribution_still_checks_its_arguments():
    module = Net(lambda net, x: torch.distributions.Normal(net.mean, x).log_prob(x), mean=torch.zeros(1))
    X, optimizer = torch.tensor([1.0] * 9 + [-1.0] + [1.0] * 2), sgd(module.parameters())
    with pytest.raises(ValueError, match="Expected parameter scale"):
        netlet.fit(module, X, X, loss=nn.MSELoss(), optimizer=optimizer, batch_size=4, shuffle=False, engine="native")


def hooked(parameters):
    optimizer = sgd(parameters)
    optimizer.register_step_post_hook(lambda *_: None)
    return optimizer


def replaced(parameters):
    optimizer = sgd(parameters)
    optimizer.step = types.MethodType(lambda self: torch.optim.SGD.step(self), optimizer)
    optimizer.scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)  # whose wrapper must not hide that
    return optimizer


@pytest.mark.parametrize("make", [torch.optim.Rprop, hooked, replaced])
def test_other_optimizers_run_in_pytorch(make, as_a_long_job):
    module, X = nn.Linear(2, 1), torch.randn(8, 2)
    with pytest.warns(UserWarning, match="optimizer"):
        history = netlet.fit(module, X, X[:, :1], loss=nn.MSELoss(), optimizer=make(module.parameters()), epochs=9)
    assert history.engine == "torch" and history.losses[-1] < history.losses[0]


@pytest.mark.parametrize("bad", [-1, 7, 2**32 + 1, -(2**62)])
@pytest.mark.parametrize("where", ["label", "word", "bag", "probability"])
def test_bad_data_is_an_error_and_its_step_changes_nothing(where, bad):
    def forward(net, words, bags):
        return net.words(words) + net.bags(bags.indices, bags.offsets)

    def loss(output, labels, shares):
        return nn.functional.cross_entropy(output, labels) + nn.functional.binary_cross_entropy(
            output.sigmoid(), shares
        )

    module = Net(forward, words=nn.Embedding(7, 7), bags=nn.EmbeddingBag(7, 7, include_last_offset=True))
    columns = {name: torch.randint(7, (30,)) for name in ("label", "word", "bag")} | {"probability": torch.rand(30, 7)}
    columns[where][25] = bad
    X, y = (columns["word"], netlet.Bags(columns["bag"], torch.arange(31))), (columns["label"], columns["probability"])
    reference = copy.deepcopy(module)
    optimizer, reference_optimizer = (torch.optim.Adam(net.parameters()) for net in (module, reference))
    plain_loop(reference, [x[:20] for x in X], [x[:20] for x in y], loss, reference_optimizer, 1, 10)
    with pytest.raises((IndexError, RuntimeError)):
        netlet.fit(module, X, y, loss=loss, optimizer=optimizer, batch_size=10, shuffle=False, engine="native")
    assert_same_state(module, optimizer, reference, reference_optimizer)


def test_bags_with_stray_offsets_are_refused():
    module = Net(lambda net, x: net.bags(x.indices, x.offsets), bags=nn.EmbeddingBag(7, 1, include_last_offset=True))
    bags = netlet.Bags(torch.zeros(4, dtype=torch.long), torch.tensor([0, 1, 2, 3, 4, 999]))
    with pytest.raises(netlet.NetletError, match="offsets"):
        netlet.fit(
            module, bags, torch.ones(5, 1), loss=nn.MSELoss(), optimizer=sgd(module.parameters()), engine="native"
        )


def test_another_thread_s_random_numbers_are_not_blamed_on_the_step():
    module, X, done = nn.Linear(2, 1), torch.randn(8, 2), threading.Event()

    def draw():
        while not done.wait(1e-4):
            random.random()

    threading.Thread(target=draw).start()
    try:
        check(module, X, X[:, :1])
    finally:
        done.set()
