"""A network's inputs for pairs of an origin and a later target cell. Nothing here reads a value past the origin.

The history is raised to a power, and the effects and seasons are taken out. What is left gives a level and a trend.
With the target's own effects and seasons, those make the simple forecast, or base. The network says how far the truth
will lie from it, as a weighted sum of the *signals*, in units of the series' own recent changes.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from netlet.batches import CODES, NUMBERS, Batch, take
from netlet.encoders.dates import DAY
from netlet.series.clock import WEEK, YEAR
from netlet.series.effects import Effects, effect_units, known_numbers
from netlet.series.panel import Panel, Windows, filled, ratio
from netlet.series.seasons import MOST_SEASONS, Pattern, Season, found, main_period, trimmed_mean

SIGNALS, CONTEXT = "signals", "context"
INPUTS = (SIGNALS, CONTEXT, CODES)
STEP_FEATURES = 3  # the first of the context
LEVELS, RECENT = 9, 15
# Of the simple forecast, chosen by backtests: the share of any trend that goes on, and the t statistic, squared, at
# which half of the rest does.
TREND, STEADY = 0.4, 9
_LEVEL_WIDTHS = slice(1, 6)
# How far outside all earlier values one may lie: in a season, which may have a tall peak, and in a level.
WILD, WILD_LEVEL = 20.0, 0.5
FLAT = 1e-13  # of a series' size: smaller changes are rounding
LARGEST_SIGNAL = 20.0


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that was learned about how to make the inputs."""

    power: float
    proportional: bool  # whether effects grow with a series' level
    horizon: int  # the farthest step that training saw
    seasons: list[Season]
    effects: Effects
    centres: np.ndarray  # of the other columns' numbers, the known ones first
    scales: np.ndarray
    leads: list[int]  # by how many steps each past number runs ahead of the target
    past_codes: int  # where the codes of the past columns start

    def state(self) -> dict[str, Any]:
        return vars(self) | {"seasons": list(map(asdict, self.seasons)), "effects": self.effects.state()}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        seasons = [Season(**each) for each in state["seasons"]]
        return replace(cls(**state), seasons=seasons, effects=Effects.restore(state["effects"]))


@dataclass(frozen=True)
class Examples:
    batch: Batch
    base: np.ndarray
    scale: np.ndarray  # 0 where the series has been constant

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        batch = {name: np.concatenate([each.batch[name] for each in parts]) for name in INPUTS}
        return cls(batch, *np.hstack([[each.base, each.scale] for each in parts]))

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(take(self.batch, rows), self.base[rows], self.scale[rows])


def raised(panel: Panel, power: float) -> tuple[np.ndarray, np.ndarray]:
    """The values to a power, with each series brought to a size of about 1; and the sizes."""
    values = signed_power(panel.values, power)
    sizes = panel.sizes(values)
    return panel.tamed(values / sizes, WILD), sizes


def signed_power(values: np.ndarray, power: float) -> np.ndarray:
    return values if power == 1 else np.sign(values) * np.abs(values) ** power


def memory(seasons: list[Season], horizon: int) -> int:
    """How many steps count as recent history."""
    return max(4 * main_period(seasons), 4 * horizon, 32)


class Features:
    def __init__(self, recipe: Recipe, panel: Panel) -> None:
        self.recipe, self.panel, self.memory = recipe, panel, memory(recipe.seasons, recipe.horizon)
        self.values, self.sizes = raised(panel, recipe.power)
        self.units = effect_units(panel, self.values, self.memory, recipe.proportional)
        self.effects = recipe.effects.of(panel)
        self.adjusted = rest = self.values - self.units * self.effects
        self.patterns, floors, cells = [], panel.starts, np.arange(len(rest))
        for season in recipe.seasons:
            self.patterns.append(pattern := Pattern(panel, rest, season))
            rest = pattern.rest()
            # The first cycle still has its season, so later levels leave it out.
            is_left = pattern.is_known(cells) & (season.strength > 0)
            floors = np.maximum(floors, np.where(is_left, panel.starts + season.width - 1, 0))
        rest = panel.tamed(rest, WILD_LEVEL)
        self.rest, self.levels = rest, Windows(rest, floors)
        self.widths = np.geomspace(1, self.memory, LEVELS).round().astype(int)
        self.plain = Windows(panel.tamed(self.adjusted, WILD_LEVEL), panel.starts)
        self.reach = reach = max(recipe.horizon, 4)
        before = self.levels.mean(np.maximum(cells - reach // 2, floors), reach // 2)
        self.errors = Windows(np.where(cells > floors, np.abs(rest - before), np.nan), panel.starts)
        self.jumps, self.raw_jumps = (
            Windows(np.abs(each - panel.shifted(each, 1)), panel.starts) for each in (rest, self.values)
        )
        self.zeros = Windows(np.where(np.isnan(rest), np.nan, panel.values == 0), panel.starts)
        self.numbers = (np.hstack([known_numbers(panel), panel.past[NUMBERS]]) - recipe.centres) / recipe.scales
        self.number_means = [Windows(column.clip(-1e3, 1e3), panel.starts) for column in self.numbers.T]

    def of(self, origins: np.ndarray, targets: np.ndarray) -> Examples:
        """Each origin must have a value."""
        distinct, places = np.unique(origins, return_inverse=True)
        (level, levels), slopes = self._levels(distinct), self._slopes(distinct)
        shared = level, levels, slopes, *self._noise(distinct, level), *self._simple(distinct, levels[0], slopes[-1])
        level, levels, slopes, scale, state, start, slope = (each[..., places] for each in shared)
        ahead, horizon = targets - origins, self.recipe.horizon
        seen = np.minimum(ahead, horizon)
        reach = seen + np.sqrt(horizon * ahead) - np.sqrt(horizon * seen)  # trends fade past what training saw
        effect = self.units[origins] * self.effects[targets]
        seasonal, patterns, known = self._seasonal(origins, targets, level)
        signals = ratio(filled(np.vstack([levels, slopes * reach, start, slope * reach, *patterns, effect])), scale)
        columns, changes = self._other_columns(origins, targets)
        signals = np.vstack([signals.clip(-LARGEST_SIGNAL, LARGEST_SIGNAL), *changes])
        steps = [2 * seen / horizon - 1, 2 / np.sqrt(seen) - 1, 2 * np.log(seen) / np.log(horizon + 1) - 1]
        context = np.vstack([*steps, state, *known, *self._calendar(targets), *columns])
        codes = np.hstack([self.panel.known[CODES][targets], self.panel.past[CODES][origins] + self.recipe.past_codes])
        batch = {
            SIGNALS: np.ascontiguousarray(signals.T, np.float32),
            CONTEXT: np.ascontiguousarray(filled(context).clip(-4, 4).T, np.float32),
            CODES: codes.astype(np.int32),
        }
        return Examples(batch, level + seasonal + effect + start + slope * reach, scale)

    def scaled(self, examples: Examples, targets: np.ndarray) -> np.ndarray:
        """The true values as a network should give them."""
        return ratio(self.values[targets] - examples.base, examples.scale)

    def unscaled(self, examples: Examples, outputs: np.ndarray, origins: np.ndarray) -> np.ndarray:
        values = (examples.base + outputs * examples.scale) * self.sizes[origins]
        return np.where(examples.scale > 0, signed_power(values, 1 / self.recipe.power), self.panel.values[origins])

    def _levels(self, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The level, and how far other estimates lie from it, of which the first is the last value."""
        means = np.array([self.levels.mean(origins, width) for width in self.widths])
        level, cells = means[_LEVEL_WIDTHS].mean(0), origins - np.arange(RECENT)[:, None]
        recent = filled(np.where(cells >= self.levels.floors[origins], self.rest[np.maximum(cells, 0)], np.nan), level)
        medians = [np.sort(recent[:count], 0)[count // 2] for count in (3, 7, RECENT)]
        plain = [self.plain.mean(origins, width) for width in (1, 3, self.memory // 4, None)]
        return level, np.vstack([means, recent[1:3], *medians, *plain]) - level

    def _slopes(self, origins: np.ndarray) -> np.ndarray:
        """Over longer and longer spans. One from few steps is trusted less, the farther it has to reach."""
        floors, slopes = self.levels.floors[origins], []
        for width in (*self.widths[[4, 6, 8]], 3 * self.memory):
            span = np.minimum(width, origins - floors)
            part = np.maximum(span // 3, 1)
            earlier = self.levels.mean(np.maximum(origins - span + part - 1, floors), part)
            change = self.levels.mean(origins, part) - earlier
            slopes.append(change / np.maximum(span - part + 1, self.recipe.horizon / 2))
        return filled(np.array(slopes))

    def _noise(self, origins: np.ndarray, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scale, and the context that tells how the series behaves."""
        jumps, raw_jumps = self.jumps.mean(origins, self.memory), self.raw_jumps.mean(origins)
        errors = [self.errors.mean(origins, width) for width in (self.memory // 4, self.memory, None)]
        overall = filled(errors[2], filled(raw_jumps))
        scale = 0.7 * filled(errors[1], overall) + 0.3 * overall + 0.02 * filled(raw_jumps)
        scale = np.where((scale > FLAT) & ~(raw_jumps <= FLAT), scale, 0)
        sizes = np.array([errors[0], errors[2], jumps, raw_jumps, np.abs(level) * self.recipe.power / 4])
        youth = 4 / np.sqrt(origins - self.panel.starts[origins] + 4)
        zeros = 2 * self.zeros.mean(origins, self.memory)
        return scale, np.vstack([np.log(ratio(sizes, scale, 1) + 0.05) / 2, youth, zeros])

    def _simple(self, origins: np.ndarray, last: np.ndarray, slope: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The start and the slope of the simple forecast, given how far the `last` value lies from the level.

        A smooth series starts near its last value. As in the theta method only part of a trend goes on.
        """
        jumps, span = filled(self.jumps.mean(origins, self.memory)), origins - self.levels.floors[origins]
        roughness = filled(ratio(jumps, self.errors.mean(origins, self.memory), 1), 1)
        # The roughness of pure noise is about 1.2, and that of a random walk falls with the root of the reach.
        wandering = ratio(np.ones(len(span)), roughness**2 * self.reach / 2, 1)
        smoothness = np.minimum(1.2 - roughness, wandering).clip(0, 1)
        steadiness = np.square(ratio(slope, jumps)).clip(max=1)
        evidence = steadiness * np.minimum(span, 3 * self.memory) / (1.01 - steadiness)  # its t statistic, squared
        slope = slope * (TREND + (1 - TREND) * evidence / (evidence + STEADY))
        lag = (np.minimum(self.widths[_LEVEL_WIDTHS, None], span + 1) - 1).mean(0) / 2
        return smoothness * last + (1 - smoothness) * lag * slope, slope

    def _seasonal(
        self, origins: np.ndarray, targets: np.ndarray, level: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """The target's seasonal part; for each season, other estimates of it, and how many cycles are known."""
        nothing = np.zeros(len(origins))
        total, signals, known = nothing, [], []
        for pattern in self.patterns:
            season, lags = pattern.season, list(pattern.lags(origins, targets))
            usual = filled(trimmed_mean(lags))
            total = total + pattern.strengths[origins] * usual
            back = (pattern.cycles_back(origins, targets) * season.period).round().astype(np.int64)
            neighbours = [
                self.panel.at(self.rest, np.minimum(targets - back + side, origins), origins) for side in (-1, 1)
            ]
            # What followed the same point of the last cycle, whose level may have been another.
            then = np.maximum(origins - back, self.panel.starts[origins])
            width = max(season.width // 4, 1)
            growth = self.plain.mean(origins, width) - self.plain.mean(then, width)
            repeated = self.panel.at(self.adjusted, targets - back, origins) - level - total
            around = (neighbours[0] + neighbours[1]) / 2 - self.levels.mean(then, width)
            signals += [usual, lags[0] - usual, lags[1] - usual, trimmed_mean(lags[:4]) - usual]
            signals += [repeated, repeated + growth, around, usual * ratio(growth, np.abs(level)).clip(-1, 1)]
            known.append(np.sqrt(sum(~np.isnan(each) for each in lags) / season.cycles))
        unused = MOST_SEASONS - len(self.patterns)  # so that most models share their compiled code
        return total, signals + [nothing] * 8 * unused, known + [nothing] * unused

    def _calendar(self, targets: np.ndarray) -> list[np.ndarray]:
        """Where each target lies in the day, the week and the year. The year only counts if it is a season."""
        clock, names = self.panel.clock, [season.name for season in found(self.recipe.seasons)]
        names += [name for name in clock.periods if name != "year"]
        moments, waves = clock.moments(self.panel.steps[targets]), []
        for name, seconds, harmonics in (("day", DAY, 3), ("week", WEEK, 2), ("year", YEAR, 1)):
            angles = (2 * np.pi * (moments / seconds % 1)).astype(np.float32) * (name in names)
            waves += [wave(angles * n) * (name in names) for n in range(1, harmonics + 1) for wave in (np.sin, np.cos)]
        return waves

    def _other_columns(self, origins: np.ndarray, targets: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Each number as it bears on the target, and how far that is from what bore on the recent steps."""
        leads = [0] * (len(self.number_means) - len(self.recipe.leads)) + self.recipe.leads
        starts, columns, changes = self.panel.starts[origins], [], []
        for values, means, lead in zip(self.numbers.T, self.number_means, leads, strict=True):
            if lead:
                is_due = targets - lead <= origins
                later = means.mean(origins, max(self.memory // 16, 1))
                value = np.where(is_due, self.panel.at(values, np.minimum(targets - lead, origins), origins), later)
            else:
                value = values[targets]
            columns.append(value)
            changes.append(filled(value - means.mean(np.maximum(origins - lead, starts), self.memory // 8)).clip(-4, 4))
        return columns, changes
