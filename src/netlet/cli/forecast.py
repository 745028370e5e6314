"""`netlet forecast`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from netlet.cli.options import Files, Force, Json, Machine, pairs, with_groups
from netlet.errors import NetletError


@with_groups
def forecast(
    context: typer.Context,
    data: Annotated[Path, typer.Argument(help="A table with a row for each series and time.", readable=False)],
    files: Files,
    machine: Machine,
    target: Annotated[str | None, Option(metavar="COL", help="The column of numbers to forecast.")] = None,
    time: Annotated[str | None, Option(metavar="COL", help="The column of dates, years or step numbers.")] = None,
    series: Annotated[
        list[str] | None, Option(metavar="COL", help="A column that tells the series apart. May be repeated.")
    ] = None,
    horizon: Annotated[int | None, Option(min=1, metavar="N", help="How many steps to forecast.")] = None,
    future: Annotated[
        Path | None, Option(metavar="FILE", help="Other columns' values for those steps.", readable=False)
    ] = None,
    using: Annotated[
        Path | None, Option(metavar="MODEL", help="Forecast with this saved model, without training.", readable=False)
    ] = None,
    drop: Annotated[list[str] | None, Option(metavar="COL", help="A column to leave out. May be repeated.")] = None,
    types: Annotated[
        list[str] | None,
        Option("--type", metavar="COL=KIND", help="Read a column as number, category or date. May be repeated."),
    ] = None,
    effort: Annotated[Literal["quick", "normal", "best"], Option(help="How much to train.")] = "normal",
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same model.")] = 0,
    out: Annotated[
        Path,
        Option(
            metavar="FILE", help="A .csv, .xlsx or .parquet file. The model and report go beside it.", readable=False
        ),
    ] = Path("forecast.csv"),
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Forecast the next steps of one series or many, with intervals, a backtest and a report."""
    if using and (drop or types):
        raise NetletError(
            "--drop and --type are for training. With --using, columns are read as the model learned them."
        )
    from netlet.cli.forecasting import Forecasting
    from netlet.settings import Settings

    job = Forecasting.prepare(data, future, files, out, using, force)
    if using:
        return job.forecast_again(using, target, time, series, horizon, machine.run_options(), as_json)
    if not (target and time and horizon):
        missing = [
            name
            for name, value in (("--target COL", target), ("--time COL", time), ("--horizon N", horizon))
            if not value
        ]
        raise NetletError(f"Add {' and '.join(missing)}. {job.about_columns}")
    source = job.source
    kinds = {source.column(name, "--type"): kind for name, kind in pairs(types, "--type").items()}
    settings = Settings(
        effort, drop=source.columns(drop, "--drop"), types=kinds, random_state=seed, **machine.parameters()
    )
    roles = source.column(target, "--target"), source.column(time, "--time"), source.columns(series, "--series")
    job.finish(job.fit(*roles, horizon, settings), context.obj, as_json)
