"""Functions that PyTorch fuses, or that peek at values, in covered operations. Autograd then derives their gradients.

Each takes the arguments of the function that it stands in for, and returns None to leave the call to that function.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from netlet.engine.cells import CELLS
from netlet.engine.trace.recurrences import recurrent_layers
from netlet.errors import NotCompilable

_CDIST_BY_PRODUCTS = 25  # with more rows, PyTorch itself takes Euclidean distances from a matrix product


def _checked(condition: Tensor) -> bool:
    """A check of values, as `torch.distributions` makes. The compiled step repeats it, and faults if it fails."""
    if not torch._is_all_true(condition).tolist():
        raise NotCompilable("the step's own check of its values fails")
    return True


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor | None:
    if num_classes < 1 or tensor.dtype != torch.int64:
        return None
    return tensor.new_zeros(*tensor.shape, num_classes).scatter(-1, tensor.unsqueeze(-1), 1)


def _weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> Tensor:
    return v * (g / torch.norm_except_dim(v, 2, dim))


def _bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = (torch.einsum("...i,oij->...oj", input1, weight) * input2.unsqueeze(-2)).sum(-1)
    return product if bias is None else product + bias


def _distances(x1: Tensor, x2: Tensor, p: float = 2, **_: Any) -> Tensor | None:
    if p == 2 and max(x1.shape[-2], x2.shape[-2]) > _CDIST_BY_PRODUCTS:
        return None
    return torch.linalg.vector_norm(x1.unsqueeze(-2) - x2.unsqueeze(-3), p, -1)


def _gaussian_loss(mean: Tensor, target: Tensor, var: Any, *, full: bool, eps: float, reduction: str) -> Tensor | None:
    if not isinstance(var, Tensor) or var.shape != mean.shape or reduction not in ("none", "mean", "sum"):
        return None
    _checked(~(var < 0))
    var = var.clone()
    var.detach().clamp_(min=eps)  # unseen by autograd, as in PyTorch
    losses = (var.log() + (mean - target) ** 2 / var + full * math.log(math.tau)) / 2
    return losses if reduction == "none" else getattr(losses, reduction)()


def one_at_a_time(name: str, tensors: Sequence[Tensor], *others: Any, **options: Any) -> Any:
    """`torch._foreach_<name>`, which `clip_grad_norm_` and averaged models use, as a plain loop."""
    name = {"maximum_": "clamp_min_", "minimum_": "clamp_max_"}.get(name, name)
    if not isinstance(tensors, Sequence) or not hasattr(Tensor, name):
        raise NotCompilable(f"this use of torch._foreach_{name} is not covered; write a loop over the tensors")
    results = []
    for number, tensor in enumerate(tensors):
        own = [x[number] if isinstance(x, Sequence) else x for x in others]
        factor = {"value": own.pop()} if name.startswith("addc") and len(own) == 3 else {}
        function = torch.linalg.vector_norm if name == "norm" else getattr(Tensor, name)
        results.append(function(tensor, *own, **factor, **options))
    return tensors if name.endswith("_") else tuple(results)


SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    torch._is_all_true: _checked,
    functional.one_hot: _one_hot,
    torch._weight_norm: _weight_norm,
    functional.bilinear: _bilinear,
    torch.cdist: _distances,
    functional.gaussian_nll_loss: _gaussian_loss,
    **{getattr(torch, name): functools.partial(recurrent_layers, name) for name in CELLS},
}
