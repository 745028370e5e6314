"""Making an optimizer quickly."""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

from torch.optim import Optimizer


def new_optimizer(kind: type[Optimizer], parameters: Iterable[Any], **options: Any) -> Optimizer:
    """`kind(parameters, **options)`, less the decorator that spends a second importing all of torch.compile."""
    optimizer = kind.__new__(kind)
    vars(optimizer)["add_param_group"] = functools.partial(inspect.unwrap(kind.add_param_group), optimizer)
    kind.__init__(optimizer, parameters, **options)
    del vars(optimizer)["add_param_group"]
    return optimizer
