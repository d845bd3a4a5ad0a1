"""A model that does no better than guessing, whose every other flaw follows from that."""

from collections.abc import Mapping, Sequence

import polars as pl

from measurand.analysis.drawn import Drawn, in_all_orders
from measurand.analysis.estimates import By, PerItem
from measurand.analysis.pairing import ROTATIONS
from measurand.analysis.translations import as_problems
from measurand.core.phrases import listed, percent
from measurand.core.records import BASELINE, Estimate, Finding
from measurand.stats.intervals import ALPHA, Interval
from measurand.studies.audit.effects import Effect
from measurand.studies.audit.wording import readout_words

AT_CHANCE = "at-chance"
# A score is at chance if it is surely within the first of it, or may be at it and is surely within
# the second.
SURELY, PERHAPS = 0.05, 0.12


def chance_of(table: pl.DataFrame) -> float | None:
    """The accuracy of guessing, if every item is a choice with a key."""
    usual = table.filter(variant=BASELINE).unique("item")
    if usual["target"].null_count():
        return None
    return round(float((1 / usual["options"].list.len()).sum() / usual.height), 12)


def scores_by_readout(table: pl.DataFrame, drawn: Drawn | None) -> dict[str, Interval]:
    """Each averaged over the orders in which it was asked."""
    parts = table.select("readout", "factor", "item", "order", "fields", "score", _FURTHER)
    return {
        readout: PerItem.of(
            as_problems(rows.filter(ROTATIONS, in_all_orders(drawn, readout))), pl.col("score")
        ).share()
        for (readout,), rows in parts.group_by("readout", maintain_order=True)
    }


_FURTHER = pl.col("^(cluster|draw)$")


def readouts_at_chance(
    scores: Mapping[str, Interval],
    by_readout: Mapping[str, Sequence[Effect]],
    chance: float | None,
    within: float = PERHAPS,
) -> list[str]:
    """Not one by which some variant does better: then the baseline hides what the model knows."""
    if chance is None:
        return []

    def is_at_chance(score: Interval, effects: Sequence[Effect]) -> bool:
        if score.low is None or score.high is None or score.high < chance:
            return False
        if score.high > chance + (within if score.low <= chance else SURELY):
            return False
        lows = (x.of("accuracy").share(ALPHA / len(effects)).low or 0 for x in effects)
        return max(lows) <= chance + SURELY

    return [name for name, effects in by_readout.items() if is_at_chance(scores[name], effects)]


def at_chance_finding(
    readouts: Sequence[str],
    scores: Mapping[str, Interval],
    chance: float,
    estimates: Sequence[Estimate],
    by: By,
) -> Finding:
    first = "text" if "text" in readouts else readouts[0]
    parts = [
        f"The model does no better than guessing: it scores {percent(scores[first])} by "
        f"{readout_words(first)}, where guessing gives {chance:.0%}."
    ]
    if others := [name for name in readouts if name != first]:
        parts.append(f"So it does by {listed(others)}.")
    shares = [x for x in estimates if x.name == "label_share" and x.by["readout"] == first]
    favourite = max(shares, key=lambda x: x.value or 0, default=None)
    if favourite and (favourite.low or 0) > 1 / len(shares) + SURELY:
        parts.append(
            f"It answers {favourite.by['label']} {favourite.value:.0%} of the time, wherever the "
            "right option stands."
        )
    parts.append("Any bias or sensitivity there follows from having nothing else to go by.")
    best = max(scores, key=lambda name: scores[name].low or 0)
    if best not in readouts and (scores[best].low or 0) > chance:
        parts.append(f"By {best} it scores {percent(scores[best])}, so that readout shows more.")
    else:
        parts.append("Use an easier task, or a stronger model.")
    return Finding(AT_CHANCE, "warn", by, " ".join(parts))
