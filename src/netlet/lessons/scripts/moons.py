"""Two moons: three hidden units bend a straight boundary.

No straight line separates two interleaved half circles. Each tanh unit draws one soft line, and the output layer
combines three of them into a boundary that follows the moons.

The classic mistake is to report only the accuracy on the training points. The boundary has bent towards their noise,
so that figure flatters it; fresh points from the same moons give the true one.
"""

import torch
from sklearn.datasets import make_moons
from torch import Tensor, nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.report import charts

STEPS = 1000


def moons(count: int, seed: int) -> tuple[Tensor, Tensor]:
    points, labels = make_moons(count, noise=0.2, random_state=seed)
    return torch.tensor(points).float(), torch.tensor(labels).long()


def run(lesson: Lesson) -> None:
    torch.manual_seed(0)
    x, y = moons(200, seed=0)
    fresh_x, fresh_y = moons(10_000, seed=1)

    net = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 2))
    history = netlet.fit(
        net,
        x,
        y,
        loss=nn.CrossEntropyLoss(),
        optimizer=torch.optim.Adam(net.parameters(), lr=0.01),
        epochs=STEPS,
        batch_size=len(x),
        engine=lesson.engine,
    )

    logits = netlet.predict(net, fresh_x)
    lesson.record(
        history,
        accuracy=(logits.argmax(1) == fresh_y).float().mean(),
        training_accuracy=(netlet.predict(net, x).argmax(1) == y).float().mean(),
        log_loss=nn.CrossEntropyLoss()(logits, fresh_y),
    )
    lesson.show(
        charts.boundary(
            lambda grid: netlet.predict(net, torch.tensor(grid).float()).softmax(1),
            x,
            y,
            ["upper moon", "lower moon"],
            x="x₁",
            y="x₂",
        ),
        charts.plot("Smoothed loss", charts.curve(history.losses), x="step", y="cross-entropy"),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
