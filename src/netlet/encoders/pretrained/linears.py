"""A pretrained network's linear layers, which take most of its time, run by oneDNN.

PyTorch gives float32 products to MKL, which leaves AVX-512 unused on AMD's processors. oneDNN uses what any processor
has, and can keep weights in the order in which it reads them. These are the operators that `torch.compile` calls.
"""

import os

import torch
from torch import Tensor, nn

from netlet.engine.targets import has_bfloat16

_USUAL_ROWS = 512  # only a hint for the order of the weights
_WITHOUT_BFLOAT16 = ("SSE41", "AVX", "AVX2", "AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE", "AVX512_CORE_VNNI")


class PackedLinear(nn.Linear):
    """Multiplies in `dtype`, and takes and gives float32, so that sums along the network's depth stay exact."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias  # some architectures read them directly
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.to(dtype), _USUAL_ROWS)
        self.packed_bias = None if layer.bias is None else layer.bias.to(dtype)

    def forward(self, values: Tensor) -> Tensor:
        values = values.to(self.packed.dtype)
        return torch.ops.mkldnn._linear_pointwise(values, self.packed, self.packed_bias, "none", [], "").float()


def pack_linears(network: nn.Module) -> None:
    """After this the network has no gradients, and cannot be exported."""
    if not _has_onednn():
        return
    dtype = torch.bfloat16 if has_bfloat16() and has_fast_products() else torch.float32
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Linear:
            network.set_submodule(name, PackedLinear(layer, dtype))


def has_fast_products() -> bool:
    """Whether oneDNN runs on a processor recent enough for bfloat16, even if netlet is kept to float32."""
    is_allowed = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() not in _WITHOUT_BFLOAT16
    return (
        _has_onednn()
        and is_allowed
        and bool(torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


def _has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
