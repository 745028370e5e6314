"""Checks in native code that many dicts still hold the same objects, and that some words of memory have not changed.

It calls only CPython's stable interface, with the GIL held.
"""

import ctypes
import functools
from array import array
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from netlet.engine.runtime import jit

ANYTHING = object()
"""In a snapshot, stands for whatever value its key has."""

# From `words` on are pairs of an address and its contents. From `first` on are, for each dict: its address, its size,
# and the addresses of each key and value, where zero matches any value.
_TEXT = """define i32 @hold(ptr %words, ptr %first, ptr %end, ptr %size_of, ptr %next_of) nounwind {
start:
  %position = alloca i64
  %key = alloca i64
  %value = alloca i64
  br label %pairs
pairs:
  %pair = phi ptr [%words, %start], [%next_pair, %read]
  %all_read = icmp eq ptr %pair, %first
  br i1 %all_read, label %dicts, label %read
read:
  %at_word = getelementptr i64, ptr %pair, i64 1
  %next_pair = getelementptr i64, ptr %pair, i64 2
  %address = load ptr, ptr %pair
  %word_then = load i64, ptr %at_word
  %word_now = load i64, ptr %address
  %same_word = icmp eq i64 %word_then, %word_now
  br i1 %same_word, label %pairs, label %different
dicts:
  %head = phi ptr [%first, %pairs], [%entry, %entries]
  %finished = icmp eq ptr %head, %end
  br i1 %finished, label %same, label %measure
measure:
  %dict = load ptr, ptr %head
  %at_size = getelementptr i64, ptr %head, i64 1
  %size = load i64, ptr %at_size
  %size_now = call i64 %size_of(ptr %dict)
  %body = getelementptr i64, ptr %head, i64 2
  %tail = getelementptr [2 x i64], ptr %body, i64 %size
  store i64 0, ptr %position
  %as_large = icmp eq i64 %size, %size_now
  br i1 %as_large, label %entries, label %different
entries:
  %entry = phi ptr [%body, %measure], [%following, %compare]
  %through = icmp eq ptr %entry, %tail
  br i1 %through, label %dicts, label %compare
compare:
  call i32 %next_of(ptr %dict, ptr %position, ptr %key, ptr %value)
  %at_value = getelementptr i64, ptr %entry, i64 1
  %following = getelementptr i64, ptr %entry, i64 2
  %key_then = load i64, ptr %entry
  %value_then = load i64, ptr %at_value
  %key_now = load i64, ptr %key
  %value_now = load i64, ptr %value
  %same_key = icmp eq i64 %key_then, %key_now
  %same_value = icmp eq i64 %value_then, %value_now
  %any_value = icmp eq i64 %value_then, 0
  %good_value = or i1 %same_value, %any_value
  %good = and i1 %same_key, %good_value
  br i1 %good, label %entries, label %different
same:
  ret i32 1
different:
  ret i32 0
}"""


@functools.cache
def _compiled() -> tuple[Callable[..., int], jit.Code]:
    """The function to call, and the code that must stay alive for it."""
    code = jit.load("comparing", lambda _: (_TEXT, {}))
    return ctypes.PYFUNCTYPE(ctypes.c_int32)(code.address("hold")), code


def comparison(
    pairs: Iterable[tuple[dict[Any, Any], Mapping[Any, Any]]], memory: Mapping[int, int], kept: object
) -> Callable[[], int]:
    """Tests whether each dict has its snapshot's very keys and values, in order, and each address its word.

    `kept` must keep all of those alive.
    """
    words = array("Q", [word for pair in memory.items() for word in pair])
    for current, snapshot in pairs:
        words.extend((id(current), len(snapshot)))
        for key, value in snapshot.items():
            words.extend((id(key), 0 if value is ANYTHING else id(value)))
    start = words.buffer_info()[0]
    ends = map(ctypes.c_void_p, (start, start + 2 * len(memory) * words.itemsize, start + len(words) * words.itemsize))
    test = functools.partial(_compiled()[0], *ends, ctypes.pythonapi.PyDict_Size, ctypes.pythonapi.PyDict_Next)
    vars(test)["kept"] = words, kept  # which must live as long as the test
    return test
