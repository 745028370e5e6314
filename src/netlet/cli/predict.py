"""`netlet predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netlet.cli.console import CONTROL_CHARACTERS, note, print_json, printable, writing
from netlet.cli.options import Cluster, Data, Files, Json, Machine, Model, using, with_groups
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
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Write the data again with a model's predictions beside it."""
    from netlet.cli.sources import read_source
    from netlet.cli.training import report_path
    from netlet.data.output import beside, check_output, check_table_format, write_table
    from netlet.data.stored import row_chunks

    printing = str(out) in ("-", "/dev/stdout")
    if printing and as_json:
        raise NetletError("--json and --out - both need standard output. Give --out a file.")
    source = read_source(data, files, "predict")
    if not printing:
        check_output(out, [model, report_path(model), *source.files])
        check_table_format(out)

    estimator = machine.load(model)
    with using(cluster):
        predicted, findings = estimator.predict_values(source.inputs_for(estimator))
    added = estimator.fitted_.frame(predicted[:0])
    names = beside(source.rows.head(0), added).columns[source.rows.width :]
    chunks = (beside(rows, estimator.fitted_.frame(predicted[span])) for span, rows in row_chunks(source.rows))
    for wanted, given in zip(added.columns, names, strict=True):
        if wanted != given:
            note(f"Note: the data already has a column {wanted!r}, so the new one is {given!r}.")
    for finding in findings:
        note(f"Note: {finding['message']}")
    if printing:
        write_table(map(_without_escapes, chunks) if sys.stdout.isatty() else chunks, None)
        return
    with writing(out):
        write_table(chunks, out)
    note(f"Wrote {len(predicted):,} prediction{'s' * (len(predicted) != 1)} to {out}.")
    if as_json:
        print_json({"rows": len(predicted), "out": str(out), "added": names, "findings": findings})


def _without_escapes(table: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    texts = pl.col(pl.String, pl.Categorical).cast(pl.String)
    return table.with_columns(texts.str.replace_all(CONTROL_CHARACTERS, "\ufffd")).rename(printable)
