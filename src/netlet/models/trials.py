"""The trials of a search: which settings to try next, and the file that keeps those already tried."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netlet.errors import NetletError
from netlet.models.members import Candidate
from netlet.models.settings import Settings
from netlet.system import import_extra, replacing

GENERATION = 8  # trials that are proposed together, and so may run side by side
# Each shape costs a compilation, so there are few. The other options change no code.
SHAPES = {"64,64": [64, 64], "128,128,128": [128, 128, 128], "256,256": [256, 256], "256,256,256": [256, 256, 256]}
RANGES = {"lr": (1e-3, 3e-2), "weight_decay": (3e-3, 2.0), "dropout": (0.01, 0.4), "frequency": (0.02, 10.0)}


@dataclass(frozen=True)
class Trial(Candidate):
    loss: float | None  # log loss, or squared error over the target's variance; None if training diverged
    seconds: float


def propose(tried: Sequence[Trial], settings: Settings, variants: int, seed: int) -> list[Candidate]:
    """The rest of the present generation. The default's own variants come first, and Optuna proposes the others.

    A generation depends on the seed and on earlier generations alone, so neither an interruption nor the number of
    workers changes the course of a search.
    """
    if len(tried) < variants:
        return [Candidate(variant, variant, {}) for variant in range(len(tried), variants)]
    optuna = import_extra("optuna", "tune")
    kinds = optuna.distributions
    space = {name: kinds.FloatDistribution(*bounds, log=True) for name, bounds in RANGES.items()}
    space["hidden"] = kinds.CategoricalDistribution(list(SHAPES))
    space = {name: kind for name, kind in space.items() if not _is_given(name, settings)}
    space["variant"] = kinds.CategoricalDistribution(list(range(variants)))

    first = len(tried) - (len(tried) - variants) % GENERATION
    sampler_seed = int(np.random.default_rng([seed, first]).integers(2**31))
    sampler = optuna.samplers.TPESampler(n_startup_trials=GENERATION, constant_liar=True, seed=sampler_seed)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces each study
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    for trial in tried[variants:first]:
        loss = np.inf if trial.loss is None else trial.loss
        study.add_trial(optuna.trial.create_trial(params=_parameters(trial), distributions=space, value=loss))
    proposed = [_candidate(number, study.ask(space).params) for number in range(first, first + GENERATION)]
    return proposed[len(tried) - first :]


def _is_given(name: str, settings: Settings) -> bool:
    return name in settings.options or getattr(settings, name, None) is not None


def _candidate(number: int, parameters: dict[str, Any]) -> Candidate:
    options: dict[str, Any] = {name: SHAPES[value] if name == "hidden" else value for name, value in parameters.items()}
    return Candidate(number, options.pop("variant"), options)


def _parameters(trial: Trial) -> dict[str, Any]:
    options = {name: ",".join(map(str, value)) if name == "hidden" else value for name, value in trial.options.items()}
    return options | {"variant": trial.variant}


@dataclass(frozen=True)
class Checkpoint:
    """A search's trials as JSON, replaced whole after each, so that no crash can damage it. It holds no rows."""

    path: Path
    digest: str  # of the data and the settings

    def read(self) -> list[Trial]:
        if not self.path.exists():
            return []
        try:
            saved = json.loads(self.path.read_bytes())
            trials, same, finished = [Trial(**each) for each in saved["trials"]], saved["digest"], saved["finished"]
        except (ValueError, LookupError, TypeError) as error:
            raise NetletError(f"{self.path} is not a netlet search. Move or delete it to start one.") from error
        if same == self.digest:
            return trials
        if not finished:
            raise NetletError(
                f"{self.path} holds an interrupted search of other data, or with other options. "
                "Repeat that search to go on with it, or delete the file to start anew."
            )
        logging.getLogger("netlet").warning(f"{self.path} was of other data or options, so the search starts anew.")
        return []

    def write(self, trials: Sequence[Trial], finished: bool) -> None:
        saved = {"digest": self.digest, "finished": finished, "trials": [asdict(trial) for trial in trials]}
        with replacing(self.path) as scratch:
            scratch.write_text(json.dumps(saved, indent=1), encoding="utf-8")
