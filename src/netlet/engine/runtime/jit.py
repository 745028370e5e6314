"""LLVM text to machine code in this process, through a cache in memory and one on disk."""

import functools
import gc
import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from netlet.engine.targets import Target, current_target
from netlet.system import cache_folder, replacing

# Both are round limits, not measured.
_KEPT_IN_MEMORY = 64
_KEPT_ON_DISK = 2_000
_lock = threading.RLock()  # folds that need the same code wait for one compilation
_loaded: dict[tuple[str, frozenset[str]], "Code"] = {}


class Code:
    """Machine code that is ready to call. It is freed with the last reference to it."""

    def __init__(self, target: Target, machine_code: bytes, metadata: dict[str, Any]) -> None:
        self.metadata = metadata
        self.spare_workspaces: list[Any] = []  # laid out for this code, and free for the next call of it
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine(), use_lmm=True)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
        self._engine.finalize_object()
        # Remembered, since a call into LLVM waits for any compilation that is under way.
        self.address: Callable[[str], int] = functools.cache(self._engine.get_function_address)


def assemble(text: str, target: Target) -> bytes:
    # The text is already tiled, vectorised and free of repeats, so LLVM's own passes would only add time.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module, target.machine() as machine:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        return bytes(machine.emit_object(module))


def _assemble_interruptibly(text: str, target: Target) -> bytes:
    """LLVM cannot be interrupted, but a wait for it can."""
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(assemble, text, target).result()
    finally:
        pool.shutdown(wait=False)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that Python would search all of PyTorch's for garbage, at 0.1 s each time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def stages_to_print() -> frozenset[str]:
    return frozenset(os.environ.get("NETLET_PRINT", "").replace(",", " ").split())


def load(signature: str, write: Callable[[Target], tuple[str, dict[str, Any]]]) -> Code:
    """The code that `write` gives as LLVM text and metadata. `signature` must tell all that these depend on."""
    target = current_target()
    name = hashlib.sha256(repr((signature, target, _engine_version())).encode()).hexdigest()
    key = name, stages_to_print()
    if code := _loaded.get(key):  # without waiting for another thread's compilation
        return code
    with _lock:
        if key not in _loaded:
            path = cache_folder("code") / name
            if stages_to_print() or (entry := _read(path)) is None:  # only compiling prints
                with _collector_paused():
                    text, metadata = write(target)
                entry = _assemble_interruptibly(text, target), metadata
                _write(path, *entry)
            _loaded[key] = Code(target, *entry)
            if len(_loaded) > _KEPT_IN_MEMORY:
                del _loaded[next(iter(_loaded))]
        return _loaded[key]


@functools.cache
def _engine_version() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return llvmlite.__version__ + hashlib.sha256(sources).hexdigest()


def _seal(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def _read(path: Path) -> tuple[bytes, dict[str, Any]] | None:
    """An entry is its checksum, a line of JSON and an object file. A damaged one counts as absent."""
    with suppress(OSError):
        entry = path.read_bytes()
        if entry[:32] == _seal(path, entry[32:]):
            metadata, _, machine_code = entry[32:].partition(b"\n")
            return machine_code, json.loads(metadata)
    return None


def _write(path: Path, machine_code: bytes, metadata: dict[str, Any]) -> None:
    contents = json.dumps(metadata).encode() + b"\n" + machine_code
    with suppress(OSError):  # a full or read-only disk only costs the next run a compilation
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(_seal(path, contents) + contents)
        entries = list(path.parent.iterdir())
        if len(entries) > _KEPT_ON_DISK:
            for old in sorted(entries, key=lambda entry: entry.stat().st_mtime)[: _KEPT_ON_DISK // 4]:
                old.unlink()
