"""The verdict on a regression as the answer, after the groups and items that got worse."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, wraps

from measurand.core.phrases import counted
from measurand.core.records import Level, Result
from measurand.report.view import Answer, Block, Lines, TextTable, View
from measurand.studies.compare import regression_text as text
from measurand.studies.compare.regression_text import Entry

ROWS_IN_BRIEF, ROWS_IN_FULL = 10, 500


def with_verdicts(view: Callable[[Result], View]) -> Callable[[Result], View]:
    @wraps(view)
    def view_with_verdicts(result: Result) -> View:
        if not (verdicts := result.details.get("regression")):
            return view(result)
        # "Which is better?" is two-sided, and its answer would seem to contradict the verdict.
        findings = tuple(x for x in result.findings if x.code != "difference")
        shown = view(replace(result, findings=findings))
        return replace(
            shown,
            answer=_answer(verdicts),
            checks=[*shown.checks, *(block for x in verdicts for block in _in_brief(x))],
            tables=[*shown.tables, *(block for x in verdicts for block in _in_full(x))],
        )

    return view_with_verdicts


def _answer(verdicts: Sequence[Entry]) -> Answer:
    level: Level = "pass" if all(x["outcome"] == "passed" for x in verdicts) else "fail"
    points = {x["new"] if len(verdicts) > 1 else "": text.explanation(x) for x in verdicts}
    return Answer(level, list(map(text.headline, verdicts)), points)


def _whole(verdict: Entry) -> str:
    return str(verdict["tests"][0]["by"]["task"])


def _worse_parts(verdict: Entry) -> list[Entry]:
    parts = [test for test in verdict["tests"][1:] if test["change"] < -1e-9]
    return sorted(parts, key=lambda test: (test["p_value_adjusted"], test["change"]))


def _in_brief(verdict: Entry) -> Iterator[Block]:
    parts, items = _worse_parts(verdict), verdict["worse_items"]
    if parts:
        title = f"Tasks, groups and checks that got worse in {verdict['new']}"
        yield _parts(_whole(verdict), title, parts[:ROWS_IN_BRIEF])
    if items:
        yield _items(f"Items that got worse in {verdict['new']}", items[:ROWS_IN_BRIEF])
    more = [
        counted(len(rows) - ROWS_IN_BRIEF, f"more {noun}")
        for rows, noun in ((parts, "group"), (items, "item"))
        if len(rows) > ROWS_IN_BRIEF
    ]
    if more:
        yield Lines([f"{' and '.join(more)} got worse: see the report or --json."], quiet=True)


def _in_full(verdict: Entry) -> Iterator[Block]:
    for table, rows, noun in (
        (partial(_parts, _whole(verdict)), _worse_parts(verdict), "tasks, groups and checks"),
        (_items, verdict["worse_items"], "items"),
    ):
        if len(rows) > ROWS_IN_BRIEF:
            which = f"The first {ROWS_IN_FULL}" if len(rows) > ROWS_IN_FULL else "All"
            title = f"{which} {noun} that got worse in {verdict['new']}"
            yield replace(table(title, rows[:ROWS_IN_FULL]), folded=True)


def _parts(whole: str, title: str, tests: Sequence[Entry]) -> TextTable:
    rows = [
        [
            text.subject(test, with_task=test["by"]["task"] != whole),
            test["n"],
            text.change_text(test).replace(" points", ""),
            "yes" if test["beyond_chance"] else "no",
        ]
        for test in tests
    ]
    return TextTable(title, ["", "items", "change in points", "beyond chance"], rows)


def _items(title: str, items: Sequence[Entry]) -> TextTable:
    has_one_task = len({item["task"] for item in items}) == 1
    has_responses = any(item["before"] or item["now"] for item in items)
    responses = ["before", "now"] if has_responses else []
    rows = [
        [item["item"], text.fault_text(item), *(item[name] or "" for name in responses)]
        for item in items
    ]
    if has_one_task:
        return TextTable(f"{title}, on {items[0]['task']}", ["item", "fault", *responses], rows)
    rows = [[item["task"], *row] for item, row in zip(items, rows, strict=True)]
    return TextTable(title, ["task", "item", "fault", *responses], rows)
