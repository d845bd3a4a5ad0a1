"""The items that the checks flagged, as short lists and as one whole table."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from measurand.core.phrases import shortened
from measurand.core.records import Item
from measurand.prompts.labels import LETTERS
from measurand.studies.health.difficulty import SUSPECTS
from measurand.studies.health.review import Review

# Of each flaw in the result. The table of items has them all.
MOST_LISTED = 200


def lists(items: Sequence[Item], review: Review) -> dict[str, list[dict[str, Any]]]:
    by_id = {item.id: item for item in items}
    headings = {SUSPECTS: "suggested", "corpus-overlap": "file"}

    def entry(flaw: str, item: Item, note: str) -> dict[str, Any]:
        heading = headings.get(flaw, "options" if "options" in flaw else "repeats")
        texts = {"question": item.question, "right_answer": item.right_answer or "", heading: note}
        short = {name: shortened(text) for name, text in texts.items()}
        whole = {name: text for name, text in texts.items() if text != short[name]}
        return {"item": item.id, **short, **({"whole": whole} if whole else {})}

    return {
        flaw: [entry(flaw, by_id[id_], note) for id_, note in list(flags.items())[:MOST_LISTED]]
        for flaw, flags in review.flags.items()
    }


def table(items: Sequence[Item], review: Review) -> pl.DataFrame:
    texts: dict[str, list[str | None]] = {
        "item": [item.id for item in items],
        "question": [item.question for item in items],
        "options": ["\n".join(map("{}. {}".format, LETTERS, item.options)) for item in items],
        "right_answer": [item.right_answer for item in items],
    }
    for flaw, flags in review.flags.items():
        if flags:
            texts["suggested" if flaw == SUSPECTS else flaw] = [
                flags.get(item.id) for item in items
            ]
    rows = pl.DataFrame(texts, dict.fromkeys(texts, pl.String)).with_columns(
        pl.Series(name, [values.get(item.id) for item in items], pl.Float64)
        for name, values in review.columns.items()
    )
    by_suspicion = "suspicion" in rows
    return (
        rows.sort("suspicion", descending=True, nulls_last=True, maintain_order=True)
        if by_suspicion
        else rows
    )
