"""HumanEval: Python functions to finish, checked by tests (Chen et al. 2021, MIT licence).

A row: {"task_id", "prompt": a signature and docstring, "test": defines check(candidate),
"entry_point", "canonical_solution"}. With no chat template the model continues the prompt, up to
the paper's stop strings. Running its code needs --allow-code.
"""

from typing import Any

from measurand.core.records import Item
from measurand.prompts.style import Style
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "openai/openai_humaneval", 2
STYLE = Style(
    prefix="",
    cue="",
    instruction="Finish this Python function. Reply with the whole function in one code block.",
    plain_stop=("\nclass", "\ndef", "\n#", "\nif", "\nprint"),
)


def to_item(row: dict[str, Any], _: str) -> Item:
    test = f"{row['test']}\ncheck({row['entry_point']})\n"
    return Item(row["task_id"], row["prompt"], kind="code", fields={"test": test})


def load(name: str) -> Task:
    (items,) = load_items(DATASET, None, to_item, "test")
    return Task(name, [Subtask(items, (), STYLE)], source(DATASET, VERSION))
