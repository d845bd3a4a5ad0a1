"""Arrange a result's findings, which can be too many to list."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from measurand.core.records import LEVELS, Estimate, Finding, Level

Labelled = tuple[str, Finding]


def obvious_labels(entries: Iterable[Estimate | Finding]) -> set[str]:
    """Those with one value, which the title states."""
    pairs = {pair for entry in entries for pair in entry.by.items()}
    values = Counter(label for label, _ in pairs)
    return {label for label in ("model", "task", "judge") if values[label] < 2}


def labelled(findings: Iterable[Finding], obvious: Collection[str]) -> list[Labelled]:
    """The worst first, each after the values of its labels, but for the `obvious` ones."""
    return [
        (label_text(finding, [label for label in finding.by if label not in obvious]), finding)
        for finding in sorted(findings, key=lambda finding: -LEVELS.index(finding.level))
    ]


def label_text(entry: Estimate | Finding, labels: Iterable[str]) -> str:
    return ", ".join(f"against {entry.by[x]}" if x == "against" else entry.by[x] for x in labels)


def worst_of_each_code(findings: Iterable[Labelled]) -> list[Labelled]:
    """The worst codes first. Among equals, the earlier finding stands."""
    worst: dict[str, Labelled] = {}
    for pair in sorted(findings, key=lambda pair: -LEVELS.index(pair[1].level)):
        worst.setdefault(pair[1].code, pair)
    return list(worst.values())


def worst_level(findings: Iterable[Finding]) -> Level:
    return max((finding.level for finding in findings), key=LEVELS.index, default="undetermined")


def tally_text(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.level for finding in findings)
    parts = [f"{counts[level]} {level}" for level in reversed(LEVELS) if counts[level]]
    return f"Findings: {', '.join(parts)}." if parts else "No check applies."
