"""A command's first lines: its answer, and then the worst thing that stands against it."""

import re
from collections.abc import Callable, Collection

from measurand.core.phrases import counted, percent, some
from measurand.core.records import LEVELS, Estimate, Result
from measurand.report.findings import label_text, obvious_labels, worst_level
from measurand.report.view import Answer

MOST_NAMED = 3


def answered(
    result: Result, *headlines: str, told: Collection[str] = (), closing: str = ""
) -> Answer:
    """`told` are the codes of the findings that the headlines already state."""
    others = [finding for finding in result.findings if finding.code not in told]
    flaws = [finding for finding in others if finding.level in ("warn", "fail")]
    points = []
    if flaws:
        worst = max(flaws, key=lambda x: (x.code == "incomplete", LEVELS.index(x.level)))
        more = f" {counted(len(flaws) - 1, 'more finding')} below." if len(flaws) > 1 else ""
        points.append(f"Caution: {first_sentence(worst.message)}{more}")
    elif unsure := sum(finding.level == "undetermined" for finding in others):
        points.append(f"{counted(unsure, 'check')} could not be decided.")
    level = worst_level(result.findings) if result.findings else "pass"
    return Answer(level, headlines, {"": [*points, *filter(None, [closing])]})


def first_sentence(message: str) -> str:
    return re.split(r"(?<=[.?]) (?=[A-Z0-9])", message, maxsplit=1)[0]


def opening_of(result: Result, *codes: str) -> list[str]:
    """The first sentence of the worst finding of each of these codes."""
    worst = {x.code: x for x in sorted(result.findings, key=lambda x: LEVELS.index(x.level))}
    return [first_sentence(worst[code].message) for code in codes if code in worst]


def leaders(
    result: Result, name: str, what: str, say: Callable[[Estimate], str] = percent
) -> list[str]:
    """In one line, the highest estimates called `name`, each under its labels."""
    found = [x for x in result.estimates if x.name == name and x.value is not None]
    found.sort(key=lambda estimate: -(estimate.value or 0))
    obvious = obvious_labels(found) - {"model"}
    named = [
        f"{label_text(x, [label for label in x.by if label not in obvious])} {say(x)}".strip()
        for x in found
    ]
    return [f"{what}: {some(named, MOST_NAMED)}."] if named else []
