"""Small neural networks on tables, texts and pictures, trained in seconds on a CPU."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that the command line starts without PyTorch.
_HOMES = {
    "Bags": "netlet.engine.bags",
    "Classifier": "netlet.estimators",
    "Forecaster": "netlet.forecaster",
    "History": "netlet.training.fitting",
    "NetletError": "netlet.errors",
    "NotCompilable": "netlet.errors",
    "Regressor": "netlet.estimators",
    "compile": "netlet.training.compiling",
    "fit": "netlet.training.fitting",
    "load": "netlet.estimators",
    "on_cluster": "netlet.parallel.cluster",
    "predict": "netlet.training.prediction",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netlet' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
