"""Linear regression: hide three numbers in data, and get them back.

We make y = 2 x₁ − 3.4 x₂ + 4.2 plus a little noise, and train one linear layer on it. The same layer is written three
ways, and the training loop is spelled out once beside netlet.fit, which does the same work in one call.

The classic mistake is a target of shape (n,) against outputs of shape (n, 1). They broadcast to an n by n table, every
output is compared with every target, and the network learns little but the mean.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.report import charts
from netlet.report.page import Table

EPOCHS = 3
TRUTH = torch.tensor([2.0, -3.4, 4.2])  # two weights and a bias


class Line(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(2, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x)


def make_rows(count: int) -> tuple[Tensor, Tensor]:
    x = torch.randn(count, 2)
    y = x @ TRUTH[:2] + TRUTH[2] + 0.01 * torch.randn(count)
    return x, y[:, None]  # (n, 1), like the network's outputs


def run(lesson: Lesson) -> None:
    torch.manual_seed(0)
    loader = DataLoader(TensorDataset(*make_rows(1000)), batch_size=10, shuffle=True)
    test_x, test_y = make_rows(200)

    nets = {
        "A class": Line(),
        "Sequential": nn.Sequential(nn.Linear(2, 1)),
        "Named layers": nn.Sequential(OrderedDict(layer=nn.Linear(2, 1))),
    }
    for net in nets.values():
        weight, bias = net.parameters()
        nn.init.normal_(weight, std=0.01)
        nn.init.zeros_(bias)
    first, *others = nets.values()

    # The loop spelled out...
    optimizer, losses = torch.optim.SGD(first.parameters(), lr=0.03), []
    for _ in range(EPOCHS):
        for x, y in loader:
            loss = nn.MSELoss()(first(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())

    # ...and as one call.
    for net in others:
        optimizer = torch.optim.SGD(net.parameters(), lr=0.03)
        history = netlet.fit(net, loader, loss=nn.MSELoss(), optimizer=optimizer, epochs=EPOCHS, engine=lesson.engine)

    learned = {name: nn.utils.parameters_to_vector(net.parameters()).detach() for name, net in nets.items()}
    lesson.record(
        history,
        rmse=nn.MSELoss()(netlet.predict(net, test_x), test_y).sqrt(),
        largest_weight_error=max(float((weights - TRUTH).abs().max()) for weights in learned.values()),
    )
    rows = [[name, *(f"{value:.4f}" for value in weights)] for name, weights in ({"True": TRUTH} | learned).items()]
    curves = charts.curve(losses, "the loop"), charts.curve(history.losses, "netlet.fit")
    lesson.show(
        Table("True beside learned", ["Network", "Weight 1", "Weight 2", "Bias"], rows),
        charts.plot("Loss", *curves, x="step", y="mean squares", log_y=True),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
