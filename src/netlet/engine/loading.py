"""From a trace to machine code that is bound to the trace's tensors, through the cache."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from netlet.engine.compiler import compile_step
from netlet.engine.ir.program import Program
from netlet.engine.runtime import jit
from netlet.engine.runtime.running import Step, StepInfo
from netlet.engine.targets import Target
from netlet.engine.trace.tracing import Trace
from netlet.errors import EngineBug, NetletError, NotCompilable

Lower = Callable[[Trace], Program]


def compiled(trace: Trace, lower: Lower, target: Target, threads: int) -> tuple[str, StepInfo]:
    try:
        return compile_step(lower(trace), replace(target, threads=threads))
    except RecursionError:
        raise NotCompilable("the step has too long a chain of operations") from None
    except (NetletError, AssertionError):  # the latter is the verifier's, which only those who work on netlet turn on
        raise
    except Exception as error:
        raise EngineBug.of("compiling", error) from error


def leaf_memory(trace: Trace) -> dict[str, torch.UntypedStorage]:
    leaves = {f"leaf {number}": leaf for number, leaf in trace.leaves.items()}
    leaves["scalars"] = torch.tensor(trace.scalars, dtype=torch.float32)
    return {slot: leaf.untyped_storage() for slot, leaf in leaves.items()}


def load_code(trace: Trace, signature: str, lower: Lower, threads: int, bfloat16: bool = False) -> jit.Code:
    """`signature` must tell all that `lower` depends on, besides the trace."""

    def write(target: Target) -> tuple[str, dict[str, Any]]:
        text, info = compiled(trace, lower, replace(target, bfloat16=bfloat16), threads)
        return text, {"step": info}

    return jit.load(f"{torch.__version__} {threads} {bfloat16} {trace.digest} {signature}", write)


def load_step(trace: Trace, signature: str, lower: Lower, threads: int, bfloat16: bool = False) -> Step:
    return Step(load_code(trace, signature, lower, threads, bfloat16), leaf_memory(trace))
