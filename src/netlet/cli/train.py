"""`netlet train`."""

from pathlib import Path

import typer

from netlet.cli.options import (
    Cluster,
    Data,
    Files,
    Force,
    Json,
    Machine,
    ModelOut,
    Network,
    Problem,
    using,
    with_groups,
)


@with_groups
def train(
    context: typer.Context,
    data: Data,
    problem: Problem,
    network: Network,
    files: Files,
    machine: Machine,
    out: ModelOut = Path("model.netlet"),
    force: Force = False,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Train a model, score it on held-out rows, and write a report."""
    from netlet.cli.training import Training

    parameters = network.parameters() | machine.parameters()
    training = Training.prepare(data, problem, files, out, force)
    with using(cluster):
        result = training.fit(parameters)
    training.finish(result, context.obj, as_json)
