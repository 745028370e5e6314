"""Numbers and values as people like to read them."""

import math
from typing import Any

_LONGEST_CELL = 200
_SPELLINGS = {"r2": "R²"} | {word: word.upper() for word in ("rmse", "mae", "mase", "roc", "auc", "f1", "gdp")}


def number(value: float) -> str:
    """About four significant digits, with thousands marks."""
    if not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def span(low: float, high: float) -> str:
    return f"{number(low)} to {number(high)}" if math.isfinite(high - low) else "cannot be told"


def signed(change: float) -> str:
    """Three significant digits."""
    return ("+" if change >= 0 else "") + number(float(f"{change:.3g}"))


def points(change: float) -> str:
    """A change of a probability, in percentage points."""
    size = 100 * change
    written = f"{size:+.0f}" if abs(size) >= 0.95 else f"{size:+.1g}"
    return f"{written} point" + "s" * (written[1:] != "1")


def shorten(text: object, length: int) -> str:
    text = str(text)
    return text if len(text) <= length else text[: length - 1] + "…"


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return number(value)
    return f"{value:,}" if type(value) is int else shorten(value, _LONGEST_CELL)


def metric_name(key: str) -> str:
    words = " ".join(_SPELLINGS.get(word, word) for word in key.split("_"))
    return words[:1].upper() + words[1:]


def metric_value(key: str, value: float) -> str:
    if "accuracy" in key or "coverage" in key or key in ("recall", "precision"):
        return f"{value:.1%}" if value < 0.99 or value == 1 else f"{value:.2%}"
    return number(value)
