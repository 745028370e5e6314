"""The model file: one safetensors file, whose header holds everything but the arrays as JSON.

An array is named by its path in that JSON, such as `members/0/weights/bias`, where null stands in for it.
"""

import hashlib
import json
import os
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from netlet.errors import NetletError
from netlet.model.format_1 import from_format_1
from netlet.system import check_folder_of, replacing

FORMAT = 2
Restored = TypeVar("Restored")


def write_file(state: dict[str, Any], path: str | os.PathLike[str]) -> None:
    check_folder_of(path)
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_without_arrays({"format": FORMAT} | state, "", arrays), ensure_ascii=False)
    arrays["sha256"] = np.frombuffer(_digest(text, arrays), np.uint8)
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, {"netlet": text}))


def read_file(path: str | os.PathLike[str], restore: Callable[[dict[str, Any]], Restored]) -> Restored:
    """What `restore` makes of the file's state, in today's format. Nothing in the file is run as code."""
    if not Path(path).is_file():
        raise NetletError(f"There is no model file at {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = file.metadata()["netlet"]
            state = json.loads(text)
            if (version := state["format"]) > FORMAT:
                raise NetletError(
                    f"{path} was saved by a newer netlet, in format {version}, and this one reads up to {FORMAT}. "
                    "Upgrade netlet to use it."
                )
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        if arrays.pop("sha256").tobytes() != _digest(text, arrays):
            raise NetletError(f"{path} is damaged: its contents do not match its checksum.")
        return restore(from_format_1(state, arrays) if version == 1 else _with_arrays(state, arrays))
    except NetletError:
        raise
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError) as error:
        raise NetletError(f"{path} is not a netlet model file, or it is truncated or damaged.") from error


def _without_arrays(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[path.removeprefix("/")] = np.array(value, order="C")
        return None
    if isinstance(value, dict):
        return {key: _without_arrays(item, f"{path}/{key}", arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_arrays(item, f"{path}/{place}", arrays) for place, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _with_arrays(state: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    for path, array in arrays.items():
        *steps, name = path.split("/")
        reduce(lambda part, step: part[int(step) if isinstance(part, list) else step], steps, state)[name] = array
    return state


def _digest(text: str, arrays: dict[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.digest()
