"""How much of the models' text a page holds and formats, so that it still opens quickly."""

import json
from typing import Any

import numpy as np
import polars as pl

from measurand.core.phrases import counted
from measurand.core.records import BASELINE

# For each of the thoughts, the responses and the conversations.
MOST_CHARACTERS = {"reasoning": 12_000_000, "response": 24_000_000, "turns": 12_000_000}
SHORTEST = 400
# Formatting takes about two seconds for so many.
MOST_FORMATTED = 1_000_000
_MARKUP = r"(?m)\*\*|`|^#{1,6} |^\s*[*-] |^\s*\|.*\|\s*$|\\[(\[]|\$[^$\n]+\$|\$\$"


def fitted(table: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """The longest texts lose their middles. The notes say so."""
    shortened = 0
    for name, most in MOST_CHARACTERS.items():
        lengths = table[name].drop_nulls().str.len_chars().sort().to_numpy().astype(np.int64)
        if lengths.sum() <= most:
            continue
        # At each length, what the texts would take if none were longer.
        totals = lengths.cumsum() + lengths * np.arange(len(lengths))[::-1]
        whole = int((totals <= most).sum())
        limit = max(SHORTEST, int(most - lengths[:whole].sum()) // (len(lengths) - whole))
        cut = _without_middles if name == "turns" else _without_middle
        texts = pl.Series(name, [text and cut(text, limit) for text in table[name]], pl.String)
        is_cut = (texts != table[name]).fill_null(False)
        shortened += int(is_cut.sum())
        table = table.with_columns(texts)
        if name == "response":
            table = table.with_columns(span=pl.when(~is_cut).then("span"))
    note = (
        f"The middles of {counted(shortened, 'long text')} are left out of this page, its search "
        "and its CSV. The run folder's observations.parquet has them whole."
    )
    return table, [note] if shortened else []


def _without_middle(text: str, limit: int) -> str:
    if len(text) <= limit + 100:
        return text
    half = limit // 2
    gap = f"\n[{len(text) - 2 * half:,} characters are left to the run folder]\n"
    return text[:half] + gap + text[-half:]


def _without_middles(turns: str, limit: int) -> str:
    if len(turns) <= limit:
        return turns
    played: list[dict[str, Any]] = json.loads(turns)
    each = max(SHORTEST, limit // len(played))
    cut = [
        turn | {x: _without_middle(turn[x], each) for x in ("reasoning", "response") if turn.get(x)}
        for turn in played
    ]
    return turns if cut == played else json.dumps(cut)


def formatted_responses(table: pl.DataFrame) -> tuple[list[tuple[str, str]], list[str]]:
    """Each response that has Markdown or maths, with its HTML. The baseline's come first."""
    rows = table.select("variant", "response", "turns")
    rows = rows.sort(pl.col("variant") != BASELINE, maintain_order=True)
    of_turns = (
        rows["turns"].drop_nulls().str.json_decode(pl.List(pl.Struct({"response": pl.String})))
    )
    texts = pl.concat([rows["response"], of_turns.explode().struct.field("response")])
    texts = texts.filter(texts.str.contains(_MARKUP)).unique(maintain_order=True)
    if texts.is_empty():
        return [], []
    # Its libraries are slow to import, and most responses are plain.
    from measurand.report.formatted import formatted

    chosen = texts.filter(texts.str.len_chars().cum_sum() <= MOST_FORMATTED)
    left = counted(len(texts) - len(chosen), "response")
    notes = [f"The Markdown of the last {left} is shown raw."] if len(chosen) < len(texts) else []
    return [(text, formatted(text)) for text in chosen], notes
