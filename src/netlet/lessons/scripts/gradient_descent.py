"""Fit a line by gradient descent, with the gradients worked out by hand.

The loss is the mean squared distance from the points to the line. Its gradient says which way the slope and the
intercept should move, and we take many small steps that way. With x near 50, the largest safe step suits the slope and
leaves the intercept crawling. Once x is scaled, both reach the exact least-squares answer.

The classic mistake is to compute the new slope and never store it. The intercept alone still lowers the loss, so the
run looks healthy while the line stays flat.
"""

import numpy as np

from netlet.lessons.lesson import Lesson, teach
from netlet.lessons.reading import read_points
from netlet.report import charts
from netlet.report.page import Table

STEPS = 10_000


def descend(x: np.ndarray, y: np.ndarray, rate: float) -> tuple[float, float, list[float]]:
    slope, intercept, losses = 0.0, 0.0, []
    with np.errstate(over="ignore", invalid="ignore"):  # too large a rate overflows, and the losses show it
        for _ in range(STEPS):
            error = slope * x + intercept - y
            losses.append(np.mean(error**2))
            slope -= rate * 2 * np.mean(error * x)
            intercept -= rate * 2 * np.mean(error)
    return slope, intercept, losses


def run(lesson: Lesson) -> None:
    random = np.random.default_rng(0)
    made_up = random.uniform(25, 70, 125)
    points = read_points(lesson.data) if lesson.data else np.c_[made_up, 1.5 * made_up + random.normal(2, 10, 125)]
    test, train = np.split(random.permutation(points), [len(points) // 5])
    x, y = train.T

    slope, intercept, losses = descend(x, y, rate=1e-4)
    if not losses[-1] <= losses[0]:
        print("On these x, a rate of 1e-4 overshoots and the descent diverges. Scaling x cures that too.")

    # Learn on x with mean 0 and spread 1, then say what that line is in the original units.
    scaled_slope, scaled_intercept, scaled_losses = descend((x - x.mean()) / x.std(), y, rate=0.1)
    scaled_slope /= x.std()
    scaled_intercept -= scaled_slope * x.mean()
    exact_slope, exact_intercept = np.polyfit(x, y, 1)

    rmse = np.sqrt(np.mean((scaled_slope * test[:, 0] + scaled_intercept - test[:, 1]) ** 2))
    lesson.record(rmse=rmse, loss_before=losses[0], loss_after=losses[-1], slope=slope, intercept=intercept)
    lesson.record(scaled_slope=scaled_slope, scaled_intercept=scaled_intercept)
    lesson.record(least_squares_slope=exact_slope, least_squares_intercept=exact_intercept)
    ends = np.array([x.min(), x.max()])
    steps = np.arange(1, 61)
    lesson.show(
        charts.plot(
            "The line",
            charts.line(ends, slope * ends + intercept, "raw x"),
            charts.line(ends, scaled_slope * ends + scaled_intercept, "scaled x"),
            charts.dots(x, y, "training points", colour=charts.GREY),
            x="x",
            y="y",
        ),
        charts.plot(
            "The first 60 steps",
            charts.line(steps, losses[:60], "raw x"),
            charts.line(steps, scaled_losses[:60], "scaled x"),
            x="step",
            y="loss",
            log_y=True,
        ),
        Table(
            "Three answers",
            ["Method", "Slope", "Intercept"],
            [
                ["Raw x, rate 1e-4", slope, intercept],
                ["Scaled x, rate 0.1", scaled_slope, scaled_intercept],
                ["Least squares", exact_slope, exact_intercept],
            ],
        ),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
