"""Our verdicts on IFEval's instructions against the authors' checker's, on six models' responses.

    python -m benchmarks.ifeval FOLDER [--show]

FOLDER has prompts.jsonl, gpt4_responses.jsonl and five_models.jsonl.gz. The rules were developed on
the keys of one half, chosen by a hash. --show lists the differences on that half alone.
"""

import argparse
import gzip
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from measurand.checks.base import Response
from measurand.checks.ifeval import LOOSE
from measurand.checks.registry import prepare
from measurand.tasks.builtin.ifeval import to_item

RESPONSES = ("gpt4_responses.jsonl", "five_models.jsonl.gz")


def rows_of(path: Path) -> list[dict[str, Any]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def is_held_out(key: str) -> bool:
    return hashlib.sha256(key.encode()).digest()[0] % 2 == 1


def verdicts(folder: Path) -> Iterator[dict[str, Any]]:
    """One for each instruction and response, but for the keys on which the reference is random."""
    items = {row["key"]: to_item(row, "") for row in rows_of(folder / "prompts.jsonl")}
    responses = [row for name in RESPONSES for row in rows_of(folder / name)]
    unstable = {row["key"] for row in responses if row.get("unstable")}
    for row in responses:
        if row["key"] in unstable:
            continue
        item = items[row["key"]]
        for check, strict, loose in zip(item.checks, row["strict"], row["loose"], strict=True):
            outcome = prepare(check, item)(Response(row["response"] or "", item))
            yield {
                "key": item.id,
                "half": "held out" if is_held_out(item.id) else "development",
                "model": row.get("model", "gpt-4"),
                "instruction": check.name,
                "reason": outcome.reason,
                "strict": outcome.passed == strict,
                "loose": bool(outcome.scores[LOOSE]) == loose,
            }


def agreement(table: pl.DataFrame) -> pl.DataFrame:
    both = pl.concat([table, table.with_columns(half=pl.lit("all"))])
    agree = pl.col("strict", "loose")
    columns = pl.len().alias("n"), agree.mean(), (~agree).sum().name.suffix("_differ")
    return both.group_by("half").agg(*columns).sort("half")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    table = pl.DataFrame(verdicts(arguments.folder))
    with pl.Config(tbl_rows=-1, fmt_str_lengths=60, tbl_width_chars=200):
        if arguments.show:
            table = table.filter(half="development")
            print(table.filter(~(pl.col("strict") & pl.col("loose"))).drop("half"))
        print(agreement(table))


if __name__ == "__main__":
    main()
