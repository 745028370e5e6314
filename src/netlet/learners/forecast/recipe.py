"""Learning how to make a forecasting network's inputs: the effects, the seasons, and the scales of other columns."""

import numpy as np

from netlet.batches import CODES, NUMBERS
from netlet.learners.table.scaling import centres_and_scales, quantiles
from netlet.sampling import subsample
from netlet.series.effects import Effects, Terms, effect_units, known_numbers, lingering
from netlet.series.features import Recipe, memory, raised
from netlet.series.holidays import find_holidays
from netlet.series.panel import Panel, filled, ratio
from netlet.series.seasons import Season, find_seasons, main_period

SAMPLE = 40_000  # cells
MOST_CODES = 200
KNOTS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)  # quantiles
PENALTIES = (1.0, 10.0, 100.0, 1_000.0)  # in rows; the last choice is to have no effects
BLOCKS = 4  # of time, which choose the penalty
MOST_LEAD = 60  # steps


def fit_recipes(
    panel: Panel, horizon: int, powers: tuple[float, ...], proportional: bool, past_codes: int
) -> list[Recipe]:
    """One for each power. They share the seasons and holidays that the first shows."""
    cells = subsample(panel.observed, SAMPLE)
    numbers = np.hstack([panel.known[NUMBERS][cells], panel.past[NUMBERS][cells]])
    centres, scales = centres_and_scales(numbers) if numbers.size else (np.zeros(0), np.zeros(0))
    values = raised(panel, powers[0])[0]
    terms, seasons = _terms(panel, values, cells), find_seasons(panel, values)
    reach, recipes = int(np.clip((panel.lasts - panel.edges[:-1]).max(), 1, horizon)), list[Recipe]()
    leads = [_lead(panel, values, column, cells, reach) for column in panel.past[NUMBERS].T]
    for power in powers:
        values = raised(panel, power)[0]
        units = effect_units(panel, values, memory(seasons, reach), proportional)
        effects = _effects(panel, terms, values, units, cells, seasons)
        if not recipes and effects.coefficients.any():  # what they explain is no longer the seasons' part
            seasons = find_seasons(panel, values - units * effects.of(panel))
        scaling = centres, np.where(scales > 0, scales, 1)
        recipes.append(Recipe(power, proportional, reach, seasons, effects, *scaling, leads, past_codes))
    return recipes


def _terms(panel: Panel, values: np.ndarray, cells: np.ndarray) -> Terms:
    numbers = panel.known[NUMBERS][cells]
    knots = [np.unique(each).astype(float) for each in quantiles(numbers, KNOTS).T] if numbers.size else []
    ends = quantiles(numbers, (0, 1)).T if numbers.size else numbers
    knots = [each if len(each) > 1 else np.unique(ends[place]).astype(float) for place, each in enumerate(knots)]
    codes, counts = np.unique(panel.known[CODES][cells], return_counts=True)
    commonest = codes[np.argsort(-counts, kind="stable")[:MOST_CODES]]
    return Terms(knots, np.sort(commonest[commonest > 0]), find_holidays(panel, values))


def _effects(
    panel: Panel, terms: Terms, values: np.ndarray, units: np.ndarray, cells: np.ndarray, seasons: list[Season]
) -> Effects:
    """A robust ridge regression of changes over one season, in which the level and the season cancel."""
    numbers, lag = (
        lingering(panel, known_numbers(panel)),
        main_period([each for each in seasons if each.name != "year" or each.width < 13]),
    )
    typical = terms.of(panel, numbers, cells[:: len(cells) // 2_000 + 1]).mean(0)
    changes = ratio(values[cells] - panel.at(values, cells - lag, cells), units[cells], np.nan)
    sizes = panel.series_means(np.abs(changes), cells)
    usable = ~np.isnan(changes) & (sizes > 1e-9)
    cells, changes, sizes = cells[usable], changes[usable], sizes[usable]
    if len(cells) < 4 * BLOCKS or not len(typical):
        return Effects(terms, np.zeros(len(typical), np.float32), 0.0)

    # Each series counts by how steady it is, and a trend is no effect.
    weight, target = np.median(sizes) / sizes, changes - panel.series_means(changes, cells)
    design = (terms.of(panel, numbers, cells) - terms.of(panel, numbers, cells - lag)) * weight[:, None]
    target, limit = target * weight, 2 * np.median(sizes)
    blocks = np.array_split(np.argsort(panel.steps[cells], kind="stable"), BLOCKS)
    robust, coefficients = np.ones(len(cells)), np.zeros(len(typical))
    for _ in range(2):
        grams = np.array([(design[rows].T * robust[rows]) @ design[rows] for rows in blocks])
        sums = np.array([(robust * target)[rows] @ design[rows] for rows in blocks])
        identity, least, coefficients = np.eye(len(typical)), np.abs(target).sum() * 0.998, np.zeros(len(typical))
        for penalty in PENALTIES:
            others = np.linalg.solve(grams.sum(0) - grams + penalty * identity, (sums.sum(0) - sums)[..., None])[..., 0]
            loss = sum(
                np.abs(target[rows] - design[rows] @ own).sum() for rows, own in zip(blocks, others, strict=True)
            )
            if loss < least:
                least, coefficients = loss, np.linalg.solve(grams.sum(0) + penalty * identity, sums.sum(0))
        robust = limit / np.maximum(np.abs(target - design @ coefficients), limit)  # Huber's weights
    return Effects(terms, coefficients.astype(np.float32), float(typical @ coefficients))


def _lead(panel: Panel, values: np.ndarray, column: np.ndarray, cells: np.ndarray, horizon: int) -> int:
    """The delay at which a column's changes go most with the target's."""
    cells = subsample(cells, SAMPLE // 8)

    def changes(of: np.ndarray, delay: int) -> np.ndarray:
        steps = panel.at(of, cells - delay, cells) - panel.at(of, cells - delay - 1, cells)
        return filled(ratio(steps, panel.series_means(np.abs(steps), cells))).clip(-4, 4)

    own = changes(values, 0)
    return max(range(1, min(2 * horizon + 2, MOST_LEAD) + 1), key=lambda delay: abs(own @ changes(column, delay)))
