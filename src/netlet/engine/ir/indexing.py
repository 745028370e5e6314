"""Index arithmetic: sums of loop axes, simplified by what is known of their ranges."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

UNBOUNDED = 1 << 40
"""The extent of what is only known at run time, such as the number of rows."""


@dataclass(frozen=True, eq=False)
class Axis:
    """A loop variable, from 0 up to `extent`."""

    extent: int


@dataclass(frozen=True)
class Quotient:
    """A floor division that could not be simplified. The dividend is never negative."""

    dividend: Index
    divisor: int

    @property
    def extent(self) -> int:
        return self.dividend.bounds()[1] // self.divisor + 1


@dataclass(frozen=True, eq=False)
class Lookup:
    """An index read from data. It is clamped below `extent`, so no value can reach stray memory."""

    value: Any  # an Expression, which is in turn made of indices
    extent: int


Atom = Axis | Quotient | Lookup
_ONLY_AXES = frozenset([Axis])
STEP = Axis(UNBOUNDED)
"""The number of the running step."""
CURSOR = Axis(UNBOUNDED)
"""Where the running step's batch starts in the order of rows."""


class Index:
    """`constant + sum(factor * atom)`."""

    __slots__ = ("_hash", "constant", "terms")

    def __init__(self, terms: dict[Atom, int] | None = None, constant: int = 0) -> None:
        self.terms = terms or {}
        self.constant, self._hash = constant, 0

    @staticmethod
    def of(atom: Atom) -> Index:
        return Index({atom: 1} if atom.extent > 1 else {})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Index) and self.constant == other.constant and self.terms == other.terms

    def __hash__(self) -> int:
        self._hash = self._hash or hash((frozenset(self.terms.items()), self.constant))
        return self._hash

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
            if not terms[atom]:
                del terms[atom]
        return Index(terms, self.constant + other.constant)

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, scale: int) -> Index:
        return Index({atom: factor * scale for atom, factor in self.terms.items() if scale}, self.constant * scale)

    def __floordiv__(self, divisor: int) -> Index:
        whole, rest = self._separate(divisor)
        low, high = rest.bounds()
        if low // divisor == high // divisor:
            return whole + low // divisor
        # Whole multiples may hide in the factors, as where a remainder was spelled with a quotient.
        small = Index({atom: factor % divisor for atom, factor in rest.terms.items()}, rest.constant)
        least, most = small.bounds()
        if least // divisor == most // divisor:
            return whole + (rest - small)._separate(divisor)[0] + least // divisor
        # Terms too small to carry into the next multiple of a common factor cannot change the result.
        for common in sorted({math.gcd(factor, divisor) for factor in rest.terms.values()} - {1}, reverse=True):
            coarse, fine = rest._separate(common)
            least, most = fine.bounds()
            if least // common == most // common:
                return whole + (coarse + least // common) // (divisor // common)
        for atom, factor in rest.terms.items():
            if isinstance(atom, Quotient) and factor == 1:
                return whole + (atom.dividend + (rest - Index({atom: 1})) * atom.divisor) // (atom.divisor * divisor)
        shift = low // divisor
        return whole + Index.of(Quotient(rest - shift * divisor, divisor)) + shift

    def __mod__(self, divisor: int) -> Index:
        # Spelled with a quotient, so that it cancels when a reshape is undone.
        return self - self // divisor * divisor

    def _separate(self, divisor: int) -> tuple[Index, Index]:
        """Return `whole` and `rest` such that `self == whole * divisor + rest`."""
        whole = {atom: factor // divisor for atom, factor in self.terms.items() if factor % divisor == 0}
        rest = {atom: factor for atom, factor in self.terms.items() if factor % divisor}
        return Index(whole), Index(rest, self.constant)

    def bounds(self) -> tuple[int, int]:
        reaches = [factor * (atom.extent - 1) for atom, factor in self.terms.items()]
        return self.constant + sum(r for r in reaches if r < 0), self.constant + sum(r for r in reaches if r > 0)

    def atoms(self) -> Iterator[Atom]:
        for atom in self.terms:
            yield atom
            if isinstance(atom, Quotient):
                yield from atom.dividend.atoms()

    def is_affine(self) -> bool:
        return _ONLY_AXES.issuperset(map(type, self.terms))

    def plain(self) -> Axis | None:
        """The axis, if this index is just that."""
        if len(self.terms) == 1 and not self.constant:
            ((atom, factor),) = self.terms.items()
            if factor == 1 and isinstance(atom, Axis):
                return atom
        return None

    def slope(self, axis: Axis) -> int | None:
        """How far one step of `axis` moves the index; None if that varies."""
        for atom in self.terms:
            if isinstance(atom, Quotient) and atom.dividend.slope(axis) != 0:
                return None
            if isinstance(atom, Lookup) and axis in atom.value.axes:
                return None
        return self.terms.get(axis, 0)


Place = Sequence[Index]
"""An index for each dimension of an array."""
ZERO = Index()


def place_of(axes: Sequence[Axis]) -> tuple[Index, ...]:
    return tuple(Index.of(axis) for axis in axes)


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dimension + 1 :]) for dimension in range(len(shape)))


def ravel(place: Place, strides: Sequence[int]) -> Index:
    terms: dict[Atom, int] = {}
    constant = 0
    for index, stride in zip(place, strides, strict=True):
        constant += index.constant * stride
        for atom, factor in index.terms.items():
            terms[atom] = terms.get(atom, 0) + factor * stride
    return Index({atom: factor for atom, factor in terms.items() if factor}, constant)


def unravel(offset: Index, shape: Sequence[int], strides: Sequence[int]) -> tuple[Index, ...]:
    """The place of `offset` in an array that fills its memory without gaps."""
    return tuple(
        offset // stride - offset // (stride * size) * size if size > 1 else ZERO
        for size, stride in zip(shape, strides, strict=True)
    )
