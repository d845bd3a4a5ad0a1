"""How the named checks came out, and what went wrong in the first failed items."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from measurand.core.phrases import counted, shortened
from measurand.core.records import Result
from measurand.report.view import Block, Lines, TextTable

ITEMS_IN_BRIEF, LONGEST_BRIEF_REASON = 10, 160
_OUTCOMES = ("passed", "failed", "cut_off", "not_made")
Entry = Mapping[str, Any]


def in_brief(result: Result, left_out: Collection[str] = ()) -> Iterator[Block]:
    """Counts only where they say more than pass rates do. `left_out` are names of tasks."""
    for subject, entries in _by_task(result, "checks", left_out):
        if any(x["causes"] or x["cut_off"] or x["not_made"] for x in entries):
            yield _counts(subject, [x for x in entries if any(x[y] for y in _OUTCOMES[1:])])
    for subject, entries in _by_task(result, "failures", left_out):
        items = [list(faults) for _, faults in groupby(entries, lambda entry: entry["item"])]
        yield _failures(subject, [_first_of(faults) for faults in items[:ITEMS_IN_BRIEF]])
        if len(items) > ITEMS_IN_BRIEF:
            yield Lines(["More items failed: the report has them all."], quiet=True)


def _first_of(faults: Sequence[Entry]) -> Entry:
    first, more = faults[0], len(faults) - 1
    reason = shortened(first["reason"], LONGEST_BRIEF_REASON)
    return {**first, "reason": f"{reason} (and {counted(more, 'more check')})" if more else reason}


def in_full(result: Result) -> Iterator[Block]:
    yield from (_counts(*part) for part in _by_task(result, "checks"))
    yield from (_failures(*part) for part in _by_task(result, "failures"))


def _by_task(
    result: Result, detail: str, left_out: Collection[str] = ()
) -> Iterator[tuple[str, list[Entry]]]:
    several_models = len({estimate.by["model"] for estimate in result.estimates}) > 1
    tasks: dict[str, list[Entry]] = {}
    for entry in result.details.get(detail, ()):
        by = entry["by"]
        subject = f"{by['model']} on {by['task']}" if several_models else by["task"]
        subject += "" if by["readout"] == "text" else f", by {by['readout']}"
        if by["task"] not in left_out:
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
