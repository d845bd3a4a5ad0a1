"""Our reading of BBH's published outputs, beside the published accuracy.

The outputs are code-davinci-002's, from suzgunmirac/BIG-Bench-Hard. A function replays them to
`measurand.run("bbh")`. A third is held out, by a hash of the question. Tune on the rest only.
"""

import argparse
import gzip
import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import measurand
from benchmarks.extraction import is_held_out
from measurand.core.settings import Settings
from measurand.prompts.render import Variant
from measurand.tasks import load_task

Row = dict[str, Any]
CUE = "answer is"


def published_outputs(folder: Path) -> dict[str, Row]:
    """By our item ids. `published` is the authors' grade: what follows the last cue, exactly."""
    rows, numbers = {}, Counter[str]()
    with gzip.open(folder / "codex_cot_outputs.jsonl.gz", "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            stated = row["response"].rpartition(CUE)[2].strip().removesuffix(".")
            id_ = f"{row['task']}/{numbers[row['task']]}"
            rows[id_] = row | {"id": id_, "published": stated == row["answer"]}
            numbers[row["task"]] += 1
    return rows


def graded(folder: Path) -> list[Row]:
    rows, task = published_outputs(folder), load_task("bbh", Settings())
    replies = {}
    for subtask in task.subtasks:
        for item in subtask.items:
            assert rows[item.id]["question"].startswith(item.question), item.id
            prompt = Variant(chat=True).render(item, (), subtask.style, "asked")
            asked = prompt.context[-1].content
            # A few questions come twice, and so did their outputs.
            assert replies.setdefault(asked, rows[item.id]["response"]) == rows[item.id]["response"]
    with tempfile.TemporaryDirectory() as scratch:
        result = measurand.run(task, lambda turns: replies[turns[-1]["content"]], out=scratch)
        ours = {row["item"]: row for row in result.observations().iter_rows(named=True)}
    for id_, row in rows.items():
        read = ours.get(id_, {"score": 0, "status": "left out", "rule": None})
        row |= {name: read[name] for name in ("status", "rule")}
        row["ours"] = bool(read["score"])
    return list(rows.values())


def cause(row: Row) -> str:
    if row["status"] == "left out":
        return "a broken row, which we leave out"
    if not row["ours"]:
        return "we miss an answer that is written as the key is"
    if CUE not in row["response"]:
        return f'we credit an output with no "{CUE}"'
    return "we credit an answer that is not written as the key is"


def report(rows: list[Row], reference: dict[str, Any]) -> None:
    print("| Subtask | Published | Ours | Gained | Lost | Not read |")
    for name, published in reference.items():
        part = [row for row in rows if row["task"] == name]
        assert (
            abs(100 * sum(r["published"] for r in part) / len(part) - published["published"]) < 0.01
        )
        kept = [row for row in part if row["status"] != "left out"]
        gained = sum(row["ours"] > row["published"] for row in kept)
        lost = sum(row["ours"] < row["published"] for row in kept)
        unread = sum(row["status"] != "answered" for row in kept)
        ours = 100 * sum(row["ours"] for row in kept) / len(kept)
        accuracies = f"{published['published']:.1f} | {ours:.1f}"
        print(f"| `{name}` | {accuracies} | {gained} | {lost} | {unread} |")
    kept = [row for row in rows if row["status"] != "left out"]
    print(f"Published: {sum(row['published'] for row in rows):,} of {len(rows):,} right")
    print(f"Ours: {sum(row['ours'] for row in kept):,} of {len(kept):,} right")
    unread = [row for row in kept if row["status"] != "answered"]
    for why, count in Counter(map(why_unread, unread)).most_common():
        print(f"Not read: {count} that {why}")
    guessed = sum(row["status"] == "answered" and CUE not in row["response"] for row in kept)
    print(f'Read, with no "{CUE}": {guessed}')


def why_unread(row: Row) -> str:
    if CUE not in row["response"]:
        return f'never reach "{CUE}"'
    if len(re.findall(r"\([A-Z]\)", row["response"].rpartition(CUE)[2])) > 1:
        return "name several options"
    return "give something that is no option or list"


def report_causes(rows: list[Row], name: str, *, show: bool) -> None:
    differing = [row for row in rows if row["ours"] != row["published"]]
    print(f"{name}: the grades differ on {len(differing)} of {len(rows):,}")
    for (why, task), count in sorted(Counter((cause(r), r["task"]) for r in differing).items()):
        print(f"  {count} in {task}: {why}")
    for row in differing if show else ():
        print(
            row["id"], repr(row["answer"]), row["status"], row["rule"], repr(row["response"][-200:])
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="The outputs, and reference.json")
    parser.add_argument("--held-out", action="store_true", help="Report the held-out part too")
    parser.add_argument("--show", action="store_true", help="Print each disagreement")
    arguments = parser.parse_args()
    outputs = graded(arguments.folder)
    report_causes([r for r in outputs if not is_held_out(r)], "Tuning part", show=arguments.show)
    if arguments.held_out:
        report_causes(list(filter(is_held_out, outputs)), "Held out", show=arguments.show)
        report(outputs, json.loads((arguments.folder / "reference.json").read_text())["tasks"])
