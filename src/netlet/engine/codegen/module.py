"""Writes a whole program as an LLVM module: a function for each kernel, and `step`, which calls them."""

from netlet.engine.codegen.emitting import PARAMETERS, KernelWriter, Locations
from netlet.engine.ir.expressions import BYTES
from netlet.engine.ir.program import FAULT, Program
from netlet.engine.runtime.running import StepInfo
from netlet.engine.runtime.support import share_function
from netlet.engine.targets import Target

_ROOM = 192  # bytes after each buffer: a last vector of up to 128 may run into them, and 64 go to rounding
_CYCLES_FOR_A_CALL = 20  # an estimate, not measured
_CONDITIONS = {"each step": "true", "new rows": "%new_rows", "a new run": "%new_run"}


def write_module(program: Program, target: Target) -> tuple[str, StepInfo]:
    locations, slots, workspace = _allocate(program)
    declarations: dict[str, None] = {}
    functions = [
        KernelWriter(kernel, target.lanes, locations, declarations).text(f"kernel{number}")
        for number, kernel in enumerate(program.kernels)
    ]
    cycles = sum(kernel.schedule.cycles + _CYCLES_FOR_A_CALL for kernel in program.kernels)
    threads = max(kernel.schedule.threads for kernel in program.kernels)
    text = "\n".join([*declarations, share_function(target.is_x86), *functions, _step(program, locations)])
    return text, StepInfo(program.rows, slots, workspace, cycles, threads, program.ignores_row_order)


def _allocate(program: Program) -> tuple[Locations, list[str], int]:
    slots = list(dict.fromkeys(buffer.slot for buffer in program.buffers() if buffer.slot))
    locations, size = {}, 0
    for buffer in program.buffers():
        if buffer.slot:
            locations[buffer] = slots.index(buffer.slot) + 1, 0
        else:
            locations[buffer] = 0, size
            size += ((buffer.size - 1) * BYTES[buffer.dtype] + _ROOM) // 64 * 64
    return locations, slots, size


def _step(program: Program, locations: Locations) -> str:
    """The function that runs each kernel in turn. It returns 1 on a fault."""
    lines = ["define i32 @step(ptr %table, i64 %step, i64 %cursor, i1 %new_run, i1 %new_rows, ptr %team) nounwind {"]
    for number, kernel in enumerate(program.kernels):
        lines += [f"br i1 {_CONDITIONS[kernel.runs_for]}, label %run{number}, label %next{number}", f"run{number}:"]
        if kernel.schedule.threads > 1:
            arguments = f"ptr @kernel{number}, ptr %table, i64 %step, i64 %cursor, i64 {kernel.schedule.threads}"
            lines += [f"call void @share(ptr %team, {arguments})"]
        else:
            lines += [f"call void @kernel{number}({PARAMETERS.replace('%parts', '1').replace('%part', '0')})"]
        if FAULT in kernel.written:
            lines += [
                f"%entry{number} = getelementptr ptr, ptr %table, i64 {locations[FAULT][0]}",
                f"%flag{number} = load ptr, ptr %entry{number}",
                f"%fault{number} = load i32, ptr %flag{number}",
                f"switch i32 %fault{number}, label %stop [i32 0, label %next{number}]",
            ]
        else:
            lines += [f"br label %next{number}"]
        lines += [f"next{number}:"]
    return "\n".join([*lines, "ret i32 0", "stop:", "ret i32 1", "}"])
