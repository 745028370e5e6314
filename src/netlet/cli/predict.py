"""`netlet predict`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netlet.cli.console import CONTROL_CHARACTERS, note, print_json, printable, writing
from netlet.cli.options import Cluster, Files, Force, Json, Machine, ModelPath, using, with_groups
from netlet.data.progress_bars import progress_bar
from netlet.errors import NetletError

if TYPE_CHECKING:
    import polars as pl

    from netlet.cli.sources import DataSource

DEFAULT_OUT = Path("predictions.csv")
EXPLAINED_ROWS = 1_024  # that are written at a time


@with_groups
def predict(
    model: ModelPath,
    files: Files,
    machine: Machine,
    data: Annotated[Path | None, typer.Argument(help="A table, texts or pictures.", readable=False)] = None,
    text: Annotated[
        str | None, typer.Option(help="Answer for this one text instead, and say which words led there.")
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="A .csv, .xlsx or .parquet file, or - to print CSV.", readable=False)
    ] = DEFAULT_OUT,
    explain: Annotated[bool, typer.Option("--explain", help="Add each row's main reasons, in words.")] = False,
    force: Force = False,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Write the data again with a model's predictions beside it."""
    from netlet.model.model import Model

    if text is not None and data is None:
        if out != DEFAULT_OUT:
            raise NetletError("--text prints its answer. For --out, put the text in a .txt file and give that as DATA.")
        from netlet.cli.one_text import answer

        return answer(Model.load(model), text, machine.run_options(), as_json)
    if data is None or text is not None:
        raise NetletError('Give either DATA, a file or folder to predict for, or --text "...".')
    from netlet.cli.sources import read_source
    from netlet.data.destinations import PREDICTIONS, check_output, companion
    from netlet.data.output import beside, check_table_format, write_table
    from netlet.data.stored import row_chunks
    from netlet.findings import as_dicts, counted

    printing = str(out) in ("-", "/dev/stdout")
    if printing and as_json:
        raise NetletError("--json and --out - both need standard output. Give --out a file.")
    # Only the model can tell how texts are meant. Other data is read first, so that a slip shows at once.
    loaded = Model.load(model) if data.is_dir() or data.suffix.lower() == ".txt" else None
    source = (loaded and _texts(data, files, loaded)) or read_source(data, files, "predict")
    if not printing:
        check_output(out, PREDICTIONS, [model, companion(model, ".html"), *source.files], force=force)
        check_table_format(out)

    loaded = loaded or Model.load(model)
    X, options = source.inputs_for(loaded.preprocessor), machine.run_options()
    reasons = _reasons(loaded, X, options) if explain else None
    with using(cluster):
        predicted, findings = loaded.predict(X, options)

    def columns(span: slice) -> "pl.DataFrame":
        frame = loaded.task.frame(predicted[span])
        return frame.with_columns(reasons(frame.height)) if reasons else frame

    added = columns(slice(0))
    names = beside(source.rows.head(0), added).columns[source.rows.width :]
    chunks = (
        beside(rows, columns(span)) for span, rows in row_chunks(source.rows, EXPLAINED_ROWS if explain else None)
    )
    for wanted, given in zip(added.columns, names, strict=True):
        if wanted != given:
            note(f"Note: the data already has a column {wanted!r}, so the new one is {given!r}.")
    for finding in findings:
        note(f"Note: {finding.message}")
    if printing:
        write_table(map(_without_escapes, chunks) if sys.stdout.isatty() else chunks, None)
        return
    with writing(out), progress_bar("Explaining") if explain else nullcontext() as progress:
        write_table(
            _watched(chunks, len(source.rows), progress), out, source.rows.columns if source.is_delimited else ()
        )
    note(f"Wrote {counted(len(predicted.values), 'prediction')} to {out}.")
    if as_json:
        print_json({"rows": len(predicted.values), "out": str(out), "added": names, "findings": as_dicts(findings)})


def _reasons(loaded: Any, X: Any, options: Any) -> "Callable[[int], pl.Series]":
    """A function that gives the reasons of the next so many rows."""
    import polars as pl

    from netlet.model.reasons import reasons

    texts = reasons(loaded, X, options)

    def following(count: int) -> pl.Series:
        return pl.Series("reasons", list(islice(texts, count)), pl.String)

    return following


def _watched(
    chunks: "Iterator[pl.DataFrame]", rows: int, progress: Callable[[float], None] | None
) -> "Iterator[pl.DataFrame]":
    done = 0
    for chunk in chunks:
        done += chunk.height
        if progress:
            progress(done / max(rows, 1))
        yield chunk


def _texts(data: Path, files: Files, loaded: Any) -> "DataSource | None":
    from netlet.cli.sources import text_source
    from netlet.data.texts import read_texts

    if (column := loaded.preprocessor.text_column) is None or files.no_header:
        return None
    corpus = read_texts(data, files.encoding, column, set(map(str, loaded.task.labels)))
    return text_source(data, corpus) if corpus else None


def _without_escapes(table: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    texts = pl.col(pl.String, pl.Categorical).cast(pl.String)
    return table.with_columns(texts.str.replace_all(CONTROL_CHARACTERS, "\ufffd")).rename(printable)
