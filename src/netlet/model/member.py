"""One trained network, as plain arrays. It runs as compiled code where it can, and otherwise in PyTorch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated, Any

import numpy as np

from netlet.batches import Batch, as_tensor, take
from netlet.engine.forward import BoundForward, CompiledForward, run_together
from netlet.errors import NotCompilable
from netlet.nets.registry import NETWORKS, Config, build_network, source_digest
from netlet.parallel.workers import Progress, limited_threads, map_on_threads
from netlet.settings import ENGINE, check_fields

BATCH = 64
FEW_ROWS = 4  # up to here, code that takes one row at a time is sooner done
ROWS_A_TURN, OUTPUTS_A_TURN = 1_024, 1 << 20  # that a thread takes through all members, so that they stay in its cache


@dataclass(frozen=True)
class RunOptions:
    threads: int = 1
    engine: Annotated[str, ENGINE] = "auto"
    serving: bool = False  # whether calls for a few rows will recur, and so repay compiling code of their own

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True, eq=False)
class Member:
    config: Config
    inputs: Sequence[str]  # the names in a batch of the network's arguments
    weights: dict[str, np.ndarray]  # its state_dict

    @classmethod
    def of(cls, network: Any, config: Config, inputs: Sequence[str]) -> "Member":
        """On the CPU, it shares the network's memory."""
        return cls(config, inputs, {name: value.numpy(force=True) for name, value in network.state_dict().items()})

    @property
    def always_compiled(self) -> bool:
        return not NETWORKS[self.config["type"]].rows_to_repay_compiling

    def module(self) -> Any:
        """A new `nn.Module` over the same memory."""
        network = _built(self.config)
        network.load_state_dict({name: as_tensor(value) for name, value in self.weights.items()}, assign=True)
        return network

    def compiled(self, batch: Batch, options: RunOptions) -> BoundForward | None:
        """The code for any part of `batch`, or None where PyTorch should run it. The cache has no say in that."""
        rows = len(batch[self.inputs[0]])
        least = 0 if options.engine == "native" else NETWORKS[self.config["type"]].rows_to_repay_compiling
        if options.engine == "torch" or rows < max(least, 1):
            return None
        size = 1 if options.serving and rows <= FEW_ROWS else BATCH
        if size not in self._forwards:
            key, example = json.dumps([self.config, source_digest()]), [batch[name][:1] for name in self.inputs]
            try:
                self._forwards[size] = CompiledForward(key, partial(_built, self.config), example, size).bind(
                    self.weights
                )
            except NotCompilable:
                self._forwards[size] = None
        return self._forwards[size]

    def outputs(self, batch: Batch, options: RunOptions) -> np.ndarray:
        return weighted_outputs([self], np.ones((1, 1), np.float32), batch, options)

    def eager_outputs(self, batch: Batch) -> np.ndarray:
        from netlet.training.prediction import predict

        return predict(self._module, [as_tensor(batch[name]) for name in self.inputs], engine="torch").numpy()

    @cached_property
    def _forwards(self) -> dict[int, BoundForward | None]:
        return {}

    _module = cached_property(module)

    def __reduce__(self) -> tuple[Any, ...]:
        return Member, (self.config, self.inputs, self.weights)


def weighted_outputs(members: Sequence[Member], weights: np.ndarray, batch: Batch, options: RunOptions) -> np.ndarray:
    """The sum of the outputs of members that take the same inputs, each times its line of `weights`."""
    forwards = [code for member in members if (code := member.compiled(batch, options))]
    native, inputs, rows = len(forwards) == len(members), members[0].inputs, len(batch[members[0].inputs[0]])
    step = min(ROWS_A_TURN, max(OUTPUTS_A_TURN // weights.size, BATCH))

    def run(start: int, progress: Progress | None = None) -> np.ndarray:
        some = batch if rows <= step else take(batch, slice(start, start + step))
        outputs = run_together(forwards, [some[name] for name in inputs]) if native else None
        if outputs is None:
            outputs = np.array([member.eager_outputs(some) for member in members])
        return (outputs * weights[:, None]).sum(0)

    starts = range(0, max(rows, 1), step)
    if not native:
        with limited_threads(options.threads):  # PyTorch has threads of its own
            return np.concatenate([run(start) for start in starts])
    return run(0) if len(starts) == 1 else np.concatenate(map_on_threads(run, starts, options.threads))


def _built(config: Config) -> Any:
    import torch

    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):  # PyTorch's layers draw their first weights
        return build_network(config).float().eval()
