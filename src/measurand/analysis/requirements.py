"""Which estimates a requirement speaks of, and whether they meet it."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from measurand.analysis.benchmark import RESERVED_LABELS
from measurand.analysis.clusters import group_column
from measurand.analysis.failures import evidence_for, why_incomplete
from measurand.core.cases import Case, Outcome, with_cases
from measurand.core.errors import UsageError, unknown
from measurand.core.latencies import LATENCIES
from measurand.core.phrases import counted, some
from measurand.core.records import Estimate, Result, Run
from measurand.core.requirements import EACH, Requirement
from measurand.tasks.columns import GROUP

SUITE, COST = "requirements", "cost"
_SUBJECT = ("model", "task")
_UNTIMED = "Only a server's or a function's replies are timed, and cached ones are not: --no-cache."
# What a run needs, to give an estimate that most do not.
_NEEDS = {
    **dict.fromkeys(LATENCIES, _UNTIMED),
    **dict.fromkeys(("pass_at_k", "pass_hat_k", "majority_accuracy"), "It needs --repeats."),
    COST: "It needs --price, and a server or a function.",
    "accuracy": "It needs items with answers or checks.",
    "check_pass_rate": "It needs checks, in the file or from --check.",
    "turn_pass_rate": "It needs conversations of several turns.",
}
_ENDS = {"low": "lower", "high": "upper"}


def nameable(estimates: Sequence[Estimate], run: Run | None) -> list[Estimate]:
    """As requirements name them. In an experiment, a model goes by its run's label."""
    if run is None:
        return list(estimates)
    every = [*estimates, *_by_sole_groups(estimates, run)]
    every += _by_group_columns(every, run)
    return under_label(every, label) if (label := run.manifest.get("label")) else every


def under_label(estimates: Iterable[Estimate], label: str) -> list[Estimate]:
    return [replace(x, by={**x.by, "model": label}) if "model" in x.by else x for x in estimates]


def _by_group_columns(estimates: Sequence[Estimate], run: Run) -> list[Estimate]:
    """A file's groups have the label "group", and people name them by their column."""
    column = group_column(run.manifest)
    return [
        replace(x, by={**x.by, name: x.by["group"]})
        for name in ([column] if column else GROUP)
        for x in estimates
        if "group" in x.by and name not in x.by
    ]


def _by_sole_groups(estimates: Sequence[Estimate], run: Run) -> Iterator[Estimate]:
    """A group that holds all of a task's items has no estimates of its own, but the task's."""
    if not {"task", "groups"} <= {*run.observations.columns}:
        return
    shared: dict[str, dict[str, str]] = {}
    for task, written in run.observations.select("task", "groups").unique().iter_rows():
        groups = json.loads(written or "{}")
        shared[task] = dict(shared.get(task, groups).items() & groups.items())
    for estimate in estimates:
        for name, value in shared.get(estimate.by.get("task", ""), {}).items():
            label = f"group_{name}" if name in (*RESERVED_LABELS, *estimate.by) else name
            yield replace(estimate, by={**estimate.by, label: value})


def selected(requirement: Requirement, estimates: Iterable[Estimate]) -> list[Estimate]:
    """Each model's and task's most general ones, by the text readout or else by the first."""
    by_subject: dict[tuple[str | None, ...], list[Estimate]] = {}
    for estimate in filter(requirement.covers, estimates):
        by_subject.setdefault(_subject(estimate), []).append(estimate)
    chosen = []
    for matches in by_subject.values():
        fewest = min(len(x.by) for x in matches)
        general = [x for x in matches if len(x.by) == fewest]
        readouts = [x.by.get("readout") for x in general]
        counting = "text" if "text" in readouts else readouts[0]
        is_named = "readout" in requirement.labels
        chosen += [x for x in general if is_named or x.by.get("readout") == counting]
    return chosen


def _subject(estimate: Estimate) -> tuple[str | None, ...]:
    return tuple(map(estimate.by.get, _SUBJECT))


def check_names(requirements: Iterable[Requirement], estimates: Sequence[Estimate]) -> None:
    """A requirement that speaks of nothing would let every build through."""
    for requirement in requirements:
        try:
            _check(requirement.spelled_as_in(estimates), estimates)
        except UsageError as error:
            raise UsageError(f"--require {requirement.text!r}: {error}") from None


def check_measured(requirements: Iterable[Requirement], runs: Sequence[Result]) -> None:
    """Where nothing was foreseen. An incomplete run may lack an estimate that is rightly named."""
    if not any(run.estimates for run in runs):
        raise UsageError("This result has no estimates to hold a requirement against.")
    if not any(map(why_incomplete, runs)):
        costs = [_cost(runs[0], runs)] if "spending" in runs[0].details else []
        check_names(requirements, [*(x for run in runs for x in _estimates(run)), *costs])


def _check(requirement: Requirement, estimates: Sequence[Estimate]) -> None:
    name = requirement.name
    named = [x for x in estimates if x.name == name]
    if not named and name in _NEEDS:
        raise UsageError(f"This run gives no {name}. {_NEEDS[name]}")
    if not named:
        raise _no_such_estimate(name, estimates)
    for label, value in requirement.labels.items():
        values = list(dict.fromkeys(x.by[label] for x in named if label in x.by))
        if not values:
            raise _no_such_label(name, label, estimates)
        if value not in (EACH, *values):
            raise unknown(label, value, values, otherwise=some(values, 20))
    chosen = selected(requirement, named)
    if not chosen:
        raise UsageError(f"No {name} has all these labels together. Leave one out.")
    if requirement.end != "value" and name == COST:
        raise UsageError("The cost is a total, with no interval. Leave the end out.")
    if lacking := _lacking(requirement, chosen, estimates):
        subjects = some([" on ".join(subject) for subject in lacking], 3)
        label = next((x for x in ("task", "model") if x in chosen[0].by), "task")
        raise UsageError(
            f"There is no {name} for {subjects}. Name what it is to hold for, as in "
            f"{name}[{label}={chosen[0].by[label]}]. {_NEEDS.get(name, '')}".strip()
        )


def _no_such_estimate(name: str, estimates: Sequence[Estimate]) -> UsageError:
    """People write a check's, a task's or a group's name where the estimate's belongs."""
    for estimate in estimates:
        for label, value in estimate.by.items():
            if "_".join(value.lower().replace("-", " ").split()) == name:
                meant = f"{estimate.name}[{label}={value}]"
                return UsageError(f"Unknown estimate {name!r}. Did you mean {meant!r}?")
    names = list(dict.fromkeys(x.name for x in estimates))
    return unknown("estimate", name, [*names, *_NEEDS], otherwise=", ".join(names))


def _no_such_label(name: str, label: str, estimates: Sequence[Estimate]) -> UsageError:
    if others := list(dict.fromkeys(x.name for x in estimates if label in x.by)):
        return UsageError(f"{name} is not given by {label}. That label goes with {some(others)}.")
    labels = list(dict.fromkeys(label for x in estimates if x.name == name for label in x.by))
    advice = ". For a group in a file, --by names its column"
    return unknown("label", label, labels, otherwise=(", ".join(labels) or "none") + advice)


def _lacking(
    requirement: Requirement, chosen: Sequence[Estimate], estimates: Sequence[Estimate]
) -> list[tuple[str, ...]]:
    """A group or a check picks the tasks that have it. Any other requirement is for them all."""
    labels = [x for x in _SUBJECT if x in chosen[0].by]
    if requirement.labels.keys() - {*_SUBJECT}:
        return []
    every = (x for x in estimates if replace(requirement, name=x.name).covers(x))
    subjects = dict.fromkeys(
        tuple(x.by[label] for label in labels) for x in every if x.by.keys() >= {*labels}
    )
    held = {tuple(x.by.get(label) for label in labels) for x in chosen}
    return [subject for subject in subjects if subject not in held]


def with_requirements(
    result: Result,
    requirements: Sequence[Requirement],
    runs: Sequence[Result],
    foreseen: Sequence[Estimate] = (),
) -> dict[str, Any]:
    """The result's details, with a case and the numbers for each estimate that is required."""
    measured = [(_estimates(run), run) for run in runs]
    known = [*foreseen, *(x for estimates, _ in measured for x in estimates)]
    has_one_model = len({x.by["model"] for x in known if "model" in x.by}) < 2
    cases, entries = [], []
    for given in requirements:
        requirement = given.spelled_as_in(known)
        for estimate, run in _required(requirement, result, measured, foreseen):
            name = _name(requirement, estimate, has_one_model=has_one_model)
            cases.append(_case(name, requirement, estimate, run))
            stated = {"requirement": requirement.text, "bound": requirement.bound}
            entries.append({**stated, "outcome": cases[-1].outcome, "estimate": asdict(estimate)})
    earlier = result.details.get(SUITE, ())
    return with_cases(result.details, cases) | {SUITE: [*earlier, *entries]}


def _estimates(run: Result) -> list[Estimate]:
    return nameable(run.estimates, run.record)


def _required(
    requirement: Requirement,
    result: Result,
    measured: Sequence[tuple[Sequence[Estimate], Result]],
    foreseen: Sequence[Estimate],
) -> Iterator[tuple[Estimate, Result]]:
    """One that was foreseen and did not come is undefined."""
    if requirement.name == COST:
        yield _cost(result, [run for _, run in measured]), result
        return
    found = [(x, run) for estimates, run in measured for x in selected(requirement, estimates)]
    yield from found
    # A server may turn out to lack the readout that a dry run took for granted.
    unread = {} if "readout" in requirement.labels else {"readout": ""}
    seen = [{**x.by, **unread} for x, _ in found]
    absent = [x.by for x in selected(requirement, foreseen) if {**x.by, **unread} not in seen]
    for by in absent if found or absent else [requirement.labels]:
        yield Estimate(requirement.name, by, None, None, None, 0), result


def _name(requirement: Requirement, estimate: Estimate, *, has_one_model: bool) -> str:
    """A CI server follows a case by its name, so a change of the one model must leave it."""
    left_out = {*(x for x, value in requirement.labels.items() if value != EACH)}
    left_out |= {"group"} - requirement.labels.keys()
    left_out |= {"model"} if has_one_model else set()
    labels = [f"{x}={value}" for x, value in estimate.by.items() if x not in left_out]
    return f"{requirement.text} ({', '.join(labels)})" if labels else requirement.text


def _cost(result: Result, runs: Sequence[Result]) -> Estimate:
    """Cached replies count at their price, or a second try would always pass."""
    paying = [result] if "spending" in result.details else runs
    accounts = [x for run in paying for x in run.details.get("spending", {}).get("by_model", ())]
    tallies = [x for account in accounts for x in (account, account["from_cache"]) if x["replies"]]
    is_known = tallies and not any(x["cost"] is None or x["uncounted"] for x in tallies)
    total = sum(x["cost"] for x in tallies) if is_known else None
    return Estimate(COST, {}, total, None, None, sum(x["replies"] for x in tallies))


def _case(name: str, requirement: Requirement, estimate: Estimate, run: Result) -> Case:
    number = getattr(estimate, requirement.end)
    items, left_out = evidence_for(requirement, estimate, run)
    said = _measured(requirement, estimate)
    outcome: Outcome = "error"
    if cause := why_incomplete(run):
        said += f" An incomplete run never passes: {cause}"
    elif left_out:
        said += f" It leaves out {counted(left_out, 'item')} that could not be checked or graded."
    elif number is None or math.isnan(number):
        need = _NEEDS.get(estimate.name, "")
        if estimate.value is not None and requirement.end in _ENDS:
            need = f"It has no {_ENDS[requirement.end]} end. Use more items, or leave the end out."
        said += f" What is undefined never passes. {need}".rstrip()
    else:
        outcome = "passed" if requirement.holds_for(number) else "failed"
        said += f" {_against_the_bound(requirement, estimate)}".rstrip()
    return Case(SUITE, name, outcome, said, () if outcome == "passed" else items)


def _measured(requirement: Requirement, estimate: Estimate) -> str:
    if estimate.value is None or math.isnan(estimate.value):
        return f"{estimate.name} is undefined."
    value, low, high = (
        _text(requirement, x) for x in (estimate.value, estimate.low, estimate.high)
    )
    interval = "" if estimate.low is estimate.high is None else f" ({low} to {high})"
    unit = "request" if estimate.name in (*LATENCIES, COST) else "item"
    return f"{estimate.name} is {value}{interval} on {counted(estimate.n, unit)}."


def _against_the_bound(requirement: Requirement, estimate: Estimate) -> str:
    words = {">=": "at least", ">": "above", "<=": "at most", "<": "below"}[requirement.sign]
    bound = f"{100 * requirement.bound:g}%" if requirement.is_share else f"{requirement.bound:g}"
    who = f"The {_ENDS[requirement.end]} end" if requirement.end in _ENDS else "It"
    said = f"{who} must be {words} {bound}."
    if estimate.name == COST or requirement.end in _ENDS:
        return said
    ends = [x for x in (estimate.low, estimate.high) if x is not None]
    verdicts = set(map(requirement.holds_for, ends))
    if len(verdicts) > 1:
        return f"{said} That is inside the interval, so other items might decide otherwise."
    return said


def _text(requirement: Requirement, number: float | None) -> str:
    """With digits enough that a number which is not the bound does not look like it."""
    if number is None:
        return "unknown"
    form, least = ("z.{}%", 1) if requirement.is_share else ("z,.{}f", 3)
    places = least
    while places < 10 and abs(number - requirement.bound) > 1e-9:
        if format(number, form.format(places)) != format(requirement.bound, form.format(places)):
            break
        places += 1
    return format(number, form.format(places))
