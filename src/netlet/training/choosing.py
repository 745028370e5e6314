"""Decides between the engine and PyTorch.

Only the job's size counts, never a clock or what the cache holds, so that a seed always repeats a run.
"""

import warnings

from netlet.engine.tracing import Trace
from netlet.errors import NetletError, NotCompilable

ENGINES = ("auto", "native", "torch")
TOO_SHORT = "the job is too short to repay compiling it"
TOO_LARGE = "the network is large enough for PyTorch's own kernels to be as fast"
_LARGEST_STEP = 6e9  # multiply-adds
_MOST_OPERATIONS = 5_000


def check_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise NetletError(f"engine must be one of {', '.join(ENGINES)}; got {engine!r}")


def reason_to_stay(trace: Trace, steps: float | None, compilations: int = 1, batched: int = 1) -> str | None:
    """Why PyTorch would finish `steps` of this trace as soon as the engine, taking `batched` of them at once."""
    operations, multiplications = len(trace.operations), trace.multiplications()
    if multiplications > _LARGEST_STEP or operations > _MOST_OPERATIONS:
        return TOO_LARGE
    saved = operations * 6e-6 / batched + trace.elements() * 2e-10 + multiplications * 2e-12
    compiling = 0.1 + operations * 0.006
    return TOO_SHORT if steps is not None and steps * saved < compiling * compilations else None


def fall_back(engine: str, refusal: NotCompilable) -> str:
    """Raise the refusal if the engine was demanded; otherwise warn of it, and return it as the reason."""
    if engine == "native":
        raise refusal
    warnings.warn(f"netlet is running this in PyTorch, not natively: {refusal}", stacklevel=4)
    return str(refusal)
