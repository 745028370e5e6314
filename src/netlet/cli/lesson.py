"""`netlet lesson`: list the lessons, print one's script, or run it."""

import difflib
import sys
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.table import Table

from netlet import lessons
from netlet.cli.console import print_json
from netlet.cli.options import Engine, Force, Json
from netlet.errors import NetletError

if TYPE_CHECKING:
    from netlet.lessons.lesson import Lesson


def lesson(
    name: Annotated[str | None, typer.Argument(help="The lesson to run. Leave it out for the list.")] = None,
    data: Annotated[
        Path | None, typer.Option(help="A folder with the data, in place of a download.", exists=True)
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the lesson's page.", file_okay=False)] = Path(),
    engine: Engine = "native",
    source: Annotated[bool, typer.Option("--source", help="Print the script instead of running it.")] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Run a classic first experiment, and write a page with its pictures."""
    if name is None:
        _list(as_json)
        return
    name = name.lower().replace("_", "-")
    if name not in lessons.NAMES:
        nearest = "".join(f" Did you mean {match}?" for match in difflib.get_close_matches(name, lessons.NAMES, 1))
        raise NetletError(f"There is no lesson called {name!r}.{nearest} The lessons are {', '.join(lessons.NAMES)}.")
    if source:
        print(lessons.source(name), end="")
        return

    from netlet.lessons.lesson import teach

    script = import_module(f"netlet.lessons.scripts.{lessons.module_name(name)}")
    with redirect_stdout(sys.stderr):  # what a script prints is its progress
        done = teach(script.run, engine=engine, data=data, out=out, force=force)
    if as_json:
        result = {"lesson": name, "metrics": done.metrics, "engine": done.engine_used, "seconds": done.seconds}
        print_json(result | {"files": [str(path) for path in done.written]})
    else:
        _summarise(done)


def _list(as_json: bool) -> None:
    headlines = {name: lessons.headline(name) for name in lessons.NAMES}
    if as_json:
        print_json({"lessons": headlines})
        return
    table = Table("Lesson", "About", box=None, caption="Run one with: netlet lesson NAME", caption_justify="left")
    table.columns[0].no_wrap = True
    for row in headlines.items():
        table.add_row(*row)
    Console().print(table)


def _summarise(done: "Lesson") -> None:
    from netlet.report import page
    from netlet.wording import cell, metric_name, metric_value

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(lessons.headline(done.name), style="bold")
    for block in done.blocks:
        if isinstance(block, page.Table):
            table = Table(*block.header, title=block.title, title_justify="left", box=None)
            for row in block.rows:
                table.add_row(*map(cell, row))
            console.print("", table)
    figures = Table(box=None, show_header=False)
    for key, value in done.metrics.items():
        figures.add_row(metric_name(key), metric_value(key, value))
    console.print("", figures, "")
    engine = f" on the {done.engine_used} engine" if done.engine_used else ""
    written = " and ".join(map(str, done.written))
    console.print(*done.credits, f"Took {done.seconds:.1f} s{engine}. Wrote {written}.", sep="\n", soft_wrap=True)
