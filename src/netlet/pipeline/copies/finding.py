"""The search from start to end: equal rows first, and then each looser likeness among the rows that are left."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from netlet.findings import Finding, counted, listed
from netlet.parallel.workers import limited_threads
from netlet.pipeline.copies import columns, neighbours, texts
from netlet.pipeline.copies.sets import is_original, originals_of, targets_disagree
from netlet.pipeline.copies.spaces import PictureSpace, TableSpace
from netlet.pipeline.dataset import Dataset

FEWEST_TEXTS = 5  # fewer are a few set answers, and leave nothing to hold out


@dataclass(frozen=True)
class Copies:
    sets: np.ndarray  # rows with the same number stay together
    distinct: np.ndarray  # the first row of each set
    findings: list[Finding]

    @property
    def together(self) -> bool:
        return len(self.distinct) < len(self.sets)

    @property
    def originals(self) -> np.ndarray | None:
        """For every row the first of its set, if any row has a copy."""
        return self.distinct[self.sets] if self.together else None


@dataclass(frozen=True)
class _Likeness:
    wording: str
    columns: list[str]
    search: Callable[[np.ndarray], np.ndarray]  # from some rows to their originals, as places among those rows


def find_copies(data: Dataset) -> Copies:
    every, originals = np.arange(len(data.rows)), equal_rows(data)
    distinct = np.flatnonzero(is_original(originals))
    found, named = [(len(every) - len(distinct), "the same inputs")], list[str]()
    # Were all of a shop's sales held out together because their inputs agree, no model could learn that shop.
    by_chance = data.features.kind == "table" and len(distinct) < len(every) and columns.agree_by_chance(data, distinct)
    with limited_threads(1):  # so that no rounding depends on the threads
        for likeness in () if by_chance else _likenesses(data, distinct):
            places = likeness.search(distinct)
            if count := int(np.sum(~is_original(places))):
                originals = distinct[places][np.searchsorted(distinct, originals)]
                distinct = distinct[is_original(places)]
                found.append((count, likeness.wording))
                named += likeness.columns
    if len(distinct) == len(every):
        return Copies(every, every, [])
    too_few = len(distinct) < (FEWEST_TEXTS if data.features.kind == "text" else 2)
    if by_chance or too_few or (len(every) > 2 * len(distinct) and targets_disagree(data, every, originals)):
        remedy = (
            "They look like separate cases that happen to agree, as new rows will, so they are split like any others."
        )
        return Copies(every, every, [_finding(found, named, remedy)])
    remedy = "Copies stay on one side of every split, so they do not flatter the score."
    # Numbered by first appearance, so that the folds do not depend on how the cells were spelled or typed.
    return Copies(np.searchsorted(distinct, originals), distinct, [_finding(found, named, remedy)])


def equal_rows(data: Dataset) -> np.ndarray:
    """For every row, the first with the same inputs."""
    if data.features.kind == "pictures":
        pixels = data.batch[data.features.encoders[0].input_name]
        return originals_of(np.frombuffer(b"".join(hashlib.sha256(each).digest()[:8] for each in pixels), np.int64))
    # From the cells, since the codes make all rare categories alike.
    return originals_of(data.X[list(data.features.used_columns)].hash_rows().to_numpy())


def _likenesses(data: Dataset, distinct: np.ndarray) -> Iterator[_Likeness]:
    features, rows = data.features, data.rows
    if features.kind == "pictures":
        yield _Likeness("nearly the same picture", [], partial(neighbours.near_copies, PictureSpace(data)))
        return
    if encoders := features.of_kind("text"):
        names, longest = [each.column for each in encoders], texts.longest(data)
        yield _Likeness(f"the same words in {listed(names)}", names, partial(texts.same_words, data))
        wording = f"nearly the same text in {longest.column!r}"
        yield _Likeness(wording, [longest.column], partial(texts.near_copies, data, longest))
    # The rows of a series or a group are meant to be alike, and their folds allow for it.
    if rows.time is None and rows.groups is None and (name := columns.exempt_column(data, distinct)):
        yield _Likeness(f"the same inputs apart from {name!r}", [name], partial(columns.equal_without, data, name))
    if rows.time is None and features.kind == "table" and features.of_kind("number"):
        wording = "nearly the same inputs" + " apart from dates" * bool(features.of_kind("date"))
        yield _Likeness(wording, [], partial(neighbours.near_copies, TableSpace(data)))


def _finding(found: list[tuple[int, str]], named: list[str], remedy: str) -> Finding:
    first, *others = [f"{counted(count, 'row')} with {wording}" for count, wording in found if count]
    message = f"Found {first} as an earlier row{''.join(f', and {each}' for each in others)}. {remedy}"
    return Finding("repeated_rows", list(dict.fromkeys(named)), message)
