"""The forms of data that `fit` takes, as tensors that the engine can read wherever that is possible."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import data

from netlet.engine.bags import Bags, Input
from netlet.errors import NetletError
from netlet.training.eager import Batch
from netlet.training.objectives import DictCaller, own_loss, split_dict


@dataclass
class TrainingData:
    module: nn.Module  # the user's, or one that hands it its dicts
    loss: Callable[..., Tensor]
    inputs: list[Input]
    targets: list[Tensor]
    rows: np.ndarray  # those of the tensors that take part
    batch_size: int
    shuffle: bool
    sampler: Iterable[int] | None = None  # a DataLoader's own way to draw rows
    drop_last: bool = False
    loader: data.DataLoader | None = None  # where there are no tensors, and Python must make each batch

    @property
    def rows_a_pass(self) -> int:
        count = len(self.sampler) if self.sampler is not None else len(self.rows)  # type: ignore[arg-type]
        return count // self.batch_size * self.batch_size if self.drop_last else count

    def batches(self, device: torch.device) -> Iterator[Batch]:
        """One pass, as it comes."""
        if self.loader is None:
            for rows in torch.from_numpy(self.rows).split(self.batch_size):
                yield [x[rows].to(device) for x in self.inputs], [y[rows].to(device) for y in self.targets]
            return
        for batch in self.loader:
            inputs, targets = self._split(batch)
            yield [_moved(x, device) for x in inputs], [_moved(y, device) for y in targets]

    def _split(self, batch: Any) -> tuple[list[Any], list[Any]]:
        assert isinstance(self.module, DictCaller)
        if isinstance(batch, Mapping):
            return split_dict(batch, self.module.module, self.loss)
        parts = list(batch) if isinstance(batch, tuple | list) else [batch]
        inputs, targets = (parts, []) if self.loss is own_loss or len(parts) == 1 else (parts[:-1], parts[-1:])
        if len(inputs) == 1 and isinstance(inputs[0], tuple | list):
            inputs = as_inputs(inputs[0])
        return inputs, targets


def _moved(part: Any, device: torch.device) -> Any:
    if isinstance(part, Mapping):
        return {name: _moved(x, device) for name, x in part.items()}
    if isinstance(part, np.ndarray):
        part = _as_input(part)
    return part.to(device) if isinstance(part, Tensor | Bags) else part


def _as_input(values: Any) -> Any:
    if isinstance(values, Bags):
        values.check()
    if hasattr(values, "tocsr") or (isinstance(values, Tensor) and values.layout != torch.strided):
        raise NetletError(
            "the data is sparse: make it dense, or give its rows as netlet.Bags. "
            "A sparse matrix that is the same at each step, such as a graph's, belongs in the module"
        )
    if isinstance(values, Tensor | Bags):
        return values
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise NetletError(f"a module takes numbers, and the data holds {array.dtype}; for tables use netlet.Classifier")
    return torch.tensor(
        np.ascontiguousarray(array), dtype=torch.get_default_dtype() if array.dtype.kind == "f" else None
    )


def as_inputs(given: Any) -> list[Any]:
    """Tensors for one array, or for a tuple of them. NumPy's floats become PyTorch's default type."""
    several = isinstance(given, tuple | list) and given and all(isinstance(x, Tensor | Bags) for x in given)
    return [_as_input(values) for values in (given if several or isinstance(given, tuple) else [given])]


def check_lengths(tensors: Sequence[Input]) -> None:
    lengths = [0 if isinstance(x, Tensor) and not x.dim() else len(x) for x in tensors]
    if len(set(lengths)) != 1 or not lengths[0]:
        raise NetletError(f"inputs and targets must all have the same number of rows, at least one; got {lengths}")


def training_data(
    X: Any, y: Any, module: nn.Module, loss: Callable[..., Tensor], *, batch_size: int, shuffle: bool
) -> TrainingData:
    if not isinstance(X, data.Dataset | data.DataLoader):
        module, inputs, targets = _columns(X, y, module, loss)
        check_lengths(inputs + targets)
        return TrainingData(module, loss, inputs, targets, np.arange(len(inputs[0])), batch_size, shuffle)
    if y is not None:
        raise NetletError("a Dataset or DataLoader brings its own targets, so y must be left out")
    loader = X
    if isinstance(X, data.Dataset):
        loader = data.DataLoader(X, batch_size, shuffle=shuffle and not isinstance(X, data.IterableDataset))
    assert isinstance(loader, data.DataLoader)
    return _from_tensors(loader, module, loss) or TrainingData(
        DictCaller(module), loss, [], [], np.arange(0), loader.batch_size or 1, False, loader=loader
    )


def _columns(X: Any, y: Any, module: nn.Module, loss: Callable[..., Tensor]) -> tuple[nn.Module, list[Any], list[Any]]:
    """The module to call, its inputs and the loss's targets."""
    targets = [] if y is None else as_inputs(y)
    if not isinstance(X, Mapping):
        return (module, as_inputs(X) + targets, []) if loss is own_loss else (module, as_inputs(X), targets)
    inputs: list[Any] = [{name: _as_input(values) for name, values in X.items()}]
    if y is None:
        inputs, targets = split_dict(inputs[0], module, loss)
    if any(isinstance(x, dict) for x in targets) or (targets and loss is own_loss):
        raise NetletError("with a dict as X, give the loss's targets as y; or give no loss, and put them all in X")
    if inputs and isinstance(inputs[0], dict):
        return DictCaller(module, list(inputs[0])), list(inputs[0].values()), targets
    return module, inputs, targets


def _from_tensors(loader: data.DataLoader, module: nn.Module, loss: Callable[..., Tensor]) -> TrainingData | None:
    """The tensors behind a loader that does nothing but cut a TensorDataset, or a subset of one, into batches."""
    dataset: Any = loader.dataset
    subsets = []
    while type(dataset) is data.Subset:
        subsets.append(np.asarray(dataset.indices, np.int64))
        dataset = dataset.dataset
    batcher, plain = loader.batch_sampler, type(loader) is data.DataLoader and loader.collate_fn is data.default_collate
    if not plain or type(batcher) is not data.BatchSampler or type(dataset) is not data.TensorDataset:
        return None
    if not hasattr(batcher.sampler, "__len__"):
        return None
    rows = np.arange(len(dataset))
    for indices in reversed(subsets):
        rows = rows[indices]
    sampler: Any = batcher.sampler
    shuffle = type(sampler) is data.RandomSampler and not (sampler.replacement or sampler.generator)
    usual = (shuffle or type(sampler) is data.SequentialSampler) and len(sampler) == len(rows)
    columns = as_inputs(tuple(dataset.tensors))
    inputs, targets = (columns, []) if loss is own_loss or len(columns) == 1 else (columns[:-1], columns[-1:])
    return TrainingData(
        module, loss, inputs, targets, rows, batcher.batch_size, shuffle, None if usual else sampler, batcher.drop_last
    )
