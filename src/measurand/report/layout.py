"""Arrange a result as tables of text. The terminal and the report both show these."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from measurand.records import Estimate, Finding, Result

HEADLINE = {"model", "task", "readout"}


@dataclass(frozen=True)
class Grid:
    """`cells[row][column]`, with a column for each readout. `breakdown` names an extra label."""

    title: str
    columns: list[str]
    cells: dict[str, dict[str, Estimate]]
    breakdown: str | None
    counts: list[str]


def grids(result: Result) -> Iterator[Grid]:
    """Each task's headline, then its breakdowns."""
    tasks: dict[tuple[str, str], dict[tuple[str, str | None], list[Estimate]]] = {}
    for found in result.estimates:
        extra = next((label for label in found.by if label not in HEADLINE), None)
        if extra is not None:
            title = f"{found.name} by {extra}"
        else:
            title = "" if "readout" in found.by else "first token against text"
        sections = tasks.setdefault((found.by["model"], found.by["task"]), {})
        sections.setdefault((title, extra), []).append(found)
    several_models = len({model for model, _ in tasks}) > 1
    for (model, task), sections in tasks.items():
        subject = f"{model} on {task}" if several_models else task
        for title, extra in sorted(sections, key=lambda section: section[1] is not None):
            cells: dict[str, dict[str, Estimate]] = {}
            for found in sections[title, extra]:
                row = found.name if extra is None else found.by[extra]
                cells.setdefault(row, {})[found.by.get("readout", "value")] = found
            columns = list(dict.fromkeys(column for row in cells.values() for column in row))
            counts = [] if title else list(_counts(result.details["counts"], model, task))
            yield Grid(f"{subject}: {title}" if title else subject, columns, cells, extra, counts)


def about(finding: Finding, result: Result) -> str:
    """The labels that tell a finding from its neighbours."""
    varied = {
        label
        for label in ("model", "task")
        if len({found.by[label] for found in result.estimates}) > 1
    }
    return ", ".join(v for k, v in finding.by.items() if k in varied or k not in ("model", "task"))


def _number(value: float) -> str:
    return f"{value:.3f}" if abs(value) < 1e6 else f"{value:.3g}"


def value_text(found: Estimate) -> str:
    return "undefined" if found.value is None else _number(found.value)


def interval_text(found: Estimate) -> str:
    return (
        ""
        if found.low is None or found.high is None
        else f"[{_number(found.low)}, {_number(found.high)}]"
    )


def n_text(row: Iterable[Estimate]) -> str:
    counts = [f"{found.n:,}" for found in row]
    return counts[0] if len(set(counts)) == 1 else " / ".join(counts)


def setup_text(setup: Mapping[str, Any]) -> str:
    if "file" in setup:
        return (
            f"responses from {setup['file']}; their chat mode, system prompt and shots are unknown"
        )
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
    elif any(setup["system_by_task"].values()):
        system = "each task's own system prompt"
    parts = ["chat template" if setup["chat"] else "no chat template", system, shots]
    if setup["chain_of_thought"]:
        parts.append("chain of thought")
    if setup["prefill"]:
        parts.append(f"prefill {setup['prefill']!r}")
    if setup["temperature"]:
        drawn = f"temperature {setup['temperature']} and top-p {setup['top_p']}"
        parts.append(f"{setup['repeats']} sampled an item at {drawn}")
    if setup["dtype"]:
        parts.append(f"{setup['dtype']} on {setup['device']}")
    return ", ".join(parts)


def _counts(counts: Sequence[Mapping[str, Any]], model: str, task: str) -> Iterator[str]:
    for tally in counts:
        if (tally["by"]["model"], tally["by"]["task"]) == (model, task):
            shown = {name: n for name, n in tally.items() if name not in ("by", "prompts") and n}
            parts = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in shown.items())
            yield f"{tally['by']['readout']}: {parts}"
