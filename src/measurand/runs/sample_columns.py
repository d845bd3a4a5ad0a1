"""Which columns of a table of samples hold what, and the numbers in them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.files.tables import Table, key
from measurand.tasks.columns import ID, SURELY_KEY, question_column

RESPONSE = (
    *("response", "model response", "output", "model output", "completion", "generation"),
    *("actual output", "generated answer"),
)
# Often the extracted answer alone, so these are the response only where there is no other.
PREDICTION = ("prediction", "pred", "predicted answer", "extracted answer", "model answer")
# Beside one of these, and with no response, a column called "answer" is the model's.
KEY = (*SURELY_KEY, "target")
GRADE = ("reward", "is correct", "correct", "passed", "success", "resolved", "score", "acc")
THOUGHT = ("reasoning", "reasoning content", "thought")
FINISH = ("finish reason", "stop reason")
TOKENS = (
    *("response tokens", "completion tokens", "output tokens", "generated tokens"),
    *("usage.completion tokens", "usage.output tokens", "num output tokens", "n output tokens"),
    *("num generated tokens", "tokens", "n tokens", "num tokens", "token count"),
)
SAMPLE = (
    *("sample", "sample idx", "sample index", "sample id", "trial", "epoch", "repeat", "attempt"),
    *("rollout", "seed"),
)
ITEM = ("task id", "problem id", "instance id", "prompt id", "example id", "doc id", "unique id")
TASK = ("benchmark", "dataset")
EXPECTED = (*RESPONSE, *PREDICTION, *GRADE, *THOUGHT, *FINISH, *TOKENS, *SAMPLE, *ITEM, *TASK)

NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "none", "null", "<na>", "-")
GRADE_WORDS = dict.fromkeys(("true", "yes", "correct", "right", "pass", "passed"), 1.0)
GRADE_WORDS |= dict.fromkeys(("false", "no", "incorrect", "wrong", "fail", "failed"), 0.0)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.'\s])\d{3}(?:\1\d{3})*")
_WHOLE = re.compile(r"(-?\d{1,12})(?:[.,]0*)?")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SampleColumns:
    """Those that the user named, or once `found`, those of the table.

    `sample` numbers an item's samples. With `is_extracted`, the responses may be answers alone.
    """

    response: str | None = None
    grade: str | None = None
    tokens: str | None = None
    task: str | None = None
    sample: str | None = None
    is_extracted: bool = False


def found(table: Table, named: SampleColumns, settings: Settings) -> tuple[SampleColumns, Settings]:
    """The settings come back with the columns of the id and the key, where a sample's differ."""

    def column(chosen: str | None, usual: Sequence[str]) -> str | None:
        taken = {key(name) for name in (settings.answer_column, settings.by) if name}
        free = [name for name in usual if key(name) not in taken]
        return table.column(chosen) if chosen else table.find(free)

    response, sample = column(named.response, RESPONSE), column(None, SAMPLE)
    grade = column(named.grade, () if response else GRADE)
    has_text, chosen = response is not None, dict[str, str | None]()
    response = response or column(None, PREDICTION)
    gold = None if response else settings.answer_column or table.find(KEY)
    if gold and column(None, ["answer"]):
        response, chosen["answer_column"] = table.column("answer"), gold
        log.warning("%s: %r is taken as the model's, and %r as right.", table.path, response, gold)
    if not (response or grade):
        headings = ", ".join(repr(name[:40]) for name in table.columns)
        raise UsageError(
            f"{table.path} has no response column among {headings}. Name it with "
            "--response-column, or a column of grades with --grade-column."
        )
    task = column(named.task, TASK if sample or not has_text else ())
    tokens = column(named.tokens, TOKENS)
    columns = SampleColumns(response, grade, tokens, task, sample, is_extracted=not has_text)
    if not settings.id_column:
        chosen["id_column"] = _id_column(table, columns, settings.question_column)
    return columns, settings.model_copy(update=chosen)


def _id_column(table: Table, columns: SampleColumns, question: str | None) -> str | None:
    """One that tells which rows are samples of one item. None leaves it to the usual names."""
    if table.find(ID) and not columns.sample:
        return None
    within = [name for name in (table.find(["model"]), columns.task) if name]

    def repeats(*names: str) -> bool:
        seen = set()
        for cells in table.rows.values():
            if (values := str([cells.get(name) for name in (*within, *names)])) in seen:
                return True
            seen.add(values)
        return False

    for name in (*ID, *ITEM):
        if (column := table.find([name])) and repeats(column):
            return column
    # Rows may share a question's words and be about different things, such as pictures. They are
    # its samples only if the table numbers them so.
    question = table.find([question]) if question else question_column(table)
    if question and columns.sample and repeats(columns.sample) and repeats(question):
        return None if repeats(question, columns.sample) else question
    return table.find((*ID, *ITEM)) if columns.is_extracted else None


def grade_at(table: Table, row: int, column: str) -> float | None:
    text = table.text(row, column).strip().casefold()
    if text in NO_VALUE or text in GRADE_WORDS:
        return GRADE_WORDS.get(text)
    if (
        re.fullmatch(r"\d*[.,]?\d+(e[-+]?\d+)?", text)
        and (value := float(text.replace(",", "."))) <= 1
    ):
        return value
    raise table.error(
        row,
        f"{text[:40]!r} in column {column!r} is no grade: give true or false, or a number from 0 "
        "to 1. Name other columns with --grade-column or --response-column.",
    )


def token_counts(table: Table, column: str) -> list[int | None]:
    """By row. Tools write 0 or -1 where they have no count, so those are none."""
    known: dict[str, int | None] = dict.fromkeys(NO_VALUE)
    counts = []
    for row in table.rows:
        text = table.text(row, column).strip().casefold()
        if text not in known:
            # 350.000 is 350 with three decimals, or 350 thousand.
            is_ambiguous = bool(re.fullmatch(r"\d{1,3}\.000", text)) and table.separator != ";"
            whole = _WHOLE.fullmatch(
                re.sub(r"\D", "", text) if _THOUSANDS.fullmatch(text) else text
            )
            if whole is None or is_ambiguous:
                problem = f"{text[:40]!r} in column {column!r} is no count of tokens, such as 1200."
                raise table.error(row, problem)
            known[text] = int(whole[1]) if int(whole[1]) > 0 else None
        counts.append(known[text])
    return counts
