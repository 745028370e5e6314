"""Decides between the engine and PyTorch.

Only the job's size counts, never a clock or what the cache holds, so that a seed always repeats a run.
"""

import itertools
import sys
import warnings
from collections.abc import Callable
from traceback import walk_stack

import torch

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
_LARGE_PRODUCT = 2e5  # multiply-adds, from which a product is tiled in full and so is slow to compile


def check_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise NetletError(f"engine must be one of {', '.join(ENGINES)}; got {engine!r}")


def worth_a_trace(steps: float | None, size: Callable[[], float]) -> bool:
    """A trace costs several steps in PyTorch, so the shortest jobs are left to it unseen."""
    return steps is None or steps >= _FEWEST_STEPS_IF_SMALL or (steps >= _FEWEST_STEPS and size() >= _SMALL_STEP)


class Estimate:
    """Adds up what a step costs while it is traced, and stops the trace as soon as PyTorch is the better choice.

    The job is `steps` steps, of which PyTorch would take `batched` at once, and needs `compilations` like this one.
    The seconds below are fitted to 24 networks from perceptrons to transformers, on one thread of a Zen 5 EPYC, and
    rounded in PyTorch's favour. Only their ratios matter.
    """

    def __init__(self, steps: float | None, compilations: int = 1, batched: int = 1, weights: int = 0) -> None:
        self._steps, self._compilations, self._batched = steps, compilations, batched
        self._operations, self._work = 0, 0
        self._products: set[tuple[str, int, int]] = set()  # of which equal ones share their code
        self._overhead, self._arithmetic = 70e-6, weights * 3e-9  # what the engine saves at each step
        self._compiling = 0.1

    def see(self, operation: Operation) -> None:
        name, elements, multiplications = operation.name, operation.elements, operation.multiplications
        self._operations += 1
        self._work += multiplications + 30 * elements
        if self._work > _LARGEST_STEP or self._operations > _MOST_OPERATIONS:
            raise Unprofitable(TOO_LARGE)
        self._overhead += 300e-6 if name.startswith("_embedding_bag") else 11e-6
        self._arithmetic += elements * (3e-9 if name.startswith("max_pool") else 4e-10) + multiplications * 2e-12
        self._compiling += 0.002 + min(elements * 5e-8, 0.005)
        if multiplications > _LARGE_PRODUCT and (name, elements, multiplications) not in self._products:
            self._products.add((name, elements, multiplications))
            self._compiling += 0.12 if name.startswith(("convolution", "recurrence")) else 0.05

    @property
    def steps_to_repay(self) -> float:
        saved = self._overhead / self._batched + self._arithmetic / torch.get_num_threads()
        return self._compiling * self._compilations / saved

    def decide(self) -> None:
        if self._steps is not None and self._steps < self.steps_to_repay:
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
