"""Whether a column names people or things, such as patients or shops, rather than sorts of them."""

import re

import numpy as np
import polars as pl

from netlet.columns.distinct import even_sample
from netlet.columns.roles import name_words, named_as_identifier

_ENTITY_NAME = re.compile(
    r"(?:\b(?:patient|customer|client|user|subject|participant|person|student|pupil|employee|member|player|speaker"
    r"|author|respondent|household|account|device|machine|animal|donor|driver|store|shop)"
    r" ?(?:name|code|key|no|nr|nbr|num|number)?|\b(?:serial(?: number)?|ssn|e ?mail)|患者|病人|客户|用户|姓名|编号)$"
)
_COUNT_NAME = re.compile(r"\b(?:per|by|of|n|num|count|total)\b")
_SORT_NAME = re.compile(
    r"\b(?:type|kind|category|class|group|level|grade|status|state|country|region|city|zip|postal|postcode|job"
    r"|occupation|year|quarter|month|week|day|date|hour|period)(?: ?(?:id|code))?$"
)
_WRITTEN = (pl.String, pl.Categorical, pl.Enum)
_CODE = re.compile(r"([^\W\d]{1,12}[-_ #]?)\d+")
_HASH = re.compile(r"(?i)(?=.*[a-f])(?=.*\d)[\da-f-]{8,}")


def names_entities(cells: pl.Series) -> bool:
    """By its name, or by cells that are codes such as P0012."""
    words = name_words(cells.name)
    named = bool(_ENTITY_NAME.search(words) and not _COUNT_NAME.search(words))
    named |= words.endswith("id") and named_as_identifier(cells.name)
    if _SORT_NAME.search(words):
        return False
    if named:
        return holds_labels(cells)
    return cells.dtype in _WRITTEN and _are_codes([cell.strip() for cell in even_sample(cells.cast(pl.String), 50)])


def holds_labels(cells: pl.Series) -> bool:
    """Words, flags or whole numbers, rather than measurements."""
    if cells.dtype.is_float():
        return not np.any(np.modf(cells.to_numpy())[0] > 0)
    return cells.dtype.is_integer() or cells.dtype in (*_WRITTEN, pl.Boolean)


def _are_codes(sample: list[str]) -> bool:
    """Numbered under one prefix, or hashes. Codes with many prefixes, as of diagnoses, are sorts."""
    prefixes = {match[1] if (match := _CODE.fullmatch(cell)) else None for cell in sample}
    return bool(sample) and ((len(prefixes) == 1 and None not in prefixes) or all(map(_HASH.fullmatch, sample)))
