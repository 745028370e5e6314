"""Each column's Shapley value: what it adds to a row's prediction, on average over the orders of adding the columns.

A *path* starts at a background row and takes on the explained row's columns one by one. Enough paths through the model
would cost too much. So all are walked through a sketch of the model, its main effects, and a few through the model too,
which corrects the sketch (a control variate). Every path ends at the row's own prediction, so the sum is always exact.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from netlet.batches import CODES, NUMBERS, TABLE, Batch, take
from netlet.engine.bags import Bags, tensors_of
from netlet.errors import NetletError
from netlet.model.effects import MOST_CELLS, MainEffects
from netlet.model.member import RunOptions
from netlet.model.model import Model

# Chosen with benchmarks/explanations.py.
WORK = 170_000_000  # for a row: predictions times the model's weights
FEWEST_PREDICTIONS, MOST_PREDICTIONS = 48, 512  # for a row
TEXT_PREDICTIONS = 128
MOST_PLAYERS = 24  # the columns that a path through the model takes one by one; the weakest move together, as the last
SKETCH_ROWS = 24  # the sketch is measured once, for the work of explaining so many rows
USUAL_SKETCH_CELLS, MOST_SKETCH_CELLS = 12_000, 40_000  # for a row: paths times columns times outputs
FEWEST_STARTS = 8
DOUBTFUL_PATHS = 6  # a correction from so few is as much noise as news, and counts half
MOST_BLOCK_ROWS = 64


class Explained(NamedTuple):
    values: np.ndarray  # (rows, columns, outputs)
    base: np.ndarray  # with which a row's values sum to its prediction
    outputs: np.ndarray  # the model's, for the rows


@dataclass(frozen=True)
class _Design:
    """All that does not depend on the explained rows."""

    sketch: MainEffects
    base: np.ndarray  # the mean prediction for all background rows
    shared: Batch  # the inputs of those from which paths start, the most representative first
    outputs: np.ndarray  # theirs
    effects: np.ndarray  # theirs, as (rows, columns, outputs)
    turns: np.ndarray  # (paths, players): the step of a path through the model at which each player moves
    sketch_turns: np.ndarray  # the same for each column, on the paths through the sketch, from all starts in turn

    @property
    def starts(self) -> np.ndarray:
        """Of the paths through the model."""
        return np.arange(len(self.turns)) // 2


_DESIGNS: WeakKeyDictionary[Model, _Design] = WeakKeyDictionary()


class ShapleyValues:
    """For the `columns` that the model reads. In the background rows, a text or a picture is blank."""

    def __init__(self, model: Model, options: RunOptions) -> None:
        features = model.preprocessor
        if not features.columns:
            raise NetletError(
                "A model of pictures alone has no columns to give as reasons. Its report shows what it sees."
            )
        if model.background is None and (features.numbers or features.codes):
            raise NetletError(
                "This model was saved by an earlier netlet, without what explanations need. Train it again."
            )
        # The code for a few rows rounds differently, and a row's values must not depend on its company.
        self.model, self.options = model, replace(options, serving=False)
        self.background = model.background or {NUMBERS: np.zeros((1, 0), np.float32), CODES: np.zeros((1, 0), np.int32)}
        self.columns = [each.column for each in features.encoders]
        places = {column: place for place, column in enumerate(self.columns)}
        self._owners = {
            name: np.array([places[each.column] for each in given], int)
            for name, given in ((NUMBERS, features.numbers), (CODES, features.codes))
        }
        own = {name: places[each.column] for each in features.encoders for name in (each.input_name, *each.inputs)}
        self._own_inputs = {name: own[name] for name in model.inputs if name in own}
        self._pictures = [places[each.column] for each in features.of_kind("picture")]

    def of(self, batch: Batch) -> Explained:
        if (design := _DESIGNS.get(self.model)) is None:
            design = _DESIGNS[self.model] = self._design(take(batch, slice(0)))
        ends = self._outputs(batch)
        rows, outputs = ends.shape
        size = sum(part.nbytes for part in tensors_of(batch.values())) / 4 / max(rows, 1)
        cells = design.turns.size * size + design.sketch_turns.size * outputs
        step = int(np.clip(MOST_CELLS // 4 // cells, 1, MOST_BLOCK_ROWS))
        values = np.empty((rows, len(self.columns), outputs))
        for block in (slice(start, start + step) for start in range(0, rows, step)):
            values[block] = self._block(design, take(batch, block), ends[block])
        base = design.base
        if self._pictures:  # a blank picture is no average one, so pictures are measured from the average prediction
            values[:, self._pictures] += (base - self.model.constant) / len(self._pictures)
            base = self.model.constant
        return Explained(values, base, ends)

    def _design(self, example: Batch) -> _Design:
        def outputs_of(shared: Batch) -> np.ndarray:
            rows = len(shared[NUMBERS])
            return self._outputs({**shared, **{name: _blanks(example[name], rows) for name in self._own_inputs}})

        weights = sum(values.size for member in self.model.members for values in member.weights.values())
        budget = int(np.clip(WORK // weights, FEWEST_PREDICTIONS, MOST_PREDICTIONS))
        if self._own_inputs:  # whose weights say little of their work
            budget = FEWEST_PREDICTIONS if self._pictures else TEXT_PREDICTIONS
        sketch = MainEffects.measure(outputs_of, self.model.preprocessor, self.background, SKETCH_ROWS * budget)
        outputs, effects = outputs_of(self.background), self._by_column(sketch.of(self.background))
        players = min(len(self.columns), MOST_PLAYERS, budget // 8)
        cells = 2 * effects[0].size  # of a path through the sketch and its reverse
        rows = _representatives(effects, max(MOST_SKETCH_CELLS // cells, FEWEST_STARTS))
        rounds = int(np.clip(USUAL_SKETCH_CELLS // (cells * len(rows)), 1, len(self.columns)))
        return _Design(
            sketch=sketch,
            base=self._activate(outputs).mean(0),
            outputs=outputs[rows],
            effects=effects[rows],
            shared={name: self.background[name][rows] for name in TABLE},
            turns=_turns(min(budget // (2 * max(players - 1, 1)), len(rows)), players),
            sketch_turns=_turns(rounds * len(rows), len(self.columns)),
        )

    def _block(self, design: _Design, batch: Batch, ends: np.ndarray) -> np.ndarray:
        effects = self._by_column(design.sketch.of(batch)) + self._own_effects(design, batch)
        moves = _summing_to(ends[:, None] - design.outputs, effects[:, None] - design.effects)
        everywhere = np.repeat(np.arange(len(design.outputs)), len(design.sketch_turns) // len(design.outputs))
        values = self._walked(design.outputs[everywhere], moves[:, everywhere], design.sketch_turns)
        if len(self.columns) > 1:
            values = self._corrected(design, batch, values, moves, ends)
        return _summing_to(self._activate(ends) - design.base, values)  # paths may start from only some rows

    def _corrected(
        self, design: _Design, batch: Batch, values: np.ndarray, moves: np.ndarray, ends: np.ndarray
    ) -> np.ndarray:
        """The sketch's `values`, with what it gets wrong on the paths through the model."""
        players, count = self._players(values, design), design.turns.shape[1]
        belongs = (players[:, None] == np.arange(count)[:, None]).astype(float)  # (rows, players, columns)
        sketched = self._walked(design.outputs[design.starts], belongs[:, None] @ moves[:, design.starts], design.turns)
        mixed = self._mixed(design, batch, players)
        between = self._outputs(mixed).reshape(len(ends), len(design.starts), count - 1, -1)
        last = np.broadcast_to(ends[:, None, None], between[:, :, :1].shape)
        measured = self._gains(design.outputs[design.starts], np.concatenate([between, last], 2), design.turns)
        corrections = (measured - sketched) / (1 + (DOUBTFUL_PATHS / len(design.turns)) ** 2)
        sizes = np.abs(values) + 1e-30
        return values + sizes * np.take_along_axis(corrections / (belongs @ sizes), players[:, :, None], 1)

    def _players(self, sketched: np.ndarray, design: _Design) -> np.ndarray:
        """(rows, columns) of each column's player. Importance finds those that act only together with others."""
        count, strengths = design.turns.shape[1], np.abs(sketched).sum(2)
        if count == len(self.columns):
            return np.broadcast_to(np.arange(count), strengths.shape)
        shares = {each.column: each.importance for each in self.model.drift.summaries}
        strengths = strengths / (strengths.sum(1, keepdims=True) + 1e-30) + [shares.get(x, 0.0) for x in self.columns]
        return np.minimum(np.argsort(-strengths, 1, kind="stable").argsort(1), count - 1)

    def _walked(self, starts: np.ndarray, moves: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """The gains on paths whose outputs change by (rows, paths, players, outputs) `moves`."""
        in_order = moves[:, np.arange(len(turns))[:, None], turns.argsort(1)]
        return self._gains(starts, starts[:, None] + in_order.cumsum(2), turns)

    def _gains(self, starts: np.ndarray, outputs: np.ndarray, turns: np.ndarray) -> np.ndarray:
        """What each player adds to the prediction on average, from the `outputs` after each step of each path."""
        after = self._activate(outputs)
        gains = np.diff(after, axis=2, prepend=np.broadcast_to(self._activate(starts)[:, None], after[:, :, :1].shape))
        return gains[:, np.arange(len(turns))[:, None], turns].mean(1)

    def _mixed(self, design: _Design, batch: Batch, players: np.ndarray) -> Batch:
        """The inputs after each step but the last, for each row and each path."""
        steps = np.arange(design.turns.shape[1] - 1)[:, None]
        moved = design.turns[:, players].transpose(1, 0, 2)[:, :, None] <= steps  # (rows, paths, steps, columns)
        count, mixed = moved[..., 0].size, {}
        for name, owners in self._owners.items():
            both = batch[name][:, None, None], design.shared[name][design.starts, None]
            mixed[name] = np.ascontiguousarray(np.where(moved[..., owners], *both).reshape(count, len(owners)))
        rows = np.repeat(np.arange(len(players)), count // len(players))
        return mixed | {name: _kept(batch[name], rows, moved[..., at].ravel()) for name, at in self._own_inputs.items()}

    def _own_effects(self, design: _Design, batch: Batch) -> np.ndarray:
        """What each text or picture does to the first start."""
        rows = np.arange(len(batch[NUMBERS]))
        effects = np.zeros((len(rows), *design.effects.shape[1:]))
        for column in set(self._own_inputs.values()):
            own = {
                name: _kept(batch[name], rows, np.full(len(rows), at == column))
                for name, at in self._own_inputs.items()
            }
            shared = take(design.shared, 0 * rows)
            effects[:, column] = self._outputs({**shared, **own}) - design.outputs[0]
        return effects

    def _by_column(self, by_feature: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(by_feature), len(self.columns), by_feature.shape[2]))
        np.add.at(
            sums.swapaxes(0, 1), np.concatenate([self._owners[name] for name in TABLE]), by_feature.swapaxes(0, 1)
        )
        return sums

    def _outputs(self, batch: Batch) -> np.ndarray:
        return self.model.outputs(batch, self.options)

    def _activate(self, outputs: np.ndarray) -> np.ndarray:
        return self.model.task.activate(outputs.reshape(-1, outputs.shape[-1])).reshape(outputs.shape)


def _summing_to(whole: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """The (..., columns, outputs) `parts`, which share by their sizes what they lack of the `whole`."""
    sizes = np.abs(parts) + 1e-30
    return parts + sizes * ((whole - parts.sum(-2)) / sizes.sum(-2))[..., None, :]


def _turns(pairs: int, players: int) -> np.ndarray:
    """Orders in which each player comes about equally often at each step, each followed by its reverse."""
    random = np.random.default_rng(0)
    orders = np.array([random.permutation(players) for _ in range(pairs // players + 1)])
    each = np.arange(pairs)
    forward = (orders[each // players] + each[:, None] * players // min(pairs, players)) % players
    return np.stack([forward, players - 1 - forward], 1).reshape(-1, players)


def _representatives(effects: np.ndarray, count: int) -> np.ndarray:
    """Background rows whose mean effects are near those of all, chosen one by one (herding)."""
    offsets = (effects - effects.mean(0)).reshape(len(effects), -1)
    chosen: list[int] = []
    for _ in range(min(count, len(effects))):
        distances = np.square(offsets + offsets[chosen].sum(0)).sum(1)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return np.array(chosen)


def _blanks(example: Any, count: int) -> Any:
    if isinstance(example, Bags):
        return Bags(example.indices[:0], np.zeros(count + 1, example.offsets.dtype))
    return np.zeros((count, *example.shape[1:]), example.dtype)


def _kept(values: Any, rows: np.ndarray, keeps: np.ndarray) -> Any:
    """These rows of a column's own input, blank where not kept."""
    if not isinstance(values, Bags):
        return values[rows] * keeps.reshape(-1, *[1] * (values.ndim - 1))
    lengths = np.diff(values.offsets)[rows] * keeps
    offsets = np.r_[0, lengths.cumsum()]
    places = np.repeat(values.offsets[rows] - offsets[:-1], lengths) + np.arange(offsets[-1])
    return Bags(values.indices[places], offsets).uniform()
