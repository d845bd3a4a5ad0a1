"""BIG-Bench Hard: 27 subtasks of reasoning in several steps (Suzgun et al. 2022, MIT licence).

A row: {"input": with any options after "Options:", "target": "(B)", "Yes", "-35", "] )" or words}.
The plain prompt and the budget are lm-eval's. Published scores mostly use three worked shots, which
the data set lacks: here shots are other items of the subtask, with their answers alone.
"""

import re
from collections.abc import Sequence
from typing import Any

from measurand.core.records import Item, Kind
from measurand.prompts.labels import LETTERS
from measurand.prompts.style import Style
from measurand.tasks.clusters import cluster_label
from measurand.tasks.hub import load_splits, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "SaylorTwift/bbh", 2
BUDGET = 1024
LETTERED = """
    date_understanding disambiguation_qa geometric_shapes hyperbaton logical_deduction_five_objects
    logical_deduction_seven_objects logical_deduction_three_objects movie_recommendation
    penguins_in_a_table reasoning_about_colored_objects ruin_names
    salient_translation_error_detection snarks temporal_sequences
    tracking_shuffled_objects_five_objects tracking_shuffled_objects_seven_objects
    tracking_shuffled_objects_three_objects
"""
# These get letters too, so that an audit can move them. The word counts as well as its letter.
TWO_WAY = {
    "boolean_expressions": ("True", "False"),
    "causal_judgement": ("Yes", "No"),
    "formal_fallacies": ("valid", "invalid"),
    "navigate": ("Yes", "No"),
    "sports_understanding": ("yes", "no"),
    "web_of_lies": ("Yes", "No"),
}
WRITTEN: dict[str, Kind] = {
    "dyck_languages": "sequence",
    "multistep_arithmetic_two": "number",
    "object_counting": "number",
    "word_sorting": "sequence",
}
SUBTASKS = sorted([*LETTERED.split(), *TWO_WAY, *WRITTEN])
NAMES = ["bbh", *(f"bbh/{subtask}" for subtask in SUBTASKS)]
HEADING = "\nOptions:"
# In characters. Each story of causal_judgement is told in several versions, which open alike.
STORY_OPENING = 200


class Options(Style):
    def question(self, item: Item, options: Sequence[tuple[str, str]], *, chat: bool) -> str:
        lines = "".join(f"{self.option_start}{x}{self.label_end}{text}" for x, text in options)
        asked = item.question + (HEADING + lines if options else "")
        # A chat model would repeat the cue "A:", which reads as the first option.
        return asked if chat else f"{self.prefix}{asked}{self.cue}"


STYLE = Options(prefix="Q: ", cue="\nA:", option_start="\n(", label_end=") ", plain_stop=("\nQ:",))


def to_item(row: dict[str, Any], id_: str, subtask: str) -> Item | None:
    """None for a broken row: three have options split at commas, and one is cut short."""
    question, _, listed = row["input"].partition(HEADING)
    key, groups = row["target"], {"subtask": subtask}
    if subtask == "dyck_languages":
        # "Complete the rest of the sequence" is also answered by writing all of it.
        whole = f"{question.rpartition('Input: ')[2]} {key}"
        return Item(id_, question, groups=groups, answers=(key, whole), kind="sequence")
    if subtask in WRITTEN:
        return Item(id_, question, groups=groups, answers=(key,), kind=WRITTEN[subtask])
    if subtask in TWO_WAY:
        options, story = TWO_WAY[subtask], None
        if subtask == "causal_judgement":
            story = cluster_label("story", question[:STORY_OPENING])
        return Item(id_, question, options, options.index(key), groups, cluster=story)
    options = tuple(re.findall(r"\n\([A-Z]\) (.*)", listed))
    labels = [f"({letter})" for letter in LETTERS[: len(options)]]
    if key not in labels or len(options) < 2:
        return None
    return Item(id_, question, options, labels.index(key), groups)


def load_subtask(subtask: str) -> Subtask:
    (rows,) = load_splits(DATASET, subtask, "test")
    items = [
        item for n, row in enumerate(rows) if (item := to_item(row, f"{subtask}/{n}", subtask))
    ]
    return Subtask(items, items, STYLE)


def load(name: str) -> Task:
    """`name` is bbh or bbh/SUBTASK."""
    part = name.partition("/")[2]
    subtasks = [load_subtask(subtask) for subtask in ([part] if part else SUBTASKS)]
    return Task(name, subtasks, source(DATASET, VERSION), readouts=("text",), max_tokens=BUDGET)
