"""Sort Otto's products into nine classes, and enter the contest.

Each product is 93 counts, and the contest is judged by log loss on the probabilities given to the nine classes. We
hold out a fifth of the labelled rows to know our score, then write the submission file for the unlabelled ones.

There are two classic mistakes. Hard answers of 0 and 1 make every error cost the most that log loss can charge, so
submit probabilities. And building the file from the predicted labels loses the column of any class never predicted.
"""

import polars as pl
import torch
from torch import nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.lessons.reading import read_csv
from netlet.report import charts

EPOCHS = 33
FEATURES = [f"feat_{number}" for number in range(1, 94)]
CLASSES = [f"Class_{number}" for number in range(1, 10)]


def run(lesson: Lesson) -> None:
    lesson.check_table("otto-submission.csv", ["id", *CLASSES])
    torch.manual_seed(0)
    train_file, test_file = lesson.files("otto")
    table, contest = read_csv(train_file, FEATURES, ["target"]), read_csv(test_file, FEATURES, ["id"])
    x = table.select(FEATURES).to_torch(dtype=pl.Float32)  # not id: the rows are sorted by class, so it is the answer
    y = torch.tensor([CLASSES.index(label) for label in table["target"]])
    held_out, train = torch.randperm(len(y)).tensor_split([len(y) // 5])

    net = nn.Sequential(
        nn.Linear(93, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 9)
    )
    history = netlet.fit(
        net,
        x[train],
        y[train],
        loss=nn.CrossEntropyLoss(),
        optimizer=torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.5),
        epochs=EPOCHS,
        batch_size=64,
        engine=lesson.engine,
    )

    logits = netlet.predict(net, x[held_out])
    accuracy = (logits.argmax(1) == y[held_out]).float().mean()
    lesson.record(history, log_loss=nn.CrossEntropyLoss()(logits, y[held_out]), accuracy=accuracy)
    lesson.show(
        charts.plot("Smoothed loss", charts.curve(history.losses), x="step", y="cross-entropy"),
        charts.confusion(y[held_out], logits.argmax(1), CLASSES),
    )

    probabilities = netlet.predict(net, contest.select(FEATURES).to_torch(dtype=pl.Float32)).softmax(1)
    submission = contest.select("id").hstack(pl.DataFrame(probabilities.numpy(), schema=CLASSES, orient="row"))
    lesson.write("otto-submission.csv", submission.write_csv())


if __name__ == "__main__":
    print(teach(run).metrics)
