"""What a column's name and values say of its role: a row counter, an identifier, free text or a plain feature."""

import re

import numpy as np

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|[\W_]+")
_IDENTIFIER_NAME = re.compile(r"^(?:id|unnamed)\b|\b(?:row|key|index|idx|no|nr|num|number|serial|phone|ssn)$|id$|号$")
_ORDINARY_WORD = re.compile(r"(?:paid|\baid|\bbid|acid|fluid|liquid|solid|mid|lipid|grid|valid|rapid|oid)$")
_QUANTITY_NAME = re.compile(r"\b(?:age|year|month|week|day|hour|time|price|size|count|amount)s?\b|年|月|日")
_DATE_NAME = re.compile(r"^day$|\b(?:date|datum)\b|日期")
_HAN_OR_KANA = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f]")


def named_as_identifier(name: str) -> bool:
    words = name_words(name)
    if not _IDENTIFIER_NAME.search(words) or _ORDINARY_WORD.search(words):
        return False
    return words.endswith("id") or not _QUANTITY_NAME.search(words)


def number_role(name: str, values: np.ndarray) -> str:
    """Return "row counter", "identifier" or "". To be distinct or sorted is not enough: prices and years are."""
    head = values[:2000]
    head = head[~np.isnan(head)]
    if len(head) < 5 or (head != np.round(head)).any() or len(np.unique(head)) < 0.5 * len(head):
        return ""
    named = named_as_identifier(name)
    present = values[~np.isnan(values)]
    low, span = present.min(), np.ptp(present) + 1
    if not named and (span != len(values) or _QUANTITY_NAME.search(name_words(name))):
        return ""
    distinct = np.count_nonzero(np.diff(np.sort(present))) + 1
    if distinct == span == len(values):
        in_order = bool((np.diff(values) == 1).all())
        if named or (in_order and low in (0, 1) and span >= 10) or (span >= 200 and (in_order or low in (0, 1))):
            return "row counter"
    return "identifier" if named and distinct >= 0.9 * len(present) else ""


def counts_days(name: str, values: np.ndarray) -> bool:
    """Whether numbers are dates, as a spreadsheet's serial numbers or as YYYYMMDD. The name has to agree."""
    if not _DATE_NAME.search(name_words(name)):
        return False
    low, high = values.min(), values.max()
    month, day = values // 100 % 100, values % 100
    in_calendar = (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return bool(25_569 < low <= high < 55_000 or (19e6 < low <= high < 21e6 and in_calendar.all()))


def text_role(name: str, sample: list[str], distinct: int, rows: int) -> str:
    """Return "text", "identifier" or "category", for a column of `rows` filled cells that are not numbers or dates."""
    words = [word for cell in sample for word in cell[:500].split() if word[0].isalpha()]
    length = (len(words) + sum(len(_HAN_OR_KANA.findall(cell[:500])) for cell in sample) / 2) / len(sample)
    names = length < 7 and sum(word[0].isupper() for word in words) > 0.7 * len(words)
    varied = distinct > 0.3 * rows or distinct > 1000 or (distinct > 50 and length >= 6)
    if length >= 2.8 and varied and distinct > 5 and not names:
        return "text"
    if named_as_identifier(name):
        return "identifier" if distinct >= 0.9 * rows and rows >= 5 else "category"
    return "identifier" if distinct >= 0.95 * rows and rows >= 20 else "category"


def name_words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).strip().lower()
