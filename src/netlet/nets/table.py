"""The default network for tables. The ideas are from RealMLP (Holzmüller et al., 2024) and Gorishniy et al. (2022)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class NumberEmbedding(nn.Module):
    """Gives each number `width` features: learned sums of its periodic and its piecewise-linear encodings.

    The periodic ones are cosines of the number. A piecewise-linear one rises from 0 to 1 across a bin.
    """

    starts: Tensor  # of the bins
    slopes: Tensor
    means: Tensor
    periodic_scale: Tensor

    def __init__(self, numbers: int, frequencies: int, bins: int, width: int) -> None:
        super().__init__()
        for name in ("starts", "slopes", "means"):
            self.register_buffer(name, torch.zeros(numbers, bins, 1))
        self.register_buffer("periodic_scale", torch.ones(1))
        self.frequencies = nn.Parameter(torch.zeros(numbers, frequencies, 1))
        self.phases = nn.Parameter(torch.zeros(numbers, frequencies, 1))
        self.periodic_weights = nn.Parameter(torch.zeros(numbers, width, frequencies))
        self.bin_weights = nn.Parameter(torch.zeros(numbers, width, bins))

    def piecewise(self, numbers: Tensor) -> Tensor:
        """(numbers, bins, rows). From unscaled numbers, since a narrow bin would magnify the scaling's rounding."""
        return ((numbers.T[:, None] - self.starts) * self.slopes).clamp(0, 1)

    def forward(self, numbers: Tensor, scaled: Tensor) -> Tensor:
        cosines = (scaled.T[:, None] * (2 * math.pi * self.frequencies) + self.phases).cos()
        periodic = torch.bmm(self.periodic_weights, cosines) * self.periodic_scale
        return (periodic + torch.bmm(self.bin_weights, self.piecewise(numbers) - self.means)).flatten(0, 1).T


class TableInputs(nn.Module):
    """Turns raw numbers and category codes into `width` features. Its buffers are fitted to the training rows.

    The features are the scaled numbers, their embeddings, the flags of blanks, and the categories' embeddings.
    """

    centre: Tensor
    inverse_scale: Tensor
    saw_blank: Tensor
    trust: Tensor

    def __init__(
        self,
        numbers: int,
        blanks: int,
        categories: int,
        codes: int,
        frequencies: int,
        bins: int,
        per_number: int,
        per_category: int,
    ) -> None:
        super().__init__()
        self.numbers, self.blanks, self.categories = numbers, blanks, categories
        self.width = numbers * (1 + per_number) + blanks + categories * per_category
        self.register_buffer("centre", torch.zeros(numbers))
        self.register_buffer("inverse_scale", torch.ones(numbers))
        self.register_buffer("saw_blank", torch.ones(blanks))
        self.register_buffer("trust", torch.ones(codes, 1))  # 0 for a category that training hardly saw
        self.scale = nn.Parameter(torch.ones(self.width))
        self.number_embedding = (
            NumberEmbedding(numbers, frequencies, bins, per_number) if numbers and per_number else None
        )
        if categories:
            self.category_embedding = nn.Parameter(torch.zeros(codes, per_category))

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        features = []
        if self.numbers:
            blank = numbers != numbers
            filled = torch.where(blank, self.centre, numbers)
            scaled = ((filled - self.centre) * self.inverse_scale).clamp(-1e4, 1e4)
            scaled = scaled * torch.rsqrt(1 + (scaled / 3).square())  # a smooth clip to (-3, 3)
            features.append(scaled)
            if self.number_embedding:
                features.append(self.number_embedding(filled, scaled))
            if self.blanks:
                features.append(blank[:, : self.blanks].float() * self.saw_blank)
        if self.categories:
            features.append(functional.embedding(codes, self.category_embedding * self.trust).flatten(1))
        return torch.cat(features, 1) * self.scale


class Perceptron(nn.Module):
    """Dense layers that draw their first weights from a given generator, never from PyTorch's global one."""

    def __init__(self, widths: Sequence[int], activation: str) -> None:
        super().__init__()
        self.activation, self.dropout = activation, 0.0
        self.weights = nn.ParameterList(torch.zeros(after, before) for before, after in pairwise(widths))
        self.biases = nn.ParameterList(torch.zeros(after) for after in widths[1:])

    @torch.no_grad()
    def initialise(self, generator: torch.Generator) -> None:
        """The last layer stays zero, so that training starts from the constant prediction."""
        for weight, bias in list(zip(self.weights, self.biases, strict=True))[:-1]:
            weight.normal_(0, weight.shape[1] ** -0.5, generator=generator)
            bias.normal_(0, 0.3, generator=generator)

    def forward(self, hidden: Tensor) -> Tensor:
        for depth, (weight, bias) in enumerate(zip(self.weights.parameters(), self.biases.parameters(), strict=True)):
            if depth:
                hidden = getattr(functional, self.activation)(hidden)
                if self.training and self.dropout:
                    hidden = functional.dropout(hidden, self.dropout)
            hidden = functional.linear(hidden, weight, bias)
        return hidden


class TableNetwork(nn.Module):
    def __init__(self, inputs: dict[str, int], widths: Sequence[int], activation: str) -> None:
        super().__init__()
        self.inputs = TableInputs(**inputs)
        self.layers = Perceptron([self.inputs.width, *widths], activation)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        return self.layers(self.inputs(numbers, codes))
