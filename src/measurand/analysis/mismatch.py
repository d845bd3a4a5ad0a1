"""Does the first token give the answer that the model goes on to write?"""

import polars as pl

from measurand.analysis.checks import Check, share
from measurand.analysis.drawn import ORDERS, Drawn, in_all_orders
from measurand.analysis.estimates import By, PerItem, rate
from measurand.analysis.pairing import PROMPT, ROTATIONS
from measurand.core.phrases import counted, percent
from measurand.core.records import BASELINE, Estimate, Status
from measurand.stats.intervals import Interval

DIFFERS = pl.col("answer").ne_missing(pl.col("first_answer"))


def paired(table: pl.DataFrame, *within: str) -> pl.DataFrame:
    """The text rows beside their prompt's first token, where neither failed or was cut off.

    `within` names the columns that tell models and tasks apart, if the table has several.
    """
    usable = table.filter(~pl.col("status").is_in([Status.FAILED, Status.CUT_OFF]))
    first = usable.filter(readout="first-token")
    # A prompt that is sampled several times still has one first token.
    keys = [*within, *(PROMPT if first["repeat"].max() else PROMPT[:-1])]
    first = first.select(
        *keys, pl.col("answer", "label", "logprobs", "censored", "top_token").name.prefix("first_")
    )
    return usable.filter(readout="text").join(first, on=keys, maintain_order="left")


def analyse_mismatch(
    rows: pl.DataFrame, by: By, drawn: Drawn | None = None
) -> tuple[list[Estimate], list[Check]]:
    if not {"first-token", "text"} <= set(rows["readout"].unique()):
        return [], []
    rows = rows.filter(ROTATIONS, in_all_orders(drawn, "first-token", "text"))
    pairs, none = paired(rows), pl.col("answer").is_null()
    total = rate("mismatch_rate", by, pairs, DIFFERS)
    other = rate("mismatch_other_rate", by, pairs, DIFFERS & ~none)
    nothing = rate("mismatch_none_rate", by, pairs, none)

    def say(interval: Interval) -> str:
        parts = f": another option on {other.value:.1%}, and none on {nothing.value:.1%}"
        return (
            f"The written answer differs from the first token's on {percent(interval)} of prompts, "
            f"over {counted(interval.n, 'item')}{parts if interval.value else ''}."
        )

    context = ""
    if left_out := rows.filter(readout="text").height - pairs.height:
        context = f"Left out: {counted(left_out, 'prompt')} that failed, were cut off or lack one."
    advice = "First-token scores do not describe what users read. Report the text readout."
    if (nothing.value or 0) > 0.5:
        advice = "Most written answers name no option. Read some before you report either score."
    size = share(PerItem.of(pairs, DIFFERS), say, BASELINE, ORDERS)
    return [total, other, nothing], [Check("readout-mismatch", by, [size], advice, context)]
