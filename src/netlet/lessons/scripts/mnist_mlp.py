"""Read handwritten digits with five fully connected layers.

The picture is flattened to 784 numbers, and each layer builds on the one before. Training starts slowly, while the
signal finds its way through the small starting weights, and passes 97% within ten epochs. At a constant rate the
weights never settle but wander about a good place, so we end by averaging those of the last few epochs.

The classic mistake is to choose the epoch or the settings by the test set. The best of many looks is partly luck, so
the score flatters the model. We watch the test accuracy here, but how training ends was fixed beforehand.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.lessons.reading import read_pictures
from netlet.report import charts

EPOCHS = 10
AVERAGED_EPOCHS = 3  # chosen on pictures held out from the training set


class Perceptron(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([784, 512, 256, 128, 64]))
        self.output = nn.Linear(64, 10)

    def forward(self, pictures: Tensor) -> Tensor:
        x = (pictures.flatten(1).float() / 255 - 0.1307) / 0.3081  # the training pixels' mean and spread
        for layer in self.hidden:
            x = layer(x).relu()
        return self.output(x)


def run(lesson: Lesson) -> None:
    torch.manual_seed(0)
    x, y, test_x, test_y = read_pictures(lesson.files("mnist"))
    net = Perceptron()
    accuracies, weights = [], []

    def accuracy() -> float:
        return float((netlet.predict(net, test_x).argmax(1) == test_y).float().mean())

    def watch(history: "netlet.History") -> None:
        accuracies.append(accuracy())
        weights.append(nn.utils.parameters_to_vector(net.parameters()).detach())
        print(f"Epoch {history.epochs}: test accuracy {accuracies[-1]:.2%}")

    history = netlet.fit(
        net,
        x,
        y,
        loss=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.5),
        epochs=EPOCHS,
        batch_size=64,
        callback=watch,
        engine=lesson.engine,
    )

    nn.utils.vector_to_parameters(torch.stack(weights[-AVERAGED_EPOCHS:]).mean(0), net.parameters())
    lesson.record(history, accuracy=accuracy(), log_loss=nn.CrossEntropyLoss()(netlet.predict(net, test_x), test_y))
    lesson.record(**{f"accuracy_after_epoch_{epoch}": value for epoch, value in enumerate(accuracies[:3], start=1)})
    lesson.record(accuracy_without_averaging=accuracies[-1])
    lesson.show(
        charts.plot("Smoothed loss", charts.curve(history.losses), x="step", y="cross-entropy"),
        charts.plot("Test accuracy", charts.dots(range(1, EPOCHS + 1), accuracies, joined=True), x="epoch"),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
