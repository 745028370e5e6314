"""Forecast bike rentals: the right inputs matter more than the network.

From the row number alone, a network fits the first 50 hours and fails on the next 50, because a row number says
nothing about demand. Given the hour, the day and the weather, the same small network forecasts the last three weeks,
and we compare it with what a manager would guess: the same hour last week.

There are three classic mistakes. Scaling before the split lets the test rows into training. Un-scaling the forecast
by another column's spread gives errors in the wrong units. And casual and registered add up to the answer.
"""

from datetime import timedelta

import polars as pl
import torch
from torch import nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.lessons.reading import read_csv
from netlet.report import charts

STEPS = 100_000
EPOCHS = 1000
CATEGORIES = ["season", "weathersit", "mnth", "hr", "weekday"]
NUMBERS = ["temp", "hum", "windspeed"]
FLAGS = ["yr", "holiday"]


def network(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 10), nn.Sigmoid(), nn.Linear(10, 1))


def from_row_number(lesson: Lesson, table: pl.DataFrame) -> None:
    hour = torch.arange(100.0)[:, None]
    x, y = hour / 50, table.head(100).select("cnt").to_torch(dtype=pl.Float32)
    net = network(1)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.001)
    history = netlet.fit(
        net, x[:50], y[:50], loss=nn.MSELoss(), optimizer=optimizer, epochs=STEPS, batch_size=50, engine=lesson.engine
    )

    guess = netlet.predict(net, x)
    fitted, next_hours = (guess - y).square().view(2, 50).mean(1).sqrt()
    lesson.record(history, first_50_hours_rmse=fitted, next_50_hours_rmse=next_hours)
    lesson.show(
        charts.plot("From the row number: loss", charts.curve(history.losses), x="step", y="mean squares"),
        charts.plot(
            "It fits, then it fails",
            charts.dots(hour[:50], y[:50], "training", colour=charts.GREY),
            charts.dots(hour[50:], y[50:], "held out", colour=charts.ORANGE),
            charts.line(hour, guess, "network", colour=charts.BLUE),
            x="row",
            y="rentals",
        ),
    )


def from_features(lesson: Lesson, table: pl.DataFrame) -> None:
    # Some hours have no row, so last week's count is found by its time, not 168 rows back.
    table = table.with_columns(time=pl.col("dteday").str.to_datetime() + pl.duration(hours=pl.col("hr").cast(int)))
    week_later = table.select(pl.col("time") + timedelta(weeks=1), last_week="cnt")
    table = table.join_asof(week_later, on="time")
    held_out = pl.col("time") > pl.col("time").max() - timedelta(days=21)
    train, test = table.filter(~held_out), table.filter(held_out)

    scaled = {name: (pl.col(name) - train[name].mean()) / train[name].std() for name in [*NUMBERS, "cnt"]}
    inputs = [
        (pl.col(name) == value).alias(f"{name} {value}") for name in CATEGORIES for value in sorted(set(train[name]))
    ]
    inputs += [scaled[name] for name in NUMBERS] + [pl.col(name) for name in FLAGS]
    net = network(len(inputs))
    history = netlet.fit(
        net,
        train.select(inputs).to_torch(dtype=pl.Float32),
        train.select(scaled["cnt"]).to_torch(dtype=pl.Float32),
        loss=nn.MSELoss(),
        optimizer=torch.optim.SGD(net.parameters(), lr=0.01),
        epochs=EPOCHS,
        batch_size=128,
        engine=lesson.engine,
    )

    outputs = netlet.predict(net, test.select(inputs).to_torch(dtype=pl.Float32))[:, 0].numpy()
    forecast = (outputs * train["cnt"].std() + train["cnt"].mean()).clip(min=0)
    truth, last_week = test["cnt"].to_numpy(), test["last_week"].to_numpy()
    lesson.record(
        history,
        rmse=((forecast - truth) ** 2).mean() ** 0.5,
        last_week_rmse=((last_week - truth) ** 2).mean() ** 0.5,
        mae=abs(forecast - truth).mean(),
    )
    lesson.show(
        charts.plot("From the features: loss", charts.curve(history.losses), x="step", y="mean squares", log_y=True),
        charts.plot("Forecast against truth", charts.dots(truth, forecast), x="true rentals", y="forecast"),
        charts.plot(
            "The last 21 days",
            charts.line(test["time"].to_numpy(), truth, "truth", colour=charts.GREY),
            charts.line(test["time"].to_numpy(), forecast, "forecast", colour=charts.BLUE),
            y="rentals an hour",
            caption="No input says that the days around Christmas are special, and it shows.",
            wide=True,
        ),
    )


def run(lesson: Lesson) -> None:
    torch.manual_seed(0)
    table = read_csv(lesson.files("bikes")[0], ["cnt", *CATEGORIES, *NUMBERS, *FLAGS], ["dteday"], member="hour.csv")
    from_row_number(lesson, table)
    from_features(lesson, table)


if __name__ == "__main__":
    print(teach(run).metrics)
