"""Where training runs."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from netlet.errors import NetletError


def choose_device(name: str | torch.device | None, module: nn.Module) -> torch.device:
    """The named device or, with None, the one that the module is on."""
    if name is None:
        return next((x.device for x in itertools.chain(module.parameters(), module.buffers())), torch.device("cpu"))
    return named_device(name)


def named_device(name: str | torch.device) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:  # which one depends on PyTorch's build
        raise NetletError(f"The device {str(name)!r} is not available to PyTorch here. Try cpu.") from error


def move_training(
    module: nn.Module, loss: Callable[..., Tensor], optimizers: Sequence[torch.optim.Optimizer], device: torch.device
) -> None:
    if device != choose_device(None, module):
        module.to(device)
        for optimizer in optimizers:
            optimizer.load_state_dict(optimizer.state_dict())  # which moves the state to where its parameters are
    if isinstance(loss, nn.Module) and device != choose_device(None, loss):
        loss.to(device)
