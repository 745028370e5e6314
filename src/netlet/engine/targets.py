"""The processor that code is made for."""

import functools
import os
from dataclasses import dataclass

from llvmlite import binding as llvm

from netlet.errors import NetletError, NotCompilable

PRECISIONS = ("float32", "bfloat16")


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    lanes: int  # of float32, in one vector
    registers: int
    threads: int = 1  # the most that may share a kernel
    bfloat16: bool = False  # whether products may round their factors to it

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    def machine(self) -> llvm.TargetMachine:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        return llvm.Target.from_triple(self.triple).create_target_machine(
            cpu=self.cpu, features=self.features, opt=2, reloc="pic", codemodel="small", jit=True
        )


def has_bfloat16() -> bool:
    """Whether the processor has instructions for it, and NETLET_BFLOAT16 allows them. Emulating them is slow."""
    allowed = os.environ.get("NETLET_BFLOAT16") != "0" and os.environ.get("NETLET_TARGET", "host") == "host"
    return allowed and llvm.get_process_triple().startswith("x86_64") and "+avx512bf16" in _target("host").features


def uses_bfloat16(precision: str) -> bool:
    """Whether code that is asked for in this precision will have products in bfloat16."""
    if precision not in PRECISIONS:
        raise NetletError(f"precision must be one of {', '.join(PRECISIONS)}; got {precision!r}")
    return precision == "bfloat16" and has_bfloat16()


def current_target() -> Target:
    """This processor or, if NETLET_TARGET is avx2 or sse, an older one that it can stand in for."""
    return _target(os.environ.get("NETLET_TARGET", "host"))


def is_known_processor() -> bool:
    try:
        return bool(current_target())
    except NotCompilable:
        return False


@functools.cache
def _target(name: str) -> Target:
    triple = llvm.get_process_triple() + "-elf" * (os.name == "nt")  # the only format that the JIT loads there
    if triple.startswith(("aarch64", "arm64")) and name == "host":
        return Target(triple, llvm.get_host_cpu_name(), "+neon", 4, 32)
    if not triple.startswith("x86_64"):
        raise NotCompilable(f"the engine makes no {name} code for {triple}")
    features = llvm.get_host_cpu_features()
    if name == "sse":
        return Target(triple, "x86-64-v2", "", 4, 16)
    if name == "avx2" and features["avx2"]:
        return Target(triple, "x86-64-v3", "", 8, 16)
    if name != "host":
        raise NetletError(f"NETLET_TARGET must be host, or avx2 or sse on a processor that has them; got {name!r}")
    lanes, registers = (16, 32) if features["avx512f"] else (8, 16) if features["avx2"] else (4, 16)
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), lanes, registers)
