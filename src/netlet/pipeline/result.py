"""What a fit gives: the model, and what was found out in making it."""

import os
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from netlet.evaluation.results import HeldOut, Scores
from netlet.findings import Finding, as_dicts
from netlet.model.coefficients import with_terms
from netlet.model.file import read_file, write_file
from netlet.model.model import Model
from netlet.settings import Settings
from netlet.tasks.labels import label_from_json, label_to_json

_PLAIN = ("importances", "engine", "engine_reason", "rows", "encoder_reason", "coefficient_bounds")
_BLENDED = {"trees": "trees", "linear": "a linear model"}
_BY_LABEL = ("class_weight", "cost")  # settings whose keys may be of types that JSON's cannot be


@dataclass(frozen=True)
class FitResult:
    model: Model
    settings: Settings
    scores: Scores
    findings: list[Finding]
    importances: dict[str, float]
    engine: str
    engine_reason: str | None
    rows: int
    encoder_reason: str | None = None  # why it has a pretrained encoder, or why it has none
    coefficient_bounds: np.ndarray | None = None  # (outputs, terms, 2), for the linear model of a table
    held_out: HeldOut | None = None  # never saved, since it holds rows
    seconds: float = 0.0  # not saved, so that a seed repeats a file byte for byte

    @property
    def about_encoder(self) -> str:
        name = self.model.preprocessor.pretrained
        used = f"It reads with the pretrained encoder {name}" if name else "It has no pretrained encoder"
        return f"{used}, because {self.encoder_reason}." if self.encoder_reason else ""

    @property
    def about_blend(self) -> str:
        """A sentence, or nothing where all members are networks."""
        shares = defaultdict[str, float](float)
        for member, weights in zip(self.model.members, self.model.weights, strict=True):
            shares[_BLENDED.get(member.config["type"], "networks")] += float(weights.mean())
        if self.settings.model != "auto" or [*shares] == ["networks"] or not (total := sum(shares.values())):
            return ""
        rounded = {name: round(100 * shares[name] / total) for name in sorted(shares, key=lambda name: -shares[name])}
        parts = ", ".join(f"{name} {percent}%" for name, percent in rounded.items() if percent)
        return f"The held-out rows chose this blend: {parts}."

    @property
    def coefficient_intervals(self) -> dict[str, dict[str, list[float]]] | None:
        return with_terms(self.model, self.coefficient_bounds)

    def without_rows(self) -> "FitResult":
        return replace(self, held_out=None, findings=[replace(each, private="") for each in self.findings])

    def save(self, path: str | os.PathLike[str]) -> None:
        settings = {name: value for name, value in vars(self.settings).items() if name != "n_jobs"}
        if not isinstance(settings["random_state"], int | np.integer):
            settings["random_state"] = None
        for name in _BY_LABEL:
            if not isinstance(settings[name], str | None):
                settings[name] = [[label_to_json(label), float(value)] for label, value in settings[name].items()]
        state = {
            "settings": settings,
            "scores": asdict(self.scores),
            "findings": as_dicts(self.without_rows().findings),
        }
        write_file(self.model.state() | state | {name: getattr(self, name) for name in _PLAIN}, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "FitResult":
        return read_file(path, cls.restore)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "FitResult":
        settings = state["settings"] | {"device": None}  # this machine may not have it
        for name in _BY_LABEL:
            if isinstance(settings.get(name), list):
                settings[name] = {label_from_json(label): value for label, value in settings[name]}
        findings = [Finding(each["kind"], each["columns"], each["message"]) for each in state["findings"]]
        plain = {name: state[name] for name in _PLAIN if name in state}
        return cls(Model.restore(state), Settings(**settings), Scores(**state["scores"]), findings, **plain)
