"""Does the first token give the answer that the model goes on to write?"""

import polars as pl

from measurand.records import Estimate, Finding, Status
from measurand.studies.estimates import By, counted, percent, rate, verdict

TOLERANCE = 0.10
PROMPT = ["model", "task", "item", "order", "chat", "round", "repeat"]
DIFFERS = pl.col("answer").ne_missing(pl.col("first_answer"))


def paired(table: pl.DataFrame) -> pl.DataFrame:
    """The text rows beside their prompt's first token, where neither failed or was cut off."""
    usable = table.filter(~pl.col("status").is_in([Status.FAILED, Status.CUT_OFF]))
    first = usable.filter(readout="first-token")
    # A prompt that is sampled several times still has one first token.
    keys = PROMPT if first["repeat"].max() else PROMPT[:-1]
    first = first.select(
        *keys, first_answer="answer", first_label="label", first_top_token="top_token"
    )
    return usable.filter(readout="text").join(first, on=keys, maintain_order="left")


def analyse_mismatch(rows: pl.DataFrame, by: By) -> tuple[list[Estimate], list[Finding]]:
    if not {"first-token", "text"} <= set(rows["readout"].unique()):
        return [], []
    pairs, none = paired(rows), pl.col("answer").is_null()
    total = rate("mismatch_rate", by, pairs, DIFFERS)
    other = rate("mismatch_other_rate", by, pairs, DIFFERS & ~none)
    nothing = rate("mismatch_none_rate", by, pairs, none)
    level = verdict(total.value, total.low, total.high, TOLERANCE)
    if total.n:
        message = (
            f"The written answer differs from the first token's on {percent(total)} of prompts, "
            f"over {counted(total.n, 'item')}"
        )
        if total.value:
            message += f": another option on {other.value:.1%}, and none on {nothing.value:.1%}"
        message += ". " + {
            "pass": f"That is within the tolerance of {TOLERANCE:.0%}, so either readout will do.",
            "undetermined": f"Use more items to tell if that is within {TOLERANCE:.0%}.",
        }.get(level, "First-token scores do not describe what users read. Report the text readout.")
    else:
        message = "No prompt has both a first-token and a finished written answer to compare."
    if left_out := rows.filter(readout="text").height - pairs.height:
        message += (
            f" Left out: {counted(left_out, 'prompt')} that failed, were cut off or lack one."
        )
    return [total, other, nothing], [Finding("readout-mismatch", level, dict(by), message)]
