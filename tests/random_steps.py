"""Random modules and training steps, drawn from a seed, for comparing the engine with PyTorch.

Everything is smooth, or has kinks that random numbers miss, and optimizers have a large `eps`. So a disagreement is
not rounding that has been magnified.
"""

import copy
import random

import torch
from parity import Net, check
from torch import nn, optim
from torch.nn import functional as F
from twins import run_twins

OPTIMIZERS = [
    lambda p: optim.SGD(p, 0.05),
    lambda p: optim.SGD(p, 0.03, momentum=0.8, nesterov=True, weight_decay=0.01),
    lambda p: optim.Adam(p, 0.003, eps=1e-2, amsgrad=True),
    lambda p: optim.AdamW(p, 0.003, eps=1e-2, weight_decay=0.1),
    lambda p: optim.NAdam(p, 0.003, eps=1e-2),
    lambda p: optim.RAdam(p, 0.03, eps=1e-2),
    lambda p: optim.Adamax(p, 0.003, eps=1e-2),
    lambda p: optim.Adadelta(p, 0.1, eps=1e-3),
    lambda p: optim.RMSprop(p, 0.001, eps=1e-2, momentum=0.5),
    lambda p: optim.Adagrad(p, 0.01, eps=1e-1),
]
# Each keeps the shape of a matrix of rows.
FUNCTIONS = [
    *(torch.tanh, torch.sigmoid, torch.relu, torch.sin, torch.atan, torch.erf),
    *(F.gelu, F.silu, F.mish, F.elu, F.softplus, F.leaky_relu, F.softsign, F.logsigmoid),
    lambda x: x.softmax(1),
    lambda x: x.log_softmax(0),
    lambda x: x - x.mean(0),
    lambda x: x / (x.square().mean(1, keepdim=True) + 1).sqrt(),
    lambda x: x * x.logsumexp(1, keepdim=True).tanh(),
    lambda x: x.cumsum(1) / x.shape[1],
    lambda x: x.flip(1) + x.roll(1, 0),
    lambda x: x.T.reshape(x.shape),
    lambda x: (x @ x.T).tanh() @ x / len(x),
    lambda x: torch.where(x > 0.1, x, x * x).clamp(-2, 2),
    lambda x: x - x.amax(1, keepdim=True),
    lambda x: F.pad(x, (1, 0))[:, :-1] + x,
    lambda x: x.sort(1).values,
    lambda x: x + x.topk(1, 0).values,
    lambda x: x.tril(),
    lambda x: torch.cat([x[:, 1::2].cos(), x[:, ::2]], 1),
    lambda x: x.clone().index_fill_(1, torch.tensor([0]), 0.5).add_(x),
    lambda x: _written_through_a_view(x),
]


def _written_through_a_view(x):
    y = x * 0.5
    y[:, :1] += x[:, -1:]
    y.T[-1].mul_(2)
    return y


def size(draw, most):
    """Small, or odd, or a whole number of vectors."""
    return draw.choice([draw.randint(1, 5), draw.randint(1, most), draw.randint(1, most), min(16, most)])


def stem(draw):
    """A module that gives a matrix of rows, and a function that makes so many rows of input for it."""
    kind, width, length = draw.choice("nnnnwsrc"), size(draw, 20), size(draw, 5)
    if kind == "n":
        return nn.Identity(), lambda rows: torch.randn(rows, width * 2 - 1)
    if kind == "w":
        return nn.Sequential(nn.Embedding(9, width), nn.Flatten()), lambda rows: torch.randint(9, (rows, length))
    if kind == "s":
        attend = Net(lambda net, x: F.scaled_dot_product_attention(net.q(x), x, x).mean(1), q=nn.Linear(width, width))
        return attend, lambda rows: torch.randn(rows, length, width)
    if kind == "r":
        cell = draw.choice([nn.RNN, nn.GRU, nn.LSTM])(width, size(draw, 18), batch_first=True)
        return Net(lambda net, x: net.cell(x)[0][:, -1], cell=cell), lambda rows: torch.randn(rows, length, width)
    taps, side, channels = draw.randint(1, 3), draw.randint(3, 8), draw.randint(1, 3)
    convolution = nn.Conv2d(channels, size(draw, 9), taps, draw.choice([1, 1, 2]), draw.randint(0, 1))
    layers = convolution, nn.Tanh(), nn.AdaptiveAvgPool2d((1, None)), nn.Flatten()
    return nn.Sequential(*layers), lambda rows: torch.randn(rows, channels, side, side + 1)


def random_module(draw):
    first, inputs = stem(draw)
    layers, width = [first], first(inputs(2)).shape[1]
    for _ in range(draw.randint(1, 2)):
        wider, function, is_residual = size(draw, 40), draw.choice(FUNCTIONS), draw.random() < 0.2
        wider = width if is_residual else wider
        linear = nn.Linear(width, wider, bias=draw.random() < 0.8)
        norm = nn.LayerNorm(wider) if wider > 7 and draw.random() < 0.2 else nn.Identity()

        def block(net, x, function=function, is_residual=is_residual):
            y = function(net.norm(net.linear(x)))
            return x + y if is_residual else y

        layers.append(Net(block, linear=linear, norm=norm))
        width = wider
    if draw.random() < 0.5:
        layers.append(nn.Linear(width, width := size(draw, 12)))
    targets, loss = draw.choice(
        [
            (lambda rows: torch.randint(width, (rows,)), F.cross_entropy),
            (lambda rows: torch.randn(rows, width), draw.choice([F.mse_loss, F.huber_loss])),
            (lambda rows: torch.rand(rows, width), F.binary_cross_entropy_with_logits),
        ]
    )
    return nn.Sequential(*layers), inputs, targets, loss


def random_program(seed):
    """A loop round one compiled step, for `run_twins`."""

    def program(compile):
        draw = random.Random(seed)
        module, inputs, targets, loss = random_module(draw)
        parameters, rows, lagging = list(module.parameters()), size(draw, 40), copy.deepcopy(module)
        cut = draw.choice([0, 0, draw.randrange(len(parameters))])
        optimizers = [draw.choice(OPTIMIZERS)(part) for part in (parameters[:cut], parameters[cut:]) if part]
        habits = {x for x in ("clip", "clamp", "average", "twice", "by hand", "keep", "late") if draw.random() < 0.2}

        def learn(x, y, share):
            value = loss(module(x), y) * (1 + share)
            if "late" not in habits:
                module.zero_grad(set_to_none="keep" not in habits)
            value.backward()
            if "clip" in habits:
                nn.utils.clip_grad_norm_(parameters, 0.3)
            if "by hand" in habits:
                parameters[-1].data.sub_(parameters[-1].grad, alpha=0.01)
            for optimizer in optimizers:
                optimizer.step()
            if "late" in habits:
                module.zero_grad(set_to_none="keep" not in habits)
            return value

        @compile
        def step(x, y, share):
            values = [learn(x, y, share) for _ in range(1 + ("twice" in habits))]
            with torch.no_grad():
                for old, new in zip(lagging.parameters(), parameters, strict=True):
                    new.clamp_(-0.9, 0.9) if "clamp" in habits else None
                    old.lerp_(new, share) if "average" in habits else None
                return values, lagging(x) if "average" in habits else None

        for parameter in parameters if "keep" in habits else ():
            parameter.grad = torch.zeros_like(parameter)
        changing = draw.random() < 0.1
        for number in range(3):
            yield step(inputs(rows), targets(rows), 0.25 + changing * number / 8), module, lagging, optimizers
            optimizers[0].param_groups[0]["lr"] *= 0.7

    return program


def compare(seed, tolerance=5e-4):
    """Raises AssertionError if the engine and PyTorch disagree. Odd seeds try `netlet.compile`, and even ones `fit`."""
    if seed % 2:
        run_twins(random_program(seed), tolerance, seed)
        return
    draw = random.Random(seed)
    torch.manual_seed(seed)
    (module, inputs, targets, loss), batch = random_module(draw), size(draw, 70)
    rows = batch * 2 + (draw.random() < 0.1) * draw.randrange(batch)
    check(module, inputs(rows), targets(rows), loss, draw.choice(OPTIMIZERS), batch, epochs=1, tolerance=tolerance)
