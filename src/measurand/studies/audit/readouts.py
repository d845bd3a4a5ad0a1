"""The readouts side by side: which is steadier, and whether a stricter instruction unites them."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import polars as pl

from measurand.analysis.estimates import CLUSTER, ITS_CLUSTER, By, PerItem, estimate, rate, split
from measurand.analysis.mismatch import DIFFERS, paired
from measurand.analysis.pairing import CROSSED
from measurand.core.phrases import listed, percent, points
from measurand.core.records import BASELINE, Estimate, Status
from measurand.stats.intervals import ALPHA, mean_of_known
from measurand.studies.audit.effects import NO_ANSWER, Effect, on_shared_items

LOOSEST = "no-instruction"


def against_first_readout(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    """The readout as a factor: each one's baseline answers against those of the first."""
    rows = rows.filter(pl.col("role") != "document", variant=BASELINE)
    first, usual = rows["readout"][0], rows.filter(pl.col("status") != Status.FAILED)
    reference = usual.filter(readout=first, repeat=0).select("item", was="answer", had="score")
    others = usual.filter(pl.col("readout") != first, kind="choice")
    for labels, pairs in split(
        others.join(reference, on="item", maintain_order="left"), "readout", by=by
    ):
        labels = {**labels, "factor": "readout"}
        yield rate("flip_rate", labels, pairs, pl.col("answer").ne_missing(pl.col("was")))
        if pairs["score"].count():
            moves = PerItem.of(pairs, pl.col("score") - pl.col("had"))
            yield estimate("accuracy_change", labels, moves.change())


def robustness(
    by_readout: Mapping[str, list[Effect]], by: By
) -> tuple[list[Estimate], list[str], str]:
    """Estimates, the readouts that none is clearly steadier than, and that in words.

    Two readouts are compared on the variants that both met.
    """
    flips = {}
    for readout, effects in by_readout.items():
        (baseline,) = (effect for effect in effects if effect.factor == BASELINE)
        # A readout that seldom answers would seldom flip.
        if len(effects) > 1 and (baseline.of(f"share {NO_ANSWER}").share().value or 0) <= 0.5:
            flips[readout] = {e.variant: e for e in effects if e is not baseline}
    pairs = [(a, b) for a, b in combinations(flips, 2) if flips[a].keys() & flips[b].keys()]
    estimates, beaten, gaps = [], set(), []
    for a, b in pairs:
        both = [flips[x][name] for name in flips[a] if name in flips[b] for x in (a, b)]
        rates = [effect.measures["flip_rate"] for effect in on_shared_items(both)]
        by_variant = [ours - theirs for ours, theirs in zip(rates[::2], rates[1::2], strict=True)]
        gap = by_readout[a][0].per_item(mean_of_known(by_variant))
        labels = {**by, "readout": a, "against": b}
        estimates.append(estimate("flip_rate_difference", labels, gap.change()))
        strict = gap.change(ALPHA / len(pairs))
        for steadier, other, sign in ((a, b, 1), (b, a, -1)):
            if max(sign * (strict.low or 0), sign * (strict.high or 0)) < 0:
                beaten.add(other)
                gaps.append((steadier, other, (sign * gap).change()))
    if not pairs:
        return [], [], ""
    best = [readout for readout in flips if readout not in beaten]
    if not gaps or not best:
        return (
            estimates,
            best,
            f"Of {listed(list(flips))}, none is clearly the more robust readout.",
        )
    steadier, other, difference = min(
        (gap for gap in gaps if gap[0] in best), key=lambda gap: gap[2].value or 0, default=gaps[0]
    )
    words = (
        f"The most robust {'readout is' if len(best) == 1 else 'readouts are'} {listed(best)}: on "
        f"the variants that both met, the flip rate of {steadier} less that of {other} is "
        f"{points(difference)}."
    )
    return estimates, best, words


def mismatch_by_variant(rows: pl.DataFrame, by: By, tolerance: float) -> tuple[list[Estimate], str]:
    """The mismatch under each variant, and in words what constraining the form does to it."""
    pairs = paired(rows.filter(~CROSSED)).select(
        "factor", "variant", "item", CLUSTER, differs=DIFFERS
    )
    estimates, ladder = [], {}
    for labels, part in split(pairs, "factor", "variant", by=by):
        estimates.append(rate("mismatch_rate", labels, part, pl.col("differs")))
        if labels["factor"] in (BASELINE, "instruction"):
            means = part.group_by("item", maintain_order=True).agg(ITS_CLUSTER, pl.mean("differs"))
            ladder[labels["variant"]] = estimates[-1], means
    # With no chat template, the baseline has no instruction.
    loosest = LOOSEST if LOOSEST in ladder else BASELINE
    if loosest not in ladder or len(ladder) < 2:
        return estimates, ""
    loose, before = ladder.pop(loosest)
    changes = {}
    for name, (mismatch, means) in ladder.items():
        both = means.join(before, on="item", maintain_order="left")
        changes[name] = PerItem.each(both, pl.col("differs") - pl.col("differs_right"))
        estimates.append(estimate("mismatch_change", mismatch.by, changes[name].change()))
    name = min(ladder, key=lambda name: ladder[name][0].value or 0)
    strict, alpha = ladder[name][0], ALPHA / len(ladder)
    if (loose.value or 0) <= tolerance:
        widest = max(ladder, key=lambda name: ladder[name][0].value or 0)
        return estimates, (
            f"Constraining the form has little to close: first token and text differ on "
            f"{percent(loose)} with {loosest}, and at worst on {percent(ladder[widest][0])}, "
            f"with {widest}."
        )
    if (changes[name].change(alpha).high or 0) >= 0:
        answer = (
            "Constraining the form does not clearly narrow the gap between first token and text"
        )
    elif (strict.high or 0) <= tolerance:
        answer = "Constraining the form closes the gap between first token and text"
    else:
        answer = "Constraining the form narrows the gap between first token and text"
        answer += ", but leaves it open" if (strict.low or 0) > tolerance else ""
    return estimates, (
        f"{answer}: the mismatch is {percent(loose)} with {loosest}, and at best "
        f"{percent(strict)}, with {name}."
    )
