"""Calls compiled steps, a few hundredths of a second at a time so that Ctrl-C is heard, on threads where they pay."""

import _thread
import ctypes
import functools
import os
import sys
import time
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from netlet.engine.bags import Bags, tensors_of
from netlet.engine.runtime import jit
from netlet.engine.runtime.support import DISMISSED, MAILBOX_WORDS, runtime_module

Memory = Mapping[str, Any]
"""For each slot that the code names: a contiguous array, tensor or tensor's storage."""
# These are chosen, not measured. They decide when control returns and how many threads help, never a result.
_SLICE = 0.04  # seconds: too short for a person to notice after Ctrl-C
_TRIAL = 0.002  # seconds: four trials cost about 1% of the slices between them
_SLICES_BETWEEN_TRIALS = 16
_CYCLES_A_SECOND = 3e9  # a usual clock rate; only the first slice's length depends on it
_ALONE = array("q", [1])  # a team of one, which needs no mailbox
_C_LIBRARY: Any = sys.platform == "linux" and ctypes.PyDLL(None)  # PyDLL keeps the GIL, so the new thread waits


class StepInfo(NamedTuple):
    """What the caller of a compiled step must know."""

    rows: int  # in its batch
    slots: list[str]  # the arrays whose addresses follow the workspace's in the table
    workspace: int  # in bytes
    cycles: float
    threads: int  # the most that any kernel can use


def address(memory: Any) -> int:
    return memory.ctypes.data if isinstance(memory, np.ndarray) else memory.data_ptr()


def input_memory(inputs: Sequence[Any]) -> dict[str, Any]:
    """The slots of a step's inputs and targets."""
    memory = {}
    for number, one in enumerate(inputs):
        if isinstance(one, Bags):
            one = one.uniform()
            one.check()
        for part, x in enumerate(tensors_of([one])):
            contiguous = np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x.detach().resolve_neg().contiguous()
            memory[f"input {number} {part}"] = contiguous
    return memory


def padded_order(rows: int, batch_size: int) -> np.ndarray:
    """One pass over the rows in whole batches. The last is filled up with the first row."""
    order = np.arange(-(-rows // batch_size) * batch_size, dtype=np.int64)
    order[rows:] = 0
    return order


def _aligned_zeros(size: int) -> np.ndarray:
    memory = np.zeros(size + 128, np.uint8)
    return memory[-address(memory) % 128 :][:size]


def _keep_off_this_cpu(thread: int) -> None:
    """Linux often starts a thread on its parent's CPU, and leaves it there for longer than a slice lasts."""
    if sys.platform == "linux" and (others := os.sched_getaffinity(0) - {_C_LIBRARY.sched_getcpu()}):
        mask = sum(1 << cpu for cpu in others).to_bytes((max(others) // 64 + 1) * 8, "little")
        _C_LIBRARY.pthread_setaffinity_np(ctypes.c_ulong(thread), ctypes.c_size_t(len(mask)), mask)


class _Runtime:
    def __init__(self) -> None:
        self._code = jit.load("runtime", lambda target: (runtime_module(target.is_x86), {}))
        self.run = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 7)(self._code.address("run"))
        self.once = ctypes.CFUNCTYPE(ctypes.c_int32)(self._code.address("once"))
        self.serve = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(self._code.address("serve"))


_runtime = functools.cache(_Runtime)


class Step:
    """A step's machine code, with the memory that stays the same from run to run, such as its weights."""

    def __init__(self, code: jit.Code, fixed: Memory) -> None:
        self.code, self._fixed = code, fixed
        self.info, self.function = StepInfo(*code.metadata["step"]), code.address("step")
        slots = ["workspace", *self.info.slots]
        self._table = array("q", [address(fixed[slot]) if slot in fixed else 0 for slot in slots])
        self._open = [(entry, slot) for entry, slot in enumerate(slots) if slot not in fixed]

    def new_workspace(self) -> tuple[dict[str, int], np.ndarray]:
        """The addresses of what the step writes for itself, and the memory that must stay alive for them."""
        memory = _aligned_zeros(self.info.workspace + 4)
        return {"workspace": address(memory), "fault": address(memory) + self.info.workspace}, memory

    def table(self, addresses: Mapping[str, int]) -> array:
        table = self._table[:]
        for entry, slot in self._open:
            table[entry] = addresses[slot]
        return table

    def run_once(self, addresses: dict[str, int], batches: int) -> bool:
        """Take one pass on this thread alone, as other threads may do meanwhile. False if the data has a fault."""
        try:
            workspace = self.code.spare_workspaces.pop()
        except IndexError:
            workspace = self.new_workspace()
        table = self.table(addresses | workspace[0])
        pair = self.function, table.buffer_info()[0]
        words = array("q", (0, *pair, *pair))  # the progress, then the steps
        start = words.buffer_info()[0]
        fault = _runtime().run(start, batches, start + 8, batches, self.info.rows, 0, 0)
        self.code.spare_workspaces.append(workspace)
        return not fault


class SingleStep:
    """Takes a step on this thread, with as little Python as can be. The caller keeps the addresses in `table` right."""

    def __init__(self, step: Step, addresses: Mapping[str, int]) -> None:
        self._step, self._workspace = step, step.new_workspace()
        self.table = step.table({**addresses, **self._workspace[0]})
        self.run: Callable[[], int] = functools.partial(
            _runtime().once, ctypes.c_void_p(step.function), ctypes.c_void_p(self.table.buffer_info()[0])
        )
        """Nonzero if the data has a fault."""
        self._loop = Loop() if step.info.threads > 1 and step.info.cycles > _CYCLES_A_SECOND * _TRIAL / 4 else None
        if self._loop:
            self.run = self._run_with_team

    def entry(self, slot: str) -> int | None:
        """Where in the table the slot's address is, if the code uses it."""
        return self._step.info.slots.index(slot) + 1 if slot in self._step.info.slots else None

    def _run_with_team(self) -> int:
        assert self._loop
        self._loop.reset()
        self._loop.run_tables([self._step], [self.table], 1, 1, 0)
        return not self._loop.done


class Loop:
    """Runs steps over an order of rows. The results do not depend on how many threads take part."""

    def __init__(self) -> None:
        self._most = 1
        self._plan = self._teams()
        self._seconds: dict[int, float] = {}  # that a step last took, by the size of the team
        self._progress = array("q", [0])
        self._workspaces: dict[Step, tuple[dict[str, int], np.ndarray]] = {}

    @property
    def done(self) -> int:
        """How many steps the last run took, even if it was interrupted."""
        return self._progress[0]

    def reset(self) -> None:
        self._progress[0] = 0

    def run(self, steps: Sequence[Step], memory: Memory, order: np.ndarray) -> None:
        """`steps` has the step for a full batch, then that for a short last one. It stops early at a fault."""
        addresses = {slot: address(x) for slot, x in memory.items()} | {"order": address(order)}
        self._workspaces = {step: self._workspaces.get(step) or step.new_workspace() for step in steps}
        tables = [step.table(addresses | self._workspaces[step][0]) for step in steps]
        line = order.strides[0] // 8 if len(order) > 1 else 0
        self.run_tables(steps, tables, len(order), -(-order.shape[1] // steps[0].info.rows), line)

    def run_tables(self, steps: Sequence[Step], tables: Sequence[array], passes: int, per_pass: int, line: int) -> None:
        pairs = array("q", [word for end in (0, -1) for word in (steps[end].function, tables[end].buffer_info()[0])])
        info = steps[0].info
        layout = pairs.buffer_info()[0], per_pass, info.rows, line
        guess, self._most = info.cycles / _CYCLES_A_SECOND, info.threads
        while (left := per_pass * passes - self.done) > 0:
            size, seconds = next(self._plan) if info.threads > 1 and left * guess > _TRIAL / 4 else (1, _SLICE)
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
        if size == 1:
            return bool(runtime.run(self._progress.buffer_info()[0], stop, *layout, _ALONE.buffer_info()[0]))
        team = _aligned_zeros(size * MAILBOX_WORDS * 8).view(np.int64)
        team[0] = size
        try:
            for part in range(1, size):
                # Not a Thread, whose start waits until it has had a CPU. The team's memory lives as long as it does.
                helper = _thread.start_new_thread(lambda boxes, at: runtime.serve(address(boxes), at), (team, part))
                _keep_off_this_cpu(helper)
            return bool(runtime.run(self._progress.buffer_info()[0], stop, *layout, address(team)))
        finally:
            team[MAILBOX_WORDS::MAILBOX_WORDS] = DISMISSED
