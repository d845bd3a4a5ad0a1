"""What differs in the set-ups, then each pair's scores, and which run is better."""

from collections.abc import Iterator, Mapping

from measurand.core.records import Estimate, Result
from measurand.report.default_view import short_grids
from measurand.report.figures import MOST_CHART_ROWS, Intervals
from measurand.report.findings import labelled, obvious_labels
from measurand.report.view import Chart, Findings, Grid, View

MOST_CHARTS = 30


def view(result: Result) -> View:
    details, grids = result.details, list(_grids(result))
    obvious = obvious_labels(result.findings)
    if len(details["setups"]) == 1:
        obvious |= {"run", "against"}
    findings = labelled(result.findings, obvious)
    return View(
        " against ".join(run["run"] for run in details["runs"]),
        f"{details['metric']}, paired by item",
        cautions=[Findings([pair for pair in findings if pair[1].code == "setup-differs"])],
        summary=short_grids(grids),
        checks=[Findings([pair for pair in findings if pair[1].code != "setup-differs"])],
        tables=grids,
        charts=lambda _: _charts(result),
    )


def _grids(result: Result) -> Iterator[Grid]:
    for pair in (setup["by"] for setup in result.details["setups"]):
        a, b, grids = pair["run"], pair["against"], dict[str, Grid]()
        for estimate in result.estimates:
            by = estimate.by
            if {by["run"], by["against"]} != {a, b}:
                continue
            title, row = f"{by['task']}: A is {a}, B is {b}", by.get("variant", estimate.name)
            if estimate.name == "accuracy":
                row = f"{result.details['metric']} of {'A' if by['run'] == a else 'B'}"
            if "variant" in by:
                title = f"{title}: difference by variant"
                grids.setdefault(title, Grid(title, breakdown=True))
            elif title not in grids:
                grids[title] = Grid(title, notes=_count_lines(result, pair | {"task": by["task"]}))
            grids[title].put(row, by["readout"], estimate)
        yield from grids.values()


def _count_lines(result: Result, by: Mapping[str, str]) -> list[str]:
    return [
        f"{counts['by']['readout']}: {counts['both']:,} both right, {counts['only_run']:,} only A, "
        f"{counts['only_against']:,} only B, {counts['neither']:,} neither"
        for counts in result.details["comparisons"]
        if by.items() <= counts["by"].items()
    ]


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
