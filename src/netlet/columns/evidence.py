"""What a column's cells show of its spelling: the decimal mark of numbers, or the order of a date's parts."""

from dataclasses import dataclass, field


@dataclass
class Evidence:
    proofs: dict[str, list[str]] = field(default_factory=dict)  # for each spelling, the cells that fit no other
    unclear: list[str] = field(default_factory=list)  # the cells whose value depends on the spelling

    def add(self, cell: str, proves: str) -> None:
        (self.proofs.setdefault(proves, []) if proves else self.unclear).append(cell)

    def count(self, spelling: str) -> int:
        return len(self.proofs.get(spelling, ()))

    @property
    def shown(self) -> str:
        """The spelling that most proofs agree on, or "". One among dozens of unclear cells may be a typing slip."""
        total = sum(map(len, self.proofs.values()))
        agreed = [spelling for spelling in self.proofs if self.count(spelling) > total / 2]
        return agreed[0] if agreed and 20 * total >= len(self.unclear) else ""
