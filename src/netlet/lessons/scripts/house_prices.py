"""Forecast house prices with a line, and score the forecast.

The price is the time plus noise with a spread of 10. We learn from the first 90 months and forecast the last 10. No
model can foresee the noise, so an error near 10 is as good as it gets.

The classic mistake is to draw the forecast and never score it. Almost any line looks fine on a chart; only its error
on months that it never saw, beside a naive forecast's, says whether it is any use.
"""

import torch
from torch import nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.report import charts

STEPS = 1000


def run(lesson: Lesson) -> None:
    torch.manual_seed(0)
    month = torch.linspace(0, 100, 100)[:, None]
    price = month + 10 * torch.randn(100, 1)
    past, future = slice(0, 90), slice(90, 100)

    net = nn.Linear(1, 1)
    history = netlet.fit(
        net,
        month[past],
        price[past],
        loss=nn.MSELoss(),
        optimizer=torch.optim.SGD(net.parameters(), lr=1e-4),
        epochs=STEPS,
        batch_size=90,
        engine=lesson.engine,
    )

    forecast = netlet.predict(net, month)
    slope, intercept = net.weight.item(), net.bias.item()
    lesson.record(
        history,
        rmse=(forecast[future] - price[future]).square().mean().sqrt(),
        last_price_rmse=(price[past][-1] - price[future]).square().mean().sqrt(),
        slope=slope,
        intercept=intercept,
    )
    lesson.show(
        charts.plot(
            f"price = {slope:.3f} × month {intercept:+.3f}",
            charts.dots(month[past], price[past], "past", colour=charts.GREY),
            charts.dots(month[future], price[future], "held out", colour=charts.ORANGE),
            charts.line(month[past], forecast[past], "fit", colour=charts.BLUE),
            charts.line(month[future], forecast[future], "forecast", colour=charts.BLUE, dashed=True),
            x="month",
            y="price",
        ),
        charts.plot("The first 50 steps", charts.curve(history.losses[:50]), x="step", y="mean squares", log_y=True),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
