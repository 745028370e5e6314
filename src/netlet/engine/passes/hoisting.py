"""Marks the kernels whose results outlast a step, so that they are skipped while those still hold."""

from collections.abc import Sequence

from netlet.engine.ir.indexing import CURSOR, STEP, Axis
from netlet.engine.ir.program import FAULT, Kernel, Program
from netlet.engine.targets import Target


def hoist(program: Program, _: Target) -> None:
    """Full-batch training gathers its rows once, and prediction works once on what depends on the weights alone."""
    for_rows, for_run = _invariant(program.kernels, {STEP}), _invariant(program.kernels, {STEP, CURSOR})
    program.kernels = [
        kernel.with_notes(runs_for="a new run" if kernel in for_run else "new rows") if kernel in for_rows else kernel
        for kernel in program.kernels
    ]


def _invariant(kernels: Sequence[Kernel], varying: set[Axis]) -> set[Kernel]:
    """The kernels that depend neither on these axes nor on anything that a step changes."""
    moving = {buffer for kernel in kernels for buffer in kernel.written if buffer.slot} - {FAULT}
    fixed = {kernel for kernel in kernels if not kernel.loop}
    moving.update(buffer for kernel in kernels if kernel.loop for buffer in kernel.written)
    while stale := {
        kernel
        for kernel in fixed
        if not moving.isdisjoint([*kernel.read, *kernel.written]) or any(varying & x.axes for x in kernel.loads)
    }:
        fixed -= stale
        moving.update(buffer for kernel in stale for buffer in kernel.written if buffer is not FAULT)
    return fixed
