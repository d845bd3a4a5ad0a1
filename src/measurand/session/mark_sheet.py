"""The spreadsheet in which people mark a random sample of a run's responses.

It shows neither the model nor our verdict. docs/reference/formats.md describes its format.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.records import BASELINE
from measurand.core.selections import selected
from measurand.report.spreadsheet import write_csv
from measurand.report.workbook import write_workbook
from measurand.runs import folder

SHEET_FORMAT = 1
MARK, STAMP = "correct", "sheet"
WIDTHS = {"id": 15, "question": 60, "key": 25, "response": 70, MARK: 10, STAMP: 65}
# Excel holds 32,767 characters in a cell, and counts an emoji twice.
MOST_CHARACTERS = 16_000
_STAMP = re.compile(r"measurand marks v\d+ responses=([0-9a-f]+) seed=(-?\d+) rows=(\d+)")


@dataclass(frozen=True)
class Stamp:
    """On every row, so that it survives sorting. `responses` is a hash of all the run's."""

    responses: str
    seed: int
    rows: int

    def __str__(self) -> str:
        return (
            f"measurand marks v{SHEET_FORMAT} responses={self.responses} "
            f"seed={self.seed} rows={self.rows}"
        )

    @classmethod
    def parse(cls, text: str) -> Self:
        text = " ".join(text.casefold().split())
        version = re.match(r"measurand marks v(\d+)", text)
        if version and int(version[1]) > SHEET_FORMAT:
            raise ValueError(f"the sheet's format {version[1]} needs a newer measurand")
        if not (parts := _STAMP.match(text)):
            raise ValueError(f"its cell under {STAMP!r} is not as 'score --draw' wrote it")
        return cls(parts[1], int(parts[2]), int(parts[3]))


def markable(observations: pl.DataFrame) -> pl.DataFrame:
    """The written responses behind the accuracy, each with an `id` that ignores its verdict."""
    rows = observations.filter(
        pl.col("score").is_not_null(),
        pl.col("response").is_not_null(),
        role="response",
        variant=BASELINE,
    )
    if not rows.height:
        raise UsageError("There is nothing to mark: no written response has a score.")
    named = rows.select(
        *("model", "task", "item", "readout", "repeat"),
        *("question", "options", "target", "answers", "response"),
    )
    # The letter keeps a spreadsheet from taking 1234e5 for a number.
    return rows.with_columns(id=pl.Series([f"r{digest(row)[:12]}" for row in named.iter_rows()]))


def fingerprint(responses: pl.DataFrame) -> str:
    return digest(sorted(responses["id"]))[:12]


def drawn_ids(responses: pl.DataFrame, stamp: Stamp) -> list[str]:
    """In random order. A larger draw with the same seed begins with the smaller one."""
    return sorted(responses["id"], key=lambda id_: digest(stamp.seed, id_))[: stamp.rows]


def shown(row: dict[str, Any]) -> dict[str, str]:
    """The cells that a marker reads."""
    labels = dict(zip(row["shown"], row["labels"], strict=False))
    options = {
        index: ". ".join(filter(None, [labels.get(index), row["options"][index]]))
        for index in row["shown"]
    }
    keys = row["answers"] if row["target"] is None else [options[row["target"]]]
    if row["kind"] == "selection":
        keys = ["\n".join(options[index] for index in selected(key)) for key in keys]
    cells = {
        "question": "\n".join([row["question"], *options.values()]),
        "key": " | ".join(keys),
        "response": (row["prefill"] or "") + row["response"],
    }
    return {name: _fitted(text.replace("\r\n", "\n").strip()) for name, text in cells.items()}


def _fitted(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    half, left_out = MOST_CHARACTERS // 2, len(text) - MOST_CHARACTERS
    return f"{text[:half]}\n[{left_out:,} characters left out]\n{text[-half:]}"


def draw_sheet(observations: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    """With fewer than `count` responses, it has them all."""
    responses = markable(observations)
    stamp = Stamp(fingerprint(responses), seed, min(count, responses.height))
    order = pl.DataFrame({"id": drawn_ids(responses, stamp)})
    rows = order.join(responses, on="id", maintain_order="left").iter_rows(named=True)
    cells = [{"id": row["id"], **shown(row), MARK: None, STAMP: str(stamp)} for row in rows]
    return pl.DataFrame(cells, dict.fromkeys(WIDTHS, pl.String))


def check_new_sheet(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise UsageError(
            f"--draw writes a spreadsheet, so --write must end in .csv or .xlsx: {path}."
        )
    if path.exists():
        raise UsageError(f"{path} is already there, and may hold marks. Name a new file.")
    folder.prepare(path.parent, flag="--write")


def write_sheet(sheet: pl.DataFrame, path: Path) -> None:
    check_new_sheet(path)
    if path.suffix.lower() == ".csv":
        write_csv(sheet, path)
    else:
        write_workbook(sheet, path, WIDTHS)
