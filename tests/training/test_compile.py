"""`netlet.compile` leaves everything as the plain call would. Each program is run both ways and compared."""

import collections
import copy
import dataclasses
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn, optim
from torch.nn import functional as F
from twins import run_twins

import netlet
from netlet.engine.trace import addresses

Batch = collections.namedtuple("Batch", "x y")
SCALE = 1.0


def network(inputs=3, outputs=2):
    return nn.Sequential(nn.Linear(inputs, 5), nn.Tanh(), nn.Linear(5, outputs))


def batches(count=4, rows=6):
    return [(torch.randn(rows, 3), torch.randint(2, (rows,))) for _ in range(count)]


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


def usual(make_optimizer):
    def program(compile):
        net = network()
        optimizer = make_optimizer(net)
        scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.8)
        step = compile(lambda x, y: descend(optimizer, F.cross_entropy(net(x), y)))
        for x, y in batches(7):
            yield step(x, y), net, optimizer
            scheduler.step()

    return program


@pytest.mark.parametrize(
    "make",
    [
        lambda net: optim.SGD(net.parameters(), 0.1, momentum=0.9, dampening=0.3),
        lambda net: optim.AdamW([{"params": net[0].parameters(), "lr": 0.1}, {"params": net[2].parameters()}]),
        lambda net: optim.Adam(net.parameters(), torch.tensor(0.05), amsgrad=True, fused=True),
        lambda net: optim.NAdam(net.parameters(), 0.05, momentum_decay=0.3),
        lambda net: optim.RAdam(net.parameters(), 0.05, betas=(0.8, 0.95)),
        lambda net: optim.Adagrad(net.parameters(), 0.1, lr_decay=0.1),
    ],
)
def test_the_usual_step_under_a_schedule(make):
    (step,) = run_twins(usual(make))
    assert (step.engine, step.reason) == ("native", None) and step._traces <= 3


def test_muon():
    run_twins(usual(lambda net: optim.Muon([net[0].weight, net[2].weight], 0.02)), tolerance=2e-3)


def gan(compile):
    maker, critic = network(2, 3), nn.Sequential(network(3, 1), nn.Sigmoid())
    first, second = optim.Adam(critic.parameters(), 0.01, (0.5, 0.9)), optim.RMSprop(maker.parameters())

    def judged(x, label):
        return F.binary_cross_entropy(critic(x), torch.full((len(x), 1), label))

    @compile
    def step(real, noise):
        fake = maker(noise)
        for _ in range(2):
            critic_loss = descend(first, judged(real, 1.0) + judged(fake.detach(), 0.0))
        return {"critic": critic_loss, "maker": descend(second, judged(fake, 1.0)).item() * 2, "fake": fake}

    for x, _ in batches():
        yield step(x, noise=torch.randn(6, 2)), maker, critic, first, second


def gan_in_two_steps(compile):
    maker, critic = network(2, 3), network(3, 1)
    first, second = optim.SGD(critic.parameters(), 0.1), optim.Adam(maker.parameters())

    @compile
    def criticise(real, fake):
        critic.requires_grad_(True)
        between = ((real + fake) / 2).requires_grad_()
        (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
        descend(first, critic(fake).mean() - critic(real).mean() + (slope.norm(dim=1) - 1).square().mean())
        for weight in critic.parameters():
            weight.data.clamp_(-0.3, 0.3)

    @compile
    def make(noise, freeze):
        critic.requires_grad_(not freeze)
        return descend(second, -critic(maker(noise)).mean())

    for number, (x, _) in enumerate(batches(6)):
        criticise(x, maker(torch.randn(6, 2)).detach())
        yield make(torch.randn(6, 2), number > 2), maker, critic, second


def dqn(compile, base=object):
    class Agent(base):
        def __init__(self):
            super().__init__()
            self.values = network()
            self.target = copy.deepcopy(self.values)
            self.optimizer = optim.Adam(self.values.parameters(), 0.01)
            self.memory, self.discount, self.frames = [], 0.9, 0

        @compile
        @torch.no_grad()
        def act(self, seen):
            return self.values(seen).argmax().item()

        @compile
        def learn(self, batch, count, share):
            with torch.no_grad():
                goal = 1 + self.discount * self.target(batch.x.flip(0)).max(1).values
            loss = F.smooth_l1_loss(self.values(batch.x).gather(1, batch.y[:, None])[:, 0], goal)
            self.optimizer.zero_grad(set_to_none=False)
            loss.backward()
            norm = nn.utils.clip_grad_norm_(self.values.parameters(), 0.1)
            nn.utils.clip_grad_value_(self.values.parameters(), 0.03)
            self.optimizer.step()
            if count % 3 == 0:
                self.target.load_state_dict(self.values.state_dict())
            for old, new in zip(self.target.parameters(), self.values.parameters(), strict=True):
                old.data.copy_(share * new.data + (1 - share) * old.data)
            return loss, norm

    agent = Agent()
    for count, batch in enumerate(batches(30)):
        agent.memory.append(batch)
        agent.frames += 1
        agent.discount *= 0.99
        learned = agent.learn(Batch(*batch), count, 1 / (count + 2))
        yield learned, agent.act(batch[0][0]), agent.values, agent.target, agent.optimizer


def dqn_as_a_module(compile):
    return dqn(compile, nn.Module)


def by_hand(compile):
    weight, bias = torch.randn(3, 2, requires_grad=True), nn.Parameter(torch.zeros(2))
    average = torch.zeros(3, 2)

    @compile
    def step(x, y, rate):
        nonlocal weight
        F.cross_entropy(x @ weight + bias, y).backward()
        with torch.no_grad():
            weight -= rate * weight.grad
            weight.grad.zero_()
            average.lerp_(weight, rate).clamp_(-1, 2 * rate).add_(weight, alpha=rate / 2)
        bias.data = bias.data - rate * bias.grad
        bias.grad = None
        return rate * 2

    for number, (x, y) in enumerate(batches(25)):
        yield step(x, y, 0.5 + math.sin(number) / 4), weight, bias, average


def accumulating(compile):
    net = network()
    optimizer = optim.Adam(net.parameters(), 0.01)
    scheduler = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=9)
    add = compile(lambda x, y: F.cross_entropy(net(x), y).backward())

    @compile
    def finish():
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()

    for number, (x, y) in enumerate(batches(9)):
        add(x, y)
        if number % 3 == 1:
            net(x).sum().backward()
        if number % 3 == 2:
            finish()
        yield net, optimizer


def modes_and_shapes(compile):
    net = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2))
    optimizer = optim.SGD(net.parameters(), 0.1)

    @compile
    def train(batch):
        net.train()
        return descend(optimizer, F.cross_entropy(net(batch["x"]), batch["y"]))

    @compile
    @torch.inference_mode()
    def test(x, y):
        net.eval()
        return x, [net(x).argmax(1) == y, len(x), None]

    for rows in (6, 6, 4, 6, 4):
        x, y = torch.randn(3, rows).T, torch.randint(2, (rows,))
        yield train({"x": x, "y": y}), net
        with torch.inference_mode():
            yield test(x, y), net


def trained_and_changed_arguments(compile):
    net = network()

    @compile
    def attack(x, y, total):
        x.requires_grad_()
        F.cross_entropy(net(x), y).backward()
        total += x.grad.sum(0)

    total, (same, _) = torch.zeros(3), batches(1)[0]
    for x, y in batches(3):
        attack(x, y, total)
        attack(same, y, total)
        yield x, same, total, net


def set_up_at_the_first_batch(compile):
    net = nn.Sequential(nn.LazyLinear(2), nn.utils.weight_norm(nn.Linear(2, 2)))
    optimizer, ready, seen = optim.SGD(net.parameters(), 0.1), torch.zeros(()), {}

    @compile
    def step(x, y):
        if not seen:
            seen["mean"] = x.mean(0)
        if ready.item() == 0:
            net[1].bias.data.copy_(x[0, :2])
            ready.fill_(1)
        return descend(optimizer, F.cross_entropy(net(x - seen["mean"]), y))

    for number, (x, y) in enumerate(batches(5)):
        ready.fill_(0) if number == 3 else None
        yield step(x, y), net, net[1].weight


def own_optimizer(compile):
    class Lion(optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for group in self.param_groups:
                for weight in group["params"]:
                    mean = self.state[weight].setdefault("mean", torch.zeros_like(weight))
                    weight.add_(mean.lerp_(weight.grad, 0.1).tanh(), alpha=-group["lr"])

    net = network()
    optimizer = Lion(net.parameters(), {"lr": 0.1})
    step = compile(lambda x, y: descend(optimizer, F.cross_entropy(net(x), y)))
    for x, y in batches(25):
        yield step(x, y), net, optimizer
        optimizer.param_groups[0]["lr"] *= 0.9


@dataclasses.dataclass
class Record:
    x: torch.Tensor
    weight: float


def records_and_arrays(compile):
    scale, net = np.ones(3, np.float32), network()
    optimizer = optim.SGD(net.parameters(), 0.1)
    step = compile(lambda given: Record(given.x * given.weight * torch.from_numpy(scale) / float(scale.sum()), 1.0))
    clear = compile(optimizer.zero_grad)
    for number, (x, _) in enumerate(batches(20)):
        net(x).sum().backward()
        yield vars(step(Record(x, np.float32(number)))), clear(), net
        scale += number == 10


def closures(compile):
    net, (x, y) = network(), batches(1, 20)[0]
    searching, other = optim.LBFGS(net.parameters(), max_iter=3), optim.Adam(net.parameters())

    def evaluate():
        searching.zero_grad()
        loss = F.cross_entropy(net(x), y)
        loss.backward()
        return loss

    closure, step = compile(evaluate), compile(lambda: other.step(closure))
    for _ in range(8):
        yield step(), net
        yield float(searching.step(closure).detach()), net
        searching.state.clear()


def kept_gradients_and_results(compile):
    net, kept = network(), []
    optimizer = optim.SGD(net.parameters(), 0.1)
    step = compile(lambda x, y: descend(optimizer, F.cross_entropy(net(x), y)))
    other = nn.Parameter(torch.zeros(5))
    ways = [
        lambda: net[0].bias.grad,
        lambda: net[0].bias.grad.detach(),
        lambda: net[0].weight.grad[1],
        lambda: setattr(other, "grad", net[0].bias.grad),
        lambda: setattr(net[0].bias.grad, "data", torch.ones(5)),
        lambda: ([x.grad for x in net.parameters()], optimizer.zero_grad()),
        optimizer.zero_grad,
        optimizer.zero_grad,
    ]
    for way in ways:
        kept += [step(*batch) for batch in batches(2)]
        kept.append(way())
        yield kept, net, other
    yield step(*batches(1)[0]), kept, net


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize(
    "program",
    [
        gan,
        gan_in_two_steps,
        dqn,
        dqn_as_a_module,
        by_hand,
        accumulating,
        modes_and_shapes,
        trained_and_changed_arguments,
        set_up_at_the_first_batch,
        own_optimizer,
        records_and_arrays,
        closures,
        kept_gradients_and_results,
    ],
)
def test_programs(program):
    assert {step.engine for step in run_twins(program)} == {"native"}


def _rescale(_):
    global SCALE
    SCALE = 3.0


def _reorder(world):
    world.ends._modules["0"] = world.ends._modules.pop("0")


CHANGES = {
    "a global": _rescale,
    "an attribute": lambda world: setattr(world, "gain", 2),
    "a class attribute": lambda world: setattr(type(world), "shift", 1.0),
    "a method": lambda world: setattr(type(world), "bend", lambda _, x: x.sin()),
    "a method of one object": lambda world: setattr(world, "bend", torch.sin),
    "a list": lambda world: world.extras.append(nn.Sigmoid()),
    "a layer": lambda world: world.net.__setitem__(1, nn.Softplus()),
    "the order of layers": _reorder,
    "a weight": lambda world: setattr(world.net[0], "bias", nn.Parameter(torch.ones(5))),
    "a weight's data": lambda world: setattr(world.net[0].bias, "data", torch.ones(5)),
    "a tensor's offset": lambda world: setattr(world.square, "data", world.square.as_strided((2, 2), (2, 1), 4)),
    "a moment's data": lambda world: setattr(
        world.optimizer.state[world.net[0].bias]["exp_avg"], "data", torch.ones(5)
    ),
    "swapped tensors": lambda world: torch.utils.swap_tensors(world.flag, torch.tensor(True)),
    "a tensor's strides": lambda world: world.square.t_(),
    "a frozen weight": lambda world: world.net[0].requires_grad_(False),
    "shared memory": lambda world: world.net.share_memory(),
    "a hook on a module": lambda world: world.net[0].register_forward_hook(lambda _, __, y: y * 2),
    "a hook on a weight": lambda world: world.net[0].weight.register_hook(lambda x: x * 3),
    "a hook on its accumulation": lambda world: world.node.register_prehook(lambda x: (x[0] * 3,)),
    "a hook after that": lambda world: world.net[0].bias.register_post_accumulate_grad_hook(
        lambda x: x.grad.mul_(3) is None or None
    ),
    "a flag in a buffer": lambda world: world.flag.fill_(True),
    "weight decay": lambda world: world.optimizer.param_groups[0].update(weight_decay=0.5),
    "a switch": lambda world: world.optimizer.param_groups[0].update(maximize=True),
    "a new group": lambda world: world.optimizer.add_param_group({"params": world.net[2].parameters()}),
    "cleared state": lambda world: world.optimizer.state.clear(),
    "one weight's age": lambda world: world.optimizer.state[world.net[0].bias]["step"].fill_(1),
    "loaded state": lambda world: world.optimizer.load_state_dict(copy.deepcopy(world.optimizer.state_dict())),
    "another optimizer": lambda world: setattr(world, "optimizer", optim.Adam(world.net[0].parameters(), 0.2)),
}


@pytest.mark.parametrize("change", ["a weight's data", "shared memory", "a hook on a weight"])
def test_a_change_is_seen_where_pytorch_s_memory_cannot_be_read(change, monkeypatch):
    assert addresses.words_of(torch.ones(3)[1:])
    monkeypatch.setattr(addresses, "_places", lambda: None)
    test_a_change_between_calls_is_seen(change, monkeypatch)


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls_is_seen(change, monkeypatch):
    def program(compile):
        class World:
            shift = 0.5

            def bend(self, x):
                return x

        monkeypatch.setitem(globals(), "SCALE", 1.5)
        world = World()
        world.net, world.gain, world.extras = network(), 1.5, []
        world.ends = nn.Sequential(nn.Tanh(), nn.Softplus())
        world.square, world.flag = torch.randn(2, 2, 2)[0], torch.tensor(False)
        world.optimizer = optim.Adam(world.net[0].parameters(), 0.05)
        world.node = torch.autograd.graph.get_gradient_edge(world.net[0].weight).node

        @compile
        def step(x, y):
            output = world.bend(world.net(x) @ world.square * SCALE + world.shift) * world.gain
            for layer in [*world.extras, world.ends]:
                output = layer(output)
            world.net.zero_grad()
            return descend(world.optimizer, F.cross_entropy(-output if world.flag else output, y))

        for number, batch in enumerate(batches(5)):
            CHANGES[change](world) if number == 3 else None
            yield step(*batch), world.net, world.optimizer

    run_twins(program)


def test_a_hook_on_all_modules_is_seen():
    net, x = nn.Linear(3, 2), torch.ones(1, 3)
    forward = netlet.compile(torch.no_grad()(net.__call__))
    before = forward(x)
    with nn.modules.module.register_module_forward_hook(lambda _, __, y: y * 2):
        torch.testing.assert_close(forward(x), before * 2)
    assert forward.engine == "native"


def test_random_numbers_are_new_at_each_call_and_follow_the_seed():
    weights = torch.tensor([0.5, 0.0, 1.5])

    @netlet.compile(engine="native")
    def draw():
        chosen = torch.distributions.Categorical(weights).sample([4000])
        return torch.randn(4000), chosen, torch.randperm(20), weights.multinomial(2), torch.empty(4000).exponential_(2)

    torch.manual_seed(1)
    (normal, chosen, order, pair, waits), second = draw(), draw()
    torch.manual_seed(1)
    assert draw()[0].equal(normal) and not second[0].equal(normal) and not second[2].equal(order)
    assert abs(normal.std() - 1) < 0.05 and abs(waits.mean() - 0.5) < 0.03 and sorted(pair.tolist()) == [0, 2]
    assert (chosen.bincount() / 4000).tolist() == pytest.approx([0.25, 0, 0.75], abs=0.03)
    assert order.sort().values.equal(torch.arange(20))


def test_bad_data_raises_pytorch_s_error_and_changes_nothing():
    def program(compile):
        net = network()
        optimizer = optim.NAdam(net.parameters())
        step = compile(lambda x, y: descend(optimizer, F.cross_entropy(net(x), y)))
        for number, (x, y) in enumerate(batches(5)):
            if number % 2:
                yield step(x, y), net, optimizer
            else:
                with pytest.raises(IndexError, match="out of bounds"):
                    step(x, y + 2)
                yield net, optimizer

    assert run_twins(program)[0].engine == "native"


def test_a_graph_from_before_a_call_is_stale_after_it():
    net, (x, y) = network(), batches(1)[0]
    optimizer = optim.SGD(net.parameters(), 0.1)
    step = netlet.compile(lambda: descend(optimizer, F.cross_entropy(net(x), y)), engine="native")
    step(), step()
    output = net(x).sum()
    step()
    with pytest.raises(RuntimeError, match="inplace"):
        output.backward()


def test_a_backward_pass_through_a_result_still_reaches_the_weights():
    def program(compile):
        net = network()
        forward = compile(lambda x: (net(x), x * 2, net[0](x)))
        for x, _ in batches(3):
            yield forward(x)
        for x, _ in batches(2):
            first, _, second = forward(x)
            (first.square().sum() + second.sum() + net[2].bias.sum()).backward()
            yield net

    with pytest.warns(UserWarning, match="backward pass runs through") as caught:
        (forward,) = run_twins(program, engine="auto")
    assert len(caught) == 1 and forward.engine == "torch"


def test_arguments_that_share_memory_run_in_pytorch():
    def program(compile):
        total = torch.ones(4)
        add = compile(lambda x, y: (x.add_(1), total.mul_(2), x + y)[2])
        first, second = torch.ones(4), torch.ones(4)
        for x, y in [(first, second), (first, first), (first, total), (total, first), (first, second)]:
            yield add(x, y), first, total

    with pytest.warns(UserWarning, match="overlap"):
        assert run_twins(program, engine="auto")[0].engine == "native"


def test_threads_may_share_a_function_and_it_can_be_copied():
    net, inputs = network().requires_grad_(False), torch.randn(200, 6, 3)
    forward = netlet.compile(net, engine="native")
    with ThreadPoolExecutor(3) as pool:
        torch.testing.assert_close(torch.stack(list(pool.map(forward, inputs))), net(inputs))
    torch.testing.assert_close(pickle.loads(pickle.dumps(forward))(inputs[0]), net(inputs[0]))


def test_a_large_step_may_use_several_threads(monkeypatch):
    def program(compile):
        net, x = nn.Linear(400, 400), torch.randn(256, 400)
        optimizer = optim.SGD(net.parameters(), 0.1)
        step = compile(lambda: descend(optimizer, net(x).square().mean()))
        for _ in range(6):
            yield step(), net

    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    run_twins(program)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([3], {}, "takes a function"),
        ([], {"engine": "fast"}, "engine must"),
        ([abs], {"precision": "half"}, "precision"),
    ],
)
def test_mistakes_are_named(arguments, options, message):
    with pytest.raises(netlet.NetletError, match=message):
        netlet.compile(*arguments, **options)
