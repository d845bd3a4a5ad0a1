"""How the named checks came out, and what went wrong in the first failed items."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from measurand.core.phrases import shortened
from measurand.core.records import Result
from measurand.report.default_view import MOST_SUMMARY_ROWS
from measurand.report.view import Block, TextTable

ITEMS_IN_BRIEF, LONGEST_BRIEF_REASON = 5, 160
_OUTCOMES = ("passed", "failed", "cut_off", "not_made")
Entry = Mapping[str, Any]


def in_brief(result: Result) -> Iterator[Block]:
    """Only the counts that say more than a pass rate does."""
    for subject, entries in _by_task(result, "checks"):
        if telling := [x for x in entries if x["causes"] or x["cut_off"] or x["not_made"]]:
            yield _counts(subject, telling[:MOST_SUMMARY_ROWS])
    for subject, entries in _by_task(result, "failures"):
        items = list(dict.fromkeys(entry["item"] for entry in entries))[:ITEMS_IN_BRIEF]
        shown = [
            {**entry, "reason": shortened(entry["reason"], LONGEST_BRIEF_REASON)}
            for entry in entries
            if entry["item"] in items
        ]
        yield _failures(subject, shown[:MOST_SUMMARY_ROWS])


def in_full(result: Result) -> Iterator[Block]:
    yield from (_counts(*part) for part in _by_task(result, "checks"))
    yield from (_failures(*part) for part in _by_task(result, "failures"))


def _by_task(result: Result, detail: str) -> Iterator[tuple[str, list[Entry]]]:
    several_models = len({estimate.by["model"] for estimate in result.estimates}) > 1
    tasks: dict[str, list[Entry]] = {}
    for entry in result.details.get(detail, ()):
        by = entry["by"]
        subject = f"{by['model']} on {by['task']}" if several_models else by["task"]
        subject += "" if by["readout"] == "text" else f", by {by['readout']}"
        tasks.setdefault(subject, []).append(entry)
    yield from tasks.items()


def _counts(subject: str, entries: Sequence[Entry]) -> TextTable:
    rows = [
        [
            entry["by"]["check"],
            *(entry[outcome] for outcome in _OUTCOMES),
            ", ".join(f"{count:,} {cause}" for cause, count in entry["causes"].items()),
        ]
        for entry in entries
    ]
    columns = ["check", *(outcome.replace("_", " ") for outcome in _OUTCOMES), "causes"]
    return TextTable(f"{subject}: outcomes of checks, over all turns", columns, rows)


def _failures(subject: str, entries: Sequence[Entry]) -> TextTable:
    columns = ("item", "turn", "check", "reason")
    rows = [[entry[column] for column in columns] for entry in entries]
    return TextTable(f"{subject}: first failed items", columns, rows)
