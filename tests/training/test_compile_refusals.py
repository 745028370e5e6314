"""What `netlet.compile` cannot compile runs in PyTorch, with one warning that names the line and a way round it."""

import logging
import random
import time
import types
import warnings

import numpy as np
import pytest
import torch
from torch import nn, optim
from twins import run_twins

import netlet


def branches(world, loss):
    if loss > 0:  # here
        loss.backward()


def branches_on_item(world, loss):
    value = loss.item()
    return 1 if value > 0 else 0  # here


def logs_to_a_list(world, loss):
    world.log.append(loss.item())  # here


def counts(world, loss):
    world.count += 1  # here


def prints(world, loss):
    print("step")  # here


def logs(world, loss):
    logging.getLogger("own").critical("step")  # here


def reads_the_clock(world, loss):
    return time.time() > 0  # here


def draws(world, loss):
    return loss.detach() * random.random()  # here


def masks(world, loss):
    return world.net.weight[world.net.weight > -9].sum().item()  # here


def uses_a_rare_operation(world, loss):
    return world.net.weight.detach().cummax(0).values  # here


def searches(world, loss):
    world.lbfgs.step(lambda: loss.detach())  # here


def steps_by_another_name(world, loss):
    loss.backward()
    world.step()  # here


def sets_the_rate(world, loss):
    loss.backward()
    world.optimizer.param_groups[0]["lr"] *= 0.5
    world.optimizer.step()  # here


def leaves_a_graph(world, loss):  # here
    world.net.bias.sum().backward()
    return loss


def returns_an_object(world, loss):  # here
    return range(3)


REFUSED = {
    branches: "torch.where",
    branches_on_item: "torch.where",
    logs_to_a_list: "outside the step",
    counts: "changes count",
    prints: "calls print",
    logs: "uses logging",
    reads_the_clock: "calls time",
    draws: "torch.rand",
    masks: "torch.where",
    uses_a_rare_operation: "cummax.* not covered",
    searches: "closure",
    steps_by_another_name: r"optimizer.step\(\)",
    sets_the_rate: "change them outside",
    leaves_a_graph: "detach",
    returns_an_object: "return tensors",
}


@pytest.mark.parametrize("ending", REFUSED, ids=lambda x: x.__name__)
def test_runs_in_pytorch_with_one_warning(ending, capsys):
    def program(compile):
        random.seed(0)
        net = nn.Linear(3, 2)
        world = types.SimpleNamespace(net=net, log=[], count=0, optimizer=optim.SGD(net.parameters(), 0.1))
        world.lbfgs, world.step = optim.LBFGS(net.parameters()), world.optimizer.step
        step = compile(lambda x: ending(world, net(x).square().sum()))
        for _ in range(3):
            yield step(torch.randn(4, 3)), net, world.log, world.count, capsys.readouterr().out

    with pytest.warns(UserWarning, match=REFUSED[ending]) as caught:
        (step,) = run_twins(program, engine="auto")
    assert len(caught) == 1 and step.engine == "torch" and step.reason in str(caught[0].message)
    assert caught[0].filename == __file__ and "(test_compile_refusals.py, line " in step.reason
    assert step.reason.endswith("# here)") or ending in (leaves_a_graph, returns_an_object)


def test_the_engine_can_be_demanded_or_declined():
    with pytest.raises(netlet.NotCompilable, match="NumPy array"):
        netlet.compile(torch.as_tensor, engine="native")(np.ones(2))
    declined = netlet.compile(engine="torch")(lambda x: x + 1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert declined(torch.ones(1)) == 2 and declined.engine == "torch"


def test_a_gradient_flows_on_into_an_argument_s_graph():
    def program(compile):
        first, second = nn.Linear(3, 2), nn.Linear(2, 1)
        finish = compile(lambda hidden: second(hidden).sum().backward())
        finish(first(torch.randn(4, 3)))
        yield first, second

    with pytest.warns(UserWarning, match="argument's graph"):
        run_twins(program, engine="auto")


@pytest.mark.parametrize("changing", ["tensor", "number"])
def test_what_keeps_changing_is_given_up(changing):
    def program(compile):
        world = types.SimpleNamespace(shift=torch.ones(2))
        step = compile(lambda x, size: x * np.exp(float(size)) + world.shift)
        for number in range(25):
            world.shift = torch.randn(2) if changing == "tensor" else world.shift
            yield step(torch.ones(2), 0.5 if changing == "tensor" else number / 10 + 0.1)

    with pytest.warns(UserWarning, match="keeps changing") as caught:
        (step,) = run_twins(program, engine="auto")
    assert len(caught) == 1 and step.engine == "torch"


def test_the_step_s_own_error_is_raised_and_is_not_held_against_it():
    step = netlet.compile(lambda x, y: x @ y)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        step(torch.ones(2, 3), torch.ones(2, 3))
    assert step(torch.ones(2, 3), torch.ones(3, 1)).tolist() == [[3], [3]] and step.engine == "native"
