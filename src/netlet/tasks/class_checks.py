"""What to tell the user about a target of classes, and the leaks that only classes can have."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from netlet.findings import Finding, counted

RARE = 10  # rows


def rare_classes(target: np.ndarray, scored: np.ndarray, classes: np.ndarray, names: list[str]) -> list[Finding]:
    sizes = np.bincount(target, minlength=len(classes))
    unscored = np.bincount(target[scored], minlength=len(classes)) == 0
    findings = []
    for which, consequence in (
        (
            unscored,
            "learned, but never held out. A class of one row counts as wrong in the accuracy, like a new one",
        ),
        (~unscored & (sizes < RARE), "too rare to learn or to score reliably"),
    ):
        if len(rare := np.flatnonzero(which & (sizes > 0))):
            listed = ", ".join(f"{str(classes[at])!r} ({counted(sizes[at], 'row')})" for at in rare[:5])
            listed += f" and {len(rare) - 5:,} more" if len(rare) > 5 else ""
            message = f"{'The class' if len(rare) == 1 else 'The classes'} {listed}: {consequence}."
            findings.append(Finding("rare_class", names, message))
    return findings


def similar_classes(classes: np.ndarray, names: list[str]) -> list[Finding]:
    """They are kept as written, since "a" and "A" may be two letters to tell apart."""
    spellings = defaultdict(list)
    for label in classes.tolist():
        if isinstance(label, str) and len(label) > 1:
            spellings[label.strip().casefold()].append(repr(label))
    alike = [" and ".join(each) for each in spellings.values() if len(each) > 1]
    message = f"Some classes differ only in letter case: {'; '.join(alike[:5])}. If they are one, spell them alike."
    return [Finding("similar_classes", names, message)] if alike else []


def telling_flags(columns: Mapping[str, np.ndarray], target: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Two-valued columns that each point to one class, such as one for each kind of fault, and the rows' classes."""
    shares, named, flags = np.bincount(target) / len(target), np.zeros_like(target), []
    for name, bins in columns.items():
        if bins.max() == 1:
            raised = bins == np.bincount(bins).argmin()
            counts = np.bincount(target[raised])
            likeliest = counts.argmax()
            if (
                counts.max() >= 0.95 * counts.sum()
                and shares[likeliest] ** counts.max() < 1e-3
                and shares[likeliest] < 0.7
            ):
                named[raised] = likeliest + 1
                flags.append(name)
    return flags, named
