"""A verdict on a regression in words, for the terminal, the report and a build's cases."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from measurand.core.cases import Case, CaseItem, Outcome
from measurand.core.phrases import counted, points
from measurand.stats.intervals import Interval

Entry = Mapping[str, Any]


def subject(test: Entry, *, with_task: bool = True) -> str:
    labels = [f"{name} {x}" for name, x in test["by"].items() if name != "task"]
    return ", ".join([test["by"]["task"], *labels] if with_task or not labels else labels)


def change_text(test: Entry) -> str:
    if test["low"] is None:
        return f"{100 * test['change']:+z.1f} points"
    return points(Interval(test["change"], test["low"], test["high"], test["n"]))


def headline(verdict: Entry) -> str:
    new, baseline, margin = verdict["new"], verdict["baseline"], verdict["margin"]
    failing = [test for test in verdict["tests"] if test["fails"]]
    # Where the whole fails, its parts are no news.
    named = failing[:1] if verdict["tests"][0]["fails"] else failing
    where = "; ".join(map(subject, named[:3])) + ("; and more" if len(named) > 3 else "")
    if verdict["gaps"]:
        return f"No verdict: {new} cannot pass against {baseline} while results are missing."
    if margin is None and failing:
        return f"Regression: {new} is worse than {baseline} beyond chance, on {where}."
    if margin is None:
        return f"No regression found: {new} is not worse than {baseline} beyond chance."
    within = f"no more than {100 * margin:g} points worse than {baseline}"
    if verdict["tests"][0]["fails"]:
        return f"Not within the margin: {new} is not shown to be {within}."
    if failing:
        return f"Not within the margin: {new} is {within.removeprefix('no ')} on {where}."
    return f"Within the margin: {new} is shown to be {within} overall."


def explanation(verdict: Entry) -> list[str]:
    whole, *parts = verdict["tests"]
    failing = [] if whole["fails"] else [test for test in parts if test["fails"]]
    return [
        *verdict["gaps"],
        evidence(whole, has_others=bool(parts)),
        *map(evidence, failing[:3]),
        _reach(whole),
        *_about_the_margin(verdict),
        *verdict["notes"],
    ]


def evidence(test: Entry, *, has_others: bool = True) -> str:
    items = counted(test["n"], "item")
    if test["units"] < test["n"]:
        items += f" in {counted(test['units'], 'cluster')}"
    chance = f"One-sided p = {test['p_value']:.2g}"
    if has_others and (adjusted := f"{test['p_value_adjusted']:.2g}") != f"{test['p_value']:.2g}":
        chance += f", or {adjusted} allowing for the other tests"
    return (
        f"{subject(test)}: {test['before']:.1%} before and {test['now']:.1%} now, "
        f"{change_text(test)}. Of {items}, {test['worse']:,} got worse and {test['better']:,} "
        f"better. {chance}."
    )


def _reach(whole: Entry) -> str:
    if whole["low"] is None:
        left = "One cluster rules out no drop."
    elif whole["low"] < 0:
        left = f"A drop of up to {-100 * whole['low']:.1f} points overall is not ruled out."
    else:
        left = "The interval rules out any drop overall."
    if (size := whole["detectable_drop"]) is None:
        return f"{left} These items are too few to catch a drop of any size reliably."
    return (
        f"{left} These items would catch a drop of about {100 * size:.1f} points four times in "
        "five, and could miss a smaller one."
    )


def _about_the_margin(verdict: Entry) -> Iterator[str]:
    if (margin := verdict["margin"]) is None:
        return
    failing = [test for test in verdict["tests"] if test["fails"]]
    if (whole := verdict["tests"][0])["fails"] and whole["change"] > -margin:
        yield (
            "The change seen is within the margin, but its interval is not. It takes more items, "
            "or a wider margin, to pass."
        )
    if not failing and any(test["beyond_chance"] for test in verdict["tests"]):
        yield "There is a drop beyond chance, which would fail without the margin."


def fault_text(item: Entry) -> str:
    """Where and why an item now goes wrong."""
    where = [f"{name} {item[name]}" for name in ("turn", "check") if item[name] is not None]
    scores = f"scores {item['score_now']:.2g}, from {item['score_before']:.2g}"
    return ": ".join(filter(None, [", ".join(where), item["reason"] or scores]))


def cases_of(verdicts: Sequence[Entry]) -> Iterator[Case]:
    """For each new run, one with its verdict and its items; then one a task and a failed group."""
    for verdict in verdicts:
        name = "no regression" if verdict["margin"] is None else "within the margin"
        model = verdict["new"] if len(verdicts) > 1 else ""
        name += f" ({model})" if model else ""
        items = [CaseItem(x["item"], _how(x), x["task"], model) for x in verdict["worse_items"]]
        message = " ".join([headline(verdict), *explanation(verdict)])
        yield Case("regression", name, verdict["outcome"], message, items)
        for test in verdict["tests"][1:]:
            if test["scope"] == "task" or test["fails"]:
                outcome: Outcome = "failed" if test["fails"] else "passed"
                outcome = "error" if verdict["gaps"] else outcome
                message = " ".join([*verdict["gaps"], evidence(test)])
                yield Case("regression", f"{name}: {subject(test)}", outcome, message)


def _how(item: Entry) -> str:
    if item["before"] is None and item["now"] is None:
        return fault_text(item)
    return f"{fault_text(item)}. Before: {item['before'] or ''!r}. Now: {item['now'] or ''!r}."
