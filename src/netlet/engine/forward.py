"""A network's forward pass as native code, found in the cache by a name. PyTorch is imported only to compile it."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from netlet.engine.bags import Bags, as_array, tensors_of
from netlet.engine.runtime import jit
from netlet.engine.runtime.running import Step, address, input_memory, padded_order
from netlet.engine.targets import Target

if TYPE_CHECKING:
    from torch import Tensor, nn

Inputs = Sequence["np.ndarray | Tensor | Bags"]


def _as_arrays(inputs: Inputs) -> list[np.ndarray | Bags]:
    return [x.map(as_array).uniform() if isinstance(x, Bags) else as_array(x) for x in inputs]


def _layout(inputs: Sequence[np.ndarray | Bags]) -> list[list[tuple[str, tuple[int, ...]]]]:
    return [[(part.dtype.str, part.shape[1:]) for part in tensors_of([x])] for x in inputs]


class CompiledForward:
    """The code of `build()`, a module in evaluation mode, for inputs like `example` and for any values of its weights.

    `key` must name all that the module's forward pass depends on, its source included, besides the values in its
    `state_dict`. `build` is called only if the code is not in the cache. Raises NotCompilable.
    """

    def __init__(self, key: str, build: Callable[[], "nn.Module"], example: Inputs, batch_size: int) -> None:
        arrays = _as_arrays(example)

        def write(target: Target) -> tuple[str, dict[str, Any]]:
            from netlet.engine.native import standalone_forward

            return standalone_forward(build, arrays, batch_size, target)

        self._code = jit.load(repr(("forward", key, _layout(arrays), batch_size)), write)
        self._interface = _layout(arrays), batch_size, tuple(self._code.metadata["output"])

    def bind(self, weights: Mapping[str, np.ndarray]) -> "BoundForward":
        """The forward pass on these arrays of a `state_dict`. They are not copied, so it follows changes to them."""
        metadata = self._code.metadata
        memory = {slot: np.frombuffer(bytes.fromhex(text), np.uint8) for slot, text in metadata["constants"].items()}
        for slot, (name, dtype, shape) in metadata["weights"].items():
            array = weights.get(name)
            fits = isinstance(array, np.ndarray) and array.dtype == dtype and list(array.shape) == shape
            if array is None or not fits or not array.flags.c_contiguous:
                raise ValueError(f"the weight {name} must be a contiguous {dtype} array of shape {tuple(shape)}")
            memory[slot] = array
        return BoundForward(Step(self._code, memory), self._interface)


class BoundForward:
    """A function from inputs to outputs, or to None if the data has a fault, such as an index out of range.

    It runs on the calling thread without the GIL, and several threads may call it at once.
    """

    def __init__(self, step: Step, interface: tuple[Any, ...]) -> None:
        self.step, self.interface = step, interface

    def __call__(self, inputs: Inputs) -> np.ndarray | None:
        outputs = run_together([self], inputs)
        return None if outputs is None else outputs[0]


def run_together(functions: Sequence[BoundForward], inputs: Inputs) -> np.ndarray | None:
    """The outputs of all, shaped (functions, rows, ...), with the inputs checked once and not for each function.

    The functions may have different keys, but must agree in their inputs, their batch size and their output's shape.
    """
    arrays, interface = _as_arrays(inputs), functions[0].interface
    (layout, batch_size, (dtype, shape)), rows = interface, len(arrays[0])
    if any(function.interface != interface for function in functions):
        raise ValueError("functions that run together must agree in their inputs, batch size and output")
    if _layout(arrays) != layout or any(len(x) != rows for x in arrays):
        found = [[(part.dtype.str, part.shape) for part in tensors_of([x])] for x in arrays]
        raise ValueError(f"the inputs must have equally many rows, each of type and shape {layout}; got {found}")
    order = padded_order(rows, batch_size)
    outputs = np.empty((len(functions), order.size, *shape), dtype)
    memory = input_memory(arrays) | {"order": order, "output": outputs}
    addresses = {slot: address(array) for slot, array in memory.items()}
    for function in functions:
        if not function.step.run_once(addresses, order.size // batch_size):
            return None
        addresses["output"] += outputs.strides[0]
    return outputs[:, :rows]
