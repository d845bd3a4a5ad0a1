"""Pair the calls made with those expected, and say what went wrong. Compares no values itself."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from measurand.checks.base import Outcome
from measurand.core.phrases import counted, shortened, some

# What is wrong with a call's arguments, or nothing.
Fault = Callable[[dict[str, Any]], str]


class Expected(NamedTuple):
    name: str
    fault: Fault


class Made(NamedTuple):
    """`arguments` is None if the call is malformed."""

    name: str
    arguments: dict[str, Any] | None
    written: str = ""


def shown(value: object) -> str:
    return shortened(json.dumps(value, ensure_ascii=False, default=str))


def judged(
    made: Sequence[Made],
    expected: Sequence[Expected],
    schema_faults: Mapping[str, Fault],
    *,
    ordered: bool = False,
    extra_calls: bool = False,
) -> Outcome:
    """`schema_faults` has each tool that was offered. The gravest fault gives the cause."""
    if made and not expected:
        return Outcome(False, f"called {_names(made)}, and no call was expected", "needless-call")
    if expected and not made:
        return Outcome(False, f"called no tool, and should call {_names(expected)}", "missing-call")
    if broken := next((call for call in made if call.arguments is None), None):
        reason = f"called {broken.name} with arguments that cannot be read: "
        return Outcome(False, reason + shortened(broken.written), "breaks-schema")
    breaches = [schema_faults.get(x.name, lambda _: "")(x.arguments or {}) for x in made]
    faults = [
        [
            breach or wanted.fault(call.arguments or {}) if call.name == wanted.name else None
            for call, breach in zip(made, breaches, strict=True)
        ]
        for wanted in expected
    ]
    pairs = _pairs(faults)
    missing = [x for row, x in enumerate(expected) if row not in pairs]
    spare = [x for column, x in enumerate(made) if column not in pairs.values()]
    if missing and (others := [x for x in spare if x.name not in {y.name for y in expected}]):
        return Outcome(False, f"called {_names(others)}, and not {_names(missing)}", "wrong-tool")
    if made_up := [x for x in spare if schema_faults and x.name not in schema_faults]:
        return Outcome(False, f"called {_names(made_up)}, which was not offered", "wrong-tool")
    for column, (call, breach) in enumerate(zip(made, breaches, strict=True)):
        # A model may correct a call that was refused.
        if breach and not (extra_calls and column not in pairs.values()):
            return Outcome(False, f"the call of {call.name} {breach}", "breaks-schema")
    if missing and spare:
        reason = f"called {_names(spare)} again, and not {_names(missing)}"
        return Outcome(False, reason, "wrong-tool")
    if missing:
        reason = f"made {len(made)} of {len(expected)} calls, and lacks one of {_names(missing)}"
        return Outcome(False, reason, "missing-call")
    for row, column in pairs.items():
        if fault := faults[row][column]:
            return Outcome(False, f"the call of {made[column].name} {fault}", "wrong-arguments")
    if spare and not extra_calls:
        reason = (
            f"also called {_names(spare)}, beyond the {counted(len(expected), 'call')} expected"
        )
        return Outcome(False, reason, "needless-call")
    if ordered and not _is_in_order(faults):
        reason = f"made the calls in another order than {', '.join(x.name for x in expected)}"
        return Outcome(False, reason, "wrong-order")
    return Outcome(True, f"called {_names(made)}" if made else "called no tool")


def _names(calls: Sequence[Made | Expected]) -> str:
    return some(list(dict.fromkeys(call.name for call in calls)))


def _pairs(faults: Sequence[Sequence[str | None]]) -> dict[int, int]:
    """As many right pairs as can be, and then as many of one name. Taking the first that fits
    would fail where a call fits two expected ones.
    """
    if not faults:
        return {}
    right = len(faults) + 1
    worth = [[right if fault == "" else fault is not None for fault in row] for row in faults]
    # Slow to import, and every command loads this module.
    from scipy.optimize import linear_sum_assignment

    chosen = zip(*linear_sum_assignment(worth, maximize=True), strict=True)
    return {int(row): int(column) for row, column in chosen if worth[row][column]}


def _is_in_order(faults: Sequence[Sequence[str | None]]) -> bool:
    columns = iter(range(len(faults[0]) if faults else 0))
    return all(any(row[column] == "" for column in columns) for row in faults)
