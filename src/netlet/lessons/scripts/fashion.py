"""Softmax regression on clothes: a classifier that you can look at.

One linear layer maps 784 pixels to ten classes. Each class's weights form a picture, a template that the pixels are
matched against, and classes with similar templates are the ones that get confused.

There is no trap in this one, but there is a limit: a single template cannot tell a shirt from a pullover. That takes
hidden layers, which are the next lesson.
"""

import torch
from torch import Tensor, nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.lessons.reading import read_pictures
from netlet.report import charts, galleries

EPOCHS = 20
NAMES = ["T-shirt", "trousers", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot"]


class SoftmaxRegression(nn.Module):
    def __init__(self, pictures: Tensor) -> None:
        super().__init__()
        spread, mean = torch.std_mean(pictures.float())
        self.mean, self.spread = nn.Buffer(mean), nn.Buffer(spread)
        self.layer = nn.Linear(784, 10)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.layer((pictures.flatten(1).float() - self.mean) / self.spread)  # the loss applies the softmax


def run(lesson: Lesson) -> None:
    torch.manual_seed(0)
    x, y, test_x, test_y = read_pictures(lesson.files("fashion"))

    net = SoftmaxRegression(x)
    history = netlet.fit(
        net,
        x,
        y,
        loss=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(net.parameters(), lr=0.01),
        epochs=EPOCHS,
        batch_size=256,
        engine=lesson.engine,
    )

    logits = netlet.predict(net, test_x)
    accuracy = (logits.argmax(1) == test_y).float().mean()
    lesson.record(history, accuracy=accuracy, log_loss=nn.CrossEntropyLoss()(logits, test_y))
    templates = net.layer.weight.detach().view(10, 28, 28)
    lesson.show(
        galleries.pictures("Ten pictures", x[:10], [NAMES[label] for label in y[:10]]),
        galleries.maps("Each class's weights", templates, NAMES, caption="Blue pixels count for it, orange against."),
        charts.plot("Smoothed loss", charts.curve(history.losses), x="step", y="cross-entropy"),
        charts.confusion(test_y, logits.argmax(1), NAMES),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
