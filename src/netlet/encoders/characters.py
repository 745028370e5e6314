"""What each character is to a text: part of a word, a word by itself, a mark or a space."""

import unicodedata
from functools import cache

import numpy as np

# An entry of `character_table` is the folded character's code, plus these flags. A space has none.
CODE_MASK = (1 << 21) - 1
VISIBLE, MEANINGFUL, JOINS, DIGIT, CAPITAL = (1 << bit for bit in range(21, 26))
TABLE_SIZE = 0x10000  # all later characters, such as emoji, are words by themselves

_STUDIED = (range(0x3100), range(0xFB00, 0xFFFF))  # between these lie Chinese and Korean
_UNSPACED = (range(0x0E00, 0x10A0), range(0x1780, 0x1800), range(0x2E80, 0x3100))  # Thai to Burmese, Khmer, kana
_QUOTES = {"‘": "'", "’": "'", "“": '"', "”": '"'}


@cache
def character_table() -> np.ndarray:
    table = np.arange(TABLE_SIZE, dtype=np.int32) | VISIBLE | MEANINGFUL
    for codes in _STUDIED:
        table[codes] = [_entry(chr(code)) for code in codes]
    table[0xFE00:0xFE10] = 0  # these only choose how an emoji is drawn
    return table


def _entry(character: str) -> int:
    folded = _QUOTES.get(character) or unicodedata.normalize("NFKC", character).lower()
    code = ord(folded if len(folded) == 1 else character)
    category = unicodedata.category(chr(code))
    if category[0] == "Z" or category in ("Cc", "Cf"):
        return 0
    if category[0] not in "LMN":
        return code | VISIBLE | MEANINGFUL * (category == "So")
    if any(code in script for script in _UNSPACED):
        return code | VISIBLE | MEANINGFUL
    return code | VISIBLE | MEANINGFUL | JOINS | DIGIT * (category[0] == "N") | CAPITAL * character.isupper()


def joined(texts: list[str]) -> str:
    """The texts with their accents composed, each followed by a NUL."""
    return unicodedata.normalize("NFC", "\0".join([*(text.replace("\0", " ") for text in texts), ""]))
