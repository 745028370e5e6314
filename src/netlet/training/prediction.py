"""A module's outputs for many rows, from the engine where that is sooner."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from netlet.engine.bags import Bags, Input
from netlet.engine.native import NativeForward
from netlet.errors import NetletError, NotCompilable, Unprofitable
from netlet.training.choosing import Estimate, check_engine
from netlet.training.datasets import as_inputs
from netlet.training.devices import choose_device

# These are estimates, not measured.
_NATIVE_BATCH = 64
_EAGER_BATCH_NUMBERS = 1 << 17  # inputs in a batch: enough to hide PyTorch's overhead, few enough to stay in cache
_FEWEST_ROWS = 4_000  # fewer are not even worth a trace


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Each part then gets its own mode back."""
    training = [part for part in module.modules() if part.training]
    if training:
        module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part in training:
            part.training = True


class Predictor:
    """Predicts again and again from a module whose weights may change. Each row's output must depend on it alone.

    `planned_calls` tells `engine="auto"` how many calls a compilation would serve.
    """

    def __init__(self, module: nn.Module, *, engine: str = "auto", threads: int | None = None, planned_calls: int = 1):
        check_engine(engine)
        self.module, self.engine, self.planned_calls = module, engine, planned_calls
        self.threads = threads or torch.get_num_threads()
        self._native: NativeForward | None = None
        self._fewest_rows = _FEWEST_ROWS if engine == "auto" else 1
        self._layout: list[Any] = []

    def __call__(self, inputs: Any) -> Tensor:
        tensors = as_inputs(inputs)
        if len({len(x) for x in tensors}) != 1:
            raise NetletError(f"the inputs must all have the same number of rows; got {[len(x) for x in tensors]}")
        with evaluating(self.module):
            outputs = self.natively(tensors)
            return self._eagerly(tensors) if outputs is None else outputs

    def natively(self, tensors: Sequence[Input]) -> Tensor | None:
        """The outputs of the module in its present mode, or None if PyTorch should compute them."""
        rows = len(tensors[0]) * self.planned_calls
        if self.engine == "torch" or rows < self._fewest_rows:
            return None
        layout = [[p.dtype for p in x.parts()] if isinstance(x, Bags) else (x.dtype, x.shape[1:]) for x in tensors]
        try:
            if choose_device(None, self.module).type != "cpu":
                raise NotCompilable("the engine runs on the CPU, and the module is elsewhere")
            if not self._native or layout != self._layout or not self._native.guard.holds():
                judge = Estimate(rows / _NATIVE_BATCH, batched=8) if self.engine == "auto" else None
                self._native = NativeForward(self.module, tensors, _NATIVE_BATCH, self.threads, judge)
                self._layout = layout
            return self._native.run(tensors)
        except Unprofitable:
            self._fewest_rows = rows + 1
            return None
        except NotCompilable:
            if self.engine == "native":
                raise
            self.engine = "torch"
            return None

    def _eagerly(self, tensors: Sequence[Input]) -> Tensor:
        rows, device = len(tensors[0]), choose_device(None, self.module)
        numbers = sum((x.indices if isinstance(x, Bags) else x).numel() for x in tensors)
        size = min(max(_EAGER_BATCH_NUMBERS * rows // max(numbers, 1), 16), 1024)
        if rows <= size:
            return self.module(*(x.to(device) for x in tensors))
        cuts = pairwise([*range(0, rows - 1, size), rows])  # never one row alone, which `squeeze()` would flatten
        outputs = [self.module(*(x[start:stop].to(device) for x in tensors)) for start, stop in cuts]
        return tree_map(lambda *parts: None if parts[0] is None else torch.cat(parts), *outputs)


def predict(module: nn.Module, inputs: Any, *, engine: str = "auto", threads: int | None = None) -> Tensor:
    """Return `module(inputs)` in evaluation mode, without gradients, a batch at a time. A tuple is several inputs."""
    return Predictor(module, engine=engine, threads=threads)(inputs)
