"""The view of a study that has no layout of its own, from its estimates' labels."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from measurand.core.phrases import counted
from measurand.core.records import Estimate, Result
from measurand.report.answers import answered
from measurand.report.figures import MOST_CHART_ROWS, Intervals
from measurand.report.findings import (
    Labelled,
    label_text,
    labelled,
    obvious_labels,
    tally_text,
    worst_of_each_code,
)
from measurand.report.view import Answer, Block, Chart, Findings, Grid, Lines, View

# Longer breakdowns, and longer lists of findings, are left to the report.
MOST_SUMMARY_ROWS = 12
MOST_PARTS = 4
# Tables by these labels can be long.
BREAKDOWNS = ("against", "option", "question", "group", "respondent", "left_out", "run")
BySource = dict[str, dict[str, Estimate]]


def default_view(
    result: Result, grids: Iterable[Grid] | None = None, answer: Answer | None = None
) -> View:
    """Titled by `details["about"]`. If that has `headline`, the first finding is the answer."""
    about, findings = result.details["about"], list(result.findings)
    tables = list(by_labels(result) if grids is None else grids)
    if about.get("headline"):
        lead = findings.pop(0)
        answer = replace(answered(result, lead.message, told=[lead.code]), level=lead.level)
    listed = labelled(findings, obvious_labels(result.estimates))
    checks: list[Block] = [Findings(listed)]
    worst = worst_of_each_code(listed)
    # Findings are hidden only where that saves much.
    if len(listed) > max(MOST_SUMMARY_ROWS, 1.5 * len(worst)):
        tally = f"{tally_text(result.findings)} The worst of each kind:"
        checks = [Lines([tally]), Findings(worst, listed)]
    return View(
        about["title"],
        about["subtitle"],
        answer=answer,
        summary=short_grids(tables),
        checks=checks,
        tables=tables,
    )


def worst_of_each(findings: Sequence[Labelled]) -> list[Block]:
    """For many models: one finding of each kind that warns or fails, and the rest a step away."""
    worst = [pair for pair in worst_of_each_code(findings) if pair[1].level in ("warn", "fail")]
    blocks: list[Block] = [Findings(worst, findings)]
    if more := len(findings) - len(worst):
        blocks.append(Lines([f"The report has {counted(more, 'more finding')}."], quiet=True))
    return blocks


def short_grids(grids: Iterable[Grid]) -> list[Grid]:
    return [grid for grid in grids if not grid.breakdown or len(grid.cells) <= MOST_SUMMARY_ROWS]


def by_labels(
    result: Result,
    *,
    notes: Mapping[str, str] | None = None,
    sections: Mapping[str, str] | None = None,
    decimals: Mapping[str, int] | None = None,
    breakdowns: Collection[str] = BREAKDOWNS,
) -> list[Grid]:
    """A grid for each set of labels, with a row for each of their values.

    The label `source` names a control or a baseline, and gives it columns of its own. By an
    estimate's name, `notes` stand under its grid, and `sections` give it a grid apart.
    """
    grids: dict[str, Grid] = {}
    varied, notes, sections = _varied_labels(result), notes or {}, sections or {}
    subject = "model" if "model" in result.details["about"] else "value"
    for estimate in result.estimates:
        labels = [label for label in estimate.by if label in varied]
        name, source = estimate.name, estimate.by.get("source")
        parts = [sections.get(name), f"by {', '.join(labels)}" if labels else None]
        title = " ".join(filter(None, parts)) or "Overall"
        if title not in grids:
            grids[title] = Grid(
                title[0].upper() + title[1:],
                breakdown=any(label in breakdowns for label in labels),
                decimals=decimals or {},
            )
        grid = grids[title]
        if labels:
            column = f"{name} ({source})" if source else name
            grid.put(label_text(estimate, labels), column, estimate)
        else:
            grid.put(name, source or subject, estimate)
        if name in notes and notes[name] not in grid.notes:
            grid.notes.append(notes[name])
    return [_controls_alongside(grid) for grid in grids.values()]


def _controls_alongside(grid: Grid) -> Grid:
    """Each control's column beside the one that it is a control for."""
    names = [column.partition(" (")[0] for column in grid.columns]
    order = sorted(grid.columns, key=lambda x: (names.index(x.partition(" (")[0]), " (" in x))
    return replace(grid, order=order)


def _varied_labels(result: Result) -> set[str]:
    """The labels that tell rows apart, or that the title does not state."""
    values: dict[str, set[str]] = {}
    for estimate in result.estimates:
        for label, value in estimate.by.items():
            values.setdefault(label, set()).add(value)
    stated = {"judge", *result.details["about"]}
    return {x for x, seen in values.items() if len(seen) > 1 or x not in stated} - {"source"}


def ranked_chart(result: Result, name: str, caption: str, *, percent: bool) -> Iterator[Chart]:
    """The estimates called `name`, the highest first. Groups that do not compare stand apart."""
    varied = _varied_labels(result) - {"component"}
    known = [e for e in result.estimates if e.name == name and e.value is not None]
    groups: dict[str | None, dict[str, Estimate]] = {}
    for estimate in sorted(known, key=lambda estimate: -(estimate.value or 0)):
        row = label_text(estimate, [label for label in estimate.by if label in varied])
        groups.setdefault(estimate.by.get("component"), {})[row] = estimate
    for group, points in groups.items() if len(known) > 1 else ():
        ends = [x for e in points.values() for x in (e.low, e.value, e.high) if x is not None]
        limits = {name: (min(ends), max(ends))} if len(points) > MOST_CHART_ROWS else {}
        about = f"{caption} Group {group}, which compares with no other." if group else caption
        for rows, part in in_parts(list(points)):
            figure = Intervals(rows, {name: points}, percent=percent, limits=limits)
            yield Chart("Scores", about + part, figure)


def in_parts(rows: Sequence[str]) -> Iterator[tuple[Sequence[str], str]]:
    """As many as one chart holds, with words for its caption. The tables have any beyond those."""
    for start in range(0, min(len(rows), MOST_PARTS * MOST_CHART_ROWS), MOST_CHART_ROWS):
        part = rows[start : start + MOST_CHART_ROWS]
        words = f" Rows {start + 1} to {start + len(part)} of {len(rows):,}."
        yield part, words if len(part) < len(rows) else ""


def series_by_source(result: Result, name: str, label: str, **by: str) -> BySource:
    """By source, and then by `label`: the estimates that have no further labels but `by`."""
    series: BySource = {}
    for estimate in result.estimates:
        labels = estimate.by
        fits = labels.keys() - {"model", "source"} == {label, *by} and by.items() <= labels.items()
        if estimate.name == name and fits and estimate.value is not None:
            source = labels.get("source", "model" if "model" in labels else "answers")
            series.setdefault(source, {})[labels[label]] = estimate
    return series
