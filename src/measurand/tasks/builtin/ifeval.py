"""IFEval: instructions whose following a program can verify (Zhou et al. 2023, Apache-2.0).

A row: {"key", "prompt", "instruction_id_list", "kwargs": the arguments of each instruction}.
The model gets the bare prompt. Each instruction is a check, named by its id.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.records import Item
from measurand.files.tables import key
from measurand.prompts.style import Style
from measurand.tasks.hub import load_items, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "google/IFEval", 1
COLUMNS = ("prompt", "instruction_id_list")
STYLE = Style(prefix="", cue="", instruction="", plain_stop=())
# The longest demand is for 1,200 words, which lm-eval's 1,280 tokens cannot hold.
BUDGET = 2048


def to_item(row: Mapping[str, Any], id_: str) -> Item:
    cells = {key(column): cell for column, cell in row.items()}
    row = {column: cells.get(key(column)) for column in ("key", *COLUMNS, "kwargs")}
    # A spreadsheet or a data frame turns 7 into 7.0.
    id_ = id_ if row["key"] in (None, "") else str(row["key"]).removesuffix(".0")
    if not isinstance(row.get("prompt"), str) or not row["prompt"].strip():
        raise UsageError(f"Item {id_} has no prompt.")
    instructions = _listed(row, "instruction_id_list", str, id_)
    has_arguments = row.get("kwargs") not in (None, "")
    arguments = _listed(row, "kwargs", dict, id_) if has_arguments else [{}] * len(instructions)
    if len(arguments) != len(instructions):
        raise UsageError(f"Item {id_} needs one object in kwargs for each of its instructions.")
    return Item(id_, row["prompt"], checks=tuple(map(_check, instructions, arguments)))


def _check(instruction: str, arguments: Mapping[str, Any]) -> Check:
    # The hub's copy gives every instruction every argument. A table holds its nulls as "".
    given = {name: value for name, value in sorted(arguments.items()) if value not in (None, "")}
    # The authors check a response as it stands, even where the budget ended it.
    return Check("ifeval", instruction, name=instruction, options={**given, "allow_cut_off": True})


def _listed(row: Mapping[str, Any], column: str, kind: type, id_: str) -> list[Any]:
    cell = row.get(column)
    problem = UsageError(f"Item {id_} needs a JSON list in {column}, and has {cell!r:.80}.")
    try:
        values = json.loads(cell) if isinstance(cell, str) else cell
    except ValueError as error:
        raise problem from error
    if not (isinstance(values, list) and values and all(isinstance(x, kind) for x in values)):
        raise problem
    return values


def task_of(name: str, items: Sequence[Item], origin: Mapping[str, Any]) -> Task:
    return Task(name, [Subtask(items, (), STYLE)], origin, max_tokens=BUDGET)


def load(name: str) -> Task:
    (items,) = load_items(DATASET, None, to_item, "train")
    return task_of(name, items, source(DATASET, VERSION))
