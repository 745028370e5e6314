"""Finds whether shuffling the rows within a batch provably changes nothing but rounding."""

from collections.abc import Sequence

from netlet.engine.ir.expressions import Buffer, Position
from netlet.engine.ir.program import ORDER, Kernel, Program
from netlet.engine.targets import Target


def check_row_order(program: Program, _: Target) -> None:
    program.ignores_row_order = program.rows == 1 or _ignores_row_order(program.kernels)


def _ignores_row_order(kernels: Sequence[Kernel]) -> bool:
    by_row: dict[Buffer, int | None] = {}
    for kernel in kernels:
        if kernel.loop:  # whose turns are not followed here
            return False
        if ORDER in kernel.read:  # it gathers the batch
            by_row.update(dict.fromkeys(kernel.written, 0))
            continue
        found = {load.place[at].plain() for load in kernel.loads if (at := by_row.get(load.buffer)) is not None}
        axis = next(iter(found), None)
        if len(found) > 1 or (found and axis is None):
            return False
        for target in (store.target for store in kernel.stores):
            at = next((d for d, index in enumerate(target.place) if axis and index.plain() is axis), None)
            if by_row.setdefault(target.buffer, at) != at or (at is not None and target.buffer.slot):
                return False
            if at is None and axis in kernel.axes and not _adds(kernel):
                return False
        for value in kernel.addressed if axis else ():
            at = None if isinstance(value, Position) else by_row.get(value.buffer)  # type: ignore[attr-defined]
            if any(axis in set(index.atoms()) for d, index in enumerate(value.place) if d != at):
                return False
            if at is not None and value.buffer.shape[at] != axis.extent:  # type: ignore[attr-defined, union-attr]
                return False
    return True


def _adds(kernel: Kernel) -> bool:
    """Whether all that the kernel does is add to its targets."""
    return all(
        store.value.operation == "add" and getattr(store.value.operands[0], "key", None) == store.target.key
        for store in kernel.stores
    )
