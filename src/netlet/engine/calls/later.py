"""Lets a backward pass run through the results of a compiled function that took none itself, by running it again."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from netlet.engine.calls.arguments import replaced


def attach_graph(
    outputs: list[Tensor], live: list[int], sources: Sequence[Tensor], again: Callable[[], Any], inputs: list[Tensor]
) -> None:
    """`again` repeats the call in PyTorch. The first of `outputs` are its result's tensors, in order."""
    attached = _Repeated.apply((outputs, live, again, inputs), *sources)
    for number, tensor in zip(live, attached, strict=True):
        outputs[number] = tensor


class _Repeated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *sources: Tensor) -> tuple[Tensor, ...]:
        outputs, live, ctx.again, inputs = call
        ctx.save_for_backward(*sources, *inputs)  # so that PyTorch objects if any has changed by then
        ctx.count = len(sources)
        return tuple([outputs[number] for number in live])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        sources, keeps_graph = ctx.saved_tensors[: ctx.count], torch.is_grad_enabled()
        results: dict[Tensor, None] = {}
        with torch.enable_grad():
            replaced(ctx.again(), lambda x: isinstance(x, Tensor) and x.grad_fn and results.setdefault(x))
        return None, *torch.autograd.grad(
            list(results), sources, gradients, create_graph=keeps_graph, allow_unused=True
        )
