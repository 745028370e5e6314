"""Backpropagation four ways, from gradients by hand to an optimizer.

A network of 1,000, 100 and 10 units memorises 100 random rows. First we apply the chain rule ourselves, then autograd
does it, then layers hold the weights, and last an optimizer makes the update. The rows are noise, so the training loss
goes to zero while the error on fresh rows stays: memorising is not learning.

The classic mistake is to leave the ReLU's mask out of the backward pass. Units that were switched off then get blamed
for the error. The loss often falls anyway, so only a comparison with autograd shows that the gradient is wrong.
"""

import torch
from torch import Tensor, nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.report import charts
from netlet.report.page import Table

STEPS = 10_000
RACE_STEPS = 500


def by_hand(x: Tensor, y: Tensor, first: Tensor, second: Tensor) -> tuple[float, Tensor, Tensor]:
    """The summed squared error, and its gradients with respect to both weight matrices."""
    hidden = (x @ first).clamp(min=0)
    error = hidden @ second - y
    output_gradient = 2 * error
    hidden_gradient = (output_gradient @ second.T) * (hidden > 0)  # the mask
    return error.square().sum().item(), x.T @ hidden_gradient, hidden.T @ output_gradient


def by_autograd(x: Tensor, y: Tensor, first: Tensor, second: Tensor) -> tuple[float, Tensor, Tensor]:
    first, second = first.detach().requires_grad_(), second.detach().requires_grad_()
    loss = ((x @ first).relu() @ second - y).square().sum()
    first_gradient, second_gradient = torch.autograd.grad(loss, [first, second])
    return loss.item(), first_gradient, second_gradient


def network() -> nn.Module:
    torch.manual_seed(1)  # every method starts from the same weights
    return nn.Sequential(nn.Linear(1000, 100), nn.ReLU(), nn.Linear(100, 10))


def run(lesson: Lesson) -> None:
    torch.manual_seed(0)
    guess, truth = torch.tensor([1.0, 2.0, 3.0]), torch.ones(3)
    tensors = {
        "torch.tensor([1.0, 2.0, 3.0])": guess,
        "torch.ones(3)": truth,
        "torch.zeros(2, 2)": torch.zeros(2, 2),
        "torch.arange(4)": torch.arange(4),
        "torch.randn(2)": torch.randn(2),
        "nn.MSELoss() of the first two: (0 + 1 + 4) / 3": nn.MSELoss()(guess, truth),
    }

    x, y, fresh_x, fresh_y = (torch.randn(100, width) for width in (1000, 10, 1000, 10))
    start = torch.randn(1000, 100), torch.randn(100, 10)
    pairs = zip(by_hand(x, y, *start)[1:], by_autograd(x, y, *start)[1:], strict=True)
    difference = max(float((ours - theirs).abs().max() / theirs.abs().max()) for ours, theirs in pairs)

    # 1 and 2: bare matrices, with our gradients and with autograd's.
    summed: dict[str, list[float]] = {"by hand": [], "autograd": []}
    for name, gradients, steps in [("by hand", by_hand, 20), ("autograd", by_autograd, 50)]:
        first, second = start
        for _ in range(steps):
            loss, first_gradient, second_gradient = gradients(x, y, first, second)
            first, second = first - 1e-6 * first_gradient, second - 1e-6 * second_gradient
            summed[name].append(loss)

    # 3: layers hold the weights, and we still update them.
    net, manual = network(), []
    for _ in range(STEPS):
        net.zero_grad()
        mean_squares = nn.MSELoss()(net(x), y)
        mean_squares.backward()
        with torch.no_grad():
            for weight in net.parameters():
                assert weight.grad is not None
                weight.sub_(1e-3 * weight.grad)
        manual.append(mean_squares.item())

    # 4: an optimizer updates them, and netlet.fit runs the loop.
    def train(net: nn.Module, optimizer: torch.optim.Optimizer, steps: int) -> "netlet.History":
        return netlet.fit(
            net, x, y, loss=nn.MSELoss(), optimizer=optimizer, epochs=steps, batch_size=100, engine=lesson.engine
        )

    net = network()
    adam = train(net, torch.optim.Adam(net.parameters(), lr=1e-4), STEPS)
    rmse = nn.MSELoss()(netlet.predict(net, fresh_x), fresh_y).sqrt()

    race = []
    for kind, rate in {"SGD": 0.01, "Adagrad": 0.001, "RMSprop": 1e-4, "Adam": 1e-4}.items():
        net = network()
        history = train(net, getattr(torch.optim, kind)(net.parameters(), lr=rate), RACE_STEPS)
        race.append(charts.curve(history.losses, f"{kind} {rate:g}"))

    lesson.record(adam, gradient_difference=difference, manual_loss=manual[-1], adam_loss=adam.losses[-1], rmse=rmse)
    hand = charts.dots(range(1, 21), summed["by hand"], "by hand")
    layers = charts.curve(manual, "manual updates"), charts.curve(adam.losses, "Adam")
    lesson.show(
        Table("Making tensors", ["Code", "Value"], [[code, str(value)] for code, value in tensors.items()]),
        charts.plot(
            "Bare matrices",
            charts.curve(summed["autograd"], "autograd"),
            hand,
            x="step",
            y="summed squares",
            log_y=True,
        ),
        charts.plot("Layers", *layers, x="step", y="mean squares", log_y=True),
        charts.plot("Four optimizers", *race, x="step", y="mean squares", log_y=True),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
