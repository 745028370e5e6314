"""`netlet predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netlet.cli.console import CONTROL_CHARACTERS, note, print_json, printable, writing
from netlet.cli.options import Data, Files, Json, Machine, Model, with_groups
from netlet.errors import NetletError

if TYPE_CHECKING:
    import polars as pl


@with_groups
def predict(
    model: Model,
    data: Data,
    files: Files,
    machine: Machine,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .csv, .xlsx or .parquet file, or - to print CSV.", readable=False)
    ] = Path("predictions.csv"),
    as_json: Json = False,
) -> None:
    """Write the data again with a model's predictions beside it."""
    from netlet.cli.sources import read_source
    from netlet.cli.training import report_path
    from netlet.data.output import beside, check_output, check_table_format, write_table

    printing = str(out) in ("-", "/dev/stdout")
    if printing and as_json:
        raise NetletError("--json and --out - both need standard output. Give --out a file.")
    source = read_source(data, files, "predict")
    if not printing:
        check_output(out, [model, report_path(model), *source.files])
        check_table_format(out)

    estimator = machine.load(model)
    added, findings = estimator.predict_frame(source.inputs_for(estimator))
    table = beside(source.rows, added)
    names = table.columns[source.rows.width :]
    for wanted, given in zip(added.columns, names, strict=True):
        if wanted != given:
            note(f"Note: the data already has a column {wanted!r}, so the new one is {given!r}.")
    for finding in findings:
        note(f"Note: {finding['message']}")
    if printing:
        write_table([_without_escapes(table) if sys.stdout.isatty() else table], None)
        return
    with writing(out):
        write_table([table], out)
    note(f"Wrote {table.height:,} prediction{'s' * (table.height != 1)} to {out}.")
    if as_json:
        print_json({"rows": table.height, "out": str(out), "added": names, "findings": findings})


def _without_escapes(table: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    texts = pl.col(pl.String, pl.Categorical).cast(pl.String)
    return table.with_columns(texts.str.replace_all(CONTROL_CHARACTERS, "\ufffd")).rename(printable)
