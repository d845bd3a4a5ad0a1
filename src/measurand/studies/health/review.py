"""What each check of a benchmark hands back."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from measurand.analysis.estimates import estimate
from measurand.core.phrases import counted, some
from measurand.core.records import Estimate, Finding, Item, Level
from measurand.stats.intervals import bounded_mean

# Above this share of the items, a flaw moves scores.
MOST = 0.05
# These may be by design, so they only ever warn.
MILD = ("near-duplicates", "order-bound-options")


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


def flagged(
    code: str,
    name: str,
    items: Sequence[Item],
    flags: dict[str, str],
    what: str,
    examples: Sequence[str] = (),
) -> Review:
    share = bounded_mean([item.id in flags for item in items])
    level: Level = "warn" if flags else "pass"
    if len(flags) > MOST * len(items) and code not in MILD:
        level = "fail"
    message = f"{len(flags):,} of {counted(len(items), 'item')} {what}"
    message += f": {some(examples or list(flags), 3)}." if flags else "."
    return Review([estimate(name, {}, share)], [Finding(code, level, {}, message)], {code: flags})
