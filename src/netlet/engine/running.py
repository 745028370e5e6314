"""Calls compiled steps, a few hundredths of a second at a time so that Ctrl-C is heard, on threads where they pay."""

import _thread
import ctypes
import functools
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from netlet.engine import jit
from netlet.engine.compiler import Facts, compile_step
from netlet.engine.program import Program
from netlet.engine.runtime import DISMISSED, SEAT_WORDS, runtime_module
from netlet.engine.targets import Target
from netlet.engine.tracing import Trace
from netlet.errors import NotCompilable

Memory = np.ndarray | torch.Tensor | torch.UntypedStorage
_SLICE = 0.04  # seconds
_TRIAL = 0.002
_SLICES_BETWEEN_TRIALS = 16
_CYCLES_A_SECOND = 3e9
_C_LIBRARY: Any = (
    ctypes.PyDLL(None) if sys.platform == "linux" else None
)  # PyDLL keeps the GIL, so the new thread waits


def _address(memory: Memory) -> int:
    return memory.ctypes.data if isinstance(memory, np.ndarray) else memory.data_ptr()


def _aligned_zeros(size: int) -> np.ndarray:
    memory = np.zeros(size + 128, np.uint8)
    return memory[-_address(memory) % 128 :][:size]


def _keep_off_this_cpu(thread: int) -> None:
    """Linux often starts a thread on its parent's CPU, and leaves it there for longer than a slice lasts."""
    if sys.platform == "linux" and (others := os.sched_getaffinity(0) - {_C_LIBRARY.sched_getcpu()}):
        mask = sum(1 << cpu for cpu in others).to_bytes((max(others) // 64 + 1) * 8, "little")
        _C_LIBRARY.pthread_setaffinity_np(ctypes.c_ulong(thread), ctypes.c_size_t(len(mask)), mask)


class _Runtime:
    def __init__(self) -> None:
        self._code = jit.load("runtime", lambda target: (runtime_module(target.is_x86), {}))
        self.run, self.serve, self.shuffle = (
            ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * count)(self._code.address(name))
            for name, count in (("run", 7), ("serve", 2), ("shuffle", 4))
        )


_runtime = functools.cache(_Runtime)


def shuffled(rows: np.ndarray, passes: int, seed: int) -> np.ndarray:
    """A line of `rows` for each pass, each in its own order. NumPy's shuffle would outlast a small network's steps."""
    order = np.tile(rows.astype(np.int64, copy=False), (passes, 1))
    if order.size:
        _runtime().shuffle(_address(order), order.size, len(rows), seed)
    return order


class Step:
    """One trace's machine code, with a workspace of its own."""

    def __init__(self, trace: Trace, signature: str, lower: Callable[[Trace], Program], threads: int) -> None:
        def write(target: Target) -> tuple[str, dict[str, Any]]:
            try:
                text, facts = compile_step(lower(trace), trace.rows, target, threads)
            except RecursionError:
                raise NotCompilable("the step has too long a chain of operations") from None
            return text, asdict(facts)

        self._code = jit.load(f"{torch.__version__} {threads} {trace.signature()} {signature}", write)
        self.trace, self.facts, self.function = trace, Facts(**self._code.facts), self._code.address("step")
        self._own: dict[str, Memory] = {f"leaf {n}": leaf.untyped_storage() for n, leaf in trace.leaves.items()}
        self._own |= {"scalars": torch.tensor(trace.scalars, dtype=torch.float32), "fault": np.zeros(1, np.int32)}
        self._workspace = _aligned_zeros(self.facts.workspace)

    def table(self, memory: Mapping[str, Memory]) -> np.ndarray:
        addresses = [_address(self._own[slot] if slot in self._own else memory[slot]) for slot in self.facts.slots]
        return np.array([_address(self._workspace), *addresses], np.int64)


class Loop:
    """Runs steps over an order of rows. The results do not depend on how many threads take part."""

    def __init__(self) -> None:
        self._most = 1
        self._plan = self._teams()
        self._seconds: dict[int, float] = {}  # that a step last took, by the size of the team
        self._progress = np.zeros(1, np.int64)

    @property
    def done(self) -> int:
        """How many steps the last run took, even if it was interrupted."""
        return int(self._progress[0])

    def reset(self) -> None:
        self._progress[0] = 0

    def run(self, steps: Sequence[Step], memory: Mapping[str, Memory], order: np.ndarray) -> None:
        """`steps` has the step for a full batch, then that for a short last one. It stops early at a fault."""
        tables = [step.table({**memory, "order": order}) for step in (steps[0], steps[-1])]
        pairs = np.array([[steps[end].function, _address(tables[end])] for end in (0, -1)], np.int64)
        batch, facts = steps[0].trace.rows, steps[0].facts
        per_pass = -(-order.shape[1] // batch)
        layout = _address(pairs), per_pass, batch, order.strides[0] // 8 if len(order) > 1 else 0
        guess, self._most = facts.cycles / _CYCLES_A_SECOND, facts.threads
        while (left := per_pass * len(order) - self.done) > 0:
            size, seconds = next(self._plan) if facts.threads > 1 and left * guess > _TRIAL / 4 else (1, _SLICE)
            count = min(max(int(seconds / self._seconds.get(size, guess)), 1), left)
            began = time.perf_counter()
            if self._slice(self.done + count, layout, size):
                return
            self._seconds[size] = max(time.perf_counter() - began, 1e-7) / count

    def _teams(self) -> Iterator[tuple[int, float]]:
        """The team and the time for each slice. Busy cores make a team slow, so both ways get a trial now and then."""
        while True:
            for size in (1, 1, self._most, self._most):  # twice, as the first finds its data in other cores' caches
                yield size, _TRIAL
            for _ in range(_SLICES_BETWEEN_TRIALS):
                yield min(self._seconds, key=self._seconds.__getitem__), _SLICE

    def _slice(self, stop: int, layout: Sequence[int], size: int) -> bool:
        runtime = _runtime()
        team = _aligned_zeros(size * SEAT_WORDS * 8).view(np.int64)
        team[0] = size
        try:
            for part in range(1, size):
                # Not a Thread, whose start waits until it has had a CPU. The team's memory lives as long as it does.
                helper = _thread.start_new_thread(lambda seats, at: runtime.serve(_address(seats), at), (team, part))
                _keep_off_this_cpu(helper)
            return bool(runtime.run(_address(self._progress), stop, *layout, _address(team)))
        finally:
            team[SEAT_WORDS::SEAT_WORDS] = DISMISSED
