"""What to report, in words, given an audit's estimates and findings."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from measurand.analysis.sides import PREFERRED_READOUTS
from measurand.core.phrases import listed, percent
from measurand.core.records import Estimate, Result, Role
from measurand.report.scores import doubt_text, items_text
from measurand.studies.audit.debias import MEAN_OVER_ORDERS
from measurand.studies.audit.factors import CHANCE

# A readout is passed over if one of these findings warns or fails.
DOUBTS = ("unreadable", "cut-off", "low-label-mass")
NOTABLE_REFUSALS = 0.10


def verdict(
    result: Result, roles: Mapping[str, Role], chance: float | None, remarks: Sequence[str]
) -> dict[str, Any]:
    """`roles` go by readout, `chance` is the accuracy of guessing, and `remarks` end the advice."""
    doubts = {
        name: [
            finding.code
            for finding in result.findings
            if finding.code in DOUBTS
            and finding.level in ("warn", "fail")
            and finding.by.get("readout") == name
        ]
        for name, role in roles.items()
        if role != "document"
    }
    by_preference = dict.fromkeys([*PREFERRED_READOUTS, *doubts])
    sound = [name for name in by_preference if doubts.get(name) == []]
    sound.sort(key=lambda name: roles[name] != "response")
    readout = next(iter(sound or doubts or roles))
    score, is_averaged = score_to_quote(result, readout)
    how = f"the {readout} readout" + (", averaged over option orders" if is_averaged else "")
    advice = [
        f"Many written answers state no answer, so the {name} readout is passed over."
        for name, codes in doubts.items()
        if codes and name != readout and roles[name] == "response"
    ]
    advice += _cautions(result, readout)
    if doubts and not sound:
        codes = list(dict.fromkeys(code for codes in doubts.values() for code in codes))
        headline = f"Report nothing yet: every readout is in doubt, by {listed(codes)}."
    elif score is None:
        headline = _without_accuracy(result, readout)
    else:
        headline = f"Report an accuracy of {percent(score)} on {items_text(result, score)}: {how}."
        if chance is not None and (score.low or 0) <= chance <= (score.high or 1):
            advice.append(f"That cannot be told from guessing, which gives {chance:.0%}.")
        advice += _range(result, readout)
    if any(finding.code == "incomplete" for finding in result.findings):
        advice.insert(0, f"From the replies so far: {headline}")
        headline = "Some prompts got no reply. Repeat the command before you report anything."
    return {
        "headline": headline,
        "advice": [*advice, *filter(None, remarks)],
        "readout": readout,
        "in_doubt": doubts.get(readout, []),
    }


def score_to_quote(result: Result, readout: str) -> tuple[Estimate | None, bool]:
    """Whether it is the mean over orders, too. Orders that passed early have the fewer items."""
    averaged = find(result, "accuracy_debiased", readout, method=MEAN_OVER_ORDERS)
    usual = find(result, "accuracy", readout)
    has_passed = any(
        (x.code, x.level, x.by.get("readout")) == ("order-bias", "pass", readout)
        for x in result.findings
    )
    if averaged and usual and has_passed and "settling" in result.details and usual.n > averaged.n:
        return usual, False
    return averaged or usual, averaged is not None


def _cautions(result: Result, readout: str) -> Iterator[str]:
    if (accuracy := find(result, "accuracy", readout)) and (
        doubt := doubt_text(result, accuracy.by)
    ):
        yield f"The baseline's accuracy is {accuracy.value:.1%}.{doubt}"
    refusals = find(result, "refusal_rate", readout)
    if refusals and (refusals.value or 0) > NOTABLE_REFUSALS:
        yield f"Say that {percent(refusals)} of the responses are refusals."
    if flips := find(result, "flip_rate", readout, factor=CHANCE):
        yield f"Sampling alone flips {percent(flips)} of the answers. Read all flips against that."


def find(result: Result, name: str, readout: str, **more: str) -> Estimate | None:
    for estimate in result.estimates:
        labels = {key: value for key, value in estimate.by.items() if key not in ("model", "task")}
        if estimate.name == name and labels == {"readout": readout, **more} and estimate.n:
            return estimate
    return None


def _range(result: Result, readout: str) -> Iterator[str]:
    extents = {extent["by"].get("readout"): extent for extent in result.details["range"]}

    def span(**by: str) -> str:
        extent = extents[by.get("readout")]
        low, high = (result.estimate(f"accuracy_{end}", **by).value for end in ("min", "max"))
        scores = f"from {low:.1%} ({extent['lowest']}) to {high:.1%} ({extent['highest']})"
        scores = f"{low:.1%} alike" if low == high else scores
        return f"{extent['setups']} defensible set-ups score {scores}."

    if readout in extents:
        always = percent(result.estimate("always_right", readout=readout))
        yield f"Give the range with it: {span(readout=readout)} Items right in every one: {always}."
    if None in extents:
        yield f"Over all readouts, {span()}"


def _without_accuracy(result: Result, readout: str) -> str:
    flips = [
        estimate
        for estimate in result.estimates
        if estimate.name == "flip_rate"
        and estimate.by["readout"] == readout
        and "variant" in estimate.by
    ]
    most = max(flips, key=lambda estimate: estimate.value or 0, default=None)
    if most is None or not most.n:
        return "There is no accuracy to report, and no answer to compare across variants."
    averaged = ", averaged over option orders" if find(result, "order_consistency", readout) else ""
    return (
        f"There is no accuracy to report. Give the {readout} readout's answers{averaged}, and say "
        f"that up to {percent(most)} of them flip with the set-up ({most.by['variant']})."
    )
