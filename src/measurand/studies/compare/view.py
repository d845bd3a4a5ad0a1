"""What differs in the set-ups, then each pair's scores, and which run is better."""

from collections.abc import Iterator, Mapping

import polars as pl

from measurand.analysis.budget import Lengths
from measurand.core.records import Estimate, Result
from measurand.report.default_view import short_grids
from measurand.report.figures import MOST_CHART_ROWS, Intervals
from measurand.report.findings import labelled, obvious_labels
from measurand.report.sampling import MOST_IN_FULL, brief_findings, budget_chart
from measurand.report.scores import BY_BUDGET, DECIMALS, MOST_CHARTED_TASKS, NOISE, NOISE_TITLE
from measurand.report.view import Chart, Findings, Grid, View
from measurand.studies.compare.pairs import compared_items
from measurand.studies.compare.regression_view import with_verdicts
from measurand.studies.compare.samples import paired_samples

MOST_CHARTS = 30


@with_verdicts
def view(result: Result) -> View:
    details, grids = result.details, list(_grids(result))
    obvious = obvious_labels(result.findings)
    if len(details["setups"]) == 1:
        obvious |= {"run", "against"}
    findings = labelled(result.findings, obvious)
    left_to_report: tuple[str, ...] = (NOISE_TITLE,)
    if len(details["comparisons"]) > MOST_IN_FULL:
        left_to_report += (BY_BUDGET,)
    return View(
        " against ".join(run["run"] for run in details["runs"]),
        f"{details['metric']}, paired by item",
        cautions=[Findings([pair for pair in findings if pair[1].code == "setup-differs"])],
        summary=short_grids(grid for grid in grids if not grid.title.endswith(left_to_report)),
        checks=brief_findings([pair for pair in findings if pair[1].code != "setup-differs"]),
        tables=grids,
        charts=lambda observations: [*_charts(result), *_budget_charts(result, observations)],
    )


def _grids(result: Result) -> Iterator[Grid]:
    for pair in (setup["by"] for setup in result.details["setups"]):
        a, b, grids = pair["run"], pair["against"], dict[str, Grid]()
        for estimate in result.estimates:
            by = estimate.by
            if {by["run"], by["against"]} != {a, b}:
                continue
            title, row = f"{by['task']}: A is {a}, B is {b}", by.get("variant", estimate.name)
            column, side, part = by["readout"], "A" if by["run"] == a else "B", ""
            if estimate.name == "accuracy":
                row = f"{result.details['metric']} of {side}"
            elif estimate.name == "tokens_per_right_answer":
                row = f"{estimate.name} of {side}"
            elif estimate.name in NOISE:
                part = NOISE_TITLE
            elif "budget" in by:
                part = BY_BUDGET if column == "text" else f"{column}, {BY_BUDGET}"
                row = by["budget"]
                column = side if estimate.name == "accuracy_within_budget" else "A less B"
            elif "variant" in by:
                part = "difference by variant"
            if part:
                title = f"{title}: {part}"
                grids.setdefault(title, Grid(title, breakdown=True))
            elif title not in grids:
                notes = _count_lines(result, pair | {"task": by["task"]})
                grids[title] = Grid(title, notes=notes, decimals=DECIMALS)
            grids[title].put(row, column, estimate)
        yield from grids.values()


def _count_lines(result: Result, by: Mapping[str, str]) -> list[str]:
    return [
        f"{counts['by']['readout']}: {counts['both']:,} both right, {counts['only_run']:,} only A, "
        f"{counts['only_against']:,} only B, {counts['neither']:,} neither"
        for counts in result.details["comparisons"]
        if by.items() <= counts["by"].items()
    ]


def _budget_charts(result: Result, observations: pl.DataFrame) -> Iterator[Chart]:
    """Those whose verdict depends on the budget come first."""
    verdicts = [finding for finding in result.findings if finding.code == "budget-dependent"]
    verdicts.sort(key=lambda finding: finding.level != "warn")
    for by in (finding.by for finding in verdicts[:MOST_CHARTED_TASKS]):
        names = by["run"], by["against"]
        ours, theirs = (observations.filter(run=name).sort("trial") for name in names)
        samples = paired_samples([ours, theirs], compared_items(ours, theirs, by), by)
        yield budget_chart(dict(zip(names, map(Lengths.of, samples), strict=True)), by["task"])


def _charts(result: Result) -> Iterator[Chart]:
    charts: dict[tuple[str, str], dict[str, Estimate]] = {}
    several_tasks = len({estimate.by["task"] for estimate in result.estimates}) > 1
    for estimate in (e for e in result.estimates if e.name == "difference"):
        by = estimate.by
        section, subject, row = "Differences", f"on {by['task']}", by["readout"]
        if "variant" in by:
            section, subject, row = "Every variant", f"{subject}, by {row}", by["variant"]
        elif several_tasks:
            subject, row = f"by {by['readout']}", by["task"]
        caption = f"{by['run']} less {by['against']}, {subject}, with paired 95% intervals."
        charts.setdefault((section, caption), {})[row] = estimate
    for (section, caption), points in sorted(charts.items(), key=lambda chart: chart[0][0]):
        if len(points) <= MOST_CHART_ROWS and len(charts) <= MOST_CHARTS:
            figure = Intervals(list(points), {"difference": points}, lines={"difference": 0})
            yield Chart(section, caption, figure)
