"""What to tell the user about a target of tags, and the columns that give one of them away."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from netlet.findings import Finding, counted, quoted
from netlet.tasks.base import MEASUREMENT_LIMIT, Leak, Suspects, share_explained
from netlet.tasks.class_checks import RARE, similar_classes

MOST_CHECKED = 50  # tags, the commonest
MOST_FLAG_VALUES = 3  # yes, no and a blank


def untagged(target: np.ndarray, names: list[str]) -> list[Finding]:
    count = int(np.count_nonzero(~target.any(1)))
    message = (
        f"Learned {counted(count, 'row')} with a blank target as having no tag. "
        "If a blank means that a row is not labelled yet, write ? there or remove the row."
    )
    return [Finding("no_tags", names, message)] if count else []


def doubtful_tags(target: np.ndarray, tags: np.ndarray, names: list[str]) -> list[Finding]:
    rare = list(map(str, tags[target.sum(0) < RARE]))
    message = f"Too rare to learn or to score reliably, with fewer than {RARE} rows: {quoted(rare, 5)}."
    return ([Finding("rare_class", names, message)] if rare else []) + similar_classes(tags, names)


def explained(flags: np.ndarray) -> Callable[[np.ndarray], float]:
    """Of all the tags together."""
    total = len(flags) * float(flags.var(0).sum())

    def explained(bins: np.ndarray) -> float:
        within, sizes = _within(flags, bins)
        return share_explained(within.sum(0), sizes, total)

    return explained


def leaked_tags(target: np.ndarray, tags: Sequence[Any], suspects: Suspects, flag_limit: float) -> Iterator[Leak]:
    """A column such as `was_late` explains little of all the tags, and yet gives one away."""
    sizes = np.minimum(counts := target.sum(0, dtype=int), len(target) - counts)
    checked = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes >= RARE), MOST_CHECKED)]
    flags = target[:, checked] > 0
    totals = len(flags) * flags.var(0)
    for name, bins in suspects.bins.items():
        within, sizes = _within(flags, bins)
        limit = flag_limit if len(sizes) <= MOST_FLAG_VALUES else MEASUREMENT_LIMIT
        shares = np.array([share_explained(own, sizes, total) for own, total in zip(within, totals, strict=True)])
        if name not in suspects.leaking and (given := [str(tags[place]) for place in checked[shares >= limit]]):
            yield [name], f"{name!r} gives away the tag{'s' * (len(given) > 1)} {quoted(given, 5)}."


def _within(flags: np.ndarray, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (tags, bins) sums of squares within the bins, and the bins' sizes."""
    sizes, (rows, tags) = np.bincount(bins), np.nonzero(flags)
    counts = np.bincount(tags * len(sizes) + bins[rows], minlength=flags.shape[1] * len(sizes)).reshape(-1, len(sizes))
    return counts - np.square(counts) / np.maximum(sizes, 1), sizes
