"""The loss on held-out data, after each epoch of `fit`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_flatten, tree_unflatten

from netlet.engine.bags import Bags
from netlet.errors import NetletError
from netlet.training.compiling import CompiledFunction
from netlet.training.datasets import training_data
from netlet.training.prediction import Predictor, evaluating
from netlet.training.trainer import Trainer

_ROWS_COMPARED = 100  # unlike the predictor's batch, so that outputs which depend on other rows differ
# Both are round limits, not measured.
_MOST_ROWS_AT_ONCE = 4_000  # natively; more go through the predictor, whose batches stay in the cache
_MOST_NUMBERS_JOINED = 1 << 20  # of a loader's batches; with more, only their outputs are joined


def _score(module: nn.Module, loss: Callable[..., Tensor], inputs: Any, targets: Any, with_gradients: bool) -> Tensor:
    with evaluating(module), torch.set_grad_enabled(with_gradients):
        return loss(module(*inputs), *targets).detach()


def _joined(batches: Sequence[Any]) -> Any:
    """One batch of all the rows. None unless each part is a tensor with rows, of one shape in all batches."""
    flat, shapes = zip(*map(tree_flatten, batches), strict=True)
    if any(shape != shapes[0] for shape in shapes) or not all(isinstance(x, Tensor) and x.dim() for x in flat[0]):
        return None
    columns = list(zip(*flat, strict=True))
    if any(x.shape[1:] != column[0].shape[1:] for column in columns for x in column):
        return None
    return tree_unflatten(list(map(torch.cat, columns)), shapes[0])


class Validation:
    """The loss is taken once, over all rows, so a sum or any other reduction is the same whatever holds them."""

    def __init__(self, given: Any, module: nn.Module, loss: Callable[..., Tensor], trainer: Trainer, epochs: int):
        pair = given if isinstance(given, tuple | list) else (given, None)
        if len(pair) != 2:
            raise NetletError("validation must be (X, y), a Dataset or a DataLoader; or X alone, if training has no y")
        self.data = training_data(pair[0], pair[1], module, loss, batch_size=1024, shuffle=False)
        self.module, self.loss, self.trainer = self.data.module, loss, trainer
        rows = torch.from_numpy(self.data.rows)
        self.inputs, self.targets = (
            [x[rows].to(trainer.device) for x in group] for group in (self.data.inputs, self.data.targets)
        )
        self._predictor = Predictor(self.module, planned_calls=epochs)
        self._compiled = CompiledFunction(_score, planned_calls=epochs, quiet=True)
        self._rowwise: bool | None = None  # whether each row's output depends on it alone, as the predictor assumes
        self._with_gradients = False

    def __call__(self) -> float:
        try:
            return self._of_tensors() if self.data.loader is None else self._of_batches()
        except RuntimeError:
            if self._with_gradients:
                raise
        self._with_gradients = True  # as a loss needs that holds a derivative, such as a differential equation's
        return self()

    def _whole(self, inputs: Any, targets: Any, score: Callable[..., Tensor] = _score) -> float:
        return float(score(self.module, self.loss, inputs, targets, self._with_gradients))

    def _of_tensors(self) -> float:
        if self.trainer.engine != "native":
            return self._whole(self.inputs, self.targets)
        if len(self.inputs[0]) <= _MOST_ROWS_AT_ONCE:
            return self._whole(self.inputs, self.targets, self._compiled)
        if self._rowwise is not False and not self._with_gradients:
            with evaluating(self.module):
                outputs = self._predictor.natively(self.inputs)
                if outputs is not None and self._rowwise is None:
                    self._rowwise = self._agrees(outputs)
                if outputs is not None and self._rowwise:
                    return float(self.loss(outputs, *self.targets))
        return self._whole(self.inputs, self.targets)

    def _agrees(self, outputs: Tensor) -> bool:
        expected = self.module(*(x[:_ROWS_COMPARED] for x in self.inputs))
        found, margin = outputs[:_ROWS_COMPARED], 1e-4 * float(expected.abs().max())
        return found.shape == expected.shape and torch.allclose(found, expected, 0, margin)

    def _of_batches(self) -> float:
        batches, first, numbers = self.data.batches(self.trainer.device), [], 0
        for batch in batches:
            first.append(batch)
            if (numbers := numbers + sum(map(torch.numel, _tensors(batch)))) > _MOST_NUMBERS_JOINED:
                break
        else:
            if not first:
                raise NetletError("the validation data gave no batch")
            if joined := _joined(first):
                return self._whole(*joined)
        with evaluating(self.module), torch.set_grad_enabled(self._with_gradients):
            outputs = [(self.module(*x), y, _rows(x)) for x, y in itertools.chain(first, batches)]
            if joined := _joined([each[:2] for each in outputs]):
                return float(self.loss(joined[0], *joined[1]).detach())
            scores = [(float(self.loss(output, *y).detach()), rows) for output, y, rows in outputs]
        if getattr(self.loss, "reduction", None) == "sum":
            return sum(score for score, _ in scores)
        return sum(score * rows for score, rows in scores) / sum(rows for _, rows in scores)


def _rows(inputs: Any) -> int:
    return next(len(x) for x in tree_flatten(inputs)[0] if isinstance(x, Tensor | Bags))


def _tensors(batch: Any) -> list[Tensor]:
    return [x for x in tree_flatten(batch)[0] if isinstance(x, Tensor)]
