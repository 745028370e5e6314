"""Things about the rows and the score that the user should hear of."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from netlet.evaluation.metrics import Scorer
from netlet.evaluation.results import Finding, counted

RARE = 10  # rows
PROMISING = 0.7  # of the constant baseline's loss
FAR_OUT = 10  # times the range that holds nearly all targets


def blank_targets(count: int, names: list[str]) -> list[Finding]:
    message = f"Left out {counted(count, 'row')} with a blank or unreadable target."
    return [Finding(kind="blank_target", columns=names, message=message)] if count else []


def unseen_labels(count: int, names: list[str]) -> list[Finding]:
    message = f"Counted {counted(count, 'row')} as wrong for having a label that training never saw."
    return [Finding(kind="unseen_label", columns=names, message=message)] if count else []


def copies_disagree(copies: np.ndarray, target: np.ndarray) -> bool:
    """Whether equal rows differ in target, as repeated measurements do, nearly as much as any two rows."""
    order = np.argsort(copies, kind="stable")
    paired = np.diff(copies[order]) == 0
    first, second = target[order[:-1][paired]], target[order[1:][paired]]
    if target.ndim == 2:
        return bool(np.square(first - second).mean(0).sum() > 0.02 * target.var(0).sum())
    return bool(np.mean(first != second) > 0.25 * (1 - np.square(np.bincount(target) / len(target)).sum()))


def repeated_rows(count: int, kept_together: bool) -> list[Finding]:
    remedy = (
        "Copies stay on one side of every split, so they do not flatter the score."
        if kept_together
        else "They look like separate cases that happen to agree, as new rows will, so they are split like any others."
    )
    message = f"Found {counted(count, 'row')} with the same inputs as an earlier row. {remedy}"
    return [Finding(kind="repeated_rows", columns=[], message=message)] if count else []


def rare_classes(target: np.ndarray, scored: np.ndarray, classes: np.ndarray, names: list[str]) -> list[Finding]:
    sizes = np.bincount(target, minlength=len(classes))
    unscored = np.bincount(target[scored], minlength=len(classes)) == 0
    findings = []
    for which, consequence in (
        (unscored, "learned but not scored, since none of the rows could be held out"),
        (~unscored & (sizes < RARE), "too rare to learn or to score reliably"),
    ):
        if len(rare := np.flatnonzero(which & (sizes > 0))):
            listed = ", ".join(f"{str(classes[at])!r} ({counted(sizes[at], 'row')})" for at in rare[:5])
            listed += f" and {len(rare) - 5:,} more" if len(rare) > 5 else ""
            message = f"{'The class' if len(rare) == 1 else 'The classes'} {listed}: {consequence}."
            findings.append(Finding(kind="rare_class", columns=names, message=message))
    return findings


def similar_classes(classes: np.ndarray, names: list[str]) -> list[Finding]:
    """They are kept as written, since "a" and "A" may be two letters to tell apart."""
    spellings = defaultdict(list)
    for label in classes.tolist():
        if isinstance(label, str) and len(label) > 1:
            spellings[label.strip().casefold()].append(repr(label))
    alike = [" and ".join(each) for each in spellings.values() if len(each) > 1]
    message = f"Some classes differ only in letter case: {'; '.join(alike[:5])}. If they are one, spell them alike."
    return [Finding(kind="similar_classes", columns=names, message=message)] if alike else []


def extreme_targets(target: np.ndarray, places: np.ndarray, names: list[str]) -> list[Finding]:
    """Squared errors let one mistyped target, or a code such as 99999, spoil every prediction."""
    findings = []
    for name, values in zip(names, target.T, strict=True):
        low, middle, high = np.quantile(values, [0.02, 0.5, 0.98], method="nearest")
        far = np.abs(values - middle) > FAR_OUT * (high - low)
        if high > low and np.square(values[far] - middle).sum() > 0.9 * np.square(values - middle).sum():
            row = np.abs(values - middle).argmax()
            message = (
                f"Most of {name!r} lies from {low:,.6g} to {high:,.6g}, but it is far beyond that in "
                f"{counted(int(far.sum()), 'row')}, such as row {places[row] + 1:,}. This sways "
                "the score and every prediction. Correct or blank a slip; otherwise predict the logarithm."
            )
            findings.append(Finding(kind="extreme_target", columns=[name], message=message))
    return findings


def time_order(clocks: Mapping[str, np.ndarray], target: np.ndarray) -> list[Finding]:
    advice = "Held-out rows lie between training rows, which flatters a forecast. To score on later rows, give --time"
    for name, times in clocks.items():
        steps = np.diff(times[~np.isnan(times)])
        forward, backward = int(np.sum(steps > 0)), int(np.sum(steps < 0))
        if len(steps) >= 20 and max(forward, backward) >= max(10 * min(forward, backward), 3):
            message = f"The rows are in time order by {name!r}. {advice} {name!r}."
            return [Finding(kind="time_order", columns=[name], message=message)]
    if target.ndim == 2 and len(target) >= 50:
        steps = np.diff(target[:, 0])
        # A file that is sorted by its target is no time series.
        if min(np.mean(steps > 0), np.mean(steps < 0)) > 0.1 and np.square(steps).mean() < 0.25 * target[:, 0].var():
            message = f"Each row's target is close to the one before, as in time order. {advice}."
            return [Finding(kind="time_order", columns=[], message=message)]
    return []


def against_baselines(scorer: Scorer, predicted: np.ndarray, baselines: Mapping[str, np.ndarray]) -> list[Finding]:
    if not scorer.clearly_better(predicted, baselines["constant"]):
        message = (
            "The model is no better than the baseline that gives every row the same answer, beyond what chance allows. "
            "The data may say little about the target, or there may be too few rows."
        )
        if scorer.loss(predicted) < PROMISING * scorer.loss(baselines["constant"]):
            message = (
                "The model scored well above the baseline that gives every row the same answer, but on too few rows or "
                "groups to rule out chance."
            )
    elif "linear" in baselines and scorer.clearly_better(baselines["linear"], predicted):
        message = "The network is no better than the linear baseline, which you can have with --model linear."
    else:
        return []
    return [Finding(kind="baseline", columns=[], message=message)]
