"""Which pretrained encoder is worth its time for which column, judged before any is downloaded."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from netlet.data.pictures import KEPT_PIXELS, Pictures
from netlet.pipeline.dataset import Dataset
from netlet.sampling import subsample
from netlet.settings import Settings
from netlet.terms import option

PHOTOS = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
ENGLISH = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2@e8f8c211226b894fcb81acc59f3b34ba3efd5f42"

MOST_PHOTOS = {"quick": 500, "normal": 10_000, "best": 100_000}
SMALLEST_PHOTO = 32  # pixels a side. At that size, 250 flowers gave 90% with an encoder and 62% without.
MOST_TEXTS = {"quick": 0, "normal": 12_000, "best": 100_000}
FEW_TEXTS, FEW_TEXTS_AN_OUTPUT = 2_000, 200  # with more than both, n-grams have nearly caught up
_SAMPLE_ROWS = {"text": 300, "picture": 20}
# Frequent in English, and no common words of other languages.
_ENGLISH_WORDS = r"(?i)\b(?:the|and|you|your|that|this|with|have|has|from|it|not|but|what|how|why|can|are|were|my)\b"


@dataclass(frozen=True)
class Choice:
    sources: dict[str, str] = field(default_factory=dict)  # by column
    reason: str | None = None  # why a column that could have an encoder has none
    has_photos: bool = False  # larger than a network from scratch would read them


def choose_encoders(data: Dataset, settings: Settings, searching: bool) -> Choice:
    """What `auto` would try."""
    encoders = [each for each in data.features.encoders if each.has_own_input]
    if not encoders:
        return Choice()
    if searching or settings.shapes_the_network:
        return Choice(reason="the options given are for networks that learn from scratch")
    choice = Choice()
    for encoder in encoders:
        rows = subsample(np.arange(len(data.rows)), _SAMPLE_ROWS[encoder.kind])
        sample = data.features.values(data.X[rows], encoder.column)
        if encoder.kind == "picture":
            is_large = _are_large(sample)
            source, reason = PHOTOS, _against_pictures(encoder, is_large, len(data.rows), settings.effort)
            choice = replace(choice, has_photos=choice.has_photos or (is_large and not reason))
        else:
            source, reason = ENGLISH if _is_english(sample) else MULTILINGUAL, _against_texts(data, settings.effort)
        if reason:
            choice = replace(choice, reason=reason)
        else:
            choice.sources[encoder.column] = source
    return choice


def _are_large(sample: Pictures) -> bool:
    areas = [each[0].size for each in sample.enlarged(4 * KEPT_PIXELS).arrays]
    return bool(np.quantile(areas, 0.75) > KEPT_PIXELS)


def _against_pictures(plain: Any, is_large: bool, count: int, effort: str) -> str | None:
    channels, *size = plain.shape
    if channels > 4:
        return "the pictures have more channels than a photo"
    may_be_photos = channels >= 3 and min(size) >= SMALLEST_PHOTO
    if not is_large and (effort == "quick" or not may_be_photos):
        return "the pictures are small enough to be learned from scratch"
    return _too_slow(effort, "pictures") if count > MOST_PHOTOS[effort] else None


def _against_texts(data: Dataset, effort: str) -> str | None:
    if len(data.rows) > MOST_TEXTS[effort]:
        return _too_slow(effort, "texts")
    if effort != "best" and len(data.rows) > max(FEW_TEXTS, FEW_TEXTS_AN_OUTPUT * data.task.outputs):
        return f"with this many texts it would gain little for its time. {option('effort', 'best')} tries one"
    return None


def _too_slow(effort: str, things: str) -> str:
    return f"reading the {things} with one would take too long for {option('effort', effort)}"


def _is_english(texts: pl.Series) -> bool:
    """In doubt it is not, since the multilingual encoder knows English too."""

    def count(pattern: str) -> int:
        return int(texts.str.slice(0, 1_000).str.count_matches(pattern).sum())

    words = count(r"\p{L}+")
    return count(_ENGLISH_WORDS) > 0.06 * words and count(r"[\p{L}&&[^[:ascii:]]]") < 0.02 * words
