"""Which estimates a requirement speaks of, and whether they meet it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from measurand.analysis.failures import evidence_for, why_incomplete
from measurand.core.cases import Case, Outcome, with_cases
from measurand.core.errors import UsageError, unknown
from measurand.core.latencies import LATENCIES
from measurand.core.phrases import counted, some
from measurand.core.records import Estimate, Result
from measurand.core.requirements import EACH, Requirement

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


def labelled(estimates: Iterable[Estimate], manifest: Mapping[str, Any]) -> list[Estimate]:
    """In an experiment, a model goes by its run's label."""
    label = manifest.get("label")
    return [
        replace(x, by={**x.by, "model": label}) if label and "model" in x.by else x
        for x in estimates
    ]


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
            _check(requirement, estimates)
        except UsageError as error:
            raise UsageError(f"--require {requirement.text!r}: {error}") from None


def check_measured(requirements: Iterable[Requirement], runs: Sequence[Result]) -> None:
    """Where nothing was foreseen. An incomplete run may lack an estimate that is rightly named."""
    if not any(map(why_incomplete, runs)):
        costs = [_cost(runs[0], runs)] if "spending" in runs[0].details else []
        check_names(requirements, [*(x for run in runs for x in _estimates(run)), *costs])


def _check(requirement: Requirement, estimates: Sequence[Estimate]) -> None:
    name = requirement.name
    named = [x for x in estimates if x.name == name]
    if not named and name in _NEEDS:
        raise UsageError(f"This run gives no {name}. {_NEEDS[name]}")
    if not named:
        names = list(dict.fromkeys(x.name for x in estimates))
        raise unknown("estimate", name, [*names, *_NEEDS], otherwise=", ".join(names))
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


def _no_such_label(name: str, label: str, estimates: Sequence[Estimate]) -> UsageError:
    if others := list(dict.fromkeys(x.name for x in estimates if label in x.by)):
        return UsageError(f"{name} is not given by {label}. That label goes with {some(others)}.")
    labels = list(dict.fromkeys(label for x in estimates if x.name == name for label in x.by))
    advice = ". A group needs two values among the items asked, and --by names its column"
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
    cases, entries = [], []
    for requirement in requirements:
        for estimate, run in _required(requirement, result, runs, foreseen):
            cases.append(_case(requirement, estimate, run))
            stated = {"requirement": requirement.text, "bound": requirement.bound}
            entries.append({**stated, "outcome": cases[-1].outcome, "estimate": asdict(estimate)})
    earlier = result.details.get(SUITE, ())
    return with_cases(result.details, cases) | {SUITE: [*earlier, *entries]}


def _estimates(run: Result) -> list[Estimate]:
    return labelled(run.estimates, run.record.manifest if run.record else {})


def _required(
    requirement: Requirement, result: Result, runs: Sequence[Result], foreseen: Sequence[Estimate]
) -> Iterator[tuple[Estimate, Result]]:
    """One that was foreseen and did not come is undefined."""
    if requirement.name == COST:
        yield _cost(result, runs), result
        return
    found = [(x, run) for run in runs for x in selected(requirement, _estimates(run))]
    yield from found
    seen = [x.by for x, _ in found]
    absent = [x.by for x in selected(requirement, foreseen) if x.by not in seen]
    for by in absent if found or absent else [requirement.labels]:
        yield Estimate(requirement.name, by, None, None, None, 0), result


def _cost(result: Result, runs: Sequence[Result]) -> Estimate:
    """Cached replies count at their price, or a second try would always pass."""
    paying = [result] if "spending" in result.details else runs
    accounts = [x for run in paying for x in run.details.get("spending", {}).get("by_model", ())]
    tallies = [x for account in accounts for x in (account, account["from_cache"]) if x["replies"]]
    is_known = tallies and not any(x["cost"] is None or x["uncounted"] for x in tallies)
    total = sum(x["cost"] for x in tallies) if is_known else None
    return Estimate(COST, {}, total, None, None, sum(x["replies"] for x in tallies))


def _case(requirement: Requirement, estimate: Estimate, run: Result) -> Case:
    number = getattr(estimate, requirement.end)
    items, left_out = evidence_for(requirement, estimate, run)
    said = _measured(requirement, estimate)
    outcome: Outcome = "error"
    if cause := why_incomplete(run):
        said += f" An incomplete run never passes: {cause}"
    elif left_out:
        said += f" It leaves out {counted(left_out, 'item')} that could not be checked or graded."
    elif number is None:
        need = _NEEDS.get(estimate.name, "") if estimate.value is None else "Use more items."
        said += f" What is undefined never passes. {need}".rstrip()
    else:
        outcome = "passed" if requirement.holds_for(number) else "failed"
        said += f" {_against_the_bound(requirement, estimate)}".rstrip()
    labels = [f"{x}={y}" for x, y in estimate.by.items() if requirement.labels.get(x) != y]
    name = f"{requirement.text} ({', '.join(labels)})" if labels else requirement.text
    return Case(SUITE, name, outcome, said, items)


def _measured(requirement: Requirement, estimate: Estimate) -> str:
    if estimate.value is None:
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
    if estimate.name == COST:
        return said
    ends = [x for x in (estimate.low, estimate.high) if x is not None]
    verdicts = set(map(requirement.holds_for, ends))
    if len(ends) < 2:
        return f"{said} With no whole interval, chance may have decided."
    if len(verdicts) > 1:
        return (
            f"{said} The interval holds the bound, so this sample cannot tell on which side it is."
        )
    return f"{said} The whole interval {'meets' if True in verdicts else 'misses'} the bound."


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
