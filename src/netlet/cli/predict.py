"""`netlet predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netlet.cli.console import CONTROL_CHARACTERS, note, print_json, printable, writing
from netlet.cli.options import Cluster, Files, Force, Json, Machine, Model, using, with_groups
from netlet.errors import NetletError

if TYPE_CHECKING:
    import polars as pl

    from netlet.cli.sources import Source

PREDICTIONS = Path("predictions.csv")


@with_groups
def predict(
    model: Model,
    files: Files,
    machine: Machine,
    data: Annotated[Path | None, typer.Argument(help="A table, texts or pictures.", readable=False)] = None,
    text: Annotated[
        str | None, typer.Option(help="Answer for this one text instead, and say which words led there.")
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .csv, .xlsx or .parquet file, or - to print CSV.", readable=False)
    ] = PREDICTIONS,
    force: Force = False,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Write the data again with a model's predictions beside it."""
    if text is not None and data is None:
        if out != PREDICTIONS:
            raise NetletError("--text prints its answer. For --out, put the text in a .txt file and give that as DATA.")
        from netlet.cli.one_text import answer

        return answer(machine.load(model), text, as_json)
    if data is None or text is not None:
        raise NetletError('Give either DATA, a file or folder to predict for, or --text "...".')
    from netlet.cli.sources import read_source
    from netlet.cli.training import report_path
    from netlet.data import destinations
    from netlet.data.output import beside, check_table_format, write_table
    from netlet.data.stored import row_chunks
    from netlet.evaluation.results import counted

    printing = str(out) in ("-", "/dev/stdout")
    if printing and as_json:
        raise NetletError("--json and --out - both need standard output. Give --out a file.")
    # Only the model can tell how texts are meant. Other data is read first, so that a slip shows at once.
    estimator = machine.load(model) if data.is_dir() or data.suffix.lower() == ".txt" else None
    source = (estimator and _texts(data, files, estimator)) or read_source(data, files, "predict")
    if not printing:
        destinations.check_output(
            out, destinations.PREDICTIONS, [model, report_path(model), *source.files], force=force
        )
        check_table_format(out)

    estimator = estimator or machine.load(model)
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
        write_table(chunks, out, source.rows.columns if source.is_delimited else ())
    note(f"Wrote {counted(len(predicted), 'prediction')} to {out}.")
    if as_json:
        print_json({"rows": len(predicted), "out": str(out), "added": names, "findings": findings})


def _texts(data: Path, files: Files, estimator: Any) -> "Source | None":
    from netlet.cli.sources import text_source
    from netlet.data.texts import read_texts

    if (column := estimator.text_column()) is None or files.no_header:
        return None
    corpus = read_texts(data, files.encoding, column, set(map(str, getattr(estimator, "classes_", []))))
    return text_source(data, corpus) if corpus else None


def _without_escapes(table: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    texts = pl.col(pl.String, pl.Categorical).cast(pl.String)
    return table.with_columns(texts.str.replace_all(CONTROL_CHARACTERS, "\ufffd")).rename(printable)
