"""`netlet train`."""

from pathlib import Path
from typing import Annotated

import typer

from netlet.cli.options import Data, Files, Json, Machine, Network, Problem, with_groups


@with_groups
def train(
    context: typer.Context,
    data: Data,
    problem: Problem,
    network: Network,
    files: Files,
    machine: Machine,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The model. Its report goes beside it, as .html.", readable=False)
    ] = Path("model.netlet"),
    as_json: Json = False,
) -> None:
    """Train a model, score it on held-out rows, and write a report."""
    from netlet.cli.training import Training

    parameters = network.parameters() | machine.parameters()
    training = Training.prepare(data, problem, files, out)
    training.finish(training.fit(training.estimator(**parameters)), context.obj, as_json)
