"""Gives large products factors in bfloat16, packed in pairs, so that one instruction adds two terms to a float32 sum.

Each term of a sum's first half is paired with its like in the second half. Neighbours would do as well, but halves
make the packing plain elementwise work, whichever axis later fills the lanes.
"""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from netlet.engine.ir.expressions import BYTES, Buffer, Element, Rewriter, apply
from netlet.engine.ir.indexing import Axis, Index, place_of
from netlet.engine.ir.program import Kernel, OuterLoop, Program, Store, by_loop
from netlet.engine.passes import costs
from netlet.engine.targets import Target

# In cycles, from timing layers of 16 to 1,000 units on batches of 1 to 256 rows, on Zen 5.
_PACKING = 4.0  # for each vector of pairs
_PACKING_FROM_AFAR = 8.0  # where the factor is too large for the cache
_CALLS = 150  # of the two kernels that pack
_SHORTEST_SUM = 12


def pair(program: Program, target: Target) -> None:
    if not target.bfloat16:
        return
    kernels: list[Kernel] = []
    packed: dict[Buffer, dict[Hashable, Buffer]] = {}  # of buffers that have not changed since
    for group in by_loop(program.kernels):
        written = {buffer for kernel in group for buffer in kernel.written}
        members: list[Kernel] = []
        for kernel in group:
            best = min(_pairings(kernel, written), key=lambda pairing: pairing.cycles(target.lanes), default=None)
            if not best or not best.pays(target.lanes):
                members.append(kernel)
                continue
            pairs = []
            for factor in best.factors:
                known = {} if factor.loop else packed.setdefault(factor.source.buffer, {})
                if factor.key not in known:
                    known[factor.key] = Buffer(factor.shape, "int32", transient=True)
                    (members if factor.loop else kernels).extend(factor.packing(known[factor.key]))
                pairs.append(known[factor.key].at(factor.place))
            members.append(best.product(pairs))
        kernels += members
        for buffer in written:
            packed.pop(buffer, None)
    program.kernels = kernels


@dataclass(frozen=True)
class _Factor:
    """One side of a product, as an array of pairs with a dimension for each of `axes`."""

    axes: tuple[Axis, ...]
    source: Element  # the first of the pair at each point of `axes`
    partner: Element
    lone: Axis | None  # in a sum of odd length: the axis whose last point has no partner
    place: tuple[Index, ...]  # where the product reads the array
    loop: OuterLoop | None  # the product's, if each turn needs other pairs

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.extent for axis in self.axes)

    @property
    def key(self) -> Hashable:
        """The same for factors that pack the same pairs of one buffer."""
        numbers: dict[object, int] = {axis: number for number, axis in enumerate(self.axes)}
        indices = [*self.source.place, *self.partner.place]
        terms = [(x.constant, *((numbers.get(atom, atom), step) for atom, step in x.terms.items())) for x in indices]
        return self.shape, numbers.get(self.lone), *terms

    def packing(self, buffer: Buffer) -> list[Kernel]:
        rows = self.source.buffer.batch
        batch = None if rows is None else self.source.place[rows].plain()
        batch = batch if batch in self.axes else None
        buffer.batch = self.axes.index(batch) if batch else None
        target = buffer.at(place_of(self.axes))

        def kernel(partner: Element | float) -> Kernel:
            store = Store(target, apply("pair", self.source, partner, dtype="int32"))
            return Kernel(self.axes, (store,), defines=not self.lone, loop=self.loop, batch=batch)

        if not self.lone:
            return [kernel(self.partner)]
        most = Axis(self.lone.extent - 1)
        last = kernel(0).rewritten(Rewriter({self.lone: Index(None, most.extent)}))
        return [
            replace(kernel(self.partner).relooped({self.lone: [most]}), batch=most if batch is self.lone else batch),
            replace(last, axes=tuple(axis for axis in self.axes if axis is not self.lone)),
        ]


@dataclass(frozen=True)
class _Pairing:
    kernel: Kernel
    axis: Axis
    half: Axis
    factors: list[_Factor]

    def product(self, pairs: list[Element]) -> Kernel:
        return replace(
            self.kernel,
            reduced=tuple(self.half if axis is self.axis else axis for axis in self.kernel.reduced),
            term=apply("dot_pairs", *pairs, dtype="float32"),
            batch=self.half if self.kernel.batch is self.axis else self.kernel.batch,
        )

    def packing(self, lanes: int) -> float:
        cycles = 0.0
        for factor in self.factors:
            size = math.prod(factor.shape)
            each = _PACKING_FROM_AFAR if 2 * size * BYTES["float32"] > costs.CACHE else _PACKING
            cycles += size / lanes * each / (1 if factor.loop else self.kernel.turns)
        return cycles

    def cycles(self, lanes: int) -> float:
        """Half a batch may fill the lanes less well than the whole did."""
        turns = -(-self.half.extent // lanes) * lanes if self.axis is self.kernel.batch else self.half.extent
        return self.kernel.points / self.axis.extent * turns / lanes / 2 + self.packing(lanes)

    def pays(self, lanes: int) -> bool:
        saved = self.kernel.points * (1 - self.half.extent / self.axis.extent) / lanes / 2
        return saved > self.packing(lanes) + _CALLS


def _pairings(kernel: Kernel, written: set[Buffer]) -> Iterator[_Pairing]:
    term = kernel.term
    if not term or (kernel.combine, term.operation, term.dtype) != ("sum", "multiply", "float32") or kernel.span:
        return
    if kernel.exact or math.prod(axis.extent for axis in kernel.reduced) < _SHORTEST_SUM:
        return
    for axis in (axis for axis in kernel.reduced if axis.extent > 3):
        half = Axis(-(-axis.extent // 2))
        factors = [_factor(kernel, x, axis, half, written) for x in term.operands if isinstance(x, Element)]
        if len(found := [factor for factor in factors if factor]) == 2:
            yield _Pairing(kernel, axis, half, found)


def _factor(kernel: Kernel, element: Element, axis: Axis, half: Axis, written: set[Buffer]) -> _Factor | None:
    """None unless each loop moves one of the element's indices at most, and by even steps."""
    own, atoms = {*kernel.axes, *kernel.reduced}, [atom for index in element.place for atom in index.terms]
    if axis not in atoms or len(set(atoms)) < len(atoms) or not all(isinstance(atom, Axis) for atom in atoms):
        return None
    halved = Rewriter({axis: Index.of(half)})
    reads: dict[Axis, Index] = {}
    source, partner = [], []
    for whole in element.place:
        index = halved.index(whole)
        moving = {x: step for x, step in index.terms.items() if isinstance(x, Axis) and (x in own or x is half)}
        low, high = Index(dict(moving.items())).bounds()
        if math.prod(x.extent for x in moving) > high - low + 1:  # windows that overlap share their pairs
            window, offset = Axis(high - low + 1), Index(dict(moving.items())) - low
            reads[window], index = offset, index - offset + Index.of(window)
        else:
            reads |= {x: Index.of(x) for x in sorted(moving, key=lambda x: -abs(moving[x]))}
        source.append(index)
        partner.append(index + whole.terms.get(axis, 0) * half.extent)
    if axis.extent % 2 and half not in reads:
        return None
    first, second = element.buffer.at(source), element.buffer.at(partner)
    loop = kernel.loop if element.buffer in written or element.axes - own else None
    return _Factor(tuple(reads), first, second, half if axis.extent % 2 else None, tuple(reads.values()), loop)
