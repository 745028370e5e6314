"""Finds the words of memory that say where a tensor's values and hooks are, for native code to compare.

Asking each tensor through Python would be a third of the cost of a compiled call. PyTorch does not promise these
places, so they are found by experiment, and checked for each tensor. Where that fails, Python asks after all.
"""

import ctypes
import functools

import torch
from torch import Tensor

_WORD = 8
# How far to look. Both are within the least that the fields of c10::TensorImpl and c10::StorageImpl take.
_TENSOR_WORDS, _STORAGE_WORDS = 20, 4
_ODD_OFFSET = 54_321  # which no other word would hold


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _words(start: int, count: int) -> list[int]:
    return [_word(start + number * _WORD) for number in range(count)]


@functools.cache
@torch.inference_mode(False)
def _places() -> tuple[int, ...] | None:
    """In bytes: of a tensor's C++ object, its storage and offset, the storage's data, and the two kinds of hooks."""
    if ctypes.sizeof(ctypes.c_void_p) != _WORD:
        return None
    probe = torch.empty(_ODD_OFFSET + 1, device="cpu")[_ODD_OFFSET:].detach().requires_grad_()
    probe.register_hook(print)
    probe.register_post_accumulate_grad_hook(print)
    storage, inner = probe.untyped_storage(), _words(probe._cdata, _TENSOR_WORDS)
    outer = _words(id(probe), torch._C.TensorBase.__basicsize__ // _WORD)
    sought = [
        (outer, probe._cdata),
        (inner, storage._cdata),
        (inner, _ODD_OFFSET),
        (_words(storage._cdata, _STORAGE_WORDS), storage.data_ptr()),
        (outer, id(probe._backward_hooks)),
        (outer, id(probe._post_accumulate_grad_hooks)),
    ]
    return tuple(words.index(x) * _WORD for words, x in sought) if all(x in words for words, x in sought) else None


def words_of(tensor: Tensor) -> dict[int, int] | None:
    """Words by their addresses, one of which changes if the tensor moves or gets its first hook.

    They must be compared in order: the first shows that the others still lie in live memory.
    """
    if (places := _places()) is None:
        return None
    storage, hooks = tensor.untyped_storage(), (tensor._backward_hooks, tensor._post_accumulate_grad_hooks)
    starts = id(tensor), tensor._cdata, tensor._cdata, storage._cdata, id(tensor), id(tensor)
    values = [tensor._cdata, storage._cdata, tensor.storage_offset(), storage.data_ptr()]
    values += [0 if x is None else id(x) for x in hooks]
    words = {start + place: int(value) for start, place, value in zip(starts, places, values, strict=True)}
    return words if all(_word(address) == value for address, value in words.items()) else None
