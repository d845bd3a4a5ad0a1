"""The verdicts that pass or fail a build, as `details["build"]` holds them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

# "error" says that no verdict could be reached, as when prompts got no reply.
Outcome = Literal["passed", "failed", "error"]


@dataclass(frozen=True)
class CaseItem:
    """An item that failed or got worse. `reason` says how, in a line."""

    item: str
    reason: str
    task: str = ""
    model: str = ""


@dataclass(frozen=True)
class Case:
    """One verdict. Its `name` holds no measured number, since CI servers follow a case by it."""

    suite: str
    name: str
    outcome: Outcome
    message: str
    items: Sequence[CaseItem] = ()


def with_cases(details: Mapping[str, Any], cases: Iterable[Case]) -> dict[str, Any]:
    """A result's details, with these cases after any that they have."""
    added = [asdict(case) | {"items": [asdict(x) for x in case.items]} for case in cases]
    return {**details, "build": [*details.get("build", ()), *added]}


def cases_in(details: Mapping[str, Any]) -> list[Case]:
    return [
        Case(**case | {"items": [CaseItem(**x) for x in case["items"]]})
        for case in details.get("build", ())
    ]


def outcome_of(cases: Iterable[Case]) -> Outcome:
    """Of the whole build."""
    outcomes = {case.outcome for case in cases}
    return "error" if "error" in outcomes else "failed" if "failed" in outcomes else "passed"
