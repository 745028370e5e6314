"""Softmax and cross-entropy in NumPy, checked against PyTorch.

Softmax turns a row of scores, the logits, into probabilities. Cross-entropy is minus the logarithm of the probability
given to the true class: near 0 when the model is sure and right, and large when it is sure and wrong. PyTorch's
CrossEntropyLoss is log-softmax followed by NLLLoss.

The classic mistake is to exponentiate the logits as they are. exp(1000) overflows, and the loss becomes NaN. Taking
each row's largest logit away first changes nothing in the answer, and keeps every power at or below 1.
"""

import numpy as np
import torch
from torch import nn

from netlet.lessons.lesson import Lesson, teach
from netlet.report import charts
from netlet.report.page import Table

CASES = {
    "one_row": ([[0.2, 0.1, -0.1]], [0]),
    "good_guesses": ([[0.1, 0.2, 0.9], [1.1, 0.1, 0.2], [0.2, 2.1, 0.1]], [2, 0, 1]),
    "bad_guesses": ([[0.8, 0.2, 0.3], [0.2, 0.3, 0.5], [0.2, 0.2, 0.5]], [2, 0, 1]),
    "large_logits": ([[1000.2, 1000.1, 999.9]], [0]),
}


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> float:
    return -log_softmax(logits)[np.arange(len(labels)), labels].mean()


def run(lesson: Lesson) -> None:
    rows, differences = [], []
    for name, case in CASES.items():
        logits, labels = map(np.array, case)
        ours = cross_entropy(logits, labels)
        in_one = nn.CrossEntropyLoss()(torch.tensor(logits), torch.tensor(labels)).item()
        in_two = nn.NLLLoss()(torch.tensor(logits).log_softmax(dim=1), torch.tensor(labels)).item()
        rows.append([name.replace("_", " "), *(f"{loss:.6f}" for loss in (ours, in_one, in_two))])
        differences += [abs(ours - in_one), abs(ours - in_two)]
        lesson.record(**{name: ours})
    lesson.record(largest_difference=max(differences))

    softmax = np.exp(log_softmax(np.array(CASES["one_row"][0])))[0]
    probability = np.linspace(0.01, 1, 100)
    lesson.show(
        Table("Three ways, one loss", ["Logits", "NumPy", "CrossEntropyLoss", "Log-softmax, NLL"], rows, wide=True),
        charts.bars("The softmax of 0.2, 0.1, −0.1", ["class 0", "class 1", "class 2"], softmax, x="probability"),
        charts.plot(
            "What an answer costs",
            charts.line(probability, -np.log(probability)),
            x="probability given to the true class",
            y="loss",
        ),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
