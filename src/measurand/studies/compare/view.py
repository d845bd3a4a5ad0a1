"""Which run is better, and the table of them all. Two runs are also shown in full."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from measurand.analysis.budget import Lengths
from measurand.core.phrases import counted, listed, points
from measurand.core.records import Estimate, Finding, Result
from measurand.report.default_view import in_parts, short_grids, worst_of_each
from measurand.report.figures import Intervals
from measurand.report.findings import labelled, obvious_labels
from measurand.report.model_table import table_answer, table_block
from measurand.report.sampling import MOST_IN_FULL, brief_findings, budget_chart
from measurand.report.scores import BY_BUDGET, DECIMALS, MOST_CHARTED_TASKS, NOISE, NOISE_TITLE
from measurand.report.table_charts import table_charts
from measurand.report.view import Answer, Chart, Findings, Grid, Lines, View
from measurand.studies.compare.matrix import pair_matrices
from measurand.studies.compare.pairs import ALL_TASKS, compared_items
from measurand.studies.compare.regression_view import with_verdicts
from measurand.studies.compare.samples import paired_samples

MOST_CHARTS, MOST_HEADLINES = 30, 3
# With more pairs than this, the report has their differences, and no tables for each.
MOST_PAIRS = 10


@with_verdicts
def view(result: Result) -> View:
    details, table = result.details, result.details.get("table")
    names = [run["run"] for run in details["runs"]]
    if len(names) > 2 and table:
        return _of_many(result, table, names)
    grids, obvious = list(_grids(result)), obvious_labels(result.findings)
    if len(details["setups"]) == 1:
        obvious |= {"run", "against"}
    findings = labelled(result.findings, obvious)
    left_to_report: tuple[str, ...] = (NOISE_TITLE,)
    if len(details["comparisons"]) > MOST_IN_FULL:
        left_to_report += (BY_BUDGET,)
    return View(
        " against ".join(names),
        f"{details['metric']}, paired by item",
        answer=_answer(result) or (table_answer(table) if table else None),
        standings=table_block(table) if table else None,
        cautions=[Findings([pair for pair in findings if pair[1].code == "setup-differs"])],
        summary=short_grids(grid for grid in grids if not grid.title.endswith(left_to_report)),
        checks=brief_findings([pair for pair in findings if pair[1].code != "setup-differs"]),
        tables=grids,
        charts=lambda observations: [*_charts(result), *_budget_charts(result, observations)],
    )


def _answer(result: Result) -> Answer | None:
    """Of two runs: by one readout, over all tasks first."""
    verdicts: dict[str, Finding] = {}
    for finding in (x for x in result.findings if x.code == "difference"):
        if finding.by["task"] not in verdicts or finding.by["readout"] == "text":
            verdicts[finding.by["task"]] = finding
    if not verdicts:
        return None
    chosen = sorted(verdicts.values(), key=lambda x: (x.by["task"] != ALL_TASKS, x.level != "pass"))
    lines = [_verdict_text(result, finding) for finding in chosen[:MOST_HEADLINES]]
    doubts = [x for x in result.findings if x.level in ("warn", "fail")]
    cautions = [x.message for x in doubts if x.code == "setup-differs"]
    if codes := list(dict.fromkeys(x.code for x in doubts if x.code != "setup-differs")):
        cautions.append(f"Before you rely on it, read {listed(codes)} below.")
    return Answer("warn" if doubts else chosen[0].level, lines, {"": cautions})


def _verdict_text(result: Result, verdict: Finding) -> str:
    by = verdict.by
    turned = {**by, "run": by["against"], "against": by["run"]}
    gap, scores = result.estimate("difference", **by), (by, turned)
    (a, first), (b, second) = ((x["run"], result.estimate("accuracy", **x).value) for x in scores)
    if (gap.value or 0) < 0:
        a, first, b, second, gap = b, second, a, first, _turned(gap)
    seen = f"{points(gap)} on {counted(gap.n, 'item')}"
    if verdict.level == "pass":
        return f"On {by['task']}, {a} is better than {b}: {first:.1%} against {second:.1%}, {seen}."
    return f"On {by['task']}, no clear winner: {a} has {first:.1%} and {b} {second:.1%}, {seen}."


def _turned(gap: Estimate) -> Estimate:
    low, value, high = (None if x is None else -x for x in (gap.high, gap.value, gap.low))
    return replace(gap, value=value, low=low, high=high)


def _of_many(result: Result, table: Mapping[str, Any], names: Sequence[str]) -> View:
    details = result.details
    findings = labelled(result.findings, obvious_labels(result.findings))
    others = [pair for pair in findings if pair[1].code != "difference"]
    sources = dict.fromkeys(run["source"] for run in details["runs"])
    shown = [name for name in table_block(table).rows if name in names][:2]
    named = list(sources) if len(sources) <= MOST_HEADLINES else ["..."]
    pair = shlex.join(["measurand", "compare", *named, "--only", ",".join(shown or names[:2])])
    are_few = len(details["setups"]) <= MOST_PAIRS
    return View(
        f"{counted(len(names), 'run')} on {counted(len(table['columns']), 'task')}",
        f"{details['metric']}, paired by item",
        answer=table_answer(table),
        standings=table_block(table),
        summary=[Lines([f"The report has every pair's difference. For one pair in full: {pair}"])],
        checks=worst_of_each(others),
        tables=[*pair_matrices(result, names), *(_grids(result) if are_few else ())],
        charts=lambda observations: [
            *table_charts(table, None),
            *(_budget_charts(result, observations) if are_few else ()),
        ],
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
    differences = [e for e in result.estimates if e.name == "difference"]
    overall = sorted(
        (e for e in differences if "variant" not in e.by),
        key=lambda e: (e.by["task"] == ALL_TASKS, e.by["readout"] == "text"),
    )
    leads = {(e.by["run"], e.by["against"]): e.value or 0 for e in overall}
    for estimate in differences:
        by = estimate.by
        section, subject, row = "Differences", f"on {by['task']}", by["readout"]
        if "variant" in by:
            section, subject, row = "Every variant", f"{subject}, by {row}", by["variant"]
        elif several_tasks:
            subject, row = f"by {by['readout']}", by["task"]
        first, second = by["run"], by["against"]
        # As in the verdict, the one that is ahead comes first.
        if leads.setdefault((first, second), estimate.value or 0) < 0:
            first, second, estimate = second, first, _turned(estimate)
        caption = f"{first} less {second}, {subject}, with paired 95% intervals."
        charts.setdefault((section, caption), {})[row] = estimate
    more = f" Of {len(charts):,} such charts, the first {MOST_CHARTS} are drawn."
    for (section, caption), gaps in sorted(charts.items(), key=lambda x: x[0][0])[:MOST_CHARTS]:
        for rows, part in in_parts(list(gaps)):
            figure = Intervals(rows, {"difference": gaps}, lines={"difference": 0})
            yield Chart(section, caption + part + more * (len(charts) > MOST_CHARTS), figure)
