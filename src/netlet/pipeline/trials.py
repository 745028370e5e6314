"""The trials of a search: which settings to try next, and the file that keeps those already tried."""

import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netlet.errors import NetletError
from netlet.learners.base import Learner
from netlet.pipeline.cross_validation import Candidate
from netlet.settings import Settings
from netlet.system import import_extra, replacing

GENERATION = 8  # trials that are proposed together, and so may run side by side
# As multiples of a variant's own values, which are a good start. None of these changes the compiled code.
FACTORS = {
    "lr": (0.3, 3.0),
    "weight_decay": (0.1, 5.0),
    "scale_decay": (0.1, 5.0),
    "dropout": (0.1, 2.5),
    "frequency": (0.2, 10.0),
    "bin_rate": (0.1, 3.0),
    "category_rate": (0.2, 5.0),
    "steps": (0.4, 2.5),
}
WIDTHS = (1, 2)  # few, since each shape costs a compilation


@dataclass(frozen=True)
class Trial(Candidate):
    loss: float | None  # None if training diverged
    seconds: float


def propose(tried: Sequence[Trial], learner: Learner, seed: int) -> list[Candidate]:
    """The rest of the present generation. The default's own variants come first, and Optuna proposes the others.

    A generation depends on the seed and on earlier generations alone, so neither an interruption nor the number of
    workers changes the course of a search.
    """
    settings, defaults = learner.settings, learner.variants
    if len(tried) < len(defaults):
        return [Candidate(variant, variant, {}) for variant in range(len(tried), len(defaults))]
    optuna = import_extra("optuna", "tune")
    kinds = optuna.distributions
    space = {name: kinds.FloatDistribution(*bounds, log=True) for name, bounds in FACTORS.items()}
    space["hidden"] = kinds.CategoricalDistribution(WIDTHS)
    space = {name: kind for name, kind in space.items() if not _is_given(name, settings)}
    varied = list(range(len(defaults)))[: learner.networks]
    space["variant"] = kinds.CategoricalDistribution(varied)

    first = len(tried) - (len(tried) - len(defaults)) % GENERATION
    sampler_seed = int(np.random.default_rng([seed, first]).integers(2**31))
    sampler = optuna.samplers.TPESampler(n_startup_trials=GENERATION, constant_liar=True, seed=sampler_seed)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # it announces each study
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    for trial in (each for each in tried[:first] if each.variant in varied):
        factors = {name: _factor(name, trial, defaults[trial.variant]) for name in space}
        loss = np.inf if trial.loss is None else trial.loss
        study.add_trial(optuna.trial.create_trial(params=factors, distributions=space, value=loss))
    proposed = [_candidate(number, study.ask(space).params, defaults) for number in range(first, first + GENERATION)]
    return proposed[len(tried) - first :]


def _is_given(name: str, settings: Settings) -> bool:
    own = getattr(settings, "epochs" if name == "steps" else name, None)
    return own is not None or name in settings.options


def _candidate(number: int, factors: dict[str, Any], defaults: Sequence[Any]) -> Candidate:
    variant = factors.pop("variant")
    scaled = {name: np.multiply(getattr(defaults[variant], name), factor) for name, factor in factors.items()}
    options = {name: round(value) if name == "steps" else value.tolist() for name, value in scaled.items()}
    return Candidate(number, variant, options)


def _factor(name: str, trial: Trial, default: Any) -> float:
    if name == "variant":
        return trial.variant
    usual = getattr(default, name)
    factor = np.sum(trial.options.get(name, usual)) / np.sum(usual) if np.any(usual) else 1
    return round(factor) if name == "hidden" else float(np.clip(factor, *FACTORS[name]))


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
