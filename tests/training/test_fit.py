"""`netlet.fit` against the plain loop: optimizers, schedules, forms of data, validation and callbacks."""

import copy
import types

import numpy as np
import pytest
import torch
from parity import Net, assert_close, assert_same_state, check, plain_loop, sgd
from torch import nn, optim
from torch.optim import lr_scheduler
from torch.utils import data

import netlet

LOSS = nn.MSELoss()
ENGINES = ["native", "torch"]


@pytest.fixture
def job():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)), torch.randn(20, 3), torch.randn(20, 2)


def fit(module, *given, optimizer=None, **options):
    options = {"loss": LOSS, "batch_size": 10, "shuffle": False, "engine": "native"} | options
    return netlet.fit(module, *given, optimizer=optimizer or sgd(module.parameters()), **options)


def in_groups(parameters):
    first, *others = parameters
    return optim.AdamW([{"params": [first], "lr": 0.03, "weight_decay": 0}, {"params": others, "betas": (0.5, 0.9)}])


OPTIMIZERS = [
    lambda p: optim.SGD(p, 0.1),
    lambda p: optim.SGD(p, 0.1, momentum=0.9, dampening=0.3, weight_decay=0.1, maximize=True),
    lambda p: optim.SGD(p, 0.1, momentum=0.9, nesterov=True),
    lambda p: optim.Adam(p, 0.05, betas=(0.0, 0.5), weight_decay=0.1, amsgrad=True),
    lambda p: optim.Adam(p, torch.tensor(0.05), fused=True),
    lambda p: optim.Adagrad(p, 0.1, lr_decay=0.2, weight_decay=0.1, initial_accumulator_value=0.3),
    lambda p: optim.RMSprop(p, 0.01, momentum=0.5, centered=True, weight_decay=0.1),
    lambda p: optim.Adadelta(p, rho=0.7, weight_decay=0.1),
    lambda p: optim.Adamax(p, 0.05, weight_decay=0.1),
    lambda p: optim.NAdam(p, 0.05, weight_decay=0.1, momentum_decay=0.3, decoupled_weight_decay=True),
    lambda p: optim.RAdam(p, 0.05, betas=(0.8, 0.95), weight_decay=0.1),  # which is rectified from its sixth step on
    in_groups,
]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_optimizers(job, optimizer):
    check(*job, optimizer=optimizer, batch_size=10, epochs=4)


def test_one_row_in_the_last_batch(job):
    check(*job, batch_size=19)


@pytest.mark.parametrize("make", [sgd, optim.Adam, optim.NAdam])
def test_engine_and_pytorch_can_take_turns(job, make):
    module, X, y = job
    reference = copy.deepcopy(module)
    optimizer, reference_optimizer = make(module.parameters()), make(reference.parameters())
    for engine in ("native", "torch", "native"):
        fit(module, X, y, optimizer=optimizer, engine=engine)
    plain_loop(reference, [X], [y], LOSS, reference_optimizer, 3, 10)
    assert_same_state(module, optimizer, reference, reference_optimizer)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("make", "interval", "every"),
    [
        (lambda o: lr_scheduler.OneCycleLR(o, 0.1, total_steps=8), None, 1),
        (lambda o: lr_scheduler.StepLR(o, 1, 0.5), None, 2),
        (lambda o: lr_scheduler.LambdaLR(o, [lambda n: 1 / (n + 1), lambda n: n]), "step", 1),
    ],
)
def test_schedulers(job, make, interval, every, engine):
    module, X, y = job
    reference = copy.deepcopy(module)
    optimizer, reference_optimizer = in_groups(module.parameters()), in_groups(reference.parameters())
    scheduler, reference_scheduler, steps = make(optimizer), make(reference_optimizer), []

    def after_step():
        steps.append(None)
        if len(steps) % every == 0:
            reference_scheduler.step()

    plain_loop(reference, [X], [y], LOSS, reference_optimizer, 4, 10, after_step=after_step)
    fit(module, X, y, optimizer=optimizer, epochs=4, scheduler=scheduler, scheduler_interval=interval, engine=engine)
    assert_same_state(module, optimizer, reference, reference_optimizer)
    assert optimizer.state_dict()["param_groups"] == reference_optimizer.state_dict()["param_groups"]


def test_plateau_scheduler_follows_the_validation_loss(job):
    module, X, y = job
    optimizer = sgd(module.parameters())
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
    fit(module, X, y + 3, optimizer=optimizer, epochs=3, scheduler=scheduler, validation=(X, y - 3))
    assert optimizer.param_groups[0]["lr"] == 0.05 / 4


@pytest.mark.parametrize("engine", ENGINES)
def test_clipping(job, engine):
    module, X, y = job
    reference = copy.deepcopy(module)
    optimizer, reference_optimizer = sgd(module.parameters()), sgd(reference.parameters())

    def clip():
        nn.utils.clip_grad_value_(reference.parameters(), 0.1)
        assert nn.utils.clip_grad_norm_(reference.parameters(), 0.15) > 0.15

    plain_loop(reference, [X], [y], LOSS, reference_optimizer, 2, 10, before_step=clip)
    fit(module, X, y, optimizer=optimizer, epochs=2, clip_value=0.1, clip_norm=0.15, engine=engine)
    assert_same_state(module, optimizer, reference, reference_optimizer)


def test_forms_of_data_agree(job):
    module, X, y = job
    expected = fit(copy.deepcopy(module), X, y).losses
    dataset, padded = data.TensorDataset(X, y), data.TensorDataset(torch.cat([X * 9, X]), torch.cat([y, y]))
    for given in [
        (X.double().numpy(), y.numpy()),
        (X.tolist(), y.tolist()),
        (dataset,),
        (data.DataLoader(dataset, 10),),
        (data.Subset(padded, range(20, 40)),),
        (data.DataLoader(padded, 10, sampler=range(20, 40)),),
        (data.DataLoader(data.Subset(padded, [*range(20, 40), 0, 1]), 10, drop_last=True),),
    ]:
        assert fit(copy.deepcopy(module), *given).losses == expected
    history = fit(module, data.DataLoader(list(zip(X, y, strict=True)), 10))
    assert history.engine == "native"
    assert_close(history.losses, expected, 1e-5, "losses")


@pytest.mark.parametrize("engine", ENGINES)
def test_shuffling_is_uniform_and_repeats_with_a_seed(engine):
    module, X = Net(lambda net, x: x * net.weight, weight=torch.ones(1)), torch.arange(4.0)
    options = {"loss": lambda output, _: output.sum(), "batch_size": 1, "shuffle": True, "epochs": 480}
    runs = []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        runs.append(fit(module, X, X, optimizer=optim.SGD(module.parameters(), 0), engine=engine, **options).losses)
    assert runs[0] == runs[1] != runs[2]
    orders, counts = np.unique(np.reshape(runs[0], (-1, 4)), axis=0, return_counts=True)
    assert len(orders) == 24 and (np.sort(orders) == np.arange(4)).all() and counts.max() < 40


@pytest.mark.parametrize("engine", ENGINES)
def test_rows_that_fill_one_batch_keep_their_order(engine):
    module, X = Net(lambda net, x: x * net.weight, weight=torch.ones(1)), torch.arange(8.0)
    options = {"loss": lambda output, _: output[2], "epochs": 30, "shuffle": True, "engine": engine}
    assert set(fit(module, X, X, optimizer=optim.SGD(module.parameters(), 0), **options).losses) == {2}


@pytest.mark.parametrize("engine", ENGINES)
def test_early_stopping_puts_the_best_weights_back(job, engine):
    module, X, y = job
    held = X, y + 1
    history = fit(module, X, y + 3, epochs=50, validation=held, patience=3, engine=engine)
    assert history.epochs == history.best_epoch + 3 == len(history.validation_losses)
    assert LOSS(module(X), held[1]).item() == pytest.approx(min(history.validation_losses))
    assert module.training


def test_a_callback_may_change_anything_and_stop(job):
    _, X, y = job
    results = []
    for engine in ENGINES:
        torch.manual_seed(0)
        module = Net(
            lambda net, x: net.norm(net.layer(x)) * net.gain, layer=nn.Linear(3, 2), norm=nn.BatchNorm1d(2), gain=1.0
        )
        optimizer = sgd(module.parameters())

        def callback(history, module=module, optimizer=optimizer):
            changes = [
                lambda: setattr(module, "gain", 0.5),
                module.eval,
                lambda: module.layer.weight.requires_grad_(False),
                lambda: optimizer.param_groups[0].update(lr=0.2, weight_decay=0.1),
                lambda: setattr(module.layer.bias, "data", torch.ones(2)),
                lambda: module.norm.weight.data.mul_(2),
                lambda: None,
            ]
            changes[history.epochs - 1]()
            return history.epochs == len(changes)

        history = fit(module, X, y, optimizer=optimizer, epochs=99, callback=callback, engine=engine)
        assert (history.epochs, history.engine) == (7, engine)
        results += [module, optimizer]
    assert_same_state(*results)


def test_short_jobs_go_to_pytorch_quietly_and_long_ones_do_not(job, recwarn):
    short, long = (fit(*job, engine="auto", epochs=epochs) for epochs in (2, 3000))
    assert (short.engine, long.engine, long.reason) == ("torch", "native", None)
    assert "too short" in short.reason and not recwarn


def test_prediction_matches_and_keeps_the_mode():
    module = nn.Sequential(nn.Linear(3, 20), nn.BatchNorm1d(20), nn.Dropout(), nn.Linear(20, 2))
    module[1].running_mean.normal_()
    X = torch.randn(131, 3)
    outputs = [netlet.predict(module, X, engine=engine) for engine in ENGINES]
    assert module.training and module[2].training
    for output in outputs:
        assert_close(output, module.eval()(X).detach(), 1e-5, "outputs")


def test_prediction_of_several_outputs():
    X = torch.randn(2049, 1)
    first, named = netlet.predict(Net(lambda _, x: (x.squeeze(), {"double": x * 2})), X)
    assert first.equal(X[:, 0]) and named["double"].equal(X * 2)


def test_validation_where_rows_depend_on_each_other(job, as_a_long_job):
    layers, X, y = job
    module, held = Net(lambda net, x: net.layers(x - x.mean(0)), layers=layers), torch.randn(5000, 3).sort(0).values
    history = fit(module, X, y, validation=(held, held[:, :2]))
    assert history.validation_losses == pytest.approx([LOSS(module(held), held[:, :2]).item()])


def test_rows_outside_a_subset_may_lack_labels(job):
    labelled = data.Subset(data.TensorDataset(job[1], torch.tensor([1] * 10 + [-1] * 10)), range(10))
    assert fit(job[0], labelled, loss=nn.CrossEntropyLoss()).engine == "native"


@pytest.mark.parametrize(
    "change",
    [
        lambda net: setattr(net.settings, "scale", net.settings.scale / 2),
        lambda net: setattr(net.prior, "scale", net.prior.scale * 2),
        lambda net: setattr(net.square, "data", net.square.data.t()),
    ],
)
def test_quiet_changes_by_a_callback_are_seen(job, change):
    def losses(engine):
        settings, prior = types.ModuleType("settings"), torch.distributions.Normal(0.0, 1.0)
        settings.scale = 1.0
        parts = {"settings": settings, "prior": prior, "square": torch.tensor([[0.1, 0.5], [0.0, 0.2]])}
        module = Net(lambda net, x: x[:, :2] @ net.square * net.settings.scale * net.prior.scale, **parts)
        return fit(module, *job[1:], epochs=2, engine=engine, callback=lambda _: change(module)).losses

    assert_close(losses("native"), losses("torch"), 1e-5, "losses")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": -1}, "epochs must be"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"engine": "fast"}, "engine must be"),
        ({"patience": 2}, "needs validation"),
        ({"device": "cuda:99"}, "not available"),
    ],
)
def test_mistakes_are_named(job, options, message):
    with pytest.raises(netlet.NetletError, match=message):
        fit(*job, **options)


def test_rows_must_match(job):
    module, X, y = job
    with pytest.raises(netlet.NetletError, match=r"\[20, 19\]"):
        fit(module, X, y[1:])
