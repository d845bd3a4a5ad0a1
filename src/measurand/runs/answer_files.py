"""Answers as MT-Bench and Arena-Hard save them, as a table of prompts, models and responses."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from measurand.answers.thinking import without_thinking
from measurand.core.errors import UsageError
from measurand.files.frames import ROW, Frame
from measurand.files.sources import Source
from measurand.files.tables import Table, read_table
from measurand.runs.saved_replies import (
    SavedReply,
    Unreadable,
    conversation_in,
    decoded,
    replies_in,
    text_of,
)
from measurand.tasks.columns import QUESTION

ID = ("question id", "uid", "id")
MODEL = ("model", "model id", "generator")
LISTS = ("choices", "turns", "messages", "conversations", "conversation")
# The user's turns, by a question's id.
Questions = Mapping[str, Sequence[str]]

log = logging.getLogger(__name__)


def is_questions(table: Table) -> bool:
    """MT-Bench's question.jsonl. Answers name their model, or are in choices or messages."""
    asks = table.find(["turns", *QUESTION]) and table.find(ID)
    return bool(asks) and not table.find([*MODEL, *(name for name in LISTS if name != "turns")])


def questions_in(table: Table) -> dict[str, list[str]]:
    ids, column = table.find(ID) or "", table.find(["turns", *QUESTION]) or ""
    asked = {table.text(row, ids): decoded(cells.get(column)) for row, cells in table.rows.items()}
    return {
        id_: [text_of(x.get("content") if isinstance(x, dict) else x) for x in turns]
        if isinstance(turns, list)
        else [text_of(turns)]
        for id_, turns in asked.items()
    }


def questions_beside(answers: Source) -> Questions:
    """Both benchmarks keep question.jsonl beside their folder model_answer."""
    if isinstance(answers, Path) and answers.resolve().parent.name == "model_answer":
        file = answers.resolve().parents[1] / "question.jsonl"
        if file.is_file() and is_questions(table := read_table(file)):
            return questions_in(table)
    return {}


def answers_frame(table: Table, questions: Questions) -> Frame:
    """`prompt`, `response`, `finish_reason` and the table's other text. `questions` fill gaps."""
    column, ids, prompt = table.find(LISTS) or "", table.find(ID), table.find(QUESTION)
    texts = [x for x in (table.find(MODEL), table.find(["reference"]), table.find(["human"])) if x]
    rows = []
    for row, cells in table.rows.items():
        try:
            replies = _replies(decoded(cells.get(column)))
        except Unreadable as problem:
            raise table.error(row, f"{problem}.") from None
        asked: Sequence[str] = [reply.user for reply in replies if reply.user]
        if not asked and prompt and isinstance(cells.get(prompt), str):
            asked = [table.text(row, prompt)]
        if not (asked := asked or questions.get(table.text(row, ids) if ids else "", ())):
            raise table.error(
                row,
                "it has an answer and no prompt. Name the file of questions too, such as "
                "MT-Bench's question.jsonl, whose rows have the same ids.",
            )
        if len(replies) > len(asked):
            raise table.error(row, f"it has {len(replies)} replies to {len(asked)} of the user's.")
        rows.append(
            {ROW: row, "prompt": _as_one(asked), "response": _response(replies, len(asked))}
            | {"finish_reason": "length" if any(x.finish == "length" for x in replies) else ""}
            | {name: str(cells.get(name, "")).strip() for name in texts}
        )
    frame = pl.DataFrame(rows)
    if frame["prompt"].str.starts_with("[Turn 1]").any():
        log.warning("In %s, the turns of a conversation are judged together.", table.path)
    if frame["response"].eq("").all():
        raise UsageError(f"{table.path} has no row with a reply to each turn in {column!r}.")
    return Frame(Table(table.path, tuple(frame.columns[1:]), {}), frame)


def _replies(cell: Any) -> list[SavedReply]:
    if isinstance(cell, list) and cell and isinstance(cell[0], dict) and "role" in cell[0]:
        return conversation_in(list(map(_with_plain_answer, cell)))
    return replies_in(cell) if cell else []


def _with_plain_answer(message: Any) -> Any:
    """Arena-Hard's content is an object, with the answer apart from any thought."""
    content = message.get("content") if isinstance(message, dict) else None
    is_wrapped = isinstance(content, dict) and "answer" in content
    return {**message, "content": message["content"]["answer"]} if is_wrapped else message


def _response(replies: Sequence[SavedReply], turns: int) -> str:
    """Empty, and so counted as absent, if a turn has no reply or FastChat's mark of a failure."""
    texts = [answer_of(reply.text or "") for reply in replies]
    is_whole = len(texts) == turns and all(texts) and "$ERROR$" not in texts
    return _as_one(texts) if is_whole else ""


def _as_one(turns: Sequence[str]) -> str:
    if len(turns) == 1:
        return turns[0].strip()
    return "\n\n".join(f"[Turn {number}]\n{text.strip()}" for number, text in enumerate(turns, 1))


def answer_of(response: str) -> str:
    """Less its thinking, unless it only mentions such a tag."""
    thinks = re.search(r"\A\s*[<\[]|^</think>", response, re.MULTILINE)
    return (without_thinking(response) or "") if thinks else response.strip()
