"""`netlet.fit` beyond a module, a loss and tensors: own losses, dicts, hand-written data sets, and unusual set-ups."""

import copy
import warnings

import pytest
import scipy.sparse
import torch
from parity import Net, assert_close, assert_same_state, check, plain_loop, sgd
from torch import nn, optim
from torch.nn import functional as F
from torch.optim import lr_scheduler
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils import data

import netlet
from netlet.engine.rules.registry import RULES
from netlet.engine.runtime import jit
from netlet.engine.trace.tracing import BatchStep

LOSS = nn.MSELoss()


@pytest.fixture
def job():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)), torch.randn(20, 3), torch.randn(20, 2)


def fit(module, *given, optimizer=None, **options):
    options = {"loss": LOSS, "batch_size": 10, "shuffle": False, "engine": "native", "epochs": 2} | options
    return netlet.fit(module, *given, optimizer=optimizer or sgd(module.parameters()), **options)


def assert_both_engines_agree(train, tolerance=1e-4):
    """`train(engine)` gives a history, a module and an optimizer."""
    runs = []
    for engine in ("native", "torch"):
        torch.manual_seed(0)
        runs.append(train(engine))
        assert runs[-1][0].engine == engine
    assert_close(runs[0][0].losses, runs[1][0].losses, tolerance, "losses")
    assert_same_state(*runs[0][1:], *runs[1][1:], tolerance)


class ByName(nn.Module):
    def __init__(self, layers):
        super().__init__()
        self.layers = layers

    def forward(self, x, labels=None):
        return self.layers(x) if labels is None else {"loss": LOSS(self.layers(x), labels)}


class Items(data.Dataset):
    def __init__(self, X, y, item):
        self.X, self.y, self.item = X, y, item

    def __len__(self):
        return len(self.X)

    def __getitem__(self, row):
        return self.item(self.X[row], self.y[row])


class Stream(data.IterableDataset):
    def __init__(self, X, y):
        self.X, self.y = X, y

    def __iter__(self):
        return zip(self.X, self.y, strict=True)


def own(layers):
    return Net(lambda net, x, y: LOSS(net.layers(x), y), layers=layers)


def whole(layers):
    return Net(lambda net, batch: net.layers(batch["x"]), layers=layers)


def same(layers):
    return layers


# Each is a module made from the layers, the data made from X and y, and the loss.
FORMS = {
    "own loss": (own, lambda X, y: [(X, y)], None),
    "own loss, with y": (own, lambda X, y: [X, y], None),
    "own loss, TensorDataset": (own, lambda X, y: [data.TensorDataset(X, y)], None),
    "own loss, items": (own, lambda X, y: [Items(X, y, lambda *both: both)], None),
    "a loss of the output alone": (own, lambda X, y: [(X, y)], lambda output: output),
    "a dict by name": (ByName, lambda X, y: [{"labels": y, "x": X}], None),
    "a dict and y": (ByName, lambda X, y: [{"x": X.numpy()}, y], LOSS),
    "items": (same, lambda X, y: [Items(X, y, lambda x, y: (x.numpy(), y))], LOSS),
    "a stream": (same, lambda X, y: [Stream(X, y)], LOSS),
    "dicts by name": (ByName, lambda X, y: [Items(X, y, lambda x, y: {"id": str(x), "x": x, "labels": y})], None),
    "dicts with targets": (ByName, lambda X, y: [Items(X, y, lambda x, y: {"goal": y, "x": x})], LOSS),
    "dicts for a Sequential": (same, lambda X, y: [Items(X, y, lambda x, y: {"a": x, "b": y})], LOSS),
    "a dict, then a target": (whole, lambda X, y: [Items(X, y, lambda x, y: ({"x": x}, y))], LOSS),
    "whole dicts": (whole, lambda X, y: [Items(X, y, lambda x, y: {"x": x, "y": y})], lambda z, b: LOSS(z, b["y"])),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_trains_as_the_plain_loop(job, form):
    (layers, X, y), (make_module, make_data, loss) = job, FORMS[form]
    reference = copy.deepcopy(layers)
    expected = plain_loop(reference, [X], [y], LOSS, sgd(reference.parameters()), 2, 10)
    given = make_data(X, y)
    history = fit(make_module(layers), *given, loss=loss, validation=(*given, None)[:2])
    assert history.engine == "native"
    assert_close(history.losses, expected, 1e-5, "losses")
    assert history.validation_losses[-1] == pytest.approx(LOSS(reference(X), y).item(), 1e-4)


def test_a_module_without_a_loss_must_return_one(job):
    with pytest.raises(netlet.NetletError, match=r"must return its own.*\(10, 2\)"):
        fit(*job[:2], loss=None)


def test_a_hand_written_data_set_with_a_schedule_clipping_and_a_short_batch(job):
    def train(engine):
        module = copy.deepcopy(job[0])
        optimizer = optim.Adam(module.parameters())
        options = {"scheduler": lr_scheduler.OneCycleLR(optimizer, 0.1, 6), "clip_norm": 0.1, "batch_size": 7}
        items = Items(*job[1:], lambda *both: both)
        return fit(module, items, optimizer=optimizer, engine=engine, **options), module, optimizer

    assert_both_engines_agree(train)


def test_lbfgs_searches_over_a_compiled_gradient(job):
    modules = [copy.deepcopy(job[0]) for _ in range(2)]
    for module, engine in zip(modules, ("native", "torch"), strict=True):
        optimizer = optim.LBFGS(module.parameters(), max_iter=4, line_search_fn="strong_wolfe")
        history = fit(module, *job[1:], optimizer=optimizer, batch_size=20, engine=engine)
        assert history.engine == engine and history.losses[1] < history.losses[0]
    assert_close(*(module[0].weight.detach() for module in modules), 1e-3, "weights")


def test_muon_beside_adamw(job):
    def train(engine):
        module = copy.deepcopy(job[0])
        first = optim.Muon([module[0].weight, module[2].weight], 0.02, adjust_lr_fn="match_rms_adamw")
        second = optim.AdamW([module[0].bias, module[2].bias], 0.02)
        scheduler = lr_scheduler.OneCycleLR(second, 0.1, 4)
        return fit(module, *job[1:], optimizer=[first, second], scheduler=scheduler, engine=engine), module, first

    assert_both_engines_agree(train, 1e-3)


class ShrinkingEpsilon(lr_scheduler.LRScheduler):
    def get_lr(self):
        self.optimizer.param_groups[0]["eps"] = 10.0**-self.last_epoch
        return self.base_lrs


def cycling_from_zero(optimizer):
    return lr_scheduler.CyclicLR(optimizer, 0.01, 0.1, 2, base_momentum=0.0, max_momentum=0.9)


@pytest.mark.parametrize(
    ("make", "schedule"),
    [
        (lambda p: optim.Adam(p, 0.05), ShrinkingEpsilon),
        (lambda p: optim.SGD(p, dampening=0.5), cycling_from_zero),
        (optim.RMSprop, cycling_from_zero),
    ],
)
def test_any_setting_may_be_scheduled(job, make, schedule):
    def train(engine):
        module = copy.deepcopy(job[0])
        optimizer = make(module.parameters())
        options = {"optimizer": optimizer, "scheduler": schedule(optimizer), "epochs": 3, "engine": engine}
        return fit(module, *job[1:], **options), module, optimizer

    assert_both_engines_agree(train)


def test_adagrad_starts_an_added_group_as_pytorch_does(job):
    def make(parameters):
        first, *others = parameters
        optimizer = optim.Adagrad([first], 0.1, initial_accumulator_value=1.0)
        optimizer.add_param_group({"params": others})
        return optimizer

    check(*job, optimizer=make)


@pytest.mark.parametrize("hook", ["on all optimizers", "on all modules", "on an accumulator"])
def test_hooks_that_are_kept_elsewhere_are_refused(job, hook):
    calls, node = [], torch.autograd.graph.get_gradient_edge(job[0][0].weight).node
    register = {
        "on all optimizers": register_optimizer_step_post_hook,
        "on all modules": nn.modules.module.register_module_forward_hook,
        "on an accumulator": node.register_prehook,
    }[hook]
    with register(lambda *_: calls.append(None)), pytest.raises(netlet.NotCompilable, match=r"hooks|keeps state"):
        fit(*job)
    assert not calls


class SetsItselfUp(nn.Module):
    """As the ActNorm layers of flows do, with a flag in Python or in a buffer."""

    def __init__(self, flag):
        super().__init__()
        self.shift = nn.Parameter(torch.zeros(3))
        self.register_buffer("ready", flag) if isinstance(flag, torch.Tensor) else setattr(self, "ready", flag)

    def forward(self, x):
        if not self.ready:
            self.shift.data = -x.mean(0)
            self.ready = self.ready.fill_(1) if isinstance(self.ready, torch.Tensor) else True
        return x + self.shift


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize(
    "make",
    [
        lambda: SetsItselfUp(False),
        lambda: SetsItselfUp(torch.tensor(0)),
        lambda: nn.LazyLinear(3),
        lambda: nn.utils.weight_norm(nn.Linear(3, 3)),
        lambda: nn.utils.spectral_norm(nn.Linear(3, 3)),
    ],
)
def test_layers_that_set_attributes(job, make):
    weights = []

    def train(engine):
        module = nn.Sequential(make(), nn.Linear(3, 2))
        optimizer = optim.Adam(module.parameters(), 0.01)
        scheduler = lr_scheduler.OneCycleLR(optimizer, 0.1, 4)
        history = fit(module, *job[1:], optimizer=optimizer, scheduler=scheduler, engine=engine)
        weights.append(getattr(module[0], "weight", module[1].weight).detach())
        return history, module, optimizer

    assert_both_engines_agree(train)
    assert_close(*weights, 1e-4, "the attribute")


def test_a_graph_from_before_a_fit_is_stale_after_it(job):
    output = job[0](job[1]).sum()
    fit(*job)
    with pytest.raises(RuntimeError, match="inplace"):
        output.backward()


def test_a_summed_validation_loss_is_the_same_in_any_container(job, monkeypatch):
    module, X, y = job
    options = {"loss": lambda *both: F.mse_loss(*both, reduction="sum"), "optimizer": optim.SGD(module.parameters(), 0)}
    items = data.DataLoader(Items(X, y, lambda *both: both), 3)
    forms = [(X, y), data.TensorDataset(X, y), data.DataLoader(data.TensorDataset(X, y), 3), items]
    found = [fit(*job, validation=form, **options).validation_losses[0] for form in forms]
    monkeypatch.setattr("netlet.training.validation._MOST_NUMBERS_JOINED", 20)
    found += fit(*job, validation=items, **options).validation_losses
    assert found == pytest.approx([(module(X) - y).square().sum().item()] * 6)


def test_a_validation_loss_may_need_gradients(job, as_a_long_job):
    def forward(net, x):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(net.layers(x).sum(), x, create_graph=True)[0].square().mean()

    module = Net(forward, layers=job[0])
    history = fit(module, job[1], loss=None, validation=job[1])
    assert history.validation_losses[-1] == pytest.approx(module(job[1]).item(), 1e-4)


@pytest.mark.parametrize("engine", ["native", "torch"])
def test_a_loss_that_turns_nan_gives_one_warning(job, engine):
    job[1][12, 0] = torch.nan
    with pytest.warns(UserWarning, match="NaN at step 2,") as caught:
        fit(*job, engine=engine, epochs=3, callback=lambda _: None)
    assert len(caught) == 1 and caught[0].filename == __file__


def test_the_order_within_a_parameter_group_does_not_matter_to_the_cache(job, monkeypatch):
    fit(*job)
    monkeypatch.setattr(jit, "assemble", None)
    assert fit(*job, optimizer=sgd(list(job[0].parameters())[::-1])).engine == "native"


@pytest.mark.parametrize("sparse", [torch.Tensor.to_sparse, scipy.sparse.csr_array])
def test_sparse_data_is_refused_clearly(job, sparse):
    with pytest.raises(netlet.NetletError, match="the data is sparse"):
        fit(job[0], sparse(job[1]), job[2])


def test_the_engine_s_own_bug_is_not_passed_off_as_a_gap(job, monkeypatch, as_a_long_job):
    monkeypatch.setitem(RULES, "tanh", lambda *_: {}["oops"])
    with pytest.warns(UserWarning, match="a bug of its own while lowering aten.tanh.default .KeyError") as caught:
        assert fit(*job, batch_size=13, engine="auto").engine == "torch"
    assert "not covered" not in str(caught[0].message)


@pytest.fixture
def traces(monkeypatch):
    """Has an entry for each step that is traced."""
    made, trace = [], BatchStep.trace
    monkeypatch.setattr(BatchStep, "trace", lambda *arguments: made.append(None) or trace(*arguments))
    return made


def test_a_job_of_a_few_steps_is_not_even_traced(job, traces):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert "too short" in fit(*job, engine="auto").reason and not traces


def test_tracing_stops_as_soon_as_a_step_is_too_large(job, monkeypatch, as_a_long_job):
    monkeypatch.setattr("netlet.training.choosing._LARGEST_STEP", 100)
    layers, X, y = job
    module = Net(lambda net, x: net.layers(x) * x.sum().item(), layers=layers)  # a trace that got so far would warn
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert "large enough" in fit(module, X, y, engine="auto").reason


def test_only_a_step_that_is_alike_in_all_but_values_borrows_a_trace(job, traces):
    def make(gain=2.0, bend=torch.tanh, tied=False, mode=True):
        def forward(net, x):
            return bend(net.first(x)) * gain + net.second(net.norm(x)) * torch.tensor([1.0, 2.0])

        module = Net(forward, first=nn.Linear(3, 2), second=nn.Linear(3, 2), norm=nn.BatchNorm1d(3))
        module.second.weight = module.first.weight if tied else module.second.weight
        return module.train(mode)

    counts = []
    for options in [{}, {}, {"gain": 3.0}, {"bend": torch.sin}, {"tied": True}, {"mode": False}, {"tied": True}]:
        check(make(**options), *job[1:])
        counts.append(len(traces))
    assert counts == [1, 1, 2, 3, 4, 5, 5]
