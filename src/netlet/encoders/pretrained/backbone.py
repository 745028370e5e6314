"""A pretrained network as plain data, which is all that a model file needs to build it again."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.torch
import torch

from netlet.encoders.pretrained.hub import CONFIG, INPUT_FILES, WEIGHTS, locate
from netlet.encoders.pretrained.linears import pack_linears
from netlet.errors import NetletError
from netlet.system import import_extra

# Entries of a configuration that make `transformers` fetch code and run it.
_CODE_ENTRIES = ("auto_map", "quantization", "implementation")
_TOKENS_A_BATCH = 512  # for each thread. More no longer stay in its cache.


@dataclass(frozen=True, eq=False)
class Backbone:
    name: str
    revision: str
    kind: str  # of the columns that it reads
    config: dict[str, Any]
    # In float16, and named as published: `transformers` renames its layers now and then, but always reads these.
    weights: dict[str, np.ndarray]
    input_file: np.ndarray  # the bytes of the tokenizer's or the image processor's JSON

    @classmethod
    def fetch(cls, source: str) -> "Backbone":
        folder, name, revision = locate(source)
        kind = next((kind for kind, file in INPUT_FILES.items() if (folder / file).is_file()), None)
        if kind is None or not (folder / CONFIG).is_file() or not (folder / WEIGHTS).is_file():
            raise NetletError(
                f"{source} is no encoder that netlet reads. It needs {CONFIG}, {WEIGHTS}, and "
                f"{' or '.join(INPUT_FILES.values())}. Weights in other formats can hold code, and are never loaded."
            )
        with usable(name):
            config = json.loads((folder / CONFIG).read_bytes())
            config.pop("_name_or_path", None)
            weights = {
                key: (values.half() if values.is_floating_point() else values).numpy()
                for key, values in safetensors.torch.load_file(folder / WEIGHTS).items()
            }
        return cls(name, revision, kind, config, weights, np.fromfile(folder / INPUT_FILES[kind], np.uint8))

    @cached_property
    def network(self) -> Any:
        """The fastest form for this processor."""
        pack_linears(network := self.built())
        return network

    def built(self) -> Any:
        """A plain float32 module."""
        transformers = import_extra("transformers", "pretrained")
        weights = {name: torch.from_numpy(values) for name, values in self.weights.items()}
        with usable(self.name), _quiet(transformers), torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            config = transformers.AutoConfig.for_model(**_without_code(self.config))
            network, report = transformers.MODEL_MAPPING[type(config)].from_pretrained(
                None, config=config, state_dict=weights, dtype=torch.float32, output_loading_info=True
            )
        if missing := sorted(name for name in report["missing_keys"] if "pooler" not in name and "mask_" not in name):
            raise NetletError(f"The encoder {self.name} lacks some of its weights, such as {missing[0]}.")
        return network.eval().requires_grad_(False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Backbone, tuple(getattr(self, field.name) for field in fields(self))


def batch_rows(tokens: int) -> int:
    """How many examples of this many tokens to run at a time."""
    return max(_TOKENS_A_BATCH * torch.get_num_threads() // tokens, 1)


@contextmanager
def usable(name: str) -> Iterator[None]:
    """A network that is damaged, or is made for another job, can fail in any way."""
    try:
        yield
    except (NetletError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise NetletError(f"{name} does not work as an encoder: {cause}") from error


def _without_code(config: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in config.items() if not any(part in key for part in _CODE_ENTRIES)}
    return {key: _without_code(value) if isinstance(value, dict) else value for key, value in kept.items()}


@contextmanager
def _quiet(transformers: Any) -> Iterator[None]:
    """It draws a bar for loading, and lists the weights that it has no use for."""
    logging = transformers.logging
    level, had_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if had_bar:
            logging.enable_progress_bar()
