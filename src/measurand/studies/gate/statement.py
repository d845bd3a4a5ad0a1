"""A gate's outcome in words: the findings, and what they do and do not support."""

from collections.abc import Iterator, Sequence

from measurand.backends.served.address import api_of
from measurand.core.phrases import counted, listed
from measurand.core.records import LEVELS, Finding
from measurand.studies.gate.protocol import Protocol, Stage
from measurand.studies.gate.standing import ABILITY, GateOutcome, Standing

SELECTED, NO_MODEL = "selected", "no-eligible-model"
CONFIRMED, NOT_CONFIRMED = "confirmed", "not-confirmed"
NEXT = {
    "whole-string": "whole-string scoring",
    "calibrated": "post-hoc calibration",
    "number": "a number that the model writes",
    "probe": "a linear probe on hidden states",
}
NEED_WEIGHTS = ("whole-string", "probe")


def decision(
    stage: Stage,
    chosen: str | None,
    standings: Sequence[Standing],
    protocol: Protocol,
    errors: Sequence[str],
) -> Finding:
    if errors:
        message = (
            f"No decision: {len(errors):,} of the passes got no reply: {errors[0].rstrip('.')}. "
            "Repeat the command to retry them. If that cannot help, freeze a protocol without "
            "that model."
        )
        return Finding("incomplete", "fail", {}, message)
    if stage == "confirmation":
        by = {"model": standings[0].model}
        if chosen:
            message = f"CONFIRMED: {chosen} passed every gate again, on unseen stimuli."
            return Finding(CONFIRMED, "pass", by, message)
        message = f"NOT-CONFIRMED: {by['model']} did not pass every gate on the unseen stimuli."
        return Finding(NOT_CONFIRMED, "fail", by, message)
    panel = counted(len(standings), "model")
    if chosen is None:
        message = f"NO-ELIGIBLE-MODEL: of {panel}, none passed every gate. Nothing is confirmed."
        return Finding(NO_MODEL, "fail", {}, message)
    message = (
        f"SELECTED: {chosen}, by the rule {protocol.selection}; "
        f"{sum(standing.eligible for standing in standings)} of {panel} passed every gate. "
        "Run 'measurand gate confirm' before you use it."
    )
    return Finding(SELECTED, "pass", {"model": chosen}, message)


def of_model(standing: Standing, protocol: Protocol) -> Iterator[Finding]:
    by, (ability,) = {"model": standing.model}, [c for c in standing.gates if c.gate == ABILITY]
    seen = "No pass at a high margin gave a value"
    if ability.value is not None:
        seen = f"The margin has the right sign on {ability.value:.1%} of the clear cases"
        if standing.missing:
            seen += " that have a value"
        if protocol.readout.fitted:
            seen += " (by the fit, and not by the model's own answer)"
    message = f"{seen}, and {ability.threshold:.0%} is needed."
    yield Finding("task-ability", ability.level, by, message)
    checks = [check for check in standing.gates if check is not ability]
    failed = [_missed(c) for c in checks if c.level == "fail" and c.gate != "missing_passes"]
    parts = [f"It misses {listed(failed)}."] if failed else []
    if any(check.gate == "signal" and check.level == "fail" for check in checks):
        parts = ["The margin is flat: it does not move with the stimulus."]
    if standing.missing:
        causes = listed([f"{count:,} {cause}" for cause, count in standing.missing.items()])
        parts.insert(0, f"Of {standing.passes:,} passes, some gave no margin: {causes}.")
    if [check.gate for check in checks if check.level == "fail"] == ["missing_passes"]:
        parts.append("That alone fails it: it passes every other gate on the scale.")
    level = max((check.level for check in checks), key=LEVELS.index)
    yield Finding("valid-scale", level, by, " ".join(parts) or "It passes every gate on the scale.")


def _missed(check: GateOutcome) -> str:
    name = f"{check.gate} for {check.factor}" if check.factor else check.gate
    return f"{name} ({'undefined' if check.value is None else f'{check.value:.3f}'})"


def scope(
    code: str, chosen: str | None, standings: Sequence[Standing], protocol: Protocol
) -> dict[str, list[str]]:
    """Sentences under `supports`, `does_not_support` and `next`."""
    readout = protocol.readout
    margin = f"the {readout.name} readout"
    if code == "incomplete":
        return {"supports": [], "does_not_support": ["Any conclusion, so far."], "next": []}
    if code in (SELECTED, CONFIRMED):
        supported = (
            f"Using {margin} of {chosen} as a quantity, up to its slope and intercept, with this "
            "prompt and over this range."
        )
        unsupported = [
            "Other prompts, ranges, revisions or precisions, or nuisances not varied here.",
            "That the margin is the model's confidence, or that a downstream hypothesis holds.",
        ]
        if code == SELECTED:
            supported = f"Taking {margin} of {chosen} to confirmation."
            unsupported.insert(0, "Using it yet: the best of a panel may have passed by luck.")
        if readout.kind == "probe":
            unsupported.append("That the model itself uses what the probe reads.")
        return {"supports": [supported], "does_not_support": unsupported, "next": []}
    supports = [f"Not using {margin} as a quantity, for these models and this prompt."]
    if able := [standing.model for standing in standings if standing.able and not readout.fitted]:
        supports.append(f"That {listed(able)} can do the task: a right sign is not a valid scale.")
    is_served = all(api_of(model.name) for model in protocol.models)
    others = [
        f"{words} (--readout {name})"
        for name, words in NEXT.items()
        if name not in readout.name and not (is_served and name in NEED_WEIGHTS)
    ]
    return {
        "supports": supports,
        "does_not_support": [
            "Any conclusion on the downstream hypothesis. A failed readout is not evidence against "
            "it: the instrument failed before it was tested.",
            "That the models cannot represent the quantity, or that no other readout would work.",
        ],
        "next": [
            "Any change is a new experiment, under the same gates. Try another prompt or alphabet "
            "by editing the protocol. Or start a new one with 'measurand gate init', naming this "
            f"one's file as --parent, for {listed(others)}."
        ],
    }
