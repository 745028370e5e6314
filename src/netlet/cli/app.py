"""The list of commands, and how their failures reach the user."""

import typer

from netlet.cli import STOPPED
from netlet.cli.console import complain, messages_as_notes
from netlet.cli.demo import demo
from netlet.cli.evaluate import evaluate
from netlet.cli.export import export
from netlet.cli.forecast import forecast
from netlet.cli.lesson import lesson
from netlet.cli.predict import predict
from netlet.cli.train import train
from netlet.cli.tune import tune
from netlet.errors import NetletError
from netlet.terms import command_line_terms

MISTAKE, INTERRUPTED = 2, 130

app = typer.Typer(
    help="Train a small neural network on a table, texts or pictures, and learn how good it is.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (demo, train, predict, evaluate, forecast, tune, export, lesson):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"netlet {version('netlet')}")
        raise typer.Exit


@app.callback()
def _program(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Print the version."),
) -> None:
    pass


@command_line_terms()
def run(arguments: list[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        with messages_as_notes():
            app(arguments, prog_name="netlet", obj=arguments)
    except SystemExit as ending:
        if ending.code == INTERRUPTED:  # how Typer reports Ctrl-C
            complain(STOPPED)
        return int(ending.code or 0)
    except NetletError as error:
        complain(f"Error: {error}")
    except OSError as error:
        complain(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
    except MemoryError:
        complain("Error: there is not enough memory for this job. Try fewer rows or columns, or --effort quick.")
    return MISTAKE
