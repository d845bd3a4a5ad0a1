"""The JSON Lines file of `--write`: the user's rows, with what was read in each."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.selections import selected
from measurand.files.sources import Source
from measurand.runs import folder

# By the index of its observation, each row to write.
Records = Mapping[int, Mapping[str, Any]]
RECORDED = ("model", "task", "readout", "variant", "order", "repeat", "kind")
OF_THOUGHTS = ("reasoning", "response_tokens")


def check_destination(write: Path, source: Source) -> None:
    if write.suffix.lower() not in (".jsonl", ".ndjson") or write.is_dir():
        raise UsageError(f"--write gives JSON Lines, so name a file that ends in .jsonl: {write}.")
    is_source = isinstance(source, Path) and write.resolve() == source.resolve()
    if is_source or (write.exists() and not _is_scored(write)):
        raise UsageError(f"--write would replace {write}. Name another file.")
    folder.prepare(write.parent, flag="--write")


def _is_scored(path: Path) -> bool:
    """Whether it is empty or an earlier --write, so that a command can be repeated."""
    with path.open("rb") as stream:
        first = stream.readline()
    return not first or all(
        name in first for name in (b'"status": ', b'"parsed": ', b'"correct": ')
    )


def as_records(table: pl.DataFrame) -> Records:
    """The written rows of a run, or all if it has none, with the options as they were shown."""
    rows = table.with_row_index("_row")
    rows = rows.filter(role="response") if "response" in table["role"] else rows
    return {
        row["_row"]: {
            **{name: row[name] for name in RECORDED},
            "id": row["item"],
            "question": row["question"],
            "options": [row["options"][option] for option in row["shown"]],
            "labels": row["labels"],
            "answer": _key_as_shown(row),
            "response": row["response"],
            "finish_reason": row["finish_reason"],
            **({name: row[name] for name in OF_THOUGHTS} if row["reasoning"] else {}),
        }
        for row in rows.iter_rows(named=True)
    }


def _key_as_shown(row: Mapping[str, Any]) -> str | list[str]:
    labels, shown = row["labels"] or row["options"], row["shown"]
    if row["target"] is not None:
        return str(labels[shown.index(row["target"])])
    if row["kind"] != "selection":
        return list(row["answers"])
    return [
        ", ".join(labels[at] for at in sorted(map(shown.index, selected(key))))
        for key in row["answers"]
    ]


def write_rows(path: Path, table: pl.DataFrame, records: Records) -> None:
    added = table.select("status", "parsed", "certainty", correct=pl.col("score") == 1).to_dicts()
    lines = []
    for index, record in records.items():
        # The file's own columns of these names are kept beside ours.
        displaced = {
            f"original_{name}": record[name]
            for name, value in added[index].items()
            if record.get(name, value) != value
        }
        lines.append(json.dumps({**displaced, **record, **added[index]}, default=str) + "\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), encoding="utf-8")
