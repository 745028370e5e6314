"""The steps around a forecast: its files, and what is printed."""

import shlex
import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from netlet.cli.console import note, print_json, say, writing
from netlet.cli.options import Files
from netlet.cli.sources import DataSource, read_source
from netlet.cli.summary import paragraph, show_findings, show_table
from netlet.columns.specs import match_column
from netlet.data.destinations import FORECAST_MODEL, PREDICTIONS, REPORT, check_output, companion
from netlet.data.output import check_table_format, write_table
from netlet.data.progress_bars import progress_bar
from netlet.data.stored import Table
from netlet.errors import NetletError
from netlet.findings import as_dicts, counted, quoted
from netlet.model.member import RunOptions
from netlet.pipeline.forecast.result import ForecastResult
from netlet.series.frames import as_table
from netlet.series.layout import Layout
from netlet.settings import Settings
from netlet.system import replacing

_LONGEST_FACT = 190


@dataclass(frozen=True)
class Forecasting:
    """A command's data and outputs, checked before PyTorch is loaded, so that a slip is reported at once."""

    source: DataSource
    history: pl.DataFrame
    future: pl.DataFrame | None
    out: Path

    @classmethod
    def prepare(cls, data: Path, future: Path | None, files: Files, out: Path, using: Path | None, force: bool) -> Self:
        if str(out) == "-":
            raise NetletError("A forecast is written to a file, since its model and report go beside it. Name one.")
        check_table_format(out)
        sources = [read_source(path, files, "evaluate") for path in (data, future) if path]
        for source in sources:
            if not isinstance(source.X, Table) or source.labels is not None:
                raise NetletError(f"{source.path} is not a table, and a forecast needs a row for each time.")
        inputs = [path for source in sources for path in source.files]
        check_output(out, PREDICTIONS, [*inputs, *([using] if using else [])], force=force)
        if not using:
            check_output(_model_path(out), FORECAST_MODEL, inputs, force=force)
            check_output(_report_path(out), REPORT, inputs, force=force)
        history, *later = (as_table(source.rows, "") for source in sources)
        return cls(sources[0], history, later[0] if later else None, out)

    @property
    def about_columns(self) -> str:
        return f"{self.source.path} has the columns {quoted(self.history.columns)}."

    def fit(self, target: str, time: str, keys: list[str], horizon: int, settings: Settings) -> ForecastResult:
        layout, reading = Layout.fit(self.history, self.future, target, time, keys, horizon, settings)
        from netlet.pipeline.forecast.fitting import fit_forecast

        with progress_bar("Training") as progress:
            return fit_forecast(layout, reading, settings, progress)

    def finish(self, result: ForecastResult, arguments: list[str], as_json: bool) -> None:
        """Write the forecast, the model and the report, and print the result. `arguments` would repeat the run."""
        from netlet.report.forecast import render

        assert result.shown
        model, report = _model_path(self.out), _report_path(self.out)
        with writing(model):
            result.save(model)
        self._write(result.shown.forecast, result.model.layout)
        page = render(result, self.source.path.name, shlex.join(["netlet", *arguments]))
        with writing(report), replacing(report) as scratch:
            scratch.write_text(page, encoding="utf-8", errors="replace")
        if as_json:
            print_json(_facts(result) | {"out": str(self.out), "model": str(model), "report": str(report)})
        else:
            _show(result)
            count = counted(len(result.shown.forecast), "forecast")
            say(f"\nWrote {count} to {self.out}, the model {model} and its report {report}.")

    def forecast_again(
        self,
        path: Path,
        target: str | None,
        time: str | None,
        keys: list[str] | None,
        horizon: int | None,
        options: RunOptions,
        as_json: bool,
    ) -> None:
        """The columns need not be named. If they are, as when a command is repeated, they must be the model's."""
        model = ForecastResult.load(path).model
        layout = model.layout
        for flag, given, own in (
            ("--target", [target] if target else [], [layout.target.name]),
            ("--time", [time] if time else [], [layout.time.name]),
            ("--series", keys, layout.keys),
        ):
            if given and {match_column(name, own) for name in self.source.columns(given, flag)} != set(own):
                raise NetletError(f"{path} was trained with {flag} {quoted(own) or 'left out'}. Leave {flag} out.")
        reading = model.read(self.history, self.future, horizon or model.horizon)
        forecast = model.forecast(reading, options)
        for finding in reading.findings:
            note(f"Note: {finding.message}")
        self._write(forecast, layout)
        note(f"Wrote {counted(len(forecast), 'forecast')} to {self.out}.")
        if as_json:
            print_json({"rows": len(forecast), "out": str(self.out), "findings": as_dicts(reading.findings)})

    def _write(self, forecast: pl.DataFrame, layout: Layout) -> None:
        with writing(self.out):
            write_table([forecast], self.out, layout.keys if self.source.is_delimited else ())


def _model_path(out: Path) -> Path:
    return out.parent / f"{Path(out.name.removesuffix('.gz')).stem}.netlet"


def _report_path(out: Path) -> Path:
    return companion(_model_path(out), ".html")


def _facts(result: ForecastResult) -> dict[str, Any]:
    model, scores = result.model, asdict(result.scores)
    return {
        **{name: scores[name] for name in ("metrics", "baselines", "method")},
        **{name: getattr(result, name) for name in ("by_step", "rows", "series", "engine", "engine_reason", "seconds")},
        "scored_rows": result.scores.rows,
        "horizon": model.horizon,
        "step": model.layout.clock.name,
        "seasons": [season.period for season in model.seasons],
        "holidays": model.holidays,
        "columns": model.layout.uses,
        "findings": as_dicts(result.findings),
    }


def _show(result: ForecastResult) -> None:
    model, scores = result.model, result.scores
    paragraph(
        f"Learned {model.layout.target.name!r} from {counted(result.rows, 'value')} of {result.series:,} series in "
        f"{result.seconds:.1f} s, on the {result.engine} engine."
    )
    if result.engine_reason:
        paragraph(f"It did not run natively: {result.engine_reason}")
    for heading, text in result.facts.items():
        paragraph(f"{heading}: {textwrap.shorten(text, _LONGEST_FACT, placeholder=' …')}")
    say()
    show_table({"this model": scores.metrics, **scores.baselines}, list(scores.metrics))
    say()
    paragraph(f"Scored by {scores.method}.")
    show_findings([finding.message for finding in result.findings])
