"""Good review or bad? A bag of Chinese words.

We cut each review into words, forget their order, and give the network each word's share of the review. That is enough
to tell praise from complaint nearly nine times in ten, and the weights show which words it listens to.

There are three classic mistakes. Slicing the labels apart from their texts pairs them wrongly, and accuracy falls to
chance. A vocabulary taken from all the splits has seen the test set. And an empty review divides by zero, which turns
every weight into NaN.
"""

import random
import re
from collections import Counter
from copy import deepcopy

import torch
from torch import Tensor, nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.lessons.reading import read_lines
from netlet.report import charts
from netlet.report.page import Table
from netlet.system import import_extra

rjieba = import_extra("rjieba", "lessons")  # cuts Chinese into words

EPOCHS = 10
NAMES = ["good", "bad"]

Review = tuple[tuple[str, ...], int]  # words and their label, always together


def cut(line: str) -> tuple[str, ...]:
    return tuple(word for phrase in re.findall(r"\w+", line) for word in rjieba.cut(phrase))


def encode(reviews: list[Review], vocabulary: dict[str, int]) -> tuple[Tensor, Tensor]:
    x = torch.zeros(len(reviews), len(vocabulary))
    for shares, (words, _) in zip(x.numpy(), reviews, strict=True):
        for word in words:
            if word in vocabulary:
                shares[vocabulary[word]] += 1 / len(words)
    return x, torch.tensor([label for _, label in reviews])


def run(lesson: Lesson) -> None:
    torch.manual_seed(0)
    files = [read_lines(path) for path in lesson.files("reviews")]
    reviews = [(words, label) for label, lines in enumerate(files) for line in lines if (words := cut(line))]

    # Many reviews are repeated. We deal out the distinct texts, so that no test text is also a training text.
    texts = sorted({words for words, _ in reviews})
    random.Random(0).shuffle(texts)
    tenth = {words: position % 10 for position, words in enumerate(texts)}
    train, validation, test = (
        [review for review in reviews if tenth[review[0]] in tenths] for tenths in (range(8), [8], [9])
    )
    counts = Counter(word for words, _ in train for word in words)
    vocabulary = {word: index for index, word in enumerate(counts)}
    validation_x, validation_y = encode(validation, vocabulary)

    net = nn.Sequential(nn.Linear(len(vocabulary), 10), nn.ReLU(), nn.Linear(10, 2), nn.LogSoftmax(dim=1))
    accuracies, states = [], []

    def validate(history: "netlet.History") -> None:
        accuracies.append(float((netlet.predict(net, validation_x).argmax(1) == validation_y).float().mean()))
        states.append(deepcopy(net.state_dict()))
        print(f"Epoch {history.epochs}: validation accuracy {accuracies[-1]:.1%}")

    history = netlet.fit(
        net,
        *encode(train, vocabulary),
        loss=nn.NLLLoss(),
        optimizer=torch.optim.Adam(net.parameters(), lr=0.01),
        epochs=EPOCHS,
        batch_size=64,
        callback=validate,
        engine=lesson.engine,
    )

    # The network soon starts to memorise. The validation reviews choose the epoch, and only then do we test.
    net.load_state_dict(states[accuracies.index(max(accuracies))])
    test_x, test_y = encode(test, vocabulary)
    outputs = netlet.predict(net, test_x)
    losses = nn.NLLLoss(reduction="none")(outputs, test_y)
    lesson.record(history, accuracy=(outputs.argmax(1) == test_y).float().mean(), log_loss=losses.mean())
    lesson.record(lines=sum(map(len, files)), words=sum(len(words) for words, _ in reviews), vocabulary=len(vocabulary))

    # How the network leans on a review of just one word, for the words that are common enough to trust.
    common = [word for word, _ in counts.most_common(500)]
    alone = netlet.predict(net, encode([((word,), 0) for word in common], vocabulary)[0])
    leaning = sorted(zip(common, (alone[:, 0] - alone[:, 1]).tolist(), strict=True), key=lambda pair: -pair[1])
    telling = dict(leaning[:10] + leaning[-10:])
    worst = [test[row] for row in losses.argsort(descending=True).tolist() if outputs[row].argmax() != test_y[row]]
    errors = [[NAMES[label], "".join(words)] for words, label in dict.fromkeys(worst)][:10]
    lesson.show(
        charts.plot("Smoothed loss", charts.curve(history.losses, points=80), x="step", y="NLL"),
        charts.plot("Validation accuracy", charts.dots(range(1, EPOCHS + 1), accuracies, joined=True), x="epoch"),
        charts.bars("The most telling words", list(telling), list(telling.values()), x="← bad · log-odds · good →"),
        Table("The worst errors", ["Label", "Review"], errors),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
