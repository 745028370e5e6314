"""Writes a whole program as an LLVM module: a function for each form of kernel, and `step`, which calls them.

Where several kernels share a function, what differs between them is read from the constant array `arguments`.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from netlet.engine.codegen.assembly import Function, Value, constant
from netlet.engine.codegen.emitting import KernelWriter
from netlet.engine.codegen.workspace import HEADER, place_buffers
from netlet.engine.ir.comparing import Form, form_of
from netlet.engine.ir.expressions import BYTES
from netlet.engine.ir.indexing import CURSOR, STEP, dense_strides
from netlet.engine.ir.program import FAULT, Kernel, OuterLoop, Program, by_loop
from netlet.engine.runtime.running import StepInfo
from netlet.engine.runtime.support import share_function
from netlet.engine.targets import Target

_PARAMETERS = "ptr %table, i64 %step, i64 %cursor, i64 %part, i64 %parts"
_CYCLES_FOR_A_CALL = 20  # an estimate, not measured
_CONDITIONS = {"each step": "true", "new rows": "%new_rows", "a new run": "%new_run"}
_TURN, _FIRST_ARGUMENT = range(2)  # words of the workspace's header


def write_module(program: Program, target: Target) -> tuple[str, StepInfo]:
    module = _Module(program, target)
    cycles = sum((kernel.schedule.cycles + _CYCLES_FOR_A_CALL) * kernel.turns for kernel in program.kernels)
    threads = max((kernel.schedule.threads * kernel.schedule.loop_threads for kernel in program.kernels), default=1)
    info = StepInfo(program.rows, module.slots, module.workspace, cycles, threads)
    return module.text(), info


class _Module:
    def __init__(self, program: Program, target: Target) -> None:
        self.kernels, self.target = program.kernels, target
        self.slots = list(dict.fromkeys(buffer.slot for buffer in program.buffers() if buffer.slot))
        self.entries = {slot: entry for entry, slot in enumerate([None, *self.slots])}  # in the table of addresses
        self.offsets, self.spacings, self.workspace = place_buffers(program.kernels)
        self.declarations: dict[str, None] = {}
        self.arguments: list[int] = []
        self.calls: dict[Kernel, tuple[str, int | None]] = {}  # the function, and where the kernel's arguments start

    def text(self) -> str:
        alike: dict[Hashable, dict[Kernel, Form]] = defaultdict(dict)
        for kernel in self.kernels:
            form = form_of(kernel)
            alike[form.key, kernel.schedule.loop_threads, *map(self.spacings.get, form.starts)][kernel] = form
        functions = [self._function(f"kernel{number}", forms) for number, forms in enumerate(alike.values())]
        numbers = ", ".join(f"i64 {number}" for number in self.arguments)
        arguments = f"@arguments = internal constant [{len(self.arguments)} x i64] [{numbers}]"
        return "\n".join([*self.declarations, arguments, share_function(self.target.is_x86), *functions, self._step()])

    def _numbers(self, form: Form, model: Form) -> list[int]:
        """What turns the code for `model` into this kernel's: each buffer's entry and offset, then the labels."""
        numbers = []
        for (buffer, start), usual in zip(form.starts.items(), model.starts.values(), strict=True):
            numbers += [self.entries[buffer.slot], self.offsets.get(buffer, 0) + (start - usual) * BYTES[buffer.dtype]]
        return numbers + [label.number for label in form.labels]

    def _function(self, name: str, forms: dict[Kernel, Form]) -> str:
        (model, form), function = next(iter(forms.items())), Function(self.declarations)
        rows = [self._numbers(each, form) for each in forms.values()]
        varying = [at for at, column in enumerate(zip(*rows, strict=True)) if len(set(column)) > 1]
        for kernel, row in zip(forms, rows, strict=True):
            self.calls[kernel] = name, len(self.arguments) if varying else None
            self.arguments += [row[at] for at in varying]

        def word(array: Value, index: Value, dtype: str = "int64") -> Value:
            return function.load(function.offset(array, dtype, index), dtype)

        def own(pointer: Value, spacing: int) -> Value:
            """This thread's copy, where threads take whole turns."""
            if model.schedule.loop_threads == 1 or not spacing:
                return pointer
            return function.offset(
                pointer, "uint8", function.operate("multiply", Value("%part", "int64"), constant(spacing))
            )

        table, numbers = Value("%table", "pointer"), list(map(constant, rows[0]))
        header = own(word(table, constant(0), "pointer"), HEADER)
        for position, at in enumerate(varying):
            first = function.offset(Value("@arguments", "pointer"), "int64", word(header, constant(_FIRST_ARGUMENT)))
            numbers[at] = word(first, constant(position))
        bases = {
            buffer: own(
                function.offset(word(table, numbers[2 * n], "pointer"), "uint8", numbers[2 * n + 1]),
                self.spacings.get(buffer, 0),
            )
            for n, buffer in enumerate(form.starts)
        }
        labels = {x.number: number for x, number in zip(form.labels, numbers[2 * len(bases) :], strict=True)}
        given = {STEP: Value("%step", "int64"), CURSOR: Value("%cursor", "int64")}
        if model.loop:
            rest = word(header, constant(_TURN))
            for axis, stride in zip(model.loop.axes, dense_strides([x.extent for x in model.loop.axes]), strict=True):
                given[axis] = function.operate("divide", rest, constant(stride))
                rest = function.operate("subtract", rest, function.operate("multiply", given[axis], constant(stride)))
        KernelWriter(model, self.target.lanes, function, bases, labels).write(given)
        return function.text(f"internal void @{name}({_PARAMETERS})")

    def _step(self) -> str:
        """The function that runs each kernel in turn, and returns 1 on a fault. Before it, those of the outer loops."""
        functions: list[str] = []
        lines = [
            "define i32 @step(ptr %table, i64 %step, i64 %cursor, i1 %new_run, i1 %new_rows, ptr %team) nounwind {",
            *_header("0"),
        ]
        for number, group in enumerate(by_loop(self.kernels)):
            first, threads = group[0], group[0].schedule.loop_threads
            lines += [f"br i1 {_CONDITIONS[first.runs_for]}, label %run{number}, label %next{number}", f"run{number}:"]
            if first.loop and threads > 1:
                functions += self._shared_loop(group, first.loop, number)
                lines += [_shared_call(f"turns{number}", threads)]
            else:
                calls = [line for kernel in group for line in self._call(kernel, "0")]
                lines += _loop(calls, "0", str(first.loop.extent), number) if first.loop else calls
            if FAULT in first.written:
                lines += [
                    f"%entry{number} = getelementptr ptr, ptr %table, i64 {self.entries[FAULT.slot]}",
                    f"%flag{number} = load ptr, ptr %entry{number}",
                    f"%fault{number} = load i32, ptr %flag{number}",
                    f"switch i32 %fault{number}, label %stop [i32 0, label %next{number}]",
                ]
            else:
                lines += [f"br label %next{number}"]
            lines += [f"next{number}:"]
        return "\n".join([*functions, *lines, "ret i32 0", "stop:", "ret i32 1", "}"])

    def _shared_loop(self, group: Sequence[Kernel], loop: OuterLoop, number: int) -> list[str]:
        """One thread's stretches of the loop. There are never more threads than stretches."""
        lines = [f"define internal void @turns{number}({_PARAMETERS}) nounwind {{", *_header("%part")]
        for end, name in enumerate(["start", "stop"]):
            lines += [
                f"%{name}_part = add i64 %part, {end}",
                f"%{name}_share = mul i64 %{name}_part, {loop.stretches}",
                f"%{name}_stretch = udiv i64 %{name}_share, %parts",
                f"%{name} = mul i64 %{name}_stretch, {loop.extent // loop.stretches}",
            ]
        calls = [line for kernel in group for line in self._call(kernel, "%part")]
        return [*lines, *_loop(calls, "%start", "%stop", number), "ret void", "}"]

    def _call(self, kernel: Kernel, part: str) -> list[str]:
        (name, first), threads = self.calls[kernel], kernel.schedule.threads
        lines = [] if first is None else [f"store i64 {first}, ptr %first_argument"]
        alone = f"call void @{name}(ptr %table, i64 %step, i64 %cursor, i64 {part}, i64 1)"
        return [*lines, _shared_call(name, threads) if threads > 1 else alone]


def _shared_call(name: str, threads: int) -> str:
    return f"call void @share(ptr %team, ptr @{name}, ptr %table, i64 %step, i64 %cursor, i64 {threads})"


def _header(thread: str) -> list[str]:
    return [
        "%headers = load ptr, ptr %table",
        f"%turn = getelementptr [{HEADER // 8} x i64], ptr %headers, i64 {thread}, i64 {_TURN}",
        f"%first_argument = getelementptr [{HEADER // 8} x i64], ptr %headers, i64 {thread}, i64 {_FIRST_ARGUMENT}",
    ]


def _loop(body: Sequence[str], start: str, stop: str, number: int) -> list[str]:
    """It takes at least one turn."""
    return [
        f"store i64 {start}, ptr %turn",
        f"br label %loop{number}",
        f"loop{number}:",
        *body,
        f"%turn{number} = load i64, ptr %turn",
        f"%following{number} = add i64 %turn{number}, 1",
        f"store i64 %following{number}, ptr %turn",
        f"%again{number} = icmp ult i64 %following{number}, {stop}",
        f"br i1 %again{number}, label %loop{number}, label %done{number}",
        f"done{number}:",
    ]
