"""The forms of data that `fit` takes, as tensors that the engine can read wherever that is possible."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from netlet.engine.bags import Bags, Input
from netlet.errors import NetletError
from netlet.training.eager import Batch


@dataclass
class TrainingData:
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
            if not isinstance(batch, Sequence) or len(batch) < 2:
                raise NetletError("each item of a Dataset must be its inputs and then its target")
            yield (
                [x.to(device) for x in as_inputs(batch[0] if len(batch) == 2 else batch[:-1])],
                [batch[-1].to(device)],
            )


def _as_input(values: Any) -> Any:
    if isinstance(values, Bags):
        values.check()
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


def training_data(X: Any, y: Any, batch_size: int, shuffle: bool) -> TrainingData:
    if not isinstance(X, data.Dataset | data.DataLoader):
        if y is None:
            raise NetletError("y is needed, unless X is a Dataset or a DataLoader")
        inputs, targets = as_inputs(X), as_inputs(y)
        check_lengths(inputs + targets)
        return TrainingData(inputs, targets, np.arange(len(inputs[0])), batch_size, shuffle)
    if y is not None:
        raise NetletError("a Dataset or DataLoader brings its own targets, so y must be left out")
    loader = X
    if isinstance(X, data.Dataset):
        loader = data.DataLoader(X, batch_size, shuffle=shuffle and not isinstance(X, data.IterableDataset))
    assert isinstance(loader, data.DataLoader)
    return _from_tensors(loader) or TrainingData([], [], np.arange(0), loader.batch_size or 1, False, loader=loader)


def _from_tensors(loader: data.DataLoader) -> TrainingData | None:
    """The tensors behind a loader that does nothing but cut a TensorDataset, or a subset of one, into batches."""
    dataset: Any = loader.dataset
    subsets = []
    while type(dataset) is data.Subset:
        subsets.append(np.asarray(dataset.indices, np.int64))
        dataset = dataset.dataset
    batcher, plain = loader.batch_sampler, type(loader) is data.DataLoader and loader.collate_fn is data.default_collate
    if not plain or type(batcher) is not data.BatchSampler or type(dataset) is not data.TensorDataset:
        return None
    if len(dataset.tensors) < 2 or not hasattr(batcher.sampler, "__len__"):
        return None
    rows = np.arange(len(dataset))
    for indices in reversed(subsets):
        rows = rows[indices]
    sampler: Any = batcher.sampler
    shuffle = type(sampler) is data.RandomSampler and not (sampler.replacement or sampler.generator)
    usual = (shuffle or type(sampler) is data.SequentialSampler) and len(sampler) == len(rows)
    *inputs, target = dataset.tensors
    return TrainingData(
        [*inputs], [target], rows, batcher.batch_size, shuffle, None if usual else sampler, batcher.drop_last
    )
