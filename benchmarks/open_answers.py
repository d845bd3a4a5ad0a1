"""Agreement of the kind `text` with people's marks on EVOUNA, and with our own written cases.

A third of each is held out, by a hash, and only that third is reported. Tune on the rest.
"""

import argparse
import gzip
import hashlib
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import measurand
from measurand.core.records import Certainty
from measurand.stats.intervals import bounded_mean

CASES = Path(__file__).parents[1] / "tests" / "answers" / "text_cases.jsonl"
Row = dict[str, Any]


def is_held_out(text: str) -> bool:
    return hashlib.sha256(text.encode()).digest()[0] % 3 == 0


def graded(rows: list[Row]) -> list[Row]:
    """Each row with the `status`, `certainty` and `correct` that `score` gives it."""
    with tempfile.TemporaryDirectory() as scratch:
        given, written = Path(scratch, "given.jsonl"), Path(scratch, "read.jsonl")
        columns = ("question", "response", "answer")
        given.write_text("\n".join(json.dumps({name: x[name] for name in columns}) for x in rows))
        measurand.score(given, kind="text", write=written, out=scratch)
        readings = map(json.loads, written.read_text("utf-8").split("\n")[: len(rows)])
        return [row | reading for row, reading in zip(rows, readings, strict=True)]


def share(rows: list[Row], holds: Callable[[Row], bool]) -> str:
    """The interval is over questions, since five models' answers to one are not independent."""
    by_question = defaultdict(list)
    for row in rows:
        by_question[row["question"]].append(holds(row))
    mean = sum(map(holds, rows)) / len(rows)
    interval = bounded_mean([sum(each) / len(each) for each in by_question.values()])
    low, high = (mean + bound - interval.value for bound in (interval.low, interval.high))
    return f"{mean:.1%} ({max(low, 0):.1%} to {min(high, 1):.1%}), n = {len(rows):,}"


def is_error(row: Row) -> bool:
    return bool(row["correct"]) != row["label"]


def report_evouna(path: Path) -> None:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        rows = [row for row in map(json.loads, lines) if is_held_out(row["question"])]
    started = time.process_time()
    rows = graded([row | {"answer": row["answers"], "label": row["human_correct"]} for row in rows])
    print(f"EVOUNA, held out, graded in {time.process_time() - started:.0f} CPU seconds")
    print(f"  agreement with people: {share(rows, lambda row: not is_error(row))}")
    print(f"  wrong answers accepted: {share(rows, lambda x: x['correct'] and not x['label'])}")
    for certainty in (*Certainty, None):
        if some := [row for row in rows if row["certainty"] == certainty]:
            name = certainty or "no answer"
            print(f"  {name}: {len(some) / len(rows):.1%} of rows, errors {share(some, is_error)}")
    print("  Natural Questions, by our grades and by people's:")
    for model in dict.fromkeys(row["model"] for row in rows):
        answers = [row for row in rows if (row["source"], row["model"]) == ("NQ", model)]
        ours = share(answers, lambda row: bool(row["correct"]))
        print(f"    {model}: {ours}; {share(answers, lambda row: row['label'])}")


def report_cases() -> None:
    cases = map(json.loads, CASES.read_text("utf-8").splitlines())
    rows = graded(
        [x | {"label": x["expected_correct"]} for x in cases if is_held_out(x["response"])]
    )
    n_wrong = sum(map(is_error, rows))
    n_answered = sum(is_error(row) and row["status"] == "answered" for row in rows)
    right = bounded_mean([not is_error(row) for row in rows])
    print(
        f"Written cases, held out: {len(rows) - n_wrong} of {len(rows)} right "
        f"({right.low:.0%} to {right.high:.0%}), {n_answered} wrong with the status answered"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("evouna", nargs="?", type=Path, help="evouna.jsonl.gz")
    if path := parser.parse_args().evouna:
        report_evouna(path)
    report_cases()
