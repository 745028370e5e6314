"""`netlet export`."""

from pathlib import Path
from typing import Annotated

import typer

from netlet.cli.console import print_json, say, writing
from netlet.cli.options import Force, Json, ModelPath
from netlet.errors import NetletError

_MOST_LISTED = 40


def export(
    model: ModelPath,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: the model's name, with .onnx]", readable=False)
    ] = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a model as one ONNX file, which takes raw columns or pixels."""
    from netlet.data.destinations import ONNX_MODEL, check_output, companion

    out = out or companion(model, ".onnx")
    check_output(out, ONNX_MODEL, [model], force=force)
    if out.suffix.lower() in (".netlet", ".html", ".csv", ".xlsx", ".parquet"):
        raise NetletError(f"Cannot write {out}: an exported model is an ONNX file. End the name with .onnx.")
    from netlet.export import exporting
    from netlet.model.model import Model

    loaded = Model.load(model)
    with writing(out):
        signature = exporting.export(loaded, out)
    if as_json:
        print_json({"out": str(out), **signature})
        return
    say(f"Wrote {out}.")
    for side, values in signature.items():
        say(f"\n{side.capitalize()}", bold=True)
        for name, form in list(values.items())[:_MOST_LISTED]:
            is_date = side == "inputs" and loaded.preprocessor.columns.get(name) == "date"
            say(f"  {name}: {form}{', seconds since 1970' * is_date}")
        if len(values) > _MOST_LISTED:
            say(f"  and {len(values) - _MOST_LISTED:,} more")
