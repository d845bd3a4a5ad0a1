"""Perplexity: of documents by word, byte and token, and of a completion by item."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from measurand.analysis.estimates import By, PerItem, clusters_of
from measurand.core.records import Estimate, Finding
from measurand.stats.intervals import Interval

LOSS = -pl.col("logprobs").list.first()
UNITS = {
    "word": pl.col("n_words"),
    "byte": pl.col("n_bytes"),
    "token": pl.col("n_tokens").list.first(),
}


def of_documents(replied: pl.DataFrame, by: By) -> Iterator[Estimate]:
    per_unit = {unit: _loss_per(replied, count) for unit, count in UNITS.items()}
    for unit, loss in per_unit.items():
        yield _mapped(f"{unit}_perplexity", by, loss, _exp)
    yield _mapped("bits_per_byte", by, per_unit["byte"], lambda nats: nats / math.log(2))


def of_completions(replied: pl.DataFrame, by: By) -> Estimate:
    return _mapped("perplexity", by, _loss_per(replied, pl.lit(1)), _exp)


def described(replied: pl.DataFrame, by: By) -> tuple[dict[str, Any], Finding]:
    """What a perplexity was taken over, and the warning that goes with it."""
    totals = replied.select(
        pl.first("window", "stride"), **{f"{unit}s": count.sum() for unit, count in UNITS.items()}
    ).row(0, named=True)
    window, stride = totals["window"], totals["stride"]
    windows = f"a window of {window:,} and a stride of {stride:,}" if window else "no windows"
    message = (
        f"Over {totals['tokens']:,} tokens, with {windows}; compare only with figures taken alike. "
        "token_perplexity does not compare across tokenizers: use bits_per_byte."
    )
    return {"by": by, **totals}, Finding("perplexity-units", "warn", by, message)


def _loss_per(rows: pl.DataFrame, count: pl.Expr) -> Interval:
    columns = rows.with_columns(loss=LOSS, count=count)
    return PerItem(columns["loss"].to_numpy(), clusters_of(columns)).per(columns["count"])


def _exp(loss: float) -> float | None:
    # A text with few spaces can have a word perplexity that no float holds.
    return math.exp(loss) if loss < 700 else None


def _mapped(name: str, by: By, loss: Interval, f: Callable[[float], float | None]) -> Estimate:
    value, low, high = (
        None if x is None else f(max(0.0, x)) for x in (loss.value, loss.low, loss.high)
    )
    return Estimate(name, dict(by), value, None if high is None else low, high, loss.n)
