"""Files of votes: who met whom, and who won. A tie is half a win."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.phrases import counted
from measurand.core.records import Finding
from measurand.files.frames import Frame, as_frame, one_spelling, read_frame
from measurand.files.sources import Source
from measurand.runs import votes

# In a folder that `judge` wrote.
VERDICTS_FILE = "verdicts.parquet"
FIRST, SECOND = ("model_a", "model_1", "left"), ("model_b", "model_2", "right")
WINNER = ("winner", "verdict", "vote")
# Arena's 55k votes have a column of 0 and 1 for each outcome.
ONE_HOT = {"winner_model_a": "model_a", "winner_model_b": "model_b", "winner_tie": "tie"}
PROMPT = ("prompt_id", "question_id", "item", "prompt", "question", "instruction")
VOTER = ("voter", "worker", "voter_id", "user_id", "user", "annotator", "judge")
WINS: dict[str, float | None] = {
    **dict.fromkeys(("modela", "a", "model1", "1", "left"), 1.0),
    **dict.fromkeys(("modelb", "b", "model2", "2", "right"), 0.0),
    **dict.fromkeys(("tie", "tiebothbad", "bothbad", "draw"), 0.5),
    "error": None,
}
_MARKUP = {
    "headers": re.compile(r"^#{1,6}\s", re.MULTILINE),
    "lists": re.compile(r"^[ \t]*(?:[-*+]|\d+\.)\s", re.MULTILINE),
    "bold": re.compile(r"\*\*[^*\n]+\*\*|__[^_\n]+__"),
}


def open_votes(
    source: Source,
    more: Iterable[str | None] = (),
    *,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> Frame:
    """A table, or the voting page's database. `more` names further columns to expect."""
    if isinstance(source, Path) and source.suffix.lower() in votes.SUFFIXES:
        return as_frame(source, votes.Votes(source).table())
    expected = [*FIRST, *SECOND, *WINNER, *ONE_HOT, *PROMPT, *filter(None, more)]
    return _with_winner(read_frame(source, expected, sheet=sheet, encoding=encoding))


def _with_winner(frame: Frame) -> Frame:
    columns = {column: word for name, word in ONE_HOT.items() if (column := frame.find(name))}
    if frame.find(*WINNER) or len(columns) < len(ONE_HOT):
        return frame
    codes = {"1": 1.0, "true": 1.0, "0": 0.0, "false": 0.0}
    marks = pl.DataFrame({x: frame.coded(x, codes, "0 or 1").fill_null(0) for x in columns})
    problem = f"and only one of {', '.join(columns)} may be 1"
    frame.reject(marks.sum_horizontal() > 1, next(iter(columns)), problem)
    words = (pl.when(pl.col(column) == 1).then(pl.lit(word)) for column, word in columns.items())
    winner = marks.select(winner=pl.coalesce(*words, pl.lit(""))).to_series()
    header = replace(frame.header, columns=(*frame.header.columns, "winner"))
    return Frame(header, frame.cells.with_columns(winner))


def has_contestants(frame: Frame) -> bool:
    return bool(frame.find(*FIRST) and frame.find(*SECOND))


def contestants(frame: Frame) -> tuple[pl.Series, pl.Series]:
    columns = frame.need(*FIRST), frame.need(*SECOND)
    both = one_spelling(pl.concat([frame.names(column).alias("model") for column in columns]))
    return both[: frame.cells.height], both[frame.cells.height :]


def wins(frame: Frame, column: str) -> pl.Series:
    """The first model's share of each win. Null where there is no verdict."""
    return frame.coded(column, WINS, "model_a, model_b, tie, both_bad or blank")


def shares(frame: Frame, column: str) -> pl.Series:
    values = frame.numbers(column)
    frame.reject(((values < 0) | (values > 1)).fill_null(False), column, "and must be from 0 to 1")
    return values


def style_of(response: str) -> dict[str, int]:
    return {"chars": len(response), **{n: len(p.findall(response)) for n, p in _MARKUP.items()}}


def shown_texts(frame: Frame) -> dict[str, pl.Series]:
    """The hash and the length of each side's response, or null where the table has none."""
    blank, found = pl.Series([None] * frame.cells.height, dtype=pl.String), {}
    for side in "ab":
        text, chars = frame.find(f"text_{side}"), frame.find(f"chars_{side}")
        hashes = frame.text(text).str.extract(r"^(t[0-9a-f]{11})$") if text else blank
        found[f"text_{side}"] = hashes
        found[f"chars_{side}"] = frame.numbers(chars) if chars else blank.cast(pl.Float64)
    return found


def joined_votes(
    pairs: pl.DataFrame, source: Source, *, only_sampled: bool = False
) -> tuple[pl.Series, list[Finding]]:
    """For rows of two models on a prompt, with their `shown_texts`: the mean vote for the first.

    Votes on other texts than the rows' are left out, and the finding says so.
    """
    frame = open_votes(source)
    (a, b), won = contestants(frame), wins(frame, frame.need(*WINNER))
    prompts = frame.text(frame.need("prompt_id"))
    sides = {"model_a": a, "model_b": b, **shown_texts(frame)}
    cast = pl.DataFrame({"prompt_id": prompts, "won": won, **sides}).with_row_index("vote")
    if only_sampled and frame.find("sampled"):
        cast = cast.filter(frame.numbers(frame.need("sampled")) == 1)
    swapped = {name: name[:-1] + {"a": "b", "b": "a"}[name[-1]] for name in sides}
    both = pl.concat([cast, cast.with_columns(won=1 - pl.col("won"), **swapped)])
    rows = pairs.select("prompt_id", *sides).with_row_index("row")
    met = rows.join(both, on=["prompt_id", "model_a", "model_b"], suffix="_shown")
    # Votes and verdicts of format 1 have only the lengths.
    has_changed = pl.any_horizontal(
        pl.coalesce(
            *(pl.col(f"{x}_{s}") != pl.col(f"{x}_{s}_shown") for x in ("text", "chars")), False
        )
        for s in "ab"
    )
    current = met.filter(~has_changed)
    means = current.group_by("row").agg(pl.mean("won"))
    labels = rows.join(means, on="row", how="left", maintain_order="left")["won"]
    if not (stale := met["vote"].n_unique() - current["vote"].n_unique()):
        return labels, []
    message = (
        f"Left out: {counted(stale, 'vote')} in {source} on responses that have since changed "
        "under the same model name. Vote on the present responses again."
    )
    if not labels.count():
        raise UsageError(f"{message} No other vote is on these rows.")
    return labels, [Finding("responses-changed", "warn", {}, message)]
