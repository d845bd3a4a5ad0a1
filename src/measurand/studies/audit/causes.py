"""Findings that have one cause, to be told as one."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from measurand.core.records import LEVELS, Finding, Level
from measurand.studies.audit.guessing import AT_CHANCE
from measurand.studies.audit.luck import LUCK

MISMATCH = "readout-mismatch"
# A readout that mostly gets no answer has little else to be judged by.
_NO_ANSWER = ("cut-off", "unreadable", "low-label-mass")
_OF_ORDER = ("label-bias", "position-bias")


@dataclass
class Cause:
    lead: Finding
    followers: list[Finding] = field(default_factory=list)

    @property
    def level(self) -> Level:
        return max((x.level for x in (self.lead, *self.followers)), key=LEVELS.index)

    def as_json(self) -> dict[str, Any]:
        named = [
            {"code": x.code, "readout": x.by.get("readout")} for x in (self.lead, *self.followers)
        ]
        return {"code": self.lead.code, "level": self.level, "findings": named}


def causes_of(findings: Sequence[Finding], chosen: str, at_chance: Collection[str]) -> list[Cause]:
    """Of those that did not pass, the worst first. `chosen` is the readout to report."""
    flawed = sorted(
        (finding for finding in findings if finding.level != "pass"),
        key=lambda x: (-LEVELS.index(x.level), x.by.get("readout", chosen) != chosen),
    )
    causes: dict[str, Cause] = {}
    roots = [_root(finding, flawed, at_chance) for finding in flawed]
    for root in roots:
        causes.setdefault(root.code, Cause(root))
    for finding, root in zip(flawed, roots, strict=True):
        if finding is not (cause := causes[root.code]).lead:
            cause.followers.append(finding)
    return sorted(causes.values(), key=lambda x: (x.lead.code != AT_CHANCE, -LEVELS.index(x.level)))


def _root(finding: Finding, flawed: Sequence[Finding], at_chance: Collection[str]) -> Finding:
    readouts = ("first-token", "text") if finding.code == MISMATCH else [finding.by.get("readout")]

    def first(codes: Collection[str], *levels: Level) -> Finding | None:
        matches = (x for x in flawed if x.code in codes and x.level in levels)
        return next((x for x in matches if x.by.get("readout") in (None, *readouts)), None)

    of_answers = (MISMATCH, LUCK, "miscalibration", "order-bias", *_OF_ORDER)
    if not (finding.code in of_answers or finding.code.endswith("-sensitivity")):
        return finding
    root = first(_NO_ANSWER, "fail")
    if not root and all(readout in at_chance for readout in readouts):
        root = first([AT_CHANCE], "warn")
    if not root and finding.code in _OF_ORDER and finding.level != "undetermined":
        root = first(["order-bias"], "fail", "warn")
    return root or finding
