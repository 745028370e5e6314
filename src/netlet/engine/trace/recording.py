"""Records the ATen operations that PyTorch runs. The only file that leans on PyTorch's dispatch machinery.

Tensors are recorded as strided views on their storage, so views need no record of their own.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from netlet.engine.trace.sources import Line, located, running_line
from netlet.engine.trace.sparse import sparse_product
from netlet.engine.trace.substitutes import SUBSTITUTES, one_at_a_time
from netlet.errors import NotCompilable

# A float given to these is read at run time, so a new dropout rate or loss weight needs no new code.
_SCALED_BY_ARGUMENT = {"mul", "div", "add", "sub", "rsub", "bernoulli"}
_READS_VALUES = {"tolist", "numpy", "__array__", "__dlpack__", "__repr__", "__format__", "data_ptr", "apply_"}
_READS_NUMBER = {"__float__", "__int__", "__index__"}  # in `torch.Tensor([x])`, the dispatcher sees none of these
_BACKWARD = (Tensor.backward, torch.autograd.backward)
_CONTRACTIONS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1}  # which argument is the left factor
_LARGEST_SETTING = 512  # bytes of a buffer whose values Python may read; they are compared before each run
READ_IN_PYTHON = (
    "the step reads a tensor's values in Python ({}); choose with torch.where, and return what is to be logged"
)
_CONSTRUCTORS = {"tensor", "as_tensor", "asarray", "new_tensor", "new"}
_ENGINE = torch.autograd.Variable._execution_engine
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
    line: Line | None = field(default=None, compare=False)  # of the user's code

    @property
    def elements(self) -> int:
        """How many numbers it writes."""
        return sum(map(_size, self.results))

    @property
    def multiplications(self) -> int:
        """The multiply-adds, if it is a matrix product, a convolution or a recurrence."""
        if self.name in _CONTRACTIONS:
            return _size(self.results[0]) * self.arguments[_CONTRACTIONS[self.name]].shape[-1]
        if self.name == "recurrence":
            return math.prod(self.arguments[2].shape[:2]) * sum(map(_size, self.arguments[3][:2]))
        if self.name == "recurrence_backward":
            return math.prod(self.arguments[2].shape[:2]) * _size(self.arguments[4])
        if self.name == "convolution":
            return _size(self.results[0]) * math.prod(self.arguments[1].shape[1:])
        if self.name == "convolution_backward":
            return _size(self.arguments[0]) * math.prod(self.arguments[2].shape[1:]) * 2
        return 0

    @property
    def in_place(self) -> bool:
        written = self.operator._schema.arguments[0].alias_info
        return bool(written and written.is_write)

    @property
    def name(self) -> str:
        return self.operator._opname.removesuffix("_")

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.operator.tags

    def operands(self) -> list[Any]:
        found: list[Any] = []
        map_nested(found.append, (self.arguments, self.options))
        return found

    def decomposition(self) -> Callable[..., Any] | None:
        """PyTorch's own definition of this operation in simpler ones."""
        if self.name.startswith(_LINEAR_MAPS) and self.name.endswith("_backward"):
            forward = decomposition_table.get(getattr(torch.ops.aten, self.name.removesuffix("_backward")).default)
            return forward and functools.partial(_transposed, forward)
        packet = getattr(torch.ops.aten, self.name, None) if self.in_place else None
        return decomposition_table.get(getattr(packet, self.operator._overloadname, self.operator))


def _size(view: TensorView | None) -> int:
    return math.prod(view.shape or ()) if view else 0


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
    kind = type(thing)
    if kind is dict:
        return {key: map_nested(function, value) for key, value in thing.items()}
    if kind is list or kind is tuple or kind is torch.Size:
        return [map_nested(function, item) for item in thing]
    return function(thing)


@functools.cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Recorder(TorchDispatchMode):
    """`on_operation` sees each operation, and `on_leaf` each leaf, as it is met. Either may refuse it."""

    def __init__(self, *, lift_scalars: bool = False) -> None:
        super().__init__()
        self.on_operation: Callable[[Operation], object] = id
        self.on_leaf: Callable[[Tensor], object] = id
        self.caller: Any = sys._getframe(1)  # lines are looked for in the frames below this one
        self.varies: Callable[[Tensor], bool] = lambda _: False  # whether a leaf stands for another at each step
        self.assumed: dict[int, Line | None] = {}  # leaves whose values Python has read
        self.operations: list[Operation] = []
        self.scalars: list[float] = []
        self.leaves: dict[int, Tensor] = {}  # storages that were there before: weights, buffers, constants
        self.leaf_views: list[tuple[TensorView, int]] = []  # with the size of the storage, in elements
        self._ragged: dict[int, torch.Size] = {}
        self._lift_scalars = lift_scalars
        self._storages: dict[int, tuple[int, Any]] = {}
        self._memory: dict[int, Any] = {}  # of each leaf, even if the step gives its tensor other `data`
        self._originals: dict[int, Any] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import the whole of torch.compile

    @property
    def written(self) -> set[int]:
        """The leaves that the step writes to."""
        return set(self._originals)

    def number_of(self, tensor: Tensor) -> int | None:
        """That of its storage, if the step has met it."""
        return self._storages.get(tensor.untyped_storage()._cdata, (None,))[0]

    def view(self, tensor: Tensor, *, made_here: bool = False) -> TensorView:
        if tensor.layout != torch.strided or not tensor.is_cpu or type(tensor) not in (Tensor, torch.nn.Parameter):
            raise NotCompilable("the step uses a tensor that is not a plain one on the CPU")
        storage = tensor.untyped_storage()
        if storage._cdata not in self._storages:
            if not made_here:
                self.on_leaf(tensor)
                self.leaves[len(self._storages)], self._memory[len(self._storages)] = tensor, storage
            # A weak reference keeps the address from being reused, but lets the values go as they would untraced.
            self._storages[storage._cdata] = len(self._storages), StorageWeakRef(storage)
            if not made_here:
                self.leaf_views.append((self.view(tensor), storage.nbytes() // tensor.element_size()))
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
            self._memory[number].copy_(original)

    def assume(self, tensor: Tensor, how: str) -> None:
        """Let Python read a tensor that comes from small buffers alone, such as a flag. They are then watched."""
        needed, made = {self.view(tensor).storage}, set()
        for operation in reversed(self.operations):
            written = {view.storage for view in operation.results if view}
            if written & needed:
                if operation.is_random:
                    raise NotCompilable(READ_IN_PYTHON.format(how))
                made |= set() if operation.in_place else written
                needed |= {x.storage for x in operation.operands() if isinstance(x, TensorView)}
        for number in needed - made:
            leaf = self.leaves.get(number)
            if (
                leaf is None
                or leaf.requires_grad
                or self.varies(leaf)
                or self._memory[number].nbytes() > _LARGEST_SETTING
            ):
                raise NotCompilable(READ_IN_PYTHON.format(how))
            self.assumed.setdefault(number, running_line(self.caller))

    def add(self, operation: Operation) -> None:
        self.operations.append(operation)
        self.on_operation(operation)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():  # or, in a backward pass, the Interceptor would see each look at a tensor
            return self._record(operator, args, kwargs or {})

    def _record(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = operator._opname
        if name in ("_local_scalar_dense", "equal", "is_nonzero"):
            for tensor in args:
                self.assume(tensor, ".item(), or a branch on data")
            return operator(*args)
        if operator.namespace == "profiler":
            return operator(*args, **kwargs)
        if torch.is_inference_mode_enabled():  # in which PyTorch hands over `linear` and its like whole
            with self:
                if (whole := operator.decompose(*args, **kwargs)) is not NotImplemented:
                    return whole
        if kwargs.get("generator"):
            raise NotCompilable(f"{name} is given a generator; leave it out, and seed with torch.manual_seed")
        if "out" in kwargs or name in ("set_", "resize_"):
            raise NotCompilable(f"{name} is used with out=, or to resize a tensor; use copy_")
        arguments, options = map_nested(lambda x: self.view(x) if isinstance(x, Tensor) else x, (args, kwargs))
        writes = operator._schema.is_mutable and torch.Tag.inplace_view not in operator.tags
        if writes or name == "native_batch_norm":  # whose schema hides that it updates the running statistics
            map_nested(self.keep_original, arguments[0] if writes else arguments[3:5])
        known = len(self._storages)
        result = operator(*args, **kwargs)
        outputs = result if isinstance(result, list | tuple) else [result]
        results = [self.view(x, made_here=True) if isinstance(x, Tensor) else None for x in outputs]
        if name.startswith("_embedding_bag") and len(outputs) == 4:
            results[1] = self.ragged(outputs[1])  # one entry for each word
        if writes or len(self._storages) > known:
            if self._lift_scalars and name.removesuffix("_") in _SCALED_BY_ARGUMENT:
                self._lift(arguments)
            self.add(Operation(operator, arguments, options, results, running_line(self.caller)))
        return result

    def keep_original(self, view: TensorView | None) -> None:
        if view and view.storage in self.leaves and view.storage not in self._originals:
            with torch._C._DisableTorchDispatch():
                self._originals[view.storage] = self._memory[view.storage].clone()

    def _lift(self, arguments: list[Any]) -> None:
        if len(arguments) > 1 and isinstance(arguments[1], float):
            self.scalars.append(arguments[1])
            arguments[1] = Scalar(len(self.scalars) - 1)


class Interceptor(TorchFunctionMode):
    """Catches what never reaches the dispatcher, and steers PyTorch away from fused kernels that hide their maths."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder
        self.sparse: dict[int, bool] = {}  # by the id of each embedding table: whether its gradient is sparse
        self.refusal: NotCompilable | None = None  # kept, because the step's own `except` may swallow it

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return self._intercept(function, args, kwargs or {})
        except NotCompilable as refusal:
            raise self.refuse(refusal) from None

    def refuse(self, refusal: NotCompilable) -> NotCompilable:
        self.refusal = self.refusal or located(refusal, running_line(self.recorder.caller))
        return refusal

    def on_gradient(self) -> None:
        """Called when the step reads or sets a `.grad`, or calls `backward`."""
        raise NotCompilable("the module or the loss uses .grad or backward; for such a step, use netlet.compile")

    def _backward(self, roots: Any, seeds: Any, retain_graph: Any, create_graph: bool, inputs: Any) -> None:
        """`torch.autograd.backward`, but with this mode still on for backward functions that are written in Python."""
        roots, inputs = ((x,) if isinstance(x, Tensor) else tuple(x or ()) for x in (roots, inputs))
        seeds = torch.autograd._tensor_or_tensors_to_tuple(seeds, len(roots))
        seeds = torch.autograd._make_grads(roots, seeds, is_grads_batched=False)
        keep = create_graph if retain_graph is None else retain_graph
        with self:
            _ENGINE.run_backward(roots, seeds, keep, create_graph, inputs, True, accumulate_grad=True)

    def _intercept(self, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        if name in _READS_VALUES or (name in _CONSTRUCTORS and any(map(_holds_tensor, [*args, *kwargs.values()]))):
            raise NotCompilable(READ_IN_PYTHON.format(name))
        if name in _READS_NUMBER:
            self.recorder.assume(args[0], name)
        if function in _BACKWARD or getattr(function, "__self__", None) is Tensor.grad:
            self.on_gradient()
        if function in _BACKWARD:
            seeds = kwargs.get("gradient", kwargs.get("grad_tensors"))
            return self._backward(args[0], seeds, kwargs["retain_graph"], kwargs["create_graph"], kwargs["inputs"])
        if name.startswith("_foreach_"):
            with self:
                return one_at_a_time(name.removeprefix("_foreach_"), *args, **kwargs)
        if (result := sparse_product(name, args)) is not None:
            return result
        if function in SUBSTITUTES and (result := SUBSTITUTES[function](*args, **kwargs)) is not None:
            return result
        if isinstance(out := kwargs.get("out"), Tensor):  # as in spectral normalisation
            result = function(*args, **dict(kwargs, out=None))
            if result.shape == out.shape:
                return out.copy_(result)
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
        return _ENGINE.run_backward(
            (loss,), (torch.ones_like(loss),), False, False, tuple(parameters), True, accumulate_grad=False
        )
    except RuntimeError as error:  # some steps, such as reentrant checkpoints, work only under `backward`
        raise NotCompilable(f"the backward pass cannot be traced ({error})") from error
