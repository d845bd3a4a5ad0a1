"""Answers that flip in no direction, and how much of the score they make luck."""

from collections.abc import Mapping, Sequence

import numpy as np

from measurand.analysis.estimates import By, estimate
from measurand.core.phrases import percent
from measurand.core.records import BASELINE, Estimate, Finding
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import Interval, mean_of_known
from measurand.studies.audit.effects import Effect, on_shared_items
from measurand.studies.audit.factors import CHANCE

LUCK = "luck"


def analyse_luck(
    effects: Sequence[Effect],
    consistency: Estimate | None,
    tolerances: Mapping[str, float],
    by: By,
) -> tuple[list[Estimate], list[Finding]]:
    """Over the defensible variants whose flips mostly cancel. The others' are a bias.

    `consistency` is that over the orders, unless a bias explains it.
    """
    varied = [x for x in effects if x.is_defensible and x.factor != BASELINE]
    aimless = on_shared_items([x for x in varied if len(x.of("flip_rate")) and _is_aimless(x)])
    if not aimless:
        return [], []
    flips = aimless[0].per_item(mean_of_known([x.measures["flip_rate"] for x in aimless])).share()
    estimates, luck = [estimate("undirected_flip_rate", by, flips)], None
    if "accuracy_change" in aimless[0].measures:
        luck = aimless[0].per_item(mean_of_known(list(map(_traded, aimless)))).share()
        estimates.append(estimate(LUCK, by, luck))
    is_unsteady = bool(
        consistency and consistency.n and 1 - (consistency.high or 1) > tolerances["inconsistency"]
    )
    parts = [f"A change of set-up flips {percent(flips)} of the answers in no direction."]
    if is_unsteady and consistency:
        parts.append(f"Only {percent(consistency)} of the items get one answer in every order.")
    if luck:
        parts.append(_luck_text(luck))
    tolerance = tolerances["flips"]
    if is_unsteady or ((flips.value or 0) > tolerance and (flips.low or 0) > tolerance / 2):
        parts.append("That is no bias, and it averages out over many items.")
        if any(effect.factor == CHANCE for effect in effects):
            parts.append("Some of it is sampling, which --repeats averages out too.")
        return estimates, [Finding(LUCK, "warn", by, " ".join(parts))]
    is_small = flips.high is not None and flips.high <= tolerance
    return estimates, [Finding(LUCK, "pass", by, " ".join(parts))] if is_small else []


def _is_aimless(effect: Effect) -> bool:
    def net(name: str) -> float:
        return abs(effect.of(name).change().value or 0)

    shifts = [name for name in effect.measures if name.startswith("shift ")]
    directed = sum(net(name) for name in shifts if name != "shift refused") / 2
    if "accuracy_change" in effect.measures:
        directed = max(directed, net("accuracy_change"))
    return directed <= net("flip_rate") / 2


def _traded(effect: Effect) -> Floats:
    """The gains or the losses, whichever are fewer: as many of the others make up for them."""
    changes = effect.measures["accuracy_change"]
    return np.maximum(changes if np.nansum(changes) < 0 else -changes, 0)


def _luck_text(luck: Interval) -> str:
    points = f"{100 * (luck.value or 0):.1f} points"
    if luck.low is not None and luck.high is not None:
        points += f" ({100 * luck.low:.1f} to {100 * luck.high:.1f})"
    return f"So {points} of the score are luck: right in one set-up, and wrong in the next."
