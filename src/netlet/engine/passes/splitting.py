"""Undoes reshapes, by splitting loops until indices need no division, and follows the batch through the step."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from netlet.engine.ir.expressions import Buffer, Element, walk
from netlet.engine.ir.indexing import Axis, Index, Quotient, dense_strides, place_of, ravel, unravel
from netlet.engine.ir.program import Kernel, Program, Store, loops
from netlet.engine.targets import Target


def split_loops(program: Program, _: Target) -> None:
    splitter = _Splitter(program.rows)
    for kernel in program.kernels:
        splitter.add(kernel)
    program.kernels = splitter.kernels


def _splits(kernel: Kernel) -> Iterator[dict[Axis, list[Axis]]]:
    """Axes that some index divides, each with the two parts that would end the division."""
    for value in kernel.addressed:
        for quotient in (atom for index in value.place for atom in index.atoms() if isinstance(atom, Quotient)):
            for axis, factor in quotient.dividend.terms.items():
                size, rest = divmod(quotient.divisor, abs(factor))
                fixed = axis in kernel.axes + kernel.reduced and not (kernel.span and axis is kernel.span.axis)
                if isinstance(axis, Axis) and fixed and not rest and 1 < size < axis.extent and axis.extent % size == 0:
                    yield {axis: [Axis(axis.extent // size), Axis(size)]}


def _has_quotient(index: Index) -> bool:
    return any(isinstance(atom, Quotient) for atom in index.terms)


class _Splitter:
    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.kernels: list[Kernel] = []
        self.reshaped: dict[Buffer, Buffer] = {}
        self.flattened: dict[tuple[Buffer, int, int], Buffer] = {}

    def add(self, kernel: Kernel) -> None:
        kernel = kernel.reloaded(self._load)
        if not kernel.loop and next(_splits(kernel), None):
            kernel = kernel.reloaded(functools.partial(self._flattened, kernel))
        while found := next(_splits(kernel), None):
            kernel = kernel.relooped(found)
        kernel = self._joined(kernel.with_notes(batch=self._batch_axis(kernel)))
        if kernel.defines and tuple(axis.extent for axis in kernel.axes) != kernel.stores[0].target.buffer.shape:
            (store,) = kernel.stores
            buffer = Buffer(tuple(axis.extent for axis in kernel.axes), store.target.dtype)
            self.reshaped[store.target.buffer] = buffer
            kernel = replace(kernel, stores=(Store(buffer.at(place_of(kernel.axes)), store.value),))
        self._append(kernel)

    def _joined(self, kernel: Kernel) -> Kernel:
        """Elementwise work on a reshaped product takes the product's own axes, so that the two can be fused."""
        if not kernel.defines or kernel.term:
            return kernel
        (store,) = kernel.stores
        indices = [index for value in walk([store.value]) for index in value.place]
        for outer, inner in itertools.pairwise(kernel.axes):
            slopes = [(index.slope(outer), index.slope(inner)) for index in indices]
            if any(index.slope(inner) for load in kernel.loads for index in load.place) and all(
                fine is not None and coarse == fine * inner.extent for coarse, fine in slopes
            ):
                joined = kernel.relooped({outer: [], inner: [Axis(outer.extent * inner.extent)]})
                return self._joined(joined.with_notes(batch=self._batch_axis(joined)))
        return kernel

    def _append(self, kernel: Kernel) -> None:
        for target in (store.target for store in kernel.stores if not store.target.buffer.slot):
            for dimension, index in enumerate(target.place):
                if kernel.batch and index.plain() is kernel.batch:
                    target.buffer.batch = dimension
        self.kernels.append(kernel)

    def _load(self, element: Element) -> Element:
        if (buffer := self.reshaped.get(element.buffer)) is None:
            return element
        offset = ravel(element.place, dense_strides(element.buffer.shape))
        return buffer.at(unravel(offset, buffer.shape, dense_strides(buffer.shape)))

    def _flattened(self, kernel: Kernel, element: Element) -> Element:
        """A matrix product wants long axes, so it reads a copy with the dimensions joined instead of splitting."""
        buffer = element.buffer
        if kernel.points < 2 * math.prod(buffer.shape):  # read only once, so a copy would not pay
            return element
        # An axis that all factors have, such as attention's heads, only counts the products.
        shared = [axis for axis in kernel.axes if all(axis in load.axes for load in kernel.loads)]
        divided = [
            d for d, index in enumerate(element.place) if _has_quotient(index) and set(shared).isdisjoint(index.atoms())
        ]
        if buffer.slot or len(divided) < 2 or buffer.batch in range(divided[0], divided[-1] + 1):
            return element
        start, stop = divided[0], divided[-1] + 1

        def joined(place: Sequence[Index]) -> list[Index]:
            return [*place[:start], ravel(place[start:stop], dense_strides(buffer.shape[start:stop])), *place[stop:]]

        if _has_quotient(joined(element.place)[start]):
            return element
        if (buffer, start, stop) not in self.flattened:
            shape = (*buffer.shape[:start], math.prod(buffer.shape[start:stop]), *buffer.shape[stop:])
            copy = self.flattened[buffer, start, stop] = Buffer(shape, buffer.dtype)
            axes, place = loops(buffer.shape)
            kernel = Kernel(axes, (Store(copy.at(joined(place)), buffer.at(place)),))
            self._append(replace(kernel, batch=self._batch_axis(kernel)))
        return self.flattened[buffer, start, stop].at(joined(element.place))

    def _batch_axis(self, kernel: Kernel) -> Axis | None:
        for element in [store.target for store in kernel.stores] + kernel.loads:
            if element.buffer.batch is not None and (axis := element.place[element.buffer.batch].plain()):
                return axis
        # Made from nothing, like a dropout mask: the size is the only hint. A wrong guess costs only speed.
        if not any(len(load.buffer.shape) > 1 for load in kernel.loads) and len(kernel.axes) > 1:
            return next((axis for axis in kernel.axes if axis.extent == self.rows), None)
        return None
