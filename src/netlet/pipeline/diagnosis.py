"""Looking for what would make a score mislead: leaks, and rows in time order."""

import re

import numpy as np

from netlet.batches import CODES, NUMBERS
from netlet.encoders.dates import TREND
from netlet.evaluation import checks
from netlet.evaluation.leaks import find_leaks
from netlet.findings import Finding
from netlet.pipeline.dataset import Dataset
from netlet.sampling import subsample

TIME_NAMES = re.compile(r"(?i)(?<![a-z])(year|yr|month|week|day|date|time|timestamp|period)(?![a-z])|日期|时间")


def leaks(data: Dataset, rows: np.ndarray) -> tuple[list[Finding], dict[str, float]]:
    """In `rows`, which hold no copies. Also gives the share of the target that each column explains by itself."""
    features = data.features
    if len(features.encoders) == 1:  # it is what the user means to predict from, however much it tells
        return [], {}
    rows = subsample(rows, int(np.clip(2_000_000 // (len(features.numbers) + len(features.codes) or 1), 500, 5_000)))
    numbers = {
        feature.column: np.clip(values.astype(float) * feature.unit + feature.origin, -1e100, 1e100)
        for feature, values in zip(features.numbers, data.batch[NUMBERS][rows].T, strict=True)
        if feature.part in ("", TREND)
    }
    coded = zip(features.codes, data.batch[CODES][rows].T, strict=True)
    codes = {feature.column: values for feature, values in coded if not feature.part}
    return find_leaks(data.task, numbers, codes, data.rows.target[rows])


def time_order(data: Dataset) -> list[Finding]:
    clocks = {
        feature.column: data.batch[NUMBERS][:, place]
        for place, feature in enumerate(data.features.numbers)
        if feature.part == TREND or (not feature.part and TIME_NAMES.search(feature.column))
    }
    return checks.time_order(clocks, data.task.follows_itself(data.rows.target))
