"""How `fit` hands a batch to a module and to a loss, where that is not simply `loss(module(X), y)`."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from netlet.engine.trace.sources import is_library
from netlet.errors import NetletError


def own_loss(output: Any) -> Tensor:
    """The loss that a module has computed itself."""
    value = output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", output)
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise NetletError(
            'without a loss, the module must return its own: one number, or a dict with one under "loss"; '
            f"got {f'a tensor of shape {tuple(value.shape)}' if isinstance(value, Tensor) else type(output).__name__}"
        )
    return value


@functools.lru_cache(maxsize=256)
def _keywords(forward: Callable[..., Any], keys: tuple[str, ...]) -> tuple[str, ...] | None:
    """The keys that `forward` takes by name. None if it wants the dict itself."""
    parameters = list(inspect.signature(forward).parameters.values())[1:]
    named = [x for x in parameters if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
    if any(x.default is x.empty and x.name not in keys for x in named):
        return None
    if any(x.kind is x.VAR_KEYWORD for x in parameters):
        return keys
    return tuple(key for key in keys if any(x.name == key for x in named)) or None


def split_dict(batch: Mapping[str, Any], module: nn.Module, loss: Callable[..., Tensor]) -> tuple[list[Any], list[Any]]:
    """The inputs and the targets in a batch that is one dict."""
    forward = type(module).forward
    names = _keywords(forward, tuple(batch))
    if names is None and is_library(forward.__module__):  # such as Sequential, which knows nothing of names
        values = [x for x in batch.values() if isinstance(x, Tensor)]
        return (values, []) if loss is own_loss else (values[:-1], values[-1:])
    inputs = dict(batch) if names is None else {name: batch[name] for name in names}
    if loss is own_loss or not _takes_targets(loss):
        return [inputs], []
    return [inputs], [x for name, x in batch.items() if name not in inputs and isinstance(x, Tensor)] or [dict(batch)]


def _takes_targets(loss: Callable[..., Tensor]) -> bool:
    try:
        return len(inspect.signature(loss.forward if isinstance(loss, nn.Module) else loss).parameters) != 1
    except ValueError:  # a built-in function has no signature
        return True


class DictCaller(nn.Module):
    """Gives a dict to a module as it wants it: by name, or whole. With `names`, it makes the dict from its inputs."""

    def __init__(self, module: nn.Module, names: Sequence[str] = ()) -> None:
        super().__init__()
        self.module, self.names = module, tuple(names)

    def forward(self, *inputs: Any) -> Any:
        if self.names:
            inputs = (dict(zip(self.names, inputs, strict=True)),)
        is_dict = len(inputs) == 1 and isinstance(inputs[0], dict)
        if is_dict and (names := _keywords(type(self.module).forward, tuple(inputs[0]))):
            return self.module(**{name: inputs[0][name] for name in names})
        return self.module(*inputs)
