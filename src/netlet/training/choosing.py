"""Decides between the engine and PyTorch.

Only the job's size counts, never a clock or what the cache holds, so that a seed always repeats a run.
"""

import itertools
import sys
import warnings
from traceback import walk_stack

from netlet.engine.trace.tracing import Trace
from netlet.errors import NetletError, NotCompilable

ENGINES = ("auto", "native", "torch")
TOO_SHORT = "the job is too short to repay compiling it"
TOO_LARGE = "the network is large enough for PyTorch's own kernels to be as fast"
# Both are round limits, not measured crossing points.
_LARGEST_STEP = 8e9  # in multiply-adds; a longer step would also keep Ctrl-C waiting
_MOST_OPERATIONS = 3_000  # 15 s of compiling, by the estimate below


def check_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise NetletError(f"engine must be one of {', '.join(ENGINES)}; got {engine!r}")


def reason_to_stay(trace: Trace, steps: float | None, compilations: int = 1, batched: int = 1) -> str | None:
    """Why PyTorch would finish `steps` of this trace as soon as the engine, taking `batched` of them at once."""
    operations, multiplications = len(trace.operations), trace.multiplications()
    if multiplications + 30 * trace.elements() > _LARGEST_STEP or operations > _MOST_OPERATIONS:
        return TOO_LARGE
    # Rough estimates in seconds; only the ratio of the two sums matters, and they lean towards PyTorch. On one thread
    # of an AVX2 EPYC, compiling four perceptrons paid off after 320 to 390 steps, where these say 960 to 1,260, and a
    # small convolutional network after 70, where these say 340.
    saved = (60e-6 + operations * 7e-6) / batched + trace.elements() * 2e-10 + multiplications * 2e-12
    saved += trace.count("_embedding_bag") * 300e-6 / batched + trace.elements("max_pool") * 2.5e-9
    compiling = operations * 0.005 + trace.count("mm", "addmm", "bmm") * 0.02 + trace.count("convolution") * 0.1
    return TOO_SHORT if steps is not None and steps * saved < compiling * compilations else None


def fall_back(engine: str, refusal: NotCompilable) -> str:
    """Raise the refusal if the engine was demanded; otherwise warn of it, and return it as the reason."""
    if engine == "native":
        raise refusal
    ours = itertools.takewhile(lambda x: x[0].f_globals["__name__"].startswith("netlet."), walk_stack(sys._getframe()))
    warnings.warn(f"netlet is running this in PyTorch, not natively: {refusal}", stacklevel=len(list(ours)) + 1)
    return str(refusal)
