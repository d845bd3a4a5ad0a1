"""MT-Bench: conversations of two turns, rated by a judge (Zheng et al. 2023, Apache-2.0).

A row on the hub: {"category", "prompt": the two turns, "reference": a note on each, or none}.
In the authors' questions.jsonl: {"question_id", "category", "turns", sometimes "reference"}.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.records import Finding, Item
from measurand.prompts.style import Style
from measurand.tasks.hub import load_splits, source
from measurand.tasks.task import Subtask, Task

DATASET, VERSION = "HuggingFaceH4/mt_bench_prompts", 1
COLUMNS = ("question_id", "category", "turns")
STYLE = Style(prefix="", cue="", instruction="", plain_stop=())
BUDGET, JUDGE_BUDGET = 1024, 2048
# The hub has ids of its own, but keeps the order. Saved answers and judgments use the authors'.
FIRST_ID = 81
RATING, SCALE = "rating", (1, 10)
WITH_REFERENCE = ("math", "reasoning", "coding")
RUBRIC = (
    "How well does the last reply serve the user? Weigh whether it does what was asked, whether "
    "what it says is true, and how thorough and inventive it is."
)
RUBRIC_WITH_REFERENCE = (
    "Is the last reply right, and of use to the user? Hold it against the reference, and point out "
    "each error before you rate it."
)
OTHER_JUDGE = (
    "Published MT-Bench scores are GPT-4's ratings under the authors' prompt, of sampled answers. "
    "A judge here gets our own prompt, so compare only scores from one judge and one prompt."
)


def to_item(row: Mapping[str, Any], id_: str) -> Item:
    id_, category, turns = str(row.get("question_id") or id_), row["category"], row["turns"]
    if not (isinstance(turns, list) and turns and all(isinstance(x, str) for x in turns)):
        raise UsageError(f"Item {id_} needs a list of texts in turns, and has {turns!r:.80}.")
    notes = dict(enumerate(row.get("reference") or ())) if category in WITH_REFERENCE else {}
    first, *later = [(text, (_rating(notes.get(turn)),)) for turn, text in enumerate(turns)]
    follow_ups = tuple(Item("", text, checks=checks) for text, checks in later)
    groups = {"category": category}
    return Item(id_, first[0], groups=groups, checks=first[1], follow_ups=follow_ups)


def _rating(reference: str | None) -> Check:
    options: dict[str, Any] = {
        "scale": list(SCALE),
        "max_tokens": JUDGE_BUDGET,
        "allow_cut_off": True,
    }
    if reference:
        options["reference"] = reference
    rubric = RUBRIC_WITH_REFERENCE if reference else RUBRIC
    return Check("rubric", rubric, name=RATING, options=options)


def task_of(name: str, items: Sequence[Item], origin: Mapping[str, Any]) -> Task:
    notes = (Finding("other-grader", "undetermined", {"task": name}, OTHER_JUDGE),)
    return Task(name, [Subtask(items, (), STYLE)], origin, max_tokens=BUDGET, notes=notes)


def load(name: str) -> Task:
    (rows,) = load_splits(DATASET, None, "train")
    numbered = enumerate(rows, start=FIRST_ID)
    items = [to_item(row | {"turns": row["prompt"]}, str(number)) for number, row in numbered]
    return task_of(name, items, source(DATASET, VERSION))
