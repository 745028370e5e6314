"""What netlet noticed and the user should know, and the wording that such messages share."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Finding:
    """It is saved with the model, so whatever quotes a cell or a file's name belongs in `private`, which is not."""

    kind: str
    columns: list[str]
    text: str
    private: str = ""

    @property
    def message(self) -> str:
        return f"{self.text} {self.private}".rstrip()


def as_dicts(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    """As programs get them, from Python or as JSON."""
    return [{"kind": each.kind, "columns": each.columns, "message": each.message} for each in findings]


def columns_named(findings: Iterable[Finding], kind: str) -> list[str]:
    return list(dict.fromkeys(name for finding in findings if finding.kind == kind for name in finding.columns))


def counts_by_column(kind: str, opening: str, counts: Mapping[str, int]) -> list[Finding]:
    """One finding for all the columns whose count is not 0, or none."""
    names = sorted(filter(counts.get, counts), key=lambda name: -counts[name])
    listed = ", ".join(f"{counts[name]:,} in {name!r}" for name in names[:6])
    if len(names) > 6:
        listed += f", and more in {counted(len(names) - 6, 'other column')}"
    return [Finding(kind, names, f"{opening}: {listed}.")] if names else []


def capped(findings: Iterable[Finding], most: int = 5) -> list[Finding]:
    """The first few findings of each kind, and one that stands for its others, of which a wide table has hundreds."""
    by_kind: dict[str, list[Finding]] = {}
    for finding in findings:
        by_kind.setdefault(finding.kind, []).append(finding)
    for kind, alike in by_kind.items():
        if len(alike) > most + 1:
            names = columns_named(alike[most:], kind)
            alike[most:] = [Finding(kind, names, f"The like holds for {quoted(names, most)}.")]
    return [finding for alike in by_kind.values() for finding in alike]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def quoted(names: Collection[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, list(names)[:most])) + more


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(map(repr, names[:-1])), repr(names[-1])]))
