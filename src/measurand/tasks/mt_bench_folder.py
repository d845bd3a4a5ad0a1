"""MT-Bench from the authors' files, with their judge's prompts and GPT-4's reference answers.

The hub has neither, and published scores rest on both.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from measurand.checks.registry import turns_of
from measurand.core.errors import UsageError
from measurand.core.records import Finding, Item
from measurand.files.tables import read_table
from measurand.tasks.builtin import mt_bench
from measurand.tasks.task import Task

# Each file's place in FastChat, seen from its data/mt_bench, and in a flat copy.
QUESTIONS = ("question.jsonl", "questions.jsonl")
REFERENCES = ("reference_answer/gpt-4.jsonl", "reference_answers.jsonl")
PROMPTS = ("judge_prompts.jsonl", "../judge_prompts.jsonl")
_OF_A_PROMPT = ("name", "system_prompt", "prompt_template")
_SLOT = re.compile(r"\{(question|answer|ref_answer)(?:_([12]))?\}")
_VARIABLES = {"question": "questions", "answer": "responses", "ref_answer": "references"}
NOTE = (
    "The judge gets the authors' prompts and references, with the judged texts fenced and our last "
    "line added. Published MT-Bench scores are GPT-4's ratings of sampled answers."
)


def is_mt_bench(folder: Path) -> bool:
    return all(_find(folder, names) for names in (QUESTIONS, PROMPTS))


def load_mt_bench(folder: Path) -> Task:
    prompts = {row["name"]: row for row in _rows(folder, PROMPTS, *_OF_A_PROMPT)}
    references = {
        row["question_id"]: _turns_in(row)
        for row in _rows(folder, REFERENCES, "question_id", "choices")
    }
    items = []
    for row in _rows(folder, QUESTIONS, *mt_bench.COLUMNS):
        item = mt_bench.to_item(row, "")
        has_reference = row["category"] in mt_bench.WITH_REFERENCE
        answers = references.get(row["question_id"], []) if has_reference else []
        if len(item.follow_ups) > 1 or (has_reference and len(answers) <= len(item.follow_ups)):
            raise UsageError(
                f"{folder}: question {item.id} needs at most two turns, and a reference answer "
                f"for each if its category is one of {', '.join(mt_bench.WITH_REFERENCE)}."
            )
        first, *later = _as_published(item, answers, prompts)
        items.append(replace(first, follow_ups=tuple(replace(x, id="") for x in later)))
    task = mt_bench.task_of("mt-bench", items, {"folder": str(folder)})
    return replace(
        task, notes=(Finding("other-grader", "undetermined", {"task": task.name}, NOTE),)
    )


def _find(folder: Path, names: Sequence[str]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _rows(folder: Path, names: Sequence[str], *columns: str) -> list[dict[str, Any]]:
    if not (path := _find(folder, names)):
        raise UsageError(f"{folder} holds MT-Bench's questions, and lacks {' or '.join(names)}.")
    table = read_table(path)
    found = {name: table.column(name) for name in columns}
    return [{name: row.get(x, "") for name, x in found.items()} for row in table.rows.values()]


def _turns_in(answer: Mapping[str, Any]) -> list[str]:
    match answer["choices"]:
        case [{"turns": list(turns)}, *_]:
            return turns
    return []


def _as_published(
    item: Item, references: Sequence[str], prompts: Mapping[str, Mapping[str, str]]
) -> Iterator[Item]:
    for index, turn in enumerate(turns_of(item)):
        name = "single-math-v1" if references else "single-v1"
        name += "-multi-turn" if index else ""
        if name not in prompts:
            raise UsageError(f"MT-Bench's {PROMPTS[0]} lacks the prompt {name!r}.")
        (check,) = turn.checks
        options = {
            **check.options,
            "system": prompts[name]["system_prompt"],
            "prompt": _SLOT.sub(_as_jinja, prompts[name]["prompt_template"]),
            "reference": list(references[: index + 1]),
        }
        yield replace(turn, checks=(replace(check, value=None, options=options),))


def _as_jinja(slot: re.Match[str]) -> str:
    return f"{{{{ {_VARIABLES[slot[1]]}[{int(slot[2] or 1) - 1}] }}}}"
