"""GPQA Diamond: 198 graduate-level science questions, gated (Rein et al. 2023, CC BY 4.0).

A row: {"Record ID", "Question", "Correct Answer", "Incorrect Answer 1" to "Incorrect Answer 3",
"Explanation", "High-level domain"}. The options have no order, so --seed gives them one. The plain
prompt is the authors', as lm-eval writes it. Published scores mostly use --chain-of-thought.
"""

import random
from collections.abc import Sequence
from typing import Any

from measurand.core.records import Finding, Item
from measurand.prompts.style import Style
from measurand.tasks.hub import load_splits, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION, SEEDED = "Idavidrein/gpqa", 2, True
BUDGET = 4096
KEEP_PRIVATE = (
    "GPQA's terms ask you not to reveal its examples online. The run folder and the report hold "
    "them, so publish the scores alone."
)


class Choices(Style):
    def question(self, item: Item, options: Sequence[tuple[str, str]], *, chat: bool) -> str:
        if not options:
            return super().question(item, options, chat=chat)
        lines = "".join(f"{self.option_start}{x}{self.label_end}{text}" for x, text in options)
        return f"{self.listed_prefix}{item.question}\nChoices:{lines}{self.listed_cue}"


STYLE = Choices(
    listed_prefix="What is the correct answer to this question:", option_start="\n(", label_end=") "
)


def to_item(row: dict[str, Any], target: int, rng: random.Random) -> Item:
    columns = sorted((f"Incorrect Answer {n}" for n in (1, 2, 3)), key=lambda _: rng.random())
    columns.insert(target, "Correct Answer")
    options = tuple(str(row[column]).strip() for column in columns)
    groups, solution = {"domain": row["High-level domain"]}, (row["Explanation"] or "").strip()
    return Item(row["Record ID"], row["Question"], options, target, groups, solution=solution)


def load(name: str, seed: int) -> Task:
    (rows,) = load_splits(DATASET, "gpqa_diamond", "train")
    # Only `random()` is promised to give the same draws in every version of Python.
    rng = random.Random(seed)
    # Dealt like cards: separate draws could give one letter a third of 198 keys.
    targets = sorted((number % 4 for number in range(len(rows))), key=lambda _: rng.random())
    items = [to_item(row, target, rng) for row, target in zip(rows, targets, strict=True)]
    return Task(
        name,
        [Subtask(items, items, STYLE)],
        source(DATASET, VERSION),
        readouts=("text",),
        max_tokens=BUDGET,
        notes=(Finding("private-examples", "warn", {"task": name}, KEEP_PRIVATE),),
    )
