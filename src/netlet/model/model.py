"""What a fit makes, and what a model file holds."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np

from netlet.batches import TABLE, Batch, as_tensor, take
from netlet.data.scratch import roomy_empty
from netlet.encoders.preprocessor import Preprocessor
from netlet.engine.bags import tensors_of
from netlet.errors import NetletError
from netlet.findings import Finding
from netlet.model.drift import DriftMonitor, Summary
from netlet.model.file import read_file
from netlet.model.member import Member, RunOptions, weighted_outputs
from netlet.parallel.cluster import cluster_threads
from netlet.parallel.workers import Progress, limited_threads, map_jobs, threads_each
from netlet.tasks.base import Task
from netlet.tasks.evidence import Prediction
from netlet.tasks.losses import TargetScaler
from netlet.tasks.registry import TASKS
from netlet.terms import term

BLOCK_BYTES = 16 << 20  # of inputs and outputs
FEWEST_BLOCK_ROWS = 8_192


@dataclass(frozen=True, eq=False)
class Model:
    """Its scaled outputs are `offset` plus each member's outputs times its line of `weights`."""

    preprocessor: Preprocessor
    task: Task
    members: Sequence[Member]
    weights: np.ndarray  # float32 (members, outputs)
    offset: np.ndarray
    scaler: TargetScaler
    constant: np.ndarray  # the prediction that is best with no features at all
    drift: DriftMonitor
    background: Batch | None = None  # made-up rows of the shared inputs, for explanations; format 1 has none

    @cached_property
    def inputs(self) -> list[str]:
        """The names in a batch of the arguments of `module`."""
        return list(dict.fromkeys(name for member in self.members for name in member.inputs))

    @cached_property
    def _alike(self) -> list[tuple[Sequence[Member], np.ndarray]]:
        """Runs of members that take the same inputs, with their weights."""
        runs = [list(run) for _, run in groupby(range(len(self.members)), lambda at: self.members[at].inputs)]
        return [(self.members[run[0] : run[-1] + 1], self.weights[run[0] : run[-1] + 1]) for run in runs]

    def predict(self, X: Any, options: RunOptions) -> tuple[Prediction, list[Finding]]:
        """Predictions for a frame with the model's columns, or for pictures, and what was noticed."""
        batch, findings = self.encode(X, options)
        return Prediction(self.run(batch, options), {name: batch[name] for name in TABLE}), findings

    def encode(self, X: Any, options: RunOptions) -> tuple[Batch, list[Finding]]:
        needs_torch = any(encoder.needs_torch for encoder in self.preprocessor.encoders)
        with limited_threads(options.threads) if needs_torch else nullcontext():
            batch, findings = self.preprocessor.transform(X)
        return batch, self.drift.findings(batch) + findings

    def run(self, batch: Batch, options: RunOptions) -> np.ndarray:
        """A block of rows at a time, here or on a cluster."""
        rows, outputs = len(batch[self.inputs[0]]), self.task.outputs
        if rows <= FEWEST_BLOCK_ROWS and not cluster_threads():
            return _predicted(self, options, batch)
        size = sum(part.nbytes for part in tensors_of(batch.values()))
        step = max(int(BLOCK_BYTES / (size / max(rows, 1) + 8 * outputs)), FEWEST_BLOCK_ROWS)
        work = partial(_predicted, self, RunOptions(threads_each(options.threads, 1), options.engine))
        predicted, wave = roomy_empty((rows, outputs), float), step * max(2 * cluster_threads(), 1)
        for first in range(0, rows, wave):
            blocks = [take(batch, slice(start, start + step)) for start in range(first, min(first + wave, rows), step)]
            np.concatenate(map_jobs(work, blocks, 1), out=predicted[first : first + wave])
        return predicted

    def compile(self, batch: Batch, options: RunOptions) -> None:
        """Leave the members' code in the cache, from where any later process can run it without PyTorch."""
        for member in self.members:
            member.compiled(take(batch, slice(1)), options)

    def outputs(self, batch: Batch, options: RunOptions) -> np.ndarray:
        """Logits, or numbers in the target's units."""
        return self.scaler.unscaled(sum((weighted_outputs(*each, batch, options) for each in self._alike), self.offset))

    @cached_property
    def module(self) -> Any:
        """The networks as one `nn.Module` over the same memory."""
        from netlet.nets.ensemble import Ensemble

        buffers = {
            "weights": self.weights,
            "offset": self.offset,
            "unit": self.scaler.unit,
            "origin": self.scaler.origin,
            "limits": self.task.limits,
        }
        return Ensemble(
            [member.module() for member in self.members],
            [list(map(self.inputs.index, member.inputs)) for member in self.members],
            **{name: as_tensor(values) for name, values in buffers.items()},
        ).eval()

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def state(self) -> dict[str, Any]:
        return {
            "task": self.task.name,
            "target": self.task.state(),
            "preprocessor": self.preprocessor.state(),
            "members": [
                {"config": each.config, "inputs": each.inputs, "weights": each.weights} for each in self.members
            ],
            "blend": {"weights": self.weights, "offset": self.offset, "constant": self.constant},
            "drift": {"summaries": list(map(vars, self.drift.summaries)), "rows": self.drift.rows},
            "scaler": {"origin": self.scaler.origin, "unit": self.scaler.unit},
            "background": self.background,
        }

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        return read_file(path, cls.restore)

    @classmethod
    def restore(cls, state: dict[str, Any]) -> "Model":
        if state["task"] == "forecast":
            how = term("netlet.load(path).predict(history)", "netlet forecast DATA --using MODEL")
            raise NetletError(
                f"This model forecasts series from their history, and is used as: {how}. Its score is the backtest in "
                "its report, and it cannot be exported."
            )
        features, drift = Preprocessor.restore(state["preprocessor"]), state["drift"]
        return cls(
            features,
            TASKS[state["task"]].restore(state["target"]),
            [Member(**member) for member in state["members"]],
            scaler=TargetScaler(**state["scaler"]),
            drift=DriftMonitor(features, [Summary(**each) for each in drift["summaries"]], drift["rows"]),
            background=state.get("background"),
            **state["blend"],
        )


def _predicted(model: Model, options: RunOptions, batch: Batch, progress: Progress | None = None) -> np.ndarray:
    return model.task.activate(model.outputs(batch, options))
