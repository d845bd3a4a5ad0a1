"""The estimates and findings, and in the report the items that each check flagged."""

from collections.abc import Iterator
from dataclasses import replace

from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.report.answers import answered, first_sentence
from measurand.report.default_view import BySource, default_view, in_parts
from measurand.report.figures import Dots
from measurand.report.findings import labelled, worst_level, worst_of_each_code
from measurand.report.view import Answer, Chart, TextTable, View

MOST_FLAWS = 3


def view(result: Result) -> View:
    shown = default_view(result, answer=_answer(result))
    flagged = [_listed(result, flaw) for flaw, items in result.details["items"].items() if items]
    return replace(shown, tables=[*shown.tables, *flagged], charts=lambda _: _charts(result))


def _listed(result: Result, flaw: str) -> TextTable:
    items, title = result.details["items"][flaw], f"Items: {flaw}"
    if (count := result.details.get("flagged", {}).get(flaw, 0)) > len(items):
        title += f", the first {len(items)} of {count:,}. --write saves them all"
    columns = [name for name in items[0] if name != "whole"]
    rows = [[x.get("whole", {}).get(name, x[name]) for name in columns] for x in items]
    return TextTable(title, columns, rows, folded=True)


def _answer(result: Result) -> Answer:
    flaws = [finding for finding in result.findings if finding.level in ("warn", "fail")]
    checks = counted(len(result.findings), "check")
    if not flaws:
        return answered(result, f"No flaw was found in this benchmark, by {checks}.")
    worst = [finding for _, finding in worst_of_each_code(labelled(flaws, ()))][:MOST_FLAWS]
    headline = f"This benchmark has flaws: {len(flaws):,} of {checks} found one."
    points = [first_sentence(finding.message) for finding in worst]
    return Answer(worst_level(flaws), [headline], {"": points})


def _charts(result: Result) -> Iterator[Chart]:
    keys: BySource = {}
    runs: BySource = {}
    for estimate in result.estimates:
        by = estimate.by
        if estimate.name == "key_share":
            keys.setdefault(by.get("source", "keys"), {})[by["position"]] = estimate
        elif estimate.name == "accuracy" and estimate.n:
            runs.setdefault(by.get("source", "all"), {})[by["run"]] = estimate
    if keys:
        yield Chart("Items", "Where the right option stands.", Dots(keys, percent=True))
    for rows, part in in_parts(list(runs.get("all", ()))):
        series = {name: {x: own[x] for x in rows if x in own} for name, own in runs.items()}
        yield Chart("Runs", f"Accuracy, with 95% intervals.{part}", Dots(series, percent=True))
