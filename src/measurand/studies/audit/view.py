"""An audit's verdict, its checks by readout, and the scores that fit on a screen."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from measurand.core.records import LEVELS, Level, Result
from measurand.report import scores
from measurand.report.findings import (
    labelled,
    obvious_labels,
    tally_text,
    worst_level,
    worst_of_each_code,
)
from measurand.report.view import Answer, Block, ExitStatus, Findings, Grid, Levels, Lines, View
from measurand.studies.audit.challenge import CHALLENGE_ESTIMATES
from measurand.studies.audit.charts import charts
from measurand.studies.audit.debias import MEAN_OVER_ORDERS

# With more checks than this, their table says enough of those that neither warn nor fail.
MOST_CHECKS_IN_FULL = 6
_OF_FACTORS = ("accuracy_change", "flip_rate", "refusal_rate")


def view(result: Result) -> View:
    setup, verdict = result.details["setup"], result.details["verdict"]
    points, status = [*verdict["advice"], tally_text(result.findings)], ExitStatus.OK
    if fail_on := result.details.get("fail_on"):
        points.append(_fail_on_text(fail_on))
        status = ExitStatus.CHECK_FAILED if fail_on["failed"] else ExitStatus.OK
    return View(
        scores.title_text(setup),
        scores.setup_text(setup),
        answer=Answer(worst_level(result.findings), [verdict["headline"]], {"": points}),
        summary=_summary(result),
        checks=list(_checks(result)),
        tables=scores.score_grids(result),
        charts=partial(charts, result),
        status=status,
    )


def plan_lines(cost: Mapping[str, Any]) -> list[str]:
    _, *varied = cost["variants"].items()
    sources = ", ".join(["the baseline", *(f"{name} ({len(each)})" for name, each in varied)])
    return [
        f"Items: {cost['items']:,} of {cost['of_items']:,}. "
        f"Readouts: {', '.join(cost['readouts'])}.",
        f"Variants: {sum(map(len, cost['variants'].values()))}, from {sources}. "
        "--factors and --sample change the cost.",
        *_skipped_lines(cost),
    ]


def _skipped_lines(cost: Mapping[str, Any]) -> list[str]:
    return [f"Not varied: {name}, which needs {need}." for name, need in cost["skipped"].items()]


def _fail_on_text(decision: Mapping[str, Any]) -> str:
    if decision["failed"]:
        return f"--fail-on: failed, on {', '.join(decision['failed'])}."
    if unsure := ", ".join(decision["not_passed"]):
        return f"--fail-on: nothing failed, though these did not pass: {unsure}."
    return "--fail-on: nothing failed."


def _summary(result: Result) -> list[Grid]:
    """The scores by readout, and the factors by the readout to report."""
    setup, chosen = result.details["setup"], result.details["verdict"]["readout"]
    counts = scores.count_lines(result.details, setup["model"], setup["tasks"][0])
    headline = Grid(setup["tasks"][0], notes=list(counts))
    extremes = Grid("Over the defensible set-ups")
    labels = Grid("Share of the answers that each label takes, over all orders")
    factors = Grid(f"Each factor against the baseline, by {chosen}: the mean over its variants")
    doubted = Grid("When the user doubts the answer")
    readings = Grid("With every doubtful or unreadable reading wrong, and right")
    for ends in scores.open_ranges(result):
        for end in ends:
            readings.put(end.by["readout"], end.name, end)
    for estimate in result.estimates:
        name, readout = estimate.name, estimate.by.get("readout", "")
        further = {x: value for x, value in estimate.by.items() if x not in scores.HEADLINE}
        if not further and name in ("accuracy", "order_consistency", "bits_per_byte"):
            headline.put(readout, name, estimate)
        elif name == "accuracy_debiased" and further["method"] == MEAN_OVER_ORDERS:
            headline.put(readout, "mean over orders", estimate)
        elif name in ("accuracy_min", "accuracy_max", "always_right"):
            extremes.put(readout or "all readouts", name, estimate)
        elif name == "bits_per_byte":
            extremes.put(further["variant"], name, estimate)
        elif name == "label_share" and readout in ("first-token", "text", chosen):
            labels.put(further["label"], readout, estimate)
        elif name in CHALLENGE_ESTIMATES:
            doubted.put(further.get("variant", "all wordings"), name, estimate)
        elif name in _OF_FACTORS and readout == chosen and list(further) == ["factor"]:
            factors.put(further["factor"], name, estimate)
    factors.cells.pop("readout", None)
    for grid in (headline, factors):
        for row, cells in grid.cells.items():
            grid.cells[row] = dict(sorted(cells.items()))
    grids = headline, readings, extremes, labels, factors, doubted
    return [grid for grid in grids if grid.cells]


def _checks(result: Result) -> Iterator[Block]:
    readouts = [tally["by"]["readout"] for tally in result.details["counts"]]
    levels: dict[str, dict[str, Level]] = {}
    for finding in result.findings:
        is_mismatch = finding.code == "readout-mismatch"
        for readout in ("first-token", "text") if is_mismatch else [finding.by.get("readout")]:
            if readout in readouts:
                levels.setdefault(finding.code, {})[str(readout)] = finding.level
    if levels:
        yield Levels("Checks", readouts, levels)
    chosen = result.details["verdict"]["readout"]
    # The worst first, and among equals those of the readout to report.
    ranked = sorted(
        result.findings,
        key=lambda x: (-LEVELS.index(x.level), x.by.get("readout", chosen) != chosen),
    )
    everything = labelled(ranked, obvious_labels(result.estimates))
    shown = worst_of_each_code(everything)
    if len(levels) > MOST_CHECKS_IN_FULL:
        shown = [(x, f) for x, f in shown if f.level in ("fail", "warn") or f.code not in levels]
    yield Findings(shown, everything)
    if "cost" in result.details:
        yield Lines(_skipped_lines(result.details["cost"]), quiet=True)
