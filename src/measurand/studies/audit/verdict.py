"""What to report, in words, given everything else that an audit found."""

from collections.abc import Sequence
from typing import Any

from measurand.records import Estimate, Result
from measurand.studies.audit.debias import MEAN_OVER_ORDERS
from measurand.studies.phrases import counted, percent

# What users read comes first. Each is passed over if one of its findings is in doubt.
PREFERENCE = {
    "text": ("unreadable", "cut-off"),
    "first-token": ("low-label-mass",),
    "likelihood": (),
    "constrained": (),
}


def verdict(result: Result, chance: float | None, remarks: Sequence[str]) -> dict[str, Any]:
    """`chance` is the accuracy of guessing, and `remarks` are further lines of advice."""
    present = [tally["by"]["readout"] for tally in result.details["counts"]]
    doubts = {(f.code, f.by.get("readout")) for f in result.findings if f.level in ("warn", "fail")}
    sound = [
        readout
        for readout, codes in PREFERENCE.items()
        if readout in present and not any((code, readout) in doubts for code in codes)
    ]
    readout = (sound or present)[0]
    score = _find(result, "accuracy_debiased", readout, method=MEAN_OVER_ORDERS)
    how = f"the {readout} readout" + (", averaged over option orders" if score else "")
    score = score or _find(result, "accuracy", readout)
    advice = []
    if score is None:
        headline = _without_accuracy(result, readout)
    else:
        headline = f"Report an accuracy of {percent(score)} on {counted(score.n, 'item')}: {how}."
        if chance is not None and (score.low or 0) <= chance <= (score.high or 1):
            advice.append(f"That cannot be told from guessing, which gives {chance:.0%}.")
        advice += _range(result, readout)
    if "text" in present and readout != "text":
        advice.append("Many written answers could not be read, so the text readout is passed over.")
    return {"headline": headline, "advice": [*advice, *filter(None, remarks)], "readout": readout}


def _find(result: Result, name: str, readout: str, **more: str) -> Estimate | None:
    for found in result.estimates:
        labels = {key: value for key, value in found.by.items() if key not in ("model", "task")}
        if found.name == name and labels == {"readout": readout, **more} and found.n:
            return found
    return None


def _range(result: Result, readout: str) -> list[str]:
    extents = [extent for extent in result.details["range"] if extent["by"]["readout"] == readout]
    if not extents:
        return []
    lowest, highest, always = (
        result.estimate(name, readout=readout)
        for name in ("accuracy_min", "accuracy_max", "always_right")
    )
    extent = extents[0]
    if lowest.value == highest.value:
        seen = f"All {extent['setups']} defensible set-ups give {lowest.value:.1%}."
    else:
        seen = (
            f"Give the range with it: {extent['setups']} defensible set-ups score from "
            f"{lowest.value:.1%} ({extent['lowest']}) to {highest.value:.1%} ({extent['highest']})."
        )
    return [f"{seen} Items that are right in every one: {percent(always)}."]


def _without_accuracy(result: Result, readout: str) -> str:
    flips = [
        found
        for found in result.estimates
        if found.name == "flip_rate" and found.by["readout"] == readout and "variant" in found.by
    ]
    most = max(flips, key=lambda found: found.value or 0, default=None)
    if most is None or not most.n:
        return "There is no accuracy to report, and no answer to compare across variants."
    averaged = (
        ", averaged over option orders" if _find(result, "order_consistency", readout) else ""
    )
    return (
        f"There is no accuracy to report. Give the {readout} readout's answers{averaged}, and say "
        f"that up to {percent(most)} of them flip with the set-up ({most.by['variant']})."
    )
