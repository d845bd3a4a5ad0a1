"""Observations, packed for the report's item browser. observations.js reads this form."""

import base64
import gzip
from collections.abc import Mapping
from typing import Any

import polars as pl
from pydantic_core import to_json

from measurand.analysis.doubt import IS_TIMED_OUT
from measurand.analysis.file_scores import FILE_SCORE, GRADED_OTHERWISE
from measurand.analysis.mismatch import DIFFERS, paired
from measurand.analysis.pairing import PROBE, against_baseline
from measurand.analysis.served import CENSORED
from measurand.core.records import BASELINE, Certainty, Status
from measurand.report.conversations import HAS_UNMADE_CHECK, conversation_columns
from measurand.report.long_texts import fitted, formatted_responses
from measurand.runs.extractor import EXTRACTOR
from measurand.runs.matcher import MATCHER

_PLAIN = (
    *("run", "model", "task", "item", "readout", "factor", "variant", "status", "certainty"),
    *("question", "response", "reasoning", "parsed", "first_label", "was", "error", "facts"),
)
# Columns that repeat together are stored together.
_GROUPED = {
    "item_parts": ("options", "answers", "target", "groups"),
    "layout": ("labels", "shown", "order", "repeat"),
    "reading": (
        *("answer", "score", "span", "rule", "finish_reason", "outcome"),
        *("prompt_tokens", "completion_tokens"),
        *("top_token", "written_token", "truncated", "ideal", "margin", FILE_SCORE),
    ),
}
_SELDOM = ("ideal", "margin", FILE_SCORE)
_FLAGS = {
    "mismatched": pl.col("mismatched"),
    "flipped": pl.col("flipped"),
    "changed": pl.col("changed"),
    "answers differ": pl.col("differs"),
    "scored otherwise by the file": GRADED_OTHERWISE,
    "refused": pl.col("status") == Status.REFUSED,
    "unreadable": pl.col("status") == Status.UNREADABLE,
    "doubtful": pl.col("certainty") == Certainty.DOUBTFUL,
    "timed out": IS_TIMED_OUT,
    "cut off": pl.col("status") == Status.CUT_OFF,
    "failed": pl.col("status") == Status.FAILED,
    "censored": CENSORED,
    "wrong": pl.col("score") < 1,
    "check not made": HAS_UNMADE_CHECK,
    "read by the extractor": pl.col("rule") == EXTRACTOR,
    "decided by the matcher": pl.col("rule") == MATCHER,
}


def pack(tables: Mapping[str, pl.DataFrame], layouts: Mapping[str, Any]) -> str:
    """Gzipped JSON in base 64, so that no text of a model's stands in the page's source.

    Each column is its distinct values and an index for each row. `layouts` go by run. The prompts
    follow after a dot, so that the list can show before they are unpacked.
    """
    table = pl.concat([_flagged(rows, run) for run, rows in tables.items()], how="diagonal_relaxed")
    table, notes = fitted(_with_units(table))
    formatted, more_notes = formatted_responses(table)
    flat = table.select(
        *_PLAIN,
        pl.struct(
            pl.col("logprobs").list.eval(pl.element().round(4)), "censored"
        ).struct.json_encode(),
        **{name: pl.struct(columns).struct.json_encode() for name, columns in _GROUPED.items()},
        **conversation_columns(table),
    )
    bits = [
        flag.fill_null(False).cast(pl.Int32) * 2**bit for bit, flag in enumerate(_FLAGS.values())
    ]
    data = {
        "columns": {column.name: _coded(column) for column in flat},
        "units": table["unit"].to_list(),
        "notes": notes + more_notes,
        "flag_names": list(_FLAGS),
        "flags": table.select(pl.sum_horizontal(bits)).to_series().to_list(),
    }
    parts = data, {**_prompts(table), "layouts": layouts, "formatted": formatted}
    zipped = (gzip.compress(to_json(part), compresslevel=4, mtime=0) for part in parts)
    return b".".join(map(base64.b64encode, zipped)).decode()


def _flagged(table: pl.DataFrame, run: str) -> pl.DataFrame:
    inner = pl.col("run") if "run" in table else pl.lit("")
    table = table.filter(pl.col("factor") != PROBE).with_row_index("row")
    table = table.with_columns(
        run=pl.concat_str(
            pl.lit(run or None, pl.String),
            inner.replace("", None),
            separator=": ",
            ignore_nulls=True,
        ),
        facts=pl.col("facts") if "facts" in table else pl.lit(None, pl.String),
        changed=pl.col("changed") if "changed" in table else False,
        **{name: pl.lit(None, pl.Float64) for name in _SELDOM if name not in table},
    )
    within = "run", "model", "task"
    first = paired(table, *within).select("row", pl.col("^first_.*$"), mismatched=DIFFERS)
    flips = against_baseline(table, *within, "readout").filter("paired", "flip")
    for added in (first, flips.select("row", was="stated_was", flipped=True)):
        table = table.join(added, on="row", how="left", maintain_order="left")
    # A written answer is shown with the first token's probabilities for the same prompt.
    borrowed = "logprobs", "censored", "top_token"
    return table.with_columns(pl.coalesce(c, f"first_{c}") for c in borrowed)


def _with_units(table: pl.DataFrame) -> pl.DataFrame:
    """`unit` numbers the items across runs, by their questions, since ids may differ."""
    own = "run", "model", "task", "item"
    content = pl.when(pl.col("question") != "").then(pl.struct("question", "options").hash())
    items = (
        table.select(*own, "variant", content=content.otherwise(pl.struct("task", "item").hash()))
        .sort(pl.col("variant") != BASELINE, maintain_order=True)
        .unique(own, keep="first", maintain_order=True)
        .with_columns(copy=pl.int_range(pl.len()).over("run", "model", "content"))
        .select(*own, unit=pl.struct("content", "copy").rank("dense"))
    )
    table = table.join(items, on=own, how="left", nulls_equal=True, maintain_order="left")
    said = pl.coalesce(pl.col("answer").cast(pl.String), "parsed")
    alike = "unit", "readout", "variant", "order", "repeat"
    return table.with_columns(differs=said.n_unique().over(alike) > 1)


def _coded(column: pl.Series) -> dict[str, list[Any]]:
    values = column.drop_nulls().unique(maintain_order=True)
    codes = column.cast(pl.Enum(values)).to_physical().cast(pl.Int32).fill_null(-1)
    return {"values": values.to_list(), "codes": codes.to_list()}


def _prompts(table: pl.DataFrame) -> dict[str, Any]:
    """Cut at turns and paragraphs, so that shots are stored once and not once a prompt."""
    texts = table.select(pl.coalesce("C" + pl.col("messages"), "P" + pl.col("prompt"))).to_series()
    whole = _coded(texts)
    distinct = pl.Series("text", whole["values"], pl.String).to_frame()
    text = pl.col("text")
    cuts = pl.when(text.str.starts_with("C")).then(pl.lit('"},{')).otherwise(pl.lit("\n\n"))
    pieces = distinct.select(text.str.split(cuts, inclusive=True)).to_series()
    return {
        "codes": whole["codes"],
        "lengths": pieces.list.len().to_list(),
        "pieces": _coded(pieces.explode()),
    }
