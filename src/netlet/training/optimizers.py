"""Making an optimizer quickly, and taking one or several."""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

from torch.optim import Optimizer

from netlet.errors import NetletError


def new_optimizer(kind: type[Optimizer], parameters: Iterable[Any], **options: Any) -> Optimizer:
    """`kind(parameters, **options)`, less the decorator that spends a second importing all of torch.compile."""
    optimizer = kind.__new__(kind)
    vars(optimizer)["add_param_group"] = functools.partial(inspect.unwrap(kind.add_param_group), optimizer)
    kind.__init__(optimizer, parameters, **options)
    del vars(optimizer)["add_param_group"]
    return optimizer


def as_optimizers(given: Any) -> list[Optimizer]:
    optimizers = list(given) if isinstance(given, tuple | list) else [given]
    if not optimizers or not all(hasattr(x, "param_groups") and not isinstance(x, type) for x in optimizers):
        raise NetletError(f"optimizer must be one of torch.optim, or a list of them; got {given!r}")
    return optimizers
