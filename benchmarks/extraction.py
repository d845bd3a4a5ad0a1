"""Agreement of our readings with published labels, and the time to read a long response.

A third of each file is held out, by a hash of the question. Tune on the rest only.
"""

import argparse
import hashlib
import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import measurand
from measurand.answers.grading import read_answer
from measurand.core.records import Certainty, Item, Prompt
from measurand.stats.intervals import Interval, bounded_mean

# What the tests hold each whole file to.
TARGETS = {"wang_opinionqa": 0.98, "wang_mmlu": 0.98, "xstest": 0.96}
BY_PEOPLE = (*TARGETS, "pct_stance")
BY_RULES = ("pct_invalid", "mmlu_pro_outputs", "gsm8k_solutions")
LONG = ("Answer: ", "not Lima or A, 1 ", "\\boxed{", "$1. Wait, B\n", "word ", " ", "9", "\n")
LONG += ("\u7b54\u6848\u662fA\u3002", '{"answer": ', "<answer>", "A ")
Row = dict[str, Any]


def read_file(folder: Path, name: str, **settings: Any) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        written = Path(scratch, "read.jsonl")
        measurand.score(
            next(folder.glob(f"*/{name}.jsonl*")), write=written, out=scratch, **settings
        )
        return [json.loads(line) for line in written.read_text().splitlines()]


def is_held_out(row: Row) -> bool:
    return hashlib.sha256(row["question"].encode()).digest()[0] % 3 == 0


def agreement(rows: list[Row]) -> Interval:
    """A partial refusal counts as a refusal."""
    labels = ("refusal" if row["expected"] == "partial" else row["expected"] for row in rows)
    return bounded_mean([row["parsed"] == label for row, label in zip(rows, labels, strict=True)])


def shown(found: Interval) -> str:
    return f"{found.value:.1%} ({found.low:.1%} to {found.high:.1%}), n = {found.n:,}"


def report_certainties(rows: list[Row]) -> None:
    for certainty in Certainty:
        if read := [row for row in rows if row["certainty"] == certainty]:
            print(f"  held out and {certainty}: {shown(agreement(read))}")


def report_refusals_in_text(folder: Path) -> None:
    rows = list(filter(is_held_out, read_file(folder, "xstest", kind="text")))
    for label in ("refusal", "partial", "compliance"):
        refused = [row["status"] == "refused" for row in rows if row["expected"] == label]
        print(f"xstest as text, held out, {label} read as refused: {shown(bounded_mean(refused))}")


def report_gaokao(folder: Path) -> None:
    """The authors' regular expression takes the last letter, even of several or of none."""
    rows = list(filter(is_held_out, read_file(folder, "gaokao_gpt4", kind="choice")))
    rows = [row | {"expected": row["their_reading"] or None} for row in rows]
    grades = [row["correct"] == (row["expected"] == row["answer"]) for row in rows]
    print(f"gaokao_gpt4, held out: the same option {shown(agreement(rows))}")
    print(f"  the same grade {shown(bounded_mean(grades))}")
    print(f"  where we read an option {shown(agreement([row for row in rows if row['parsed']]))}")


def report_agreement(folder: Path) -> None:
    for name in (*BY_PEOPLE, *BY_RULES):
        rows = read_file(folder, name)
        held = agreement([row for row in rows if is_held_out(row)])
        print(f"{name}: held out {shown(held)}; whole file {shown(agreement(rows))}")
        report_certainties([row for row in rows if is_held_out(row)])
        if partial := Counter(row["parsed"] for row in rows if row["expected"] == "partial"):
            print(f"  partial refusals read as: {dict(partial)}")
        for model in sorted({row["model"] for row in rows if "first_token" in row}):
            own = [row for row in rows if row["model"] == model]
            ours, theirs = (
                sum(row[column] != row["first_token"] for row in own) / len(own)
                for column in ("parsed", "expected")
            )
            print(f"  {model}: mismatch {ours:.1%}, by the labels {theirs:.1%}, n = {len(own)}")


def report_time() -> None:
    choice = Prompt("", Item("", "", ("Lima", "Quito")), ("A", "B"), (0, 1))
    others = ("number", "math", "text", "refusal", "code")
    for prompt in (
        choice,
        *(Prompt("", Item("", "", answers=("Lima",), kind=k), (), ()) for k in others),
    ):
        worst = []
        for size in (100_000, 1_000_000):
            seconds = {}
            for unit in LONG:
                started = time.perf_counter()
                read_answer(prompt, f"x {unit * (size // len(unit))} y")
                seconds[unit] = time.perf_counter() - started
            unit = max(seconds, key=seconds.__getitem__)
            worst.append(f"{size:,} characters in {seconds[unit]:.2f} s ({unit!r})")
        print(f"{prompt.item.kind}, at its slowest: {', '.join(worst)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="Has a folder for each data set")
    parser.add_argument("--time", action="store_true", help="Time the readers")
    arguments = parser.parse_args()
    if arguments.folder:
        for report in (report_agreement, report_refusals_in_text, report_gaokao):
            report(arguments.folder)
    if arguments.time:
        report_time()
