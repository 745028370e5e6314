"""Decides between the engine and PyTorch.

Only the job's size counts, never a clock or what the cache holds, so that a seed always repeats a run.
"""

import itertools
import sys
import warnings
from collections.abc import Callable
from traceback import walk_stack

from netlet.engine.trace.recording import Operation
from netlet.errors import NetletError, NotCompilable, Unprofitable

ENGINES = ("auto", "native", "torch")
TOO_SHORT = "the job is too short to repay compiling it"
TOO_LARGE = "the network is large enough for PyTorch's own kernels to be as fast"
# Both are round limits, not measured crossing points.
_LARGEST_STEP = 2e10  # in multiply-adds; a longer step would also keep Ctrl-C waiting
_MOST_OPERATIONS = 3_000
# No job of fewer steps repaid compiling, among small steps (rows times weights or inputs) and among any.
_SMALL_STEP = 1e6
_FEWEST_STEPS_IF_SMALL = 100
_FEWEST_STEPS = 10


def check_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise NetletError(f"engine must be one of {', '.join(ENGINES)}; got {engine!r}")


def worth_a_trace(steps: float | None, size: Callable[[], float]) -> bool:
    """A trace costs several steps in PyTorch, so the shortest jobs are left to it unseen."""
    return steps is None or steps >= _FEWEST_STEPS_IF_SMALL or (steps >= _FEWEST_STEPS and size() >= _SMALL_STEP)


class Estimate:
    """Adds up what a step costs while it is traced, and stops the trace as soon as PyTorch is the better choice.

    The job is `steps` steps, of which PyTorch would take `batched` at once, and needs `compilations` like this one.
    """

    def __init__(self, steps: float | None, compilations: int = 1, batched: int = 1) -> None:
        self._steps, self._compilations, self._batched = steps, compilations, batched
        self._operations, self._work = 0, 0
        self.saved, self.compiling = 60e-6 / batched, 0.0  # in seconds: at each step, and once

    def see(self, operation: Operation) -> None:
        name, elements, multiplications = operation.name, operation.elements, operation.multiplications
        self._operations += 1
        self._work += multiplications + 30 * elements
        if self._work > _LARGEST_STEP or self._operations > _MOST_OPERATIONS:
            raise Unprofitable(TOO_LARGE)
        self.saved += (7e-6 + name.startswith("_embedding_bag") * 300e-6) / self._batched
        self.saved += elements * (2e-10 + name.startswith("max_pool") * 2.5e-9) + multiplications * 2e-12
        self.compiling += 0.003 + bool(multiplications) * (0.1 if name.startswith("convolution") else 0.01)

    def decide(self) -> None:
        if self._steps is not None and self._steps * self.saved < self.compiling * self._compilations:
            raise Unprofitable(TOO_SHORT)


def fall_back(engine: str, refusal: NotCompilable) -> str:
    """Raise the refusal if the engine was demanded; otherwise warn of it, and return it as the reason."""
    if engine == "native":
        raise refusal
    if not isinstance(refusal, Unprofitable):
        warn(f"netlet is running this in PyTorch, not natively: {refusal}")
    return str(refusal)


def warn(message: str) -> None:
    """At the line from which netlet was called."""
    frames = walk_stack(sys._getframe())
    ours = itertools.takewhile(lambda x: x[0].f_globals.get("__name__", "").startswith("netlet."), frames)
    warnings.warn(message, stacklevel=len(list(ours)) + 1)
