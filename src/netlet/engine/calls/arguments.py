"""Takes a call's arguments apart into tensors, numbers and a key for all the rest, and puts them together again."""

import copy
import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

NUMBERS = (float, int, np.float64, np.float32, np.int64)
CONSTANTS = (bool, str, bytes, type(None), torch.dtype, torch.device)
_DICTS = (dict, OrderedDict)
_STRIDED = torch.strided


def _is_sequence(kind: type) -> bool:
    return kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "__match_args__"))


def _is_record(thing: Any) -> bool:
    """Whether this is a dataclass that holds a batch, and so is likely to be another at each call."""
    fields = getattr(thing, "__dict__", {}).values() if dataclasses.is_dataclass(type(thing)) else ()
    return any(map(is_batch, fields)) and all(is_batch(x) or isinstance(x, NUMBERS + CONSTANTS) for x in fields)


def _with_fields(record: Any, values: list[Any]) -> Any:
    result = copy.copy(record)
    vars(result).update(zip(vars(record), values, strict=True))
    return result


def is_batch(thing: Any) -> bool:
    """Whether an argument is a tensor that may be another at each call. A Parameter counts as that very object."""
    return type(thing) is Tensor and thing.layout is _STRIDED


def take_apart(values: Iterable[Any], key: list[Any], tensors: list[Tensor], numbers: list[Any]) -> None:
    for x in values:
        kind = type(x)
        if kind is Tensor and x.layout is _STRIDED:
            tensors.append(x)
            key.append((x.dtype, x.shape, x.is_cpu, x.is_neg(), x.requires_grad and (x.is_leaf or "computed")))
        elif kind in NUMBERS:
            numbers.append(x)
            key.append(kind)
        elif kind in CONSTANTS:
            key.append((kind, x))
        elif kind in _DICTS:
            key.append((kind, *x))
            take_apart(x.values(), key, tensors, numbers)
        elif _is_sequence(kind):
            key.append((kind, len(x)))
            take_apart(x, key, tensors, numbers)
        elif _is_record(x):
            key.append((kind, *vars(x)))
            take_apart(vars(x).values(), key, tensors, numbers)
        elif isinstance(x, np.generic):
            key.append((kind, x))
        else:
            key.append(kind if kind is np.ndarray else id(x))


def assembly(thing: Any) -> tuple[list[Any], Callable[[list[Any]], Any]] | None:
    """The items of a tuple, list, dict or record, and a function that makes its like from others. Else None."""
    kind = type(thing)
    if kind in _DICTS:
        keys = list(thing)
        return list(thing.values()), lambda items: kind(zip(keys, items, strict=True))
    if _is_record(thing):
        blank = _with_fields(thing, [None] * len(vars(thing)))
        return list(vars(thing).values()), lambda items: _with_fields(blank, items)
    return (list(thing), getattr(kind, "_make", kind)) if _is_sequence(kind) else None


def replaced(thing: Any, replace: Callable[[Any], Any]) -> Any:
    """With each part replaced, in the order of `take_apart`."""
    if parts := assembly(thing):
        return parts[1]([replaced(item, replace) for item in parts[0]])
    return replace(thing)
