"""A constant sparse matrix times a dense one, as in a graph network, spelled in lookups of the matrix's own arrays."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from netlet.errors import NotCompilable

_PRODUCTS = {"mm", "spmm", "dsmm", "_sparse_mm", "matmul", "__matmul__", "mv"}


def sparse_parts(tensor: Tensor) -> tuple[Tensor, ...]:
    """The arrays that a COO or CSR matrix is made of. The last holds its values."""
    with torch._C._DisableTorchDispatch(), torch.no_grad():
        if tensor.layout == torch.sparse_csr:
            return tensor.crow_indices(), tensor.col_indices(), tensor.values()
        return (tensor._indices(), tensor._values()) if tensor.is_sparse else ()


def sparse_product(name: str, arguments: Sequence[Any]) -> Tensor | None:
    """None if this is no such product."""
    if name not in _PRODUCTS or len(arguments) != 2 or not all(isinstance(x, Tensor) for x in arguments):
        return None
    matrix, dense = arguments
    if matrix.layout == torch.strided or dense.layout != torch.strided:
        return None
    if matrix.requires_grad:
        raise NotCompilable("a sparse matrix is being trained; only constant ones are covered")
    parts = sparse_parts(matrix)
    if not parts or matrix.dim() != 2 or parts[-1].dim() != 1 or not len(parts[-1]):
        return None
    if dense.dim() > 2 or dense.shape[:1] != matrix.shape[1:] or dense.dtype != matrix.dtype:
        return None
    table = dense.reshape(len(dense), -1)
    if matrix.is_sparse:
        (rows, columns), values = parts
        terms = functional.embedding(columns, table) * values[:, None]
        product = table.new_zeros(len(matrix), table.shape[1]).index_add(0, rows, terms)
    else:
        starts, columns, values = parts
        options = {"mode": "sum", "per_sample_weights": values, "include_last_offset": True}
        product = functional.embedding_bag(columns, table.contiguous(), starts, **options)  # type: ignore[arg-type]
    return product.reshape(len(matrix), *dense.shape[1:])
