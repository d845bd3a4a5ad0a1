"""Where a variant's effect may be that of the model's thinking, and not of the variant."""

from collections.abc import Iterator

import polars as pl

from measurand.analysis.checks import TOLERANCES
from measurand.analysis.thoughts import THOUGHT
from measurand.core.records import BASELINE, Status


def confounds(rows: pl.DataFrame, factor: str) -> Iterator[str]:
    """Sentences for the factor's finding. `rows` are those of one readout."""
    shares = (
        rows.filter(pl.col("factor").is_in([BASELINE, factor]), pl.col("status") != Status.FAILED)
        .select("variant", "status", thought=THOUGHT)
        .group_by("variant", maintain_order=True)
        .agg(
            pl.col("thought").mean(),
            cut_off=(pl.col("thought") & (pl.col("status") == Status.CUT_OFF)).mean(),
        )
    )
    if BASELINE not in shares["variant"]:
        return
    _, usual_thought, usual_cut_off = shares.filter(variant=BASELINE).row(0)
    for variant, thought, cut_off in shares.rows():
        if cut_off - usual_cut_off > TOLERANCES["cut-off"]:
            yield (
                f"With {variant}, {cut_off:.0%} of the replies ran out of tokens after thinking "
                "began, so this is also the budget's effect: raise --max-tokens."
            )
        elif factor != "thinking" and usual_thought > 0.5 and not thought:
            yield f"With {variant}, the model did not think, so this is also that effect."
