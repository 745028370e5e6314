"""Which values a model may keep. It gets passed around, so it must give no cell of its table back."""

import re

SHARED_ROWS = 5  # a number that so many rows have is no one's own
_CATEGORY_ROWS = 3  # to ask for more would cost accuracy where there are many small categories, such as job titles
_TINY_TABLE = 40  # rows

_EMAIL = r"[^\s@]@[\w-]+\.\w"
# Telephone, card and social security numbers. Bare digits are more often the code of a product or a place.
_LONG_NUMBER = r"\+\d[\d ()./-]+|\(\d+\)[\d ./-]+|0\d{9,10}|0\d+[ /-]\d{6,}|\d{2,5}([ .-])\d{2,6}(?:\1\d{2,6})+"
_IBAN = r"[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?"
_PERSONAL_NUMBER = re.compile(f"{_LONG_NUMBER}|{_IBAN}")


def fewest_rows(rows: int) -> int:
    """How many rows must share a category for it to be kept. A tiny table could otherwise learn none."""
    return _CATEGORY_ROWS if rows > _TINY_TABLE else 2


def is_personal(cell: str) -> bool:
    """Whether it looks like a way to reach or to identify a person."""
    if "@" in cell:
        return bool(re.search(_EMAIL, cell))
    return bool(_PERSONAL_NUMBER.fullmatch(cell)) and sum(map(str.isdigit, cell)) >= 9
