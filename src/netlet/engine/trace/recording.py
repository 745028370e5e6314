"""Records the ATen operations that PyTorch runs. The only file that leans on PyTorch's dispatch machinery.

Tensors are recorded as strided views on their storage, so views need no record of their own.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from netlet.engine.trace.substitutes import SUBSTITUTES
from netlet.errors import NotCompilable

# A float given to these is read at run time, so a new dropout rate or loss weight needs no new code.
_SCALED_BY_ARGUMENT = {"mul", "div", "add", "sub", "rsub", "bernoulli"}
_READS_VALUES = {"tolist", "numpy", "__array__", "__dlpack__", "__repr__", "__format__", "data_ptr", "apply_"}
_READS_VALUES |= {"__float__", "__int__", "__index__"}  # in `torch.Tensor([x])`, the dispatcher sees none of these
_CONSTRUCTORS = {"tensor", "as_tensor", "asarray", "new_tensor", "new"}
_LINEAR_MAPS = ("upsample_", "_upsample_nearest", "replication_pad", "_adaptive_avg_pool")
_ATTENTION = {"scaled_dot_product_attention", "multi_head_attention_forward"}


class TensorView(NamedTuple):
    storage: int
    dtype: str
    shape: tuple[int, ...] | None  # None if it depends on the batch, as with the words of its texts
    strides: tuple[int, ...]
    offset: int


class Scalar(NamedTuple):
    number: int


@dataclass(frozen=True)
class Operation:
    operator: Any
    arguments: list[Any]
    options: dict[str, Any]
    results: list[TensorView | None]

    @property
    def in_place(self) -> bool:
        written = self.operator._schema.arguments[0].alias_info
        return bool(written and written.is_write)

    @property
    def name(self) -> str:
        return self.operator._opname.removesuffix("_")

    def decomposition(self) -> Callable[..., Any] | None:
        """PyTorch's own definition of this operation in simpler ones."""
        if self.name.startswith(_LINEAR_MAPS) and self.name.endswith("_backward"):
            forward = decomposition_table.get(getattr(torch.ops.aten, self.name.removesuffix("_backward")).default)
            return forward and functools.partial(_transposed, forward)
        packet = getattr(torch.ops.aten, self.name, None) if self.in_place else None
        return decomposition_table.get(getattr(packet, self.operator._overloadname, self.operator))


def _transposed(forward: Callable[..., Tensor], gradient: Tensor, *arguments: Any) -> Tensor | None:
    """The backward pass of a linear map, which autograd derives from the map's own decomposition."""
    first, *rest = arguments
    if isinstance(first, Tensor):  # the input itself; upsampling gives the output's size and then the input's
        shape, options = first.shape, rest or [gradient.shape[-2:]]
    else:
        shape, options = rest[0], [first, *rest[1:]]
    with torch.enable_grad():
        x = torch.zeros(shape, requires_grad=True)
        return gradients((forward(x, *options) * gradient).sum(), [x])[0]


def _holds_tensor(thing: Any) -> bool:
    return isinstance(thing, list | tuple) and any(isinstance(item, Tensor) or _holds_tensor(item) for item in thing)


def map_nested(function: Callable[[Any], Any], thing: Any) -> Any:
    if isinstance(thing, dict):
        return {key: map_nested(function, value) for key, value in thing.items()}
    if isinstance(thing, list | tuple) and not isinstance(thing, TensorView | Scalar):
        return [map_nested(function, item) for item in thing]
    return function(thing)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Recorder(TorchDispatchMode):
    def __init__(self, *, lift_scalars: bool = False) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.scalars: list[float] = []
        self.leaves: dict[int, Tensor] = {}  # storages that were there before: weights, buffers, constants
        self._ragged: dict[int, torch.Size] = {}
        self._lift_scalars = lift_scalars
        self._storages: dict[int, tuple[int, Any]] = {}
        self._originals: dict[int, Any] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import the whole of torch.compile

    def view(self, tensor: Tensor, *, made_here: bool = False) -> TensorView:
        if tensor.layout != torch.strided or not tensor.is_cpu or type(tensor) not in (Tensor, torch.nn.Parameter):
            raise NotCompilable("the step uses a tensor that is not a plain one on the CPU")
        storage = tensor.untyped_storage()
        if storage._cdata not in self._storages:
            if not made_here:
                self.leaves[len(self._storages)] = tensor
            self._storages[storage._cdata] = len(self._storages), storage  # held, so that its address is not reused
        number, dtype = self._storages[storage._cdata][0], dtype_name(tensor.dtype)
        if number in self._ragged:
            if tensor.shape != self._ragged[number]:
                raise NotCompilable("the parts of Bags can only be handed to an EmbeddingBag")
            return TensorView(number, dtype, None, (), 0)
        return TensorView(number, dtype, tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))

    def ragged(self, tensor: Tensor) -> TensorView:
        """Enter a tensor whose length depends on the batch."""
        self._ragged[self.view(tensor, made_here=True).storage] = tensor.shape
        return self.view(tensor)

    def undo(self) -> None:
        """Put back the weights and buffers that the step wrote to."""
        for number, original in self._originals.items():
            self.leaves[number].untyped_storage().copy_(original)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = operator._opname
        if name in ("_local_scalar_dense", "equal", "is_nonzero"):
            raise NotCompilable("the step reads a tensor's value in Python (.item(), or a branch on data)")
        if "out" in kwargs or kwargs.get("generator") or name in ("set_", "resize_"):
            raise NotCompilable(f"{name} is used with out=, with a generator, or to resize a tensor")
        arguments, options = map_nested(lambda x: self.view(x) if isinstance(x, Tensor) else x, (args, kwargs))
        writes = operator._schema.is_mutable and torch.Tag.inplace_view not in operator.tags
        if writes or name == "native_batch_norm":  # whose schema hides that it updates the running statistics
            map_nested(self._keep_original, arguments[0] if writes else arguments[3:5])
        known = len(self._storages)
        result = operator(*args, **kwargs)
        outputs = result if isinstance(result, list | tuple) else [result]
        results = [self.view(x, made_here=True) if isinstance(x, Tensor) else None for x in outputs]
        if name.startswith("_embedding_bag") and len(outputs) == 4:
            results[1] = self.ragged(outputs[1])  # one entry for each word
        if writes or len(self._storages) > known:
            if self._lift_scalars and name.removesuffix("_") in _SCALED_BY_ARGUMENT:
                self._lift(arguments)
            self.operations.append(Operation(operator, arguments, options, results))
        return result

    def _keep_original(self, view: TensorView | None) -> None:
        if view and view.storage in self.leaves and view.storage not in self._originals:
            self._originals[view.storage] = self.leaves[view.storage].untyped_storage().clone()

    def _lift(self, arguments: list[Any]) -> None:
        if len(arguments) > 1 and isinstance(arguments[1], float):
            self.scalars.append(arguments[1])
            arguments[1] = Scalar(len(self.scalars) - 1)


class Interceptor(TorchFunctionMode):
    """Catches what never reaches the dispatcher, and steers PyTorch away from fused kernels that hide their maths."""

    def __init__(self) -> None:
        super().__init__()
        self.sparse: dict[int, bool] = {}  # by the id of each embedding table: whether its gradient is sparse
        self.refusal: NotCompilable | None = None  # kept, because the step's own `except` may swallow it

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return self._intercept(function, args, kwargs or {})
        except NotCompilable as refusal:
            self.refusal = refusal
            raise

    def _intercept(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        if name in _READS_VALUES or (name in _CONSTRUCTORS and any(map(_holds_tensor, [*args, *kwargs.values()]))):
            raise NotCompilable(f"the step reads a tensor's values in Python ({name})")
        if function in SUBSTITUTES and (result := SUBSTITUTES[function](*args, **kwargs)) is not None:
            return result
        if name == "normalize" and kwargs.get("out") is not None:  # as in spectral normalisation
            return kwargs["out"].copy_(function(*args, **dict(kwargs, out=None)))
        if function in (functional.embedding, functional.embedding_bag):
            self.sparse[id(args[1])] = self.sparse.get(id(args[1]), True) and kwargs["sparse"]
            kwargs = {**kwargs, "sparse": False}
        elif name in _ATTENTION:
            with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
                return function(*args, **kwargs)
        elif name == "lstm":
            with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None):
                return function(*args, **kwargs)
        return function(*args, **kwargs)


def gradients(loss: Tensor, parameters: Sequence[Tensor]) -> tuple[Tensor | None, ...]:
    """`torch.autograd.grad`, but with `Interceptor` still on for backward functions that are written in Python."""
    try:
        return torch.autograd.Variable._execution_engine.run_backward(
            (loss,), (torch.ones_like(loss),), False, False, tuple(parameters), True, accumulate_grad=False
        )
    except RuntimeError as error:  # some steps, such as reentrant checkpoints, work only under `backward`
        raise NotCompilable(f"the backward pass cannot be traced ({error})") from error
