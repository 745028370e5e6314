"""A batch: the networks' inputs by name, each a NumPy array or `Bags` of them, with a row for each example."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from netlet.engine.bags import Bags

Batch = Mapping[str, Any]
NUMBERS, CODES = "numbers", "codes"  # the inputs that all columns share
TABLE = [NUMBERS, CODES]


def take(batch: Batch, rows: slice | np.ndarray) -> Batch:
    """Some rows of a batch. Only a slice can be taken without PyTorch."""

    def of(values: Any) -> Any:
        if isinstance(values, Bags) and not isinstance(rows, slice):
            return as_tensor(values)[as_tensor(rows)].map(np.asarray)
        return values[rows]

    return {name: of(values) for name, values in batch.items()}


def as_tensor(values: np.ndarray | Bags) -> Any:
    """An input for PyTorch, in the same memory."""
    import torch

    return values.map(torch.from_numpy) if isinstance(values, Bags) else torch.from_numpy(values)
