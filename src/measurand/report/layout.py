"""Arrange a result as tables of text. The terminal and the report both show these."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from measurand.records import Estimate, Result

HEADLINE = {"model", "task", "readout"}


@dataclass(frozen=True)
class Grid:
    """`cells[row][column]`, with a column for each readout. `breakdown` names an extra label."""

    title: str
    columns: list[str]
    cells: dict[str, dict[str, Estimate]]
    breakdown: str | None = None


def grids(result: Result) -> Iterator[Grid]:
    """Each task's headline, then its breakdowns."""
    sections: dict[tuple[str, str, str | None], list[Estimate]] = {}
    for found in result.estimates:
        extra = next((label for label in found.by if label not in HEADLINE), None)
        if extra is not None:
            title = f"{found.name} by {extra}"
        else:
            title = "" if "readout" in found.by else "first token against text"
        sections.setdefault((found.by["task"], title, extra), []).append(found)
    tasks = list(dict.fromkeys(task for task, _, _ in sections))
    for section in sorted(sections, key=lambda s: (tasks.index(s[0]), s[2] is not None)):
        task, title, extra = section
        cells: dict[str, dict[str, Estimate]] = {}
        for found in sections[section]:
            row = found.name if extra is None else found.by[extra]
            cells.setdefault(row, {})[found.by.get("readout", "value")] = found
        columns = list(dict.fromkeys(column for row in cells.values() for column in row))
        yield Grid(f"{task}: {title}" if title else task, columns, cells, extra)


def value_text(found: Estimate) -> str:
    return "undefined" if found.value is None else f"{found.value:.3f}"


def interval_text(found: Estimate) -> str:
    return "" if found.low is None else f"[{found.low:.3f}, {found.high:.3f}]"


def n_text(row: Iterable[Estimate]) -> str:
    counts = [f"{found.n:,}" for found in row]
    return counts[0] if len(set(counts)) == 1 else " / ".join(counts)


def setup_text(setup: Mapping[str, Any]) -> str:
    shots = f"{setup['shots']}-shot"
    if setup["shots"] is None:
        shots = ", ".join(f"{n}-shot on {task}" for task, n in setup["shots_by_task"].items())
    if setup["resample_shots"]:
        shots += ", drawn for each item"
    if short := setup["items_with_fewer_shots"]:
        shots += f" (fewer on {short:,} items)"
    system = "no system prompt given"
    if setup["system"]:
        system = f"system prompt {setup['system']!r}"
    parts = ["chat template" if setup["chat"] else "no chat template", system, shots]
    if setup["dtype"]:
        parts.append(f"{setup['dtype']} on {setup['device']}")
    return ", ".join(parts)


def counts_text(counts: Sequence[Mapping[str, Any]], task: str) -> Iterator[str]:
    for tally in counts:
        if tally["by"]["task"] == task:
            shown = {name: n for name, n in tally.items() if name not in ("by", "prompts") and n}
            parts = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in shown.items())
            yield f"{tally['by']['readout']}: {parts}"
