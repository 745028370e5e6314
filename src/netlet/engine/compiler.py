"""The passes in order: from a program of kernels to the LLVM module of one step."""

from collections.abc import Sequence

from netlet.engine.emitting import PARAMETERS, KernelWriter
from netlet.engine.expressions import BYTES, Buffer
from netlet.engine.indexing import STEP
from netlet.engine.inlining import inline
from netlet.engine.planning import Plan, plan
from netlet.engine.program import FAULT, ORDER, Kernel, Program
from netlet.engine.refining import ignores_row_order, refine
from netlet.engine.running import StepInfo
from netlet.engine.runtime import SHARE
from netlet.engine.sharing import share
from netlet.engine.targets import Target
from netlet.engine.tiling import Schedule, schedule

_ROOM = 192  # bytes after each buffer, into which its last vector may run


def compile_step(program: Program, rows: int, target: Target, threads: int) -> tuple[str, StepInfo]:
    kernels = refine(inline(program.kernels), rows)
    planned = plan(kernels, rows, target.lanes)
    schedules = share([schedule(kernel, planned.strides, target) for kernel in planned.kernels], threads)
    homes, slots, workspace = _place(planned)
    declarations: dict[str, None] = {}
    functions = [
        KernelWriter(one, target.lanes, homes, declarations).text(f"kernel{number}")
        for number, one in enumerate(schedules)
    ]
    info = StepInfo(
        rows,
        slots,
        workspace,
        sum(one.cycles + 20 for one in schedules),
        max(one.threads for one in schedules),
        rows == 1 or ignores_row_order(kernels, ORDER),
    )
    return "\n".join([*declarations, SHARE[target.is_x86], *functions, _step(schedules, homes)]), info


def _place(planned: Plan) -> tuple[dict[Buffer, tuple[int, int]], list[str], int]:
    homes, slots, size = {}, list[str](), 0
    for buffer in dict.fromkeys(x for kernel in planned.kernels for x in [*kernel.read, *kernel.written]):
        if buffer.slot:
            slots += [buffer.slot] * (buffer.slot not in slots)
            homes[buffer] = slots.index(buffer.slot) + 1, 0
        else:
            homes[buffer] = 0, size
            last = sum((n - 1) * stride for n, stride in zip(buffer.shape, planned.strides[buffer], strict=True))
            size += (last * BYTES[buffer.dtype] + _ROOM) // 64 * 64
    return homes, slots, size


def _same_for_same_rows(kernels: Sequence[Kernel]) -> set[Kernel]:
    """The kernels that depend on the batch's rows alone, and need not run again while those stay the same."""
    moving = {buffer for kernel in kernels for buffer in kernel.written if buffer.slot} - {FAULT}
    fixed = set(kernels)
    while stale := {
        kernel
        for kernel in fixed
        if not moving.isdisjoint([*kernel.read, *kernel.written]) or any(STEP in x.axes for x in kernel.loads)
    }:
        fixed -= stale
        moving.update(buffer for kernel in stale for buffer in kernel.written if buffer is not FAULT)
    return fixed


def _step(schedules: Sequence[Schedule], homes: dict[Buffer, tuple[int, int]]) -> str:
    """The function that runs each kernel in turn. It returns 1 on a fault."""
    fixed = _same_for_same_rows([one.kernel for one in schedules])
    lines = ["define i32 @step(ptr %table, i64 %step, i64 %cursor, i1 %new_rows, ptr %team) nounwind {"]
    for number, one in enumerate(schedules):
        lines += [f"br i1 {'%new_rows' if one.kernel in fixed else 'true'}, label %run{number}, label %next{number}"]
        lines += [f"run{number}:"]
        if one.threads > 1:
            arguments = f"ptr @kernel{number}, ptr %table, i64 %step, i64 %cursor, i64 {one.threads}"
            lines += [f"call void @share(ptr %team, {arguments})"]
        else:
            lines += [f"call void @kernel{number}({PARAMETERS.replace('%parts', '1').replace('%part', '0')})"]
        if FAULT in one.kernel.written:
            lines += [
                f"%entry{number} = getelementptr ptr, ptr %table, i64 {homes[FAULT][0]}",
                f"%flag{number} = load ptr, ptr %entry{number}",
                f"%fault{number} = load i32, ptr %flag{number}",
                f"%fine{number} = icmp eq i32 %fault{number}, 0",
            ]
        lines += [
            f"br i1 {f'%fine{number}' if FAULT in one.kernel.written else 'true'}, label %next{number}, label %stop"
        ]
        lines += [f"next{number}:"]
    return "\n".join([*lines, "ret i32 0", "stop:", "ret i32 1", "}"])
