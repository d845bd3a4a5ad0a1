"""Agreement of `score --task` with BFCL's official verdicts of 2024-08-11, by model.

Half of the items are held out, by a hash of the id. Tune on the other half.
"""

import argparse
import gzip
import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

import measurand

Row = dict[str, Any]


def is_held_out(row: Row) -> bool:
    return hashlib.sha256(row["id"].encode()).digest()[0] % 2 == 1


def official(folder: Path) -> list[Row]:
    with gzip.open(folder / "outputs.jsonl.gz") as lines:
        return list(map(json.loads, lines))


def as_openai(row: Row) -> Row:
    saved = {"id": row["id"], "model": row["model"]}
    if isinstance(row["result"], str):
        return saved | {"response": row["result"]}
    calls = [
        {"type": "function", "function": {"name": name, "arguments": arguments}}
        for call in row["result"]
        for name, arguments in call.items()
    ]
    return saved | {"response": "", "tool_calls": calls}


def graded(rows: list[Row], items: Path) -> list[Row]:
    """Each row with the `correct` that `score` gives it."""
    with tempfile.TemporaryDirectory() as folder:
        written = Path(folder, "graded.jsonl")
        measurand.score(list(map(as_openai, rows)), task=items, write=written)
        verdicts = [json.loads(line)["correct"] for line in written.read_bytes().splitlines()]
    return [row | {"correct": verdict} for row, verdict in zip(rows, verdicts, strict=True)]


def agreement(rows: list[Row]) -> str:
    agreed = sum(row["correct"] == row["valid"] for row in rows)
    return f"{agreed / len(rows):.2%} ({agreed:,} of {len(rows):,})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds items.jsonl and outputs.jsonl.gz")
    folder = parser.parse_args().folder
    rows = graded(official(folder), folder / "items.jsonl")
    print("| Model | Held out | All |\n|---|---|---|")
    for model in [*dict.fromkeys(row["model"] for row in rows), "all"]:
        own = [row for row in rows if model in (row["model"], "all")]
        print(f"| {model} | {agreement(list(filter(is_held_out, own)))} | {agreement(own)} |")


if __name__ == "__main__":
    main()
