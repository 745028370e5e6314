"""The passes in order: from a lowered program to the LLVM module of one step."""

import os
import sys
from collections.abc import Callable

from netlet.engine.codegen.module import write_module
from netlet.engine.ir.printing import format_program
from netlet.engine.ir.program import Program
from netlet.engine.ir.verifying import verify
from netlet.engine.passes.chaining import chain
from netlet.engine.passes.cropping import crop
from netlet.engine.passes.hoisting import hoist
from netlet.engine.passes.inlining import inline
from netlet.engine.passes.pairing import pair
from netlet.engine.passes.parallelizing import parallelize
from netlet.engine.passes.planning import plan
from netlet.engine.passes.splitting import split_loops
from netlet.engine.passes.streaming import stream
from netlet.engine.passes.tiling import tile
from netlet.engine.runtime.jit import stages_to_print
from netlet.engine.runtime.running import StepInfo
from netlet.engine.targets import Target
from netlet.errors import NetletError

PASSES: list[Callable[[Program, Target], None]] = [
    crop,
    inline,
    split_loops,
    pair,
    plan,
    chain,
    tile,
    parallelize,
    stream,
    hoist,
]
"""Each changes the program in place."""


def compile_step(program: Program, target: Target) -> tuple[str, StepInfo]:
    stages = ["lower", *(each.__name__ for each in PASSES), "llvm", "all"]
    if unknown := stages_to_print() - set(stages):
        raise NetletError(f"NETLET_PRINT takes some of {','.join(stages)}; got {min(unknown)!r}")
    _inspect(program, "lower")
    for each in PASSES:
        each(program, target)
        _inspect(program, each.__name__)
    text, info = write_module(program, target)
    if "llvm" in stages_to_print():
        print(text, file=sys.stderr)
    return text, info


def _inspect(program: Program, stage: str) -> None:
    if stages_to_print() & {stage, "all"}:
        print(f"# after {stage}\n{format_program(program)}\n", file=sys.stderr)
    if os.environ.get("NETLET_VERIFY"):
        verify(program, stage)
