"""Who survived the Titanic? From a messy table to a network.

A network takes only numbers, so we fill the missing ones, scale them, and give each category a column of its own. The
activation, Mish, is written by hand: any function made of tensor operations gets its gradient for free. Left alone
the network memorises its passengers, so we train it again with weight decay, which pulls the weights towards zero.

There are three classic mistakes. A softmax before CrossEntropyLoss applies softmax twice and weakens the gradients.
Means taken before the split let the test rows into training. And the columns boat and body were filled in after the
sinking, so a model that reads them scores wonderfully and predicts nothing.
"""

import numpy as np
import polars as pl
import torch
from torch import Tensor, nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.lessons.reading import read_csv
from netlet.report import charts

STEPS = 200
WEIGHT_DECAY = 0.01  # of 0.003 to 0.04, the best in cross-validation on the training rows
NUMBERS = ["age", "fare", "sibsp", "parch"]
CATEGORIES = {"sex": ["female", "male"], "embarked": ["C", "Q", "S"], "pclass": ["1", "2", "3"]}


class Mish(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.tanh(nn.functional.softplus(x))


def run(lesson: Lesson) -> None:
    table = read_csv(lesson.files("titanic")[0], ["survived", *NUMBERS], list(CATEGORIES))
    # 916 of the 1,309 passengers: the rows that np.random.seed(10) and np.random.choice draw.
    train = np.random.RandomState(10).choice(len(table), int(0.7 * len(table)), replace=False)
    test = np.setdiff1d(np.arange(len(table)), train)

    known = table[train]
    numbers = [((pl.col(name) - known[name].mean()) / known[name].std()).fill_null(0) for name in NUMBERS]
    one_hot = [
        pl.col(name).eq_missing(value).alias(f"{name} {value}")
        for name, values in CATEGORIES.items()
        for value in values
    ]
    x = table.select(*numbers, *one_hot).to_torch(dtype=pl.Float32)
    y = table["survived"].to_torch().long()

    curves, scores = [], []
    for decay in (0.0, WEIGHT_DECAY):
        torch.manual_seed(0)
        net = nn.Sequential(nn.Linear(12, 12), Mish(), nn.Linear(12, 8), Mish(), nn.Linear(8, 2))
        history = netlet.fit(
            net,
            x[train],
            y[train],
            loss=nn.CrossEntropyLoss(),
            optimizer=torch.optim.Adam(net.parameters(), lr=0.04, weight_decay=decay),
            epochs=STEPS,
            batch_size=len(train),
            engine=lesson.engine,
        )
        logits = netlet.predict(net, x)
        right = (logits.argmax(1) == y).float()
        curves.append(charts.curve(history.losses, f"weight decay {decay:g}", points=50))
        scores.append((right[train].mean(), right[test].mean()))

    plain, decayed = scores
    lesson.record(history, accuracy=decayed[1], training_accuracy=decayed[0])
    lesson.record(log_loss=nn.CrossEntropyLoss()(logits[test], y[test]))
    lesson.record(accuracy_without_decay=plain[1], training_accuracy_without_decay=plain[0])
    lesson.show(
        charts.plot("Smoothed loss", *curves, x="step", y="cross-entropy"),
        charts.confusion(y[test], logits[test].argmax(1), ["died", "survived"]),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
