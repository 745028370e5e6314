"""Telling cells that list tags, as "late;damaged" does, from classes with a separator in their names."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from netlet.columns.numbers import to_number

SEPARATORS = (";", "；", "|", "、", ",", "，")  # from the least likely to be part of a name
LEAST_JOINED = 0.01  # of the cells; fewer are slips in a column of classes


def split_tags(text: str, separator: str) -> list[str]:
    return [part.strip() for part in text.split(separator.strip() or None) if part.strip()]


def plain_separator(cells: Sequence[str]) -> str | None:
    """The separator, if the `cells` can hardly be anything but lists of tags."""
    separator = _first_used(texts := set(cells))
    if separator is None or sum(separator in cell for cell in cells) < LEAST_JOINED * len(cells):
        return None
    joined = [text for text in texts if separator in text]
    numbers = sum(any(to_number(text, mark) is not None for mark in ",.") for text in joined)
    # One class may well be called "Food, drink", beside two that are called "Food" and "drink".
    if separator in ",，、" and (len(joined) < 2 or numbers > 0.9 * len(joined)):
        return None
    return separator if _combine_freely(texts, separator) else None


def likeliest_separator(texts: Collection[str]) -> str:
    """For texts that are known to list tags. It is spelled as they spell it, with any space after it."""
    separator = _first_used(texts) or (" " if _combine_freely(texts, " ") else SEPARATORS[0])
    spaced = sum(f"{separator} " in text for text in texts)
    return f"{separator} " if 2 * spaced > sum(separator in text for text in texts) else separator


def _first_used(texts: Collection[str]) -> str | None:
    """A stray semicolon among many commas does not count."""
    counts = {separator: sum(separator in text for text in texts) for separator in SEPARATORS}
    return next((separator for separator, count in counts.items() if count > max(counts.values()) / 4), None)


def _combine_freely(texts: Collection[str], separator: str) -> bool:
    """Tags come in varying numbers, and so in varying places.

    The parts of a name keep their places, counted from its start ("Smith, John", "Toys|Dolls") or from its end
    ("Austin, Texas, USA" beside "Texas, USA").
    """
    lists = [parts for text in texts if (parts := split_tags(text, separator))]
    may_be_pairs = len(set(map(len, lists))) == 1 and separator not in ";；"  # as in "Lee, Thomas" and "Thomas, Lee"
    return not may_be_pairs and _moves(lists) and _moves([parts[::-1] for parts in lists])


def _moves(lists: Sequence[list[str]]) -> bool:
    """Whether most parts that follow another are also found in a different place."""
    places = defaultdict(set)
    for parts in lists:
        for place, part in enumerate(parts):
            places[part].add(place)
    moving = [len(places[part]) > 1 for parts in lists for part in parts[1:]]
    return sum(moving) > 0.6 * len(moving)
