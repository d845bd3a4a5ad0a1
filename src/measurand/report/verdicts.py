"""A build's verdicts in words: for the terminal, the report and a failed assertion."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from measurand.core.cases import Case, CaseItem, cases_in, outcome_of
from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.report.text import spelled_out
from measurand.report.view import Answer, ExitStatus, View

MOST_ITEMS, MOST_CASES = 10, 20
_STATUS = {"failed": ExitStatus.CHECK_FAILED, "error": ExitStatus.INCOMPLETE}
WORDS = {"passed": "passed", "failed": "FAILED", "error": "NO VERDICT"}
_WORST_FIRST = ("error", "failed", "passed")


def with_verdicts(view: View, result: Result) -> View:
    """Any case sets the exit status. Requirements are shown here, since no study knows of them."""
    cases = cases_in(result.details)
    view = replace(view, status=max(view.status, _STATUS.get(outcome_of(cases), ExitStatus.OK)))
    if not (required := [case for case in cases if case.suite == "requirements"]):
        return view
    answer = view.answer or Answer("pass", [])
    points = {
        f"Requirements, {tally(required)}": list(_case_lines(required)),
        "Failing items": list(_item_lines(required, MOST_ITEMS)),
    }
    level = answer.level if outcome_of(required) == "passed" else "fail"
    return replace(view, answer=replace(answer, level=level, points={**answer.points, **points}))


def as_text(cases: Sequence[Case]) -> str:
    """Of those that did not pass."""
    unmet = [case for case in cases if case.outcome != "passed"]
    items = [f"  {line}" for line in _item_lines(unmet, 5 * MOST_ITEMS)]
    return spelled_out("\n".join([*_case_lines(unmet), *items]))


def tally(cases: Sequence[Case]) -> str:
    words = {"error": "with no verdict", "failed": "failed", "passed": "passed"}
    counts = {x: sum(case.outcome == x for case in cases) for x in _WORST_FIRST}
    return ", ".join(f"{count:,} {words[x]}" for x, count in counts.items() if count)


def worst_first(cases: Sequence[Case]) -> list[Case]:
    return sorted(cases, key=lambda case: _WORST_FIRST.index(case.outcome))


def _case_lines(cases: Sequence[Case]) -> Iterator[str]:
    for case in worst_first(cases)[:MOST_CASES]:
        yield f"{WORDS[case.outcome]} {case.name}: {case.message}"
    if len(cases) > MOST_CASES:
        yield f"And {tally(worst_first(cases)[MOST_CASES:])}. The result's details have them all."


def failing_items(cases: Sequence[Case]) -> list[tuple[str, str]]:
    """Each once, named with its model and task where there are several, and with its reason."""
    items: dict[tuple[str, ...], CaseItem] = {}
    for case in worst_first(cases):
        for item in case.items if case.outcome != "passed" else ():
            items.setdefault((item.model, item.task, item.item), item)
    several_models = len({item.model for case in cases for item in case.items}) > 1
    several_tasks = len({item.task for case in cases for item in case.items}) > 1

    def name_of(item: CaseItem) -> str:
        where = [item.model if several_models else "", item.task if several_tasks else ""]
        return ", ".join(filter(None, [*where, item.item]))

    return [(name_of(item), item.reason) for item in items.values()]


def _item_lines(cases: Sequence[Case], most: int) -> Iterator[str]:
    items = failing_items(cases)
    yield from (f"{name}: {reason}" for name, reason in items[:most])
    if len(items) > most:
        yield f"And {counted(len(items) - most, 'more item')}."
