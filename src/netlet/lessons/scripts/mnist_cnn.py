"""A convolutional network reads digits, and we look inside it.

A convolution slides a small kernel over the picture, so a stroke is recognised wherever it is. Pooling halves the
picture, and the second layer finds shapes made of strokes. The feature maps show what each kernel responds to.

There are two classic mistakes. A layer that is defined but skipped in forward raises no error, and never learns. And
dropout left on when scoring throws half the evidence away; netlet.predict switches it off, as net.eval() does.
"""

import torch
from torch import Tensor, nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.lessons.reading import read_pictures
from netlet.report import charts, galleries

EPOCHS = 20


class ConvNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv2d(1, 4, kernel_size=5, padding=2)
        self.second = nn.Conv2d(4, 8, kernel_size=5, padding=2)
        self.pool = nn.MaxPool2d(2)
        self.head = nn.Sequential(nn.Flatten(), nn.Linear(392, 512), nn.ReLU(), nn.Dropout(0.5), nn.Linear(512, 10))

    def feature_maps(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        strokes = self.first(pictures[:, None].float() / 255).relu()  # (n, 4, 28, 28)
        shapes = self.second(self.pool(strokes)).relu()  # (n, 8, 14, 14)
        return strokes, shapes

    def forward(self, pictures: Tensor) -> Tensor:
        _, shapes = self.feature_maps(pictures)
        return self.head(self.pool(shapes))


def run(lesson: Lesson) -> None:
    torch.manual_seed(0)
    x, y, other_x, other_y = read_pictures(lesson.files("mnist"))
    (validation_x, test_x), (validation_y, test_y) = other_x.tensor_split(2), other_y.tensor_split(2)
    net = ConvNet()
    accuracies = []

    def validate(history: "netlet.History") -> None:
        accuracies.append(float((netlet.predict(net, validation_x).argmax(1) == validation_y).float().mean()))
        print(f"Epoch {history.epochs}: validation accuracy {accuracies[-1]:.2%}")

    history = netlet.fit(
        net,
        x,
        y,
        loss=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9),
        epochs=EPOCHS,
        batch_size=64,
        callback=validate,
        engine=lesson.engine,
    )

    logits = netlet.predict(net, test_x)
    answers, losses = logits.argmax(1), nn.CrossEntropyLoss(reduction="none")(logits, test_y)
    accuracy = (answers == test_y).float().mean()
    lesson.record(history, accuracy=accuracy, validation_accuracy=accuracies[-1], log_loss=losses.mean())

    worst = [row for row in losses.argsort(descending=True).tolist() if answers[row] != test_y[row]][:20]
    strokes, shapes = (maps[0].detach() for maps in net.feature_maps(test_x[:1]))
    lesson.show(
        charts.plot("Smoothed loss", charts.curve(history.losses), x="step", y="cross-entropy", log_y=True),
        charts.plot("Validation accuracy", charts.dots(range(1, EPOCHS + 1), accuracies, joined=True), x="epoch"),
        galleries.pictures("A digit", test_x[:1], [f"label {test_y[0]}"]),
        galleries.maps("The first layer's kernels", net.first.weight.detach()[:, 0]),
        galleries.maps("The first layer's feature maps", strokes),
        galleries.maps("The second layer's kernels, on the first map", net.second.weight.detach()[:, 0]),
        galleries.maps("The second layer's feature maps", shapes),
        galleries.pictures(
            "The worst errors", test_x[worst], [f"{test_y[row]} read as {answers[row]}" for row in worst]
        ),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
