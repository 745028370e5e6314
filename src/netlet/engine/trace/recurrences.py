"""Keeps each layer and direction of an RNN, LSTM or GRU whole while tracing: one operation forward, and one backward.

Their rules are in `rules.recurrences`. Sequences are shaped (time, batch, features).
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from netlet.engine.cells import CELLS, Functions

_FUNCTIONS = Functions(torch.sigmoid, torch.tanh, torch.where)


def _forward(name: str, reverse: bool, x: Tensor, weights: Sequence[Tensor], states: Sequence[Tensor]) -> list[Tensor]:
    """The hidden state after and before each time step, the values that the cell keeps, and the last states."""
    cell, steps = CELLS[name], []
    projected = functional.linear(x, *weights[::2])
    for row in projected.flip(0) if reverse else projected:
        products = [each.chunk(cell.gates, 1) for each in (row, functional.linear(states[0], *weights[1::2]))]
        earlier, (states, kept) = states[0], cell.forward(_FUNCTIONS, products[0], products[1], states)
        steps.append([states[0], earlier, torch.stack(list(kept))])
    return [*map(torch.stack, zip(*steps[:: -1 if reverse else 1], strict=True)), *states]


def _backward(
    name: str, reverse: bool, gradient: Tensor, kept: Tensor, weight: Tensor, states: Sequence[Tensor]
) -> list[Tensor]:
    """The gradients of the gates' products with the input and with the hidden state, and of the first states."""
    steps = []
    for time in range(len(kept))[:: 1 if reverse else -1]:
        found = CELLS[name].backward(_FUNCTIONS, kept[time].unbind(), [states[0] + gradient[time], *states[1:]])
        steps.append([torch.cat(list(gates), 1) for gates in found[:2]])
        states = [found.states[0] + steps[-1][1] @ weight, *found.states[1:]]
    return [*map(torch.stack, zip(*steps[:: 1 if reverse else -1], strict=True)), *states]


_LIBRARY = torch.library.Library("netlet", "FRAGMENT")
_LIBRARY.define("recurrence(str name, bool reverse, Tensor x, Tensor[] weights, Tensor[] states) -> Tensor[]")
_LIBRARY.define(
    "recurrence_backward(str name, bool reverse, Tensor gradient, Tensor kept, Tensor weight, Tensor[] states)"
    " -> Tensor[]"
)
_LIBRARY.impl("recurrence", _forward, "CPU")
_LIBRARY.impl("recurrence_backward", _backward, "CPU")


class _Recurrence(torch.autograd.Function):
    """`tensors` has the layer's `count` weights and biases, in PyTorch's order, and then its first states."""

    @staticmethod
    def forward(context: Any, name: str, reverse: bool, count: int, x: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        outputs, earlier, kept, *last = torch.ops.netlet.recurrence(name, reverse, x, tensors[:count], tensors[count:])
        context.options = name, reverse, count
        context.save_for_backward(earlier, kept, x, *tensors)
        return outputs, *last

    @staticmethod
    def backward(context: Any, gradient: Tensor, *last: Tensor) -> tuple[Tensor | None, ...]:
        (name, reverse, count), (earlier, kept, x, *tensors) = context.options, context.saved_tensors
        if torch.is_grad_enabled():  # a second derivative will follow, so autograd must see each time step
            inputs = [one.view_as(one) if one.requires_grad else one.detach().requires_grad_() for one in [x, *tensors]]
            outputs, _, _, *states = _forward(name, reverse, inputs[0], inputs[1 : count + 1], inputs[count + 1 :])
            return (
                None,
                None,
                None,
                *torch.autograd.grad([outputs, *states], inputs, [gradient, *last], create_graph=True),
            )
        from_input, from_hidden, *first = torch.ops.netlet.recurrence_backward(
            name, reverse, gradient, kept, tensors[1], last
        )
        gates = [each.flatten(0, 1) for each in (from_input, from_hidden)]
        weights = [gates[0].T @ x.flatten(0, 1), gates[1].T @ earlier.flatten(0, 1)]
        if count > 2:
            weights.append(gates[0].sum(0))
            weights.append(weights[-1].clone() if CELLS[name].adds_products else gates[1].sum(0))
        return None, None, None, from_input @ tensors[0], *weights, *first


def recurrent_layers(name: str, x: Tensor, initial: Any, parameters: Any, *options: Any) -> tuple[Tensor, ...] | None:
    """Stands in for `torch.lstm` and its relatives, unless the sequences are packed or the state is projected."""
    if len(options) != 6 or not isinstance(options[0], bool):
        return None
    has_biases, layers, dropout, training, bidirectional, batch_first = options
    directions, count = 1 + bidirectional, 2 + 2 * has_biases
    if len(parameters) != layers * directions * count:
        return None
    initial = [initial] if isinstance(initial, Tensor) else initial
    x, last = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        x = functional.dropout(x, dropout, training) if layer else x
        outputs: list[Tensor] = []
        for number in range(layer * directions, (layer + 1) * directions):
            tensors = [*parameters[number * count : (number + 1) * count], *(state[number] for state in initial)]
            output, *states = _Recurrence.apply(name, bool(outputs), count, x, *tensors)
            outputs.append(output)
            last.append(states)
        x = torch.cat(outputs, 2) if bidirectional else outputs[0]
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*last, strict=True))
