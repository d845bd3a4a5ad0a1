"""An audit's verdict, its checks by readout, and the scores that fit on a screen."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from measurand.core.phrases import listed, some
from measurand.core.records import BASELINE, LEVELS, Level, Result
from measurand.report import scores
from measurand.report.findings import (
    Labelled,
    labelled,
    obvious_labels,
    tally_text,
    worst_level,
)
from measurand.report.view import (
    Answer,
    Block,
    ExitStatus,
    Findings,
    Grid,
    Levels,
    Lines,
    TextTable,
    View,
)
from measurand.studies.audit.causes import Cause, causes_of
from measurand.studies.audit.challenge import CHALLENGE_ESTIMATES
from measurand.studies.audit.charts import charts
from measurand.studies.audit.debias import MEAN_OVER_ORDERS

MOST_CAUSES = 4
_OF_FACTORS = ("accuracy_change", "flip_rate", "refusal_rate")


def view(result: Result) -> View:
    setup, verdict = result.details["setup"], result.details["verdict"]
    status, build = ExitStatus.OK, []
    if fail_on := result.details.get("fail_on"):
        build.append(_fail_on_text(fail_on))
        status = ExitStatus.CHECK_FAILED if fail_on["failed"] else ExitStatus.OK
    if result.details.get("settling", {}).get("stopped") == "interrupted":
        status = ExitStatus.INTERRUPTED
    # A folder of the first release has the headline alone.
    score, *rest = verdict.get("lines") or [verdict["headline"]]
    causes = causes_of(result.findings, verdict["readout"], result.details.get("at_chance", ()))
    paper = [f"For a paper: {verdict['sentence']}"] if verdict.get("sentence") else []
    return View(
        scores.title_text(setup),
        scores.setup_text(setup),
        answer=Answer(worst_level(result.findings), [score], {"": rest}),
        cautions=[Lines(build)],
        brief=[*_worst_causes(result, causes), Lines(paper)],
        checks=[*_checks(result, causes), Lines([verdict["headline"], *verdict["advice"], *paper])],
        tables=[*_summary(result), *scores.score_grids(result), *_asked(result)],
        charts=partial(charts, result),
        status=status,
    )


def _told_as_one(cause: Cause) -> Labelled:
    lead = cause.lead
    same = [x for x in cause.followers if x.code == lead.code and x.level == lead.level]
    about = [x.by["readout"] for x in (lead, *same) if "readout" in x.by]
    others = (x.code for x in cause.followers if x.code != lead.code and x.level != "undetermined")
    if codes := list(dict.fromkeys(others)):
        lead = replace(lead, message=f"{lead.message} The same cause shows in {some(codes, 4)}.")
    return ", ".join(about), lead


def _worst_causes(result: Result, causes: Sequence[Cause]) -> Iterator[Block]:
    flaws = [cause for cause in causes if cause.lead.level in ("warn", "fail")]
    yield Findings([_told_as_one(cause) for cause in flaws[:MOST_CAUSES]])
    more = [cause.lead.code for cause in flaws[MOST_CAUSES:]]
    also = f" Not shown: {listed(more)}." if more else ""
    levels = Counter(check["level"] for check in result.details.get("checks_made", ()))
    counts = ", ".join(f"{levels[level]} {level}" for level in reversed(LEVELS) if levels[level])
    tally = f"Checks, over all readouts: {counts}." if counts else tally_text(result.findings)
    yield Lines([f"{tally}{also} --verbose shows every finding."], quiet=True)


def _asked(result: Result) -> Iterator[TextTable]:
    depths: dict[str, dict[str, int]] = {}
    for arm in result.details.get("settling", {}).get("asked", ()):
        depths.setdefault(arm["variant"], {})[arm["readout"]] = arm["items"]
    if readouts := list(depths.get(BASELINE, ())):
        rows = [[name, *map(own.get, readouts)] for name, own in depths.items()]
        yield TextTable("Items that each variant was asked", ["variant", *readouts], rows)


def plan_lines(cost: Mapping[str, Any]) -> list[str]:
    (_, *varied), settles = cost["variants"].items(), cost.get("settles")
    sources = ", ".join(["the baseline", *(f"{name} ({len(each)})" for name, each in varied)])
    return [
        f"Items: {'up to ' if settles else ''}{cost['items']:,} of {cost['of_items']:,}. "
        f"Readouts: {', '.join(cost['readouts'])}.",
        f"Variants: {sum(map(len, cost['variants'].values()))}, from {sources}. "
        f"--factors and {'--budget' if settles else '--sample'} change the cost.",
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


def _checks(result: Result, causes: Sequence[Cause]) -> Iterator[Block]:
    readouts = [tally["by"]["readout"] for tally in result.details["counts"]]
    levels: dict[str, dict[str, Level]] = {}
    for finding in result.findings:
        is_mismatch = finding.code == "readout-mismatch"
        for readout in ("first-token", "text") if is_mismatch else [finding.by.get("readout")]:
            if readout in readouts:
                levels.setdefault(finding.code, {})[str(readout)] = finding.level
    everything = labelled(result.findings, obvious_labels(result.estimates))
    yield Findings(list(map(_told_as_one, causes)), everything)
    if levels:
        yield Levels("Checks", readouts, levels)
    if "cost" in result.details:
        yield Lines(_skipped_lines(result.details["cost"]), quiet=True)
