"""`netlet demo`."""

from pathlib import Path
from typing import Annotated

import typer

from netlet.cli.console import note, writing
from netlet.cli.options import Files, Force, Json, Machine, Problem, with_groups

_TARGET = "diagnosis"


@with_groups
def demo(
    machine: Machine,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.", file_okay=False)] = Path(
        "netlet-demo"
    ),
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Train on a real table that needs no download."""
    import polars as pl
    from sklearn.datasets import load_breast_cancer

    from netlet.cli.training import Training, report_path
    from netlet.data.destinations import MODEL, REPORT, check_output, table_with
    from netlet.data.output import write_table

    tumours = load_breast_cancer()
    table = pl.from_numpy(tumours.data, schema=tumours.feature_names.tolist())
    table = table.with_columns(pl.Series(_TARGET, tumours.target_names[tumours.target]))
    data, model = out / "tumours.csv", out / "tumours.netlet"
    with writing(data):
        out.mkdir(parents=True, exist_ok=True)
        for path, sort in ((data, table_with(table.columns)), (model, MODEL), (report_path(model), REPORT)):
            check_output(path, sort, force=force)
        write_table([table], data)

    arguments = ["train", str(data), "--target", _TARGET, "--out", str(model)]
    note(f"{data} holds the Wisconsin breast cancer data: is a tumour benign or malignant, by its cells' shapes?")
    note(f"Running: netlet {' '.join(arguments)}\n")
    training = Training.prepare(data, Problem([_TARGET], "classification"), Files(), model, force)
    training.finish(training.fit(machine.parameters()), arguments, as_json)
    note(f"\nOpen the report in a browser. Then try: netlet predict {model} {data}")
