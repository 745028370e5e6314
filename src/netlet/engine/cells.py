"""One time step of each of PyTorch's recurrent layers, forward and backward, for tensors and for expressions alike."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Values = Sequence[Any]


class Functions(NamedTuple):
    sigmoid: Callable[..., Any]
    tanh: Callable[..., Any]
    where: Callable[..., Any]


class Gradients(NamedTuple):
    from_input: Values  # of each gate's product with the input
    from_hidden: Values  # of its product with the hidden state
    states: Values  # of the earlier states, less what passes through those products


class Cell(NamedTuple):
    forward: Callable[[Functions, Values, Values, Values], tuple[Values, Values]]
    """From each gate's two products and the states: the new states, the hidden one first, and values to keep."""
    backward: Callable[[Functions, Values, Values], Gradients]
    """From the kept values and the new states' gradients."""
    gates: int
    kept: int
    adds_products: bool = True  # so that both have the same gradient


def _lstm(functions: Functions, from_input: Values, from_hidden: Values, states: Values) -> tuple[Values, Values]:
    admit, forget, candidate, emit = (x + h for x, h in zip(from_input, from_hidden, strict=True))
    admit, forget, emit = map(functions.sigmoid, (admit, forget, emit))
    candidate = functions.tanh(candidate)
    memory = forget * states[1] + admit * candidate
    squashed = functions.tanh(memory)
    return [emit * squashed, memory], [admit, forget, candidate, emit, states[1], squashed]


def _lstm_backward(_: Functions, kept: Values, gradients: Values) -> Gradients:
    (admit, forget, candidate, emit, earlier, squashed), (hidden, memory) = kept, gradients
    memory = memory + hidden * emit * (1 - squashed * squashed)
    gates = [
        memory * candidate * admit * (1 - admit),
        memory * earlier * forget * (1 - forget),
        memory * admit * (1 - candidate * candidate),
        hidden * squashed * emit * (1 - emit),
    ]
    return Gradients(gates, gates, [0, memory * forget])


def _gru(functions: Functions, from_input: Values, from_hidden: Values, states: Values) -> tuple[Values, Values]:
    reset, update = (functions.sigmoid(from_input[gate] + from_hidden[gate]) for gate in (0, 1))
    candidate = functions.tanh(from_input[2] + reset * from_hidden[2])
    distance = states[0] - candidate
    return [candidate + update * distance], [reset, update, candidate, from_hidden[2], distance]


def _gru_backward(_: Functions, kept: Values, gradients: Values) -> Gradients:
    (reset, update, candidate, recalled, distance), (hidden,) = kept, gradients
    new = hidden * (1 - update) * (1 - candidate * candidate)
    shared = [new * recalled * reset * (1 - reset), hidden * distance * update * (1 - update)]
    return Gradients([*shared, new], [*shared, new * reset], [hidden * update])


def _simple(activation: Callable[[Functions, Any], Any], derivative: Callable[[Functions, Any, Any], Any]) -> Cell:
    def forward(functions: Functions, from_input: Values, from_hidden: Values, _: Values) -> tuple[Values, Values]:
        hidden = activation(functions, from_input[0] + from_hidden[0])
        return [hidden], [hidden]

    def backward(functions: Functions, kept: Values, gradients: Values) -> Gradients:
        gate = derivative(functions, kept[0], gradients[0])
        return Gradients([gate], [gate], [0])

    return Cell(forward, backward, gates=1, kept=1)


CELLS = {  # by the names of PyTorch's functions
    "lstm": Cell(_lstm, _lstm_backward, gates=4, kept=6),
    "gru": Cell(_gru, _gru_backward, gates=3, kept=5, adds_products=False),
    "rnn_tanh": _simple(lambda f, x: f.tanh(x), lambda _, y, gradient: gradient * (1 - y * y)),
    "rnn_relu": _simple(lambda f, x: f.where(x < 0, 0, x), lambda f, y, gradient: f.where(y <= 0, 0, gradient)),
}
