"""Find the question, option and answer columns of a user's table, and read a row's options."""

import ast
import logging
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.files.tables import AS_WRITTEN, Cell, Table, as_cell, key
from measurand.prompts.labels import LETTERS

QUESTION = (
    "question.stem",
    "question",
    "question text",
    "stem",
    "problem",
    "prompt",
    "query",
    "input",
    "instruction",
)
DOCUMENT = ("text", "document", "page", "content")
OPTION_LIST = ("choices", "options", "question.choices", "answer choices", "endings")
ANSWER = (
    *("answer", "answer key", "correct answer", "correct option", "correct choice", "right answer"),
    *("answer index", "answer idx", "correct", "target", "label", "gold", "key", "answers"),
    *("expected answer", "reference answer", "reference", "ground truth", "solution"),
)
WRONG_LIST = ("incorrectanswers", "wronganswers", "distractors")
ID = ("id", "question id", "item id", "qid")
GROUP = ("subject", "category", "topic", "group")
# "A", "Option A", "choice_1", "answer2" and so on, once case and punctuation are gone.
OPTION_COLUMN = re.compile(r"(option|choice|answer|opt|op|ending|)([a-z]|\d\d?)")
# The same as typed, perhaps with a remark: "Option D (optional)".
_REMARKED = re.compile(r"(?i)(?:(?:option|choice|answer|opt)[\W_]*)?([a-z]|\d\d?)(?: *\(.*)?")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    question: str | None
    options: list[str]
    answer: str | None
    id: str | None
    group: str | None

    @property
    def used(self) -> set[str | None]:
        return {self.question, *self.options, self.answer, self.id, self.group}

    def unused(self, table: Table) -> list[str]:
        """A nested field, such as question.stem, goes with its parent."""
        parents = {name.partition(".")[0] for name in self.used if name}
        return [name for name in table.columns if name.partition(".")[0] not in parents]


def expected_names(settings: Settings) -> list[str]:
    """Column names that tell a header from a title above it."""
    named = [settings.question_column, settings.answer_column, *(settings.option_columns or [])]
    return [*QUESTION, *OPTION_LIST, *ANSWER, *ID, *GROUP, *"ABCDE", *filter(None, named)]


def find_columns(table: Table, settings: Settings, *, taken: str | None = None) -> Columns:
    """`taken` is a column that holds something else, whatever its name."""

    def unused(names: Sequence[str]) -> list[str]:
        return [name for name in names if key(name) != key(taken or "")]

    def column(chosen: str | None, usual: Sequence[str]) -> str | None:
        return table.column(chosen) if chosen else table.find(unused(usual))

    questions = (*DOCUMENT, *QUESTION) if settings.kind == "document" else QUESTION
    question = column(settings.question_column, questions if settings.header else ["1"])
    last = table.columns[1:][-1:]
    answer = column(settings.answer_column, ANSWER if settings.header else last)
    identifier, group = column(settings.id_column, ID), column(settings.by, GROUP)
    options = _option_columns(table, settings, taken={question, answer, identifier, group})
    if answer and not settings.answer_column:
        _note_other_keys(table, answer)
    return Columns(question, options, answer, identifier, group)


def _note_other_keys(table: Table, answer: str) -> None:
    """In many files `answer` is a model's, and the key goes by another name."""
    names = set(map(key, (*ANSWER, "expected", "expected output")))
    if others := [name for name in table.columns if name != answer and key(name) in names]:
        log.warning(
            "%s: the right answers are read from %r, and not %s. --answer-column names another.",
            table.path,
            answer,
            " or ".join(map(repr, others)),
        )


def groups_of(table: Table, columns: Columns) -> dict[int, dict[str, str]]:
    """By row. "Maths" and "maths" are one group, spelled as it first is."""
    if columns.group is None:
        return {row: {} for row in table.rows}
    names = {row: table.text(row, columns.group).strip() or "(none)" for row in table.rows}
    spellings = {name.casefold(): name for name in reversed(names.values())}
    return {row: {"group": spellings[name.casefold()]} for row, name in names.items()}


def unclear_options(table: Table) -> UsageError:
    return UsageError(
        f"{table.path}: cannot tell which of {', '.join(map(repr, table.columns))} hold the "
        "options. Name them with --option-columns, or call them A, B, C and so on. "
        "If the questions have no options, say what they expect with --kind."
    )


def _option_columns(
    table: Table, settings: Settings, *, taken: Collection[str | None]
) -> list[str]:
    if settings.option_columns:
        return [table.column(name) for name in settings.option_columns]
    free = [name for name in table.columns if name not in taken]
    if not settings.header:
        return free
    # By the stem that their names share, and whether digits or letters follow it.
    families: dict[tuple[str, bool], dict[int, str]] = {}
    for name in free:
        if match := OPTION_COLUMN.fullmatch(key(name)):
            stem, mark = match.groups()
            families.setdefault((stem, mark.isdigit()), {})[_place(mark)] = table.column(name)
    runs = []
    for family in families.values():
        first = min(family)
        count = next(n for n in range(len(family) + 1) if first + n not in family)
        if first <= 1 and count >= 2:
            if first + count + 1 in family:
                raise UsageError(
                    f"{table.path} lacks the option column before {family[first + count + 1]!r}. "
                    "Add it, or name the columns with --option-columns."
                )
            for name in free:
                if (match := _REMARKED.fullmatch(name)) and _place(match[1]) == first + count:
                    raise UsageError(
                        f"{table.path}: {name!r} looks like the option after "
                        f"{family[first + count - 1]!r}, but is named in another way. Rename it, "
                        "or name the columns with --option-columns."
                    )
            runs.append([family[first + n] for n in range(count)])
    if len(runs) > 1:
        raise unclear_options(table)
    if runs:
        return runs[0]
    return [column] if (column := table.find(OPTION_LIST)) else []


def _place(mark: str) -> int:
    return int(mark) if mark.isdigit() else ord(mark.casefold()[0]) - ord("a") + 1


def lists_several(columns: Sequence[str]) -> bool:
    """Whether they are one right answer and a list of wrong ones, as in TruthfulQA."""
    return len(columns) == 2 and key(columns[1]) in WRONG_LIST


def row_options(
    table: Table, row: int, columns: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """A row's option texts, and the labels that the file itself gives them, if any."""
    labels: Sequence[Cell] = ()
    if len(columns) > 1:
        cells: Sequence[Cell] = [table.text(row, column) for column in columns]
        if lists_several(columns):
            cells = [cells[0], *filter(None, listed(cells[1])[0])]
    else:
        cells, labels = listed(table.rows[row].get(columns[0], ""))
    texts = [cell.strip() for cell in cells if isinstance(cell, str)]
    if len(texts) < len(cells):
        raise table.error(row, f"an option in column {columns[0]!r} is not text.")
    while texts and not texts[-1]:
        texts.pop()
    if "" in texts:
        raise table.error(row, f"option {texts.index('') + 1} is empty, but a later one is not.")
    if not 2 <= len(texts) <= len(LETTERS):
        hint = ' Write them as ["one", "two"] or one|two.' if len(columns) == 1 else ""
        raise table.error(
            row,
            f"a question needs 2 to {len(LETTERS)} options, and {', '.join(columns)} "
            f"gave {len(texts)}.{hint}",
        )
    # Options typed as "A) one", "B) two" would otherwise carry their labels through a rotation.
    typed = [re.fullmatch(r"\(?([A-Za-z])[.):]\s+(.+)", text, re.DOTALL) for text in texts]
    if all(
        match and match[1].upper() == label for match, label in zip(typed, LETTERS, strict=False)
    ):
        texts = [match[2] for match in typed if match]
    return tuple(texts), tuple(str(label).strip() for label in labels)


def listed(cell: Cell) -> tuple[Sequence[Cell], Sequence[Cell]]:
    """The options that one cell holds, and their labels if it gives any."""
    if isinstance(cell, str):
        cell = list(split_options(cell.strip()))
    if isinstance(cell, dict):
        texts, labels = cell.get("text"), cell.get("label", [])
        if isinstance(texts, list) and isinstance(labels, list):
            return texts, labels
        # Parquet fills in the keys that only other rows have.
        pairs = sorted((label, text) for label, text in cell.items() if text)
        pairs.sort(key=lambda pair: len(pair[0]))
        return [text for _, text in pairs], [label for label, _ in pairs]
    entries = [entry for entry in cell if isinstance(entry, dict) and "text" in entry]
    if entries and len(entries) == len(cell):
        return [entry["text"] for entry in entries], [entry.get("label", "") for entry in entries]
    return cell, ()


def split_options(text: str) -> Sequence[Cell]:
    """Options in one cell: a JSON or Python list, or split by new lines, bars or semicolons."""
    if not (text.startswith("[") and text.endswith("]")):
        separator = next((mark for mark in "\n|;" if mark in text), None)
        return text.split(separator) if separator else [text]
    with suppress(ValueError, RecursionError, OverflowError):
        return [as_cell(entry) for entry in AS_WRITTEN.decode(text)]
    # NumPy prints ['a' 'b'], which Python would read as one joined string.
    quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
    if not re.sub(quoted, "", text[1:-1]).strip(", \n"):
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(entry) for entry in re.findall(quoted, text)]
    return [text]
