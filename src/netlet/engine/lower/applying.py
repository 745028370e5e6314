"""Puts real elements in the place of a formula's stand-ins."""

from collections.abc import Callable, Mapping

from netlet.engine.ir.expressions import Expression, Rewriter
from netlet.engine.ir.indexing import STEP, UNBOUNDED, ZERO, Index, Place
from netlet.engine.ir.program import Array, Program, external
from netlet.engine.lower.formulas import GRADIENT, WEIGHT, Formula

Elements = Callable[[Place], Expression]


class Application:
    """One formula for one weight. `slot` is a table of the formula's numbers, with a row for each step."""

    def __init__(
        self,
        program: Program,
        formula: Formula,
        slot: str,
        weight: Elements,
        gradient: Array,
        states: Mapping[str, Elements],
    ) -> None:
        self._formula = formula
        table = external(slot, [UNBOUNDED, len(formula.numbers)], "float32")
        self._numbers = {x: table.at([Index.of(STEP), ZERO + column]) for column, x in enumerate(formula.numbers)}
        self._arrays = {WEIGHT: weight, GRADIENT: gradient.at}
        self._arrays |= {old: states[name] for name, (old, _) in formula.states.items()}
        number = Rewriter(load=lambda element: self._numbers[element.buffer]).value
        for stand_in, (value, function) in formula.wholes.items():
            array = program.compute(gradient.shape, lambda at, x=value: self._at(at).value(x))  # type: ignore[misc]
            self._arrays[stand_in] = function(program, array, number).at

    def results(self, place: Place, gradient: Expression | None = None) -> list[Expression]:
        """The new value of each state in the formula's order, and then that of the weight."""
        rewriter = self._at(place, gradient)
        return [rewriter.value(x) for x in (*(new for _, new in self._formula.states.values()), self._formula.weight)]

    def _at(self, place: Place, gradient: Expression | None = None) -> Rewriter:
        real = self._numbers | {stand_in: at(place) for stand_in, at in self._arrays.items()}
        if gradient is not None:
            real[GRADIENT] = gradient
        return Rewriter(load=lambda element: real[element.buffer])
