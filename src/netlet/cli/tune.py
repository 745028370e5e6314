"""`netlet tune`."""

from pathlib import Path
from time import monotonic
from typing import Annotated, Literal

import typer

from netlet.cli.console import note
from netlet.cli.options import Cluster, Data, Files, Force, Json, Machine, ModelOut, Problem, using, with_groups
from netlet.errors import NetletError


@with_groups
def tune(
    context: typer.Context,
    data: Data,
    problem: Problem,
    files: Files,
    machine: Machine,
    time_limit: Annotated[float, typer.Option(metavar="SECONDS", help="For the search and the final training.")] = 60,
    trials: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop at this many trials in all.")] = None,
    effort: Annotated[Literal["quick", "normal", "best"], typer.Option(help="How long a trial trains.")] = "normal",
    out: ModelOut = Path("model.netlet"),
    force: Force = False,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Search for better settings, and train the best together. Run it again to go on with a search."""
    if not time_limit > 0:
        raise NetletError(f"--time-limit must be a positive number of seconds, not {time_limit:g}.")
    started = monotonic()
    from netlet.cli.training import Training
    from netlet.data.destinations import SEARCH, check_output, companion

    training = Training.prepare(data, problem, files, out, force)
    checkpoint = companion(out, ".search.json")
    check_output(checkpoint, SEARCH, training.source.files, force=force)
    if checkpoint.exists() and not SEARCH.includes(checkpoint):  # it would be read as a search to go on with
        checkpoint.unlink()
    from netlet.pipeline.search import Search

    with using(cluster):
        search = Search(max(time_limit - (monotonic() - started), 1e-3), trials, checkpoint)
        result = training.fit({"effort": effort, **machine.parameters()}, search)
    earlier = f", {search.resumed:,} of them from earlier runs" if search.resumed else ""
    note(f"Trials: {len(search.trials):,}{earlier}. The model joins {len(search.chosen)}. All are in {checkpoint}.")
    facts = {
        "trials": len(search.trials),
        "resumed_trials": search.resumed,
        "best_trials": [vars(trial) for trial in search.chosen],
        "search": str(checkpoint),
    }
    training.finish(result, context.obj, as_json, facts)
