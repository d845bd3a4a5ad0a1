"""The JSON Lines file of `--write`: the user's rows, with what was read in each."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.records import Status
from measurand.core.selections import selected
from measurand.files.sources import Source
from measurand.runs import folder

# By the index of its observation, each row to write.
Records = Mapping[int, Mapping[str, Any]]
RECORDED = ("model", "task", "readout", "variant", "order", "repeat", "kind")
OF_THOUGHTS = ("reasoning", "response_tokens")
UNJOINED = "unjoined"
_READ = ("status", "parsed", "certainty")
ADDED = (*_READ, "correct", "failed_check", "reason")


class Line(NamedTuple):
    """A row to write, and the index of its observation, or else why it was `left_out`.

    With a `turn`, the row holds that turn of a conversation, and gets that turn's verdict.
    """

    record: Mapping[str, Any]
    observation: int | None
    turn: int | None = None
    left_out: str = ""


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
            **{name: json.loads(row[name]) for name in ("tool_calls", "turns") if row[name]},
            **({"retrieved": row["retrieved"]} if row["retrieved"] else {}),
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


def as_lines(records: Records) -> list[Line]:
    return [Line(record, index) for index, record in records.items()]


def write_rows(path: Path, table: pl.DataFrame, lines: Sequence[Line]) -> None:
    has_reasons = bool(table["checks"].count()) or any(line.left_out for line in lines)
    rows = table.select(*_READ, "score", "checks", "turns", "error").to_dicts()
    texts = []
    for line in lines:
        added = _verdict(None if line.observation is None else rows[line.observation], line)
        if not has_reasons:
            added = {name: added[name] for name in (*_READ, "correct")}
        # The file's own columns of these names are kept beside ours.
        displaced = {
            f"original_{name}": line.record[name]
            for name, value in added.items()
            if line.record.get(name, value) != value
        }
        texts.append(json.dumps({**displaced, **line.record, **added}, default=str) + "\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(texts), encoding="utf-8")


def _verdict(row: Mapping[str, Any] | None, line: Line) -> dict[str, Any]:
    """`correct` is None for what could not be graded, and `reason` then says why."""
    if row is None:
        return dict.fromkeys(ADDED) | {"status": UNJOINED, "reason": line.left_out}
    checks = json.loads(row["checks"] or "[]")
    if line.turn and row["status"] != Status.FAILED:
        checks = [check for check in checks if check["turn"] == line.turn]
        row = json.loads(row["turns"])[line.turn - 1]
    failed = next((check for check in checks if check["passed"] is False), None)
    telling = failed or next((check for check in checks if check["passed"] is None), None)
    return {
        **{name: row[name] for name in _READ},
        "correct": None if row["score"] is None else row["score"] == 1,
        "failed_check": failed and failed["name"],
        "reason": telling["reason"] if telling else row["error"],
    }
