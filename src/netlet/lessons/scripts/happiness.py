"""Does money buy happiness? One feature, then two, compared fairly.

We predict each country's 2017 happiness score from its GDP, then from its GDP and freedom, then with polynomial and
sinusoid features of both. Cross-validation compares them: every training row takes a turn at being held out.

There are two classic mistakes. Scaling new rows by their own mean moves them to where the model has never been; they
must use the training rows' mean. And comparing models by training loss favours the one with the most features, whether
or not they help.
"""

import numpy as np
import torch
from torch import Tensor, nn

import netlet
from netlet.lessons.lesson import Lesson, teach
from netlet.lessons.reading import read_csv
from netlet.report import charts
from netlet.report.page import Table

STEPS = 500
POLYNOMIAL_DEGREE = 3
SINUSOIDS = 2


class Regression(nn.Module):
    """A linear model that remembers its training rows' scale."""

    def __init__(self, x: Tensor) -> None:
        super().__init__()
        self.mean, self.spread = nn.Buffer(x.mean(0)), nn.Buffer(x.std(0))
        self.layer = nn.Linear(x.shape[1], 1)
        nn.init.zeros_(self.layer.weight)
        nn.init.zeros_(self.layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer((x - self.mean) / self.spread)


def with_curves(x: Tensor) -> Tensor:
    powers = [x**power for power in range(1, POLYNOMIAL_DEGREE + 1)]
    waves = [torch.sin(frequency * x) for frequency in range(1, SINUSOIDS + 1)]
    return torch.cat(powers + waves, dim=1)


def run(lesson: Lesson) -> None:
    torch.manual_seed(0)
    table = read_csv(lesson.files("happiness")[0], ["Happiness.Score", "Economy..GDP.per.Capita.", "Freedom"])
    y = table.select("Happiness.Score").to_torch().float()
    both = table.select("Economy..GDP.per.Capita.", "Freedom").to_torch().float()
    features = {"GDP": both[:, :1], "GDP and freedom": both, "Both, with curves": with_curves(both)}
    test, train = torch.randperm(len(y)).tensor_split([len(y) // 5])

    def fit(x: Tensor, rows: Tensor) -> tuple[Regression, "netlet.History"]:
        net = Regression(x[rows])
        optimizer = torch.optim.SGD(net.parameters(), lr=0.01)
        options = {"epochs": STEPS, "batch_size": len(rows), "engine": lesson.engine}
        return net, netlet.fit(net, x[rows], y[rows], loss=nn.MSELoss(), optimizer=optimizer, **options)

    def rmse(net: Regression, x: Tensor, rows: Tensor) -> float:
        return float(nn.MSELoss()(netlet.predict(net, x[rows]), y[rows]).sqrt())

    nets, costs, scores = [], [], {}
    for name, x in features.items():
        folds = [rmse(fit(x, train[~torch.isin(train, held)])[0], x, held) for held in train.tensor_split(4)]
        net, history = fit(x, train)
        nets.append(net)
        costs.append(charts.curve(history.losses, name))
        scores[name] = rmse(net, x, train), float(np.mean(folds)), rmse(net, x, test)

    one, two, _ = scores.values()
    lesson.record(history, rmse=two[2], cross_validated_rmse_gdp=one[1], cross_validated_rmse_both=two[1])
    gdp = features["GDP"]
    lesson.show(
        Table("RMSE", ["Features", "Training", "Cross-validated", "Test"], [[name, *scores[name]] for name in scores]),
        charts.plot("Cost", *costs, x="step", y="mean squares", log_y=True),
        charts.plot(
            "Happiness from GDP",
            charts.dots(gdp[train], y[train], "training", colour=charts.GREY),
            charts.dots(gdp[test], y[test], "held out", colour=charts.ORANGE),
            charts.line(gdp.sort(0).values, netlet.predict(nets[0], gdp.sort(0).values), "fit", colour=charts.BLUE),
            x="GDP",
            y="happiness",
        ),
        charts.surface(
            lambda grid: netlet.predict(nets[1], torch.tensor(grid).float()),
            both,
            y[:, 0],
            x="GDP",
            y="freedom",
            z="happiness",
        ),
    )


if __name__ == "__main__":
    print(teach(run).metrics)
