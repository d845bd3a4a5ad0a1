"""What each check of a benchmark hands back."""

from dataclasses import dataclass, field

from measurand.records import Estimate, Finding


@dataclass
class Review:
    """`flags[flaw][item]` says what is wrong with an item.

    `columns[name][item]` are its measures.
    """

    estimates: list[Estimate] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    flags: dict[str, dict[str, str]] = field(default_factory=dict)
    columns: dict[str, dict[str, float]] = field(default_factory=dict)

    def add(self, other: "Review") -> None:
        self.estimates += other.estimates
        self.findings += other.findings
        self.flags |= other.flags
        self.columns |= other.columns
