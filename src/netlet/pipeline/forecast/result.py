"""What fitting a forecasting model gives."""

import os
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from netlet.errors import NetletError
from netlet.evaluation.results import Scores
from netlet.findings import Finding, as_dicts, quoted
from netlet.model.file import read_file, write_file
from netlet.model.forecast import ForecastModel
from netlet.series.layout import Reading
from netlet.terms import term

_USES = {"known": "Columns known in advance", "past": "Columns whose past is used", "ignored": "Ignored columns"}
_PLAIN = ("options", "by_step", "engine", "engine_reason", "rows", "series")


@dataclass(frozen=True)
class Shown:
    """The rows behind the report. They stay in memory, and are never saved."""

    reading: Reading
    forecast: pl.DataFrame
    series: np.ndarray  # those that the report draws
    origins: np.ndarray  # of their backtests that do not overlap
    targets: np.ndarray
    predicted: np.ndarray


@dataclass(frozen=True)
class ForecastResult:
    model: ForecastModel
    options: dict[str, Any]  # of the Forecaster
    scores: Scores
    by_step: dict[str, list[float]]
    findings: list[Finding]
    engine: str
    engine_reason: str | None
    rows: int
    series: int
    shown: Shown | None = None
    seconds: float = 0.0  # not saved, so that a seed repeats a file byte for byte

    @property
    def facts(self) -> dict[str, str]:
        """What the model found, for people."""
        model = self.model
        facts = {
            "Step": model.layout.clock.name,
            "Seasons": " and ".join(season.description for season in model.seasons) or "none",
            "Days that stand out": ", ".join(model.holidays),
        }
        for use, heading in _USES.items():
            facts[heading] = quoted([name for name, own in model.layout.uses.items() if own == use])
        return {heading: text for heading, text in facts.items() if text}

    def without_rows(self) -> Self:
        return replace(self, shown=None, findings=[replace(each, private="") for each in self.findings])

    def save(self, path: str | os.PathLike[str]) -> None:
        state = {"scores": asdict(self.scores), "findings": as_dicts(self.without_rows().findings)}
        write_file(self.model.state() | state | {name: getattr(self, name) for name in _PLAIN}, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return read_file(path, cls.restore)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        if state["task"] != "forecast":
            raise NetletError(f"This model does not forecast series. Use it with {term('predict', 'netlet predict')}.")
        findings = [Finding(each["kind"], each["columns"], each["message"]) for each in state["findings"]]
        plain = {name: state[name] for name in _PLAIN}
        return cls(ForecastModel.restore(state), scores=Scores(**state["scores"]), findings=findings, **plain)
