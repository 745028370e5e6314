"""A linear model of a table, with optional polynomial and sinusoid terms."""

from itertools import combinations_with_replacement

import torch
from torch import Tensor, nn
from torch.nn import functional


def monomials(numbers: int, degree: int) -> list[tuple[int, ...]]:
    """The columns to multiply for each term of the polynomial, the plain columns first."""
    return [term for size in range(1, degree + 1) for term in combinations_with_replacement(range(numbers), size)]


class LinearTable(nn.Module):
    """The dense terms are the monomials, the blank flags, and then the sines and cosines of each harmonic."""

    centre: Tensor
    inverse_scale: Tensor
    low: Tensor  # the fences, in standardised units
    high: Tensor
    factors: Tensor

    def __init__(self, numbers: int, blanks: int, codes: int, outputs: int, polynomial: int, sinusoids: int) -> None:
        super().__init__()
        self.blanks, self.polynomial, self.sinusoids = blanks, polynomial, sinusoids
        for name in ("centre", "inverse_scale", "low", "high"):
            self.register_buffer(name, torch.zeros(numbers))
        # Short monomials are filled up with a column of ones, which comes after the numbers.
        padded = [(*term, *[numbers] * (polynomial - len(term))) for term in monomials(numbers, polynomial)]
        self.register_buffer("factors", torch.tensor(padded, dtype=torch.int64).view(-1, polynomial), persistent=False)
        self.weight = nn.Parameter(torch.zeros(outputs, len(padded) + blanks + 2 * sinusoids * numbers))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.effects = nn.Parameter(torch.zeros(codes, outputs))

    def terms(self, numbers: Tensor) -> Tensor:
        blank = numbers != numbers
        scaled = torch.where(blank, 0.0, (numbers - self.centre) * self.inverse_scale).clamp(self.low, self.high)
        products = scaled
        if self.polynomial > 1:
            padded = functional.pad(scaled, (0, 1), value=1.0)
            products = padded[:, self.factors[:, 0]]
            for place in range(1, self.polynomial):
                products = products * padded[:, self.factors[:, place]]
        waves = [
            wave(harmonic * scaled) for harmonic in range(1, self.sinusoids + 1) for wave in (torch.sin, torch.cos)
        ]
        return torch.cat([products, blank[:, : self.blanks].float(), *waves], 1)

    def forward(self, numbers: Tensor, codes: Tensor) -> Tensor:
        dense = functional.linear(self.terms(numbers), self.weight, self.bias)
        return dense + functional.embedding(codes, self.effects).sum(1)
