"""Options that several commands share, as dataclasses that `with_groups` spreads over a command's signature."""

import functools
import inspect
import math
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from netlet.cli.console import note
from netlet.errors import NetletError

Data = Annotated[Path, Argument(help="A CSV, Excel, Parquet or JSON file, or a folder.", readable=False)]
ModelPath = Annotated[Path, Argument(help="A model that netlet train wrote.", readable=False)]
ModelOut = Annotated[
    Path, Option("--out", metavar="FILE", help="The model. Its report goes beside it, as .html.", readable=False)
]
Engine = Annotated[Literal["auto", "native", "torch"], Option(help="What runs the network.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Force = Annotated[bool, Option("--force", help="Replace a file even if it is not an earlier output of this sort.")]
Targets = Annotated[
    list[str] | None, Option("--target", metavar="COL", help="The column to predict. Repeat it for several.")
]
Weight = Annotated[str | None, Option(metavar="COL", help="A column with each row's weight.")]
Group = Annotated[str | None, Option(metavar="COL", help="A column whose equal cells mark rows that belong together.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler, whose workers will do the work.")]


@dataclass
class Files:
    sheet: Annotated[str | None, Option(metavar="NAME", help="The workbook's sheet, by name or number.")] = None
    no_header: Annotated[bool, Option("--no-header", help="The first row is data; columns are column_1...")] = False
    encoding: Annotated[str | None, Option(metavar="NAME", help="The text encoding, if it is not detected.")] = None


@dataclass
class Machine:
    threads: Annotated[int | None, Option(min=1, metavar="N", help="How many CPUs to use. [default: all]")] = None
    engine: Engine = "auto"
    device: Annotated[str | None, Option(metavar="NAME", help="cpu, cuda or mps.")] = None

    def __post_init__(self) -> None:
        if self.threads and "polars" not in sys.modules:  # it sizes its pool when it is imported
            os.environ["POLARS_MAX_THREADS"] = str(self.threads)

    def parameters(self) -> dict[str, Any]:
        return {"n_jobs": self.threads, "engine": self.engine, "device": self.device}

    def run_options(self) -> Any:
        from netlet.model.member import RunOptions
        from netlet.settings import thread_count

        if self.device not in (None, "cpu"):
            note("Note: --device is for training. Predictions are made on the CPU.")
        return RunOptions(thread_count(self.threads), self.engine)


@dataclass
class Problem:
    """What to learn, from which columns, and how to hold rows out."""

    target: Targets = None
    task: Annotated[
        Literal["classification", "regression", "multilabel"] | None, Option(help="[default: chosen from the target]")
    ] = None
    drop: Annotated[list[str] | None, Option(metavar="COL", help="A column to leave out. May be repeated.")] = None
    types: Annotated[
        list[str] | None,
        Option(
            "--type",
            metavar="COL=KIND",
            help="Read a column as number, category, date, text, vector or picture. May be repeated.",
        ),
    ] = None
    time: Annotated[str | None, Option(metavar="COL", help="Score on the latest rows by this column.")] = None
    group: Group = None
    weight: Weight = None
    class_weight: Annotated[
        list[str] | None, Option(metavar="LABEL=W", help="A class's weight in training, or 'balanced'.")
    ] = None
    cost: Annotated[
        list[str] | None,
        Option(metavar="LABEL=N", help="What missing this class costs, where others cost 1. May be repeated."),
    ] = None
    test: Annotated[Path | None, Option(metavar="FILE", help="More data to score on.", readable=False)] = None
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same model.")] = 0

    def class_weights(self) -> str | dict[str, float] | None:
        if not self.class_weight or self.class_weight == ["balanced"]:
            return "balanced" if self.class_weight else None
        try:
            return {label: float(weight) for label, weight in pairs(self.class_weight, "--class-weight").items()}
        except ValueError:
            raise NetletError("--class-weight takes 'balanced', or a label and a number, such as yes=3.") from None

    def costs(self) -> dict[str, float] | None:
        """The number follows the last equals sign, so a label such as <=50K may hold one."""
        costs: dict[str, float] = {}
        for argument in self.cost or []:
            label, _, written = argument.rpartition("=")
            try:
                cost = float(written)
            except ValueError:
                cost = math.nan
            if not label or not 0 < cost < math.inf:
                raise NetletError(
                    f"--cost takes a label, an equals sign and a positive number, such as fraud=20, not {argument!r}."
                )
            if label in costs:
                raise NetletError(f"--cost names {label!r} twice.")
            costs[label] = cost
        return costs or None


@dataclass
class Network:
    """The estimator's options of the same names."""

    effort: Annotated[Literal["quick", "normal", "best"], Option(help="Each is about 10 times the work.")] = "normal"
    model: Annotated[Literal["auto", "mlp", "linear"], Option(help="The kind of model.")] = "auto"
    encoder: Annotated[
        str, Option(metavar="NAME", help="A pretrained encoder of texts or photos: auto, none, a name or a folder.")
    ] = "auto"
    hidden: Annotated[str | None, Option(metavar="WIDTHS", help="The hidden layers, such as 128,64.")] = None
    activation: Annotated[str | None, Option(metavar="NAME", help="relu, gelu, silu, mish, tanh...")] = None
    optimizer: Annotated[str | None, Option(metavar="NAME", help="sgd, adam, adamw, adagrad or rmsprop.")] = None
    lr: Annotated[float | None, Option(metavar="RATE", help="The learning rate.")] = None
    epochs: Annotated[int | None, Option(min=1, metavar="N", help="Passes over the data, at most.")] = None
    batch_size: Annotated[int | None, Option(min=1, metavar="N", help="Rows in each step.")] = None
    polynomial: Annotated[int, Option(min=1, metavar="DEGREE", help="Powers of the numbers, for --model linear.")] = 1
    sinusoids: Annotated[int, Option(min=0, metavar="N", help="Sine waves of each number, for --model linear.")] = 0

    def parameters(self) -> dict[str, Any]:
        widths = (self.hidden or "").replace(",", " ").replace("x", " ").replace("-", " -").split()
        if not all(width.isdecimal() for width in widths):
            raise NetletError(f"--hidden takes the layers' widths, such as 128,64, not {self.hidden!r}.")
        names = {key: value.lower() for key in ("activation", "optimizer") if (value := getattr(self, key))}
        return vars(self) | names | {"hidden": [int(width) for width in widths] or None}


def using(cluster: str | None) -> AbstractContextManager[None]:
    from netlet.parallel.cluster import on_cluster

    return nullcontext() if cluster is None else on_cluster(cluster)


def pairs(given: list[str] | None, option: str) -> dict[str, str]:
    """NAME=VALUE arguments, in which the name may hold an equals sign too."""
    for argument in given or []:
        if "=" not in argument:
            raise NetletError(f"{option} takes a name, an equals sign and a value, not {argument!r}.")
    return {name: value.strip().lower() for name, _, value in (argument.rpartition("=") for argument in given or [])}


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass parameter's fields as options, and hand them to the command gathered again."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if is_dataclass(each.annotation)
    }

    @functools.wraps(command, assigned=("__name__", "__doc__"))
    def flat(**given: Any) -> None:
        gathered = {
            name: group(**{field.name: given.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        command(**gathered, **given)

    shown = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, each in parameters.items()
        for parameter in (inspect.signature(groups[name]).parameters.values() if name in groups else [each])
    ]
    flat.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return flat
