"""Networks for texts: a bag of n-grams as in fastText (Joulin et al., 2017), alone or feeding a table's network."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from netlet.engine.bags import Bags
from netlet.nets.registry import build_network
from netlet.nets.table import Perceptron

MASS, WORD = -2, -1


class TextNetwork(nn.Module):
    """Sums the rows of `table` that a text names, and scales the sum to the text's length.

    A row holds `direct` scores, then the first of `widths` inputs to the dense layers, then two fixed numbers: MASS,
    the n-gram's share in the length, and WORD, which is 1 for a whole word. A text that has no known word scores 0.
    """

    signs: Tensor
    prior: Tensor
    wordless: Tensor  # how far to trust a text that has only parts of known words, as names and codes do

    def __init__(self, grams: int, outputs: int, direct: int, widths: Sequence[int], activation: str | None) -> None:
        super().__init__()
        self.direct, self.activation, self.sparse = direct, activation, True
        self.table = nn.Parameter(torch.zeros(grams, direct + sum(widths[:1]) + 2))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.layers = Perceptron([*widths, outputs], activation or "") if widths else None
        # One score is enough for two classes.
        self.register_buffer("signs", torch.tensor([-0.5, 0.5]) if direct == outputs - 1 == 1 else torch.ones(outputs))
        self.register_buffer("prior", torch.zeros(outputs))
        self.register_buffer("wordless", torch.zeros(1))

    def sums(self, texts: Bags) -> Tensor:
        return functional.embedding_bag(
            texts.indices,
            self.table,
            texts.offsets,
            mode="sum",
            sparse=self.sparse,
            per_sample_weights=texts.weights,
            include_last_offset=True,
        )

    def scores(self, sums: Tensor) -> Tensor:
        mass, words = sums[:, MASS:WORD].detach(), sums[:, WORD:].detach()
        pooled = sums[:, :MASS] * torch.rsqrt(mass + 1)
        scores: Tensor = self.bias
        if self.direct:
            scores = scores + pooled[:, : self.direct] * self.signs
        if self.layers is not None:
            hidden = pooled[:, self.direct :]
            scores = scores + self.layers(getattr(functional, self.activation)(hidden) if self.activation else hidden)
        return scores * (words + self.wordless * mass.clamp(max=1)).clamp(max=1)

    def forward(self, texts: Bags) -> Tensor:
        return self.from_sums(self.sums(texts))

    def from_sums(self, sums: Tensor, fading: Tensor | None = None) -> Tensor:
        """With `fading`, the scores move that far toward those of an empty text, but keep their whole gradient."""
        scores = self.scores(sums)
        return self.prior + (scores if fading is None else scores - fading * scores.detach())


class Correction(nn.Module):
    """Trains a text network on what other columns leave unexplained."""

    def __init__(self, network: TextNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, explained: Tensor, texts: Bags) -> Tensor:
        return explained + self.network.scores(self.network.sums(texts))


class StackedNetwork(nn.Module):
    """A table's network, to which the scores of a network for each other input are further numbers."""

    def __init__(self, readers: Sequence[dict[str, Any]], table: dict[str, Any]) -> None:
        super().__init__()
        self.readers, self.table = nn.ModuleList(map(build_network, readers)), build_network(table)

    def forward(self, numbers: Tensor, codes: Tensor, *texts: Bags) -> Tensor:
        scores = [reader(bags) for reader, bags in zip(self.readers, texts, strict=True)]
        return self.table(torch.cat([numbers, *scores], 1), codes)


class TextGradient(nn.Module):
    """Gives a network's outputs, and beside them the gradient of `aim` times those for each text's sums."""

    def __init__(self, network: dict[str, Any]) -> None:
        super().__init__()
        self.network = build_network(network).requires_grad_(False)
        self.readers = [part for part in self.network.modules() if isinstance(part, TextNetwork)]

    @torch.enable_grad()
    def forward(self, aim: Tensor, fading: Tensor, *inputs: Any) -> Tensor:
        table, texts = inputs[: -len(self.readers)], inputs[-len(self.readers) :]
        sums = [reader.sums(bags).detach().requires_grad_() for reader, bags in zip(self.readers, texts, strict=True)]
        outputs = torch.cat(
            [reader.from_sums(each, fading) for reader, each in zip(self.readers, sums, strict=True)], 1
        )
        if table:
            outputs = self.network.table(torch.cat([table[0], outputs], 1), table[1])
        return torch.cat([outputs.detach(), *torch.autograd.grad((outputs * aim).sum(), sums)], 1)
