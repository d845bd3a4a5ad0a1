"""Find which columns of a user's table hold the question, the options and the right answer."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.files.tables import Table, key

QUESTION = (
    *("question.stem", "question", "question text", "stem", "problem", "prompt", "query"),
    *("input", "instruction", "problem text", "user input", "frage", "fragetext", "pregunta"),
)
DOCUMENT = ("text", "document", "page", "content")
OPTION_LIST = ("choices", "options", "question.choices", "answer choices", "endings")
ANSWER = (
    *("answer", "answer key", "correct answer", "correct option", "correct choice", "right answer"),
    *("answer index", "answer idx", "correct", "target", "label", "gold", "key", "answers"),
    *("expected answer", "reference answer", "reference", "ground truth", "solution"),
    *("expected output", "expected response", "expected", "ideal", "ideal answer", "gold answer"),
    *("gold label", "golden answer", "best answer", "correct answers", "correct options"),
    *("accepted answers", "gold answers", "golden answers", "ground truths", "references"),
    *("richtige antwort", "lösung", "antwort", "bonne réponse", "réponse correcte", "réponse"),
    *("respuesta correcta", "respuesta"),
)
# Beside one of these, a column called "answer" may be a model's.
SURELY_KEY = (
    *("gold", "gold answer", "ground truth", "expected answer", "expected output", "ideal"),
    *("correct answer", "right answer"),
)
ID = ("id", "question id", "item id", "qid")
GROUP = ("subject", "category", "topic", "group")
# In place of a column's name, it says that the file has no such column.
NONE = "none"
# "A", "Option A", "choice_1", "answer2" and so on, once case and punctuation are gone.
OPTION_COLUMN = re.compile(
    r"(option|choice|answer|opt|op|ending|antwort|réponse|choix|opción|respuesta|)([a-z]|\d\d?)"
)
_WRONG_COLUMN = re.compile(
    r"(?:(?:incorrect|wrong)(?:answer|option|choice)|distrac?k?tor(?:en)?|falscheantwort(?:en)?"
    r"|mauvaises?réponse|respuestas?incorrecta)(?:s|[a-e]|\d\d?)?|(?:incorrect|wrong|falsch)\d\d?"
)
# The same as typed, perhaps with a remark: "Option D (new)".
_REMARKED = re.compile(r"(?i)(?:(?:option|choice|answer|opt)[\W_]*)?([a-z]|\d\d?)(?: *\(.*)?")
# What quiz tools add to a heading: "Answer 1 - max 75 characters", "Option 3 (optional)".
_HINT = re.compile(
    r"(?is)\s*(?:\(|[-\u2013] )[^(]*\b(?:max|optional|required|choose|only|characters)\b.*"
)
_QUESTION_NUMBER = re.compile(r"(?i)(?:q|question|no\.?|#)? ?\d+(?:\.\d+)*[a-z]?[.)]?")
_KEY_WORD = re.compile(
    r"(?i)\b(?:expected\d*|correct|gold|golden|truth|ideal|ans|gt|cop"
    r"|(?:final|true|real) (?:answer|label))\b"
)
_ABOUT_A_KEY = re.compile(
    r"(?i)\b(?:model|human|is|status|type|format|length|count|id|time|tokens|behaviou?r|hint)\b"
)
_NULLS = ("", "[]", "nan", "null")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    """`wrong` hold wrong answers, beside a right one that is written out in `answer`.

    The texts of `context` go before the question.
    """

    question: str | None
    options: list[str]
    answer: str | None
    id: str | None
    group: str | None
    wrong: Sequence[str] = ()
    context: Sequence[str] = ()

    @property
    def used(self) -> set[str | None]:
        single = self.question, self.answer, self.id, self.group
        return {*single, *self.options, *self.wrong, *self.context}

    @property
    def counts_from_1(self) -> bool:
        """Whether a key of 2 surely means "Answer 2", as in quiz tools' templates."""
        is_numbered = len(self.options) > 1 and heading(self.options[0]).endswith("1")
        return is_numbered and key(self.answer or "").startswith(("correct", "richtig", "bonne"))

    def unused(self, table: Table) -> list[str]:
        """Those that hold anything. A nested field, such as question.stem, goes with its parent."""
        parents = {name.partition(".")[0] for name in self.used if name}
        names = [name for name in table.columns if name.partition(".")[0] not in parents]
        return [name for name in names if is_filled(table, name)]


def heading(column: str) -> str:
    """A column's name as it is matched, without a template's hint on how to fill it in."""
    return key(_HINT.sub("", column))


def is_filled(table: Table, column: str) -> bool:
    cells = (row.get(column, "") for row in table.rows.values())
    return any(cell and str(cell).strip().casefold() not in _NULLS for cell in cells)


def columns_called(table: Table, names: Sequence[str]) -> list[str]:
    """Those that hold anything, in the order of `names`."""
    headings = {column: heading(column) for column in table.columns}
    called = [column for name in map(key, names) for column in headings if headings[column] == name]
    return [column for column in dict.fromkeys(called) if is_filled(table, column)]


def holds_numbering(table: Table, column: str) -> bool:
    cells = (str(row.get(column, "")).strip() for row in table.rows.values())
    return all(_QUESTION_NUMBER.fullmatch(cell) for cell in cells if cell)


def expected_names(settings: Settings) -> list[str]:
    """Column names that tell a header from a title above it."""
    named = [settings.question_column, settings.answer_column, *(settings.option_columns or [])]
    return [*QUESTION, *OPTION_LIST, *ANSWER, *ID, *GROUP, *"ABCDE", *filter(None, named)]


def find_columns(table: Table, settings: Settings, *, taken: str | None = None) -> Columns:
    """`taken` is a column that holds something else, whatever its name."""

    def column(chosen: str | None, usual: Sequence[str]) -> str | None:
        if chosen:
            return table.column(chosen)
        free = [name for name in usual if key(name) != key(taken or "")]
        return _only_one(table, columns_called(table, free)) or table.find(free)

    if settings.question_column or not settings.header:
        question = column(settings.question_column, ["1"])
    else:
        question = question_column(table, DOCUMENT if settings.kind == "document" else (), taken)
    if settings.answer_column == NONE and not table.find([NONE]):
        answer = None
    else:
        answer = column(
            settings.answer_column, ANSWER if settings.header else table.columns[1:][-1:]
        )
    if not settings.answer_column and _holds_expected_readings(table, answer):
        log.warning(
            "%s: %r is not taken as the right answer. If it is, name it with --answer-column.",
            table.path,
            answer,
        )
        answer = None
    identifier, group = column(settings.id_column, ID), column(settings.by, GROUP)
    if identifier and not (settings.id_column or is_filled(table, identifier)):
        identifier = None
    options = _option_columns(table, settings, taken={question, answer, identifier, group})
    wrong = [] if options else [x for x in table.columns if _WRONG_COLUMN.fullmatch(heading(x))]
    wrong = sorted((x for x in wrong if x != answer and is_filled(table, x)), key=heading)
    if answer and not settings.answer_column:
        _check_other_keys(table, answer, taken)
    return Columns(question, options, answer, identifier, group, wrong)


def _holds_expected_readings(table: Table, column: str | None) -> bool:
    """Labelled responses have what each one states, which may be nothing, under `expected`."""
    if column is None or column.casefold() != "expected" or not table.find(["response"]):
        return False
    return bool(table.find(["kind"])) or not all(row.get(column) for row in table.rows.values())


def question_column(
    table: Table, first: Sequence[str] = (), taken: str | None = None
) -> str | None:
    """By the names `first`, and then the usual ones. Question numbers give way to any text."""
    names = [name for name in (*first, *QUESTION) if key(name) != key(taken or "")]
    called = columns_called(table, names)
    worded = [column for column in called if not holds_numbering(table, column)]
    return _only_one(table, worded or called) or table.find(names)


def _only_one(table: Table, called: Sequence[str]) -> str | None:
    """The first, unless another column goes by its name."""
    if not called:
        return None
    twins = tuple(name for name in table.columns if name in called and key(name) == key(called[0]))
    return Table(table.path, twins, {}).find([called[0].lower()])


def _check_other_keys(table: Table, answer: str, taken: str | None) -> None:
    """In many files `answer` is a model's, and the key goes by another name."""
    others = [name for name in columns_called(table, ANSWER) if name not in (answer, taken)]
    rivals = [] if key(answer) in map(key, SURELY_KEY) else columns_called(table, SURELY_KEY)
    # One that is filled in here and there holds remarks or corrections.
    rivals = [x for x in rivals if x in others and all(row.get(x) for row in table.rows.values())]
    for rival in rivals:
        for row, cells in table.rows.items():
            if _disagree(cells.get(answer), cells.get(rival)):
                raise table.error(
                    row,
                    f"{answer!r} and {rival!r} could each hold the right answer, and they differ. "
                    "Name the right one with --answer-column.",
                )
    if others:
        log.warning(
            "%s: the right answers are read from %r, and not %s. --answer-column names another.",
            table.path,
            answer,
            " or ".join(map(repr, others)),
        )


def check_for_key(table: Table, unused: Sequence[str], options: Sequence[str] = ()) -> None:
    """A file with no right answers gets no accuracy, so be sure that no column holds them."""
    for name in unused:
        # A nested field, such as meta.gold, is a record of where the row came from.
        if name.partition(".")[0] in set(table.columns) - {name}:
            continue
        if _holds_expected_readings(table, name):
            continue
        if key(name) in ("assert", "assertions"):
            raise UsageError(
                f"{table.path}: column {name!r} holds assertions, which only a task can have. Pass "
                f"the file as one, or name plain answers, or {NONE}, with --answer-column."
            )
        cells = [str(row.get(name, "")).strip() for row in table.rows.values()]
        names_an_option = bool(options) and all(
            re.fullmatch("[A-Ea-e]", cell) or (cell and cell in map(row.get, options))
            for cell, row in zip(cells, table.rows.values(), strict=True)
        )
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)
        if names_an_option or (_KEY_WORD.search(words) and not _ABOUT_A_KEY.search(words)):
            raise UsageError(
                f"{table.path}: column {name!r} may hold the right answers. Name the one that does "
                f"with --answer-column, or pass --answer-column {NONE}."
            )


def _disagree(first: object, second: object) -> bool:
    """A letter, a number and a text may be three ways to name one option."""
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    short, long = sorted((key(re.sub(r"\.0+$", "", text)) for text in (first, second)), key=len)
    if short.isdigit() or len(short) == 1:
        is_alike = long.isdigit() if short.isdigit() else len(long) == 1
        return is_alike and short != long
    return short not in long


def groups_of(table: Table, columns: Columns) -> dict[int, dict[str, str]]:
    """By row. "Maths" and "maths" are one group, spelled as it first is."""
    if columns.group is None:
        return {row: {} for row in table.rows}
    names = {row: table.text(row, columns.group).strip() or "(none)" for row in table.rows}
    spellings = {name.casefold(): name for name in reversed(names.values())}
    return {row: {"group": spellings[name.casefold()]} for row, name in names.items()}


def has_option_columns(table: Table, settings: Settings) -> bool:
    return bool(_option_columns(table, settings, taken=()))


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
        if match := OPTION_COLUMN.fullmatch(heading(name)):
            stem, mark = match.groups()
            families.setdefault((stem, mark.isdigit()), {})[_place(mark)] = table.column(name)
    runs = []
    for family in families.values():
        first = min(family)
        count = next(n for n in range(len(family) + 1) if first + n not in family)
        if first <= 1 and count >= 2 and any(is_filled(table, x) for x in family.values()):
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
    return [column] if (column := _only_one(table, columns_called(table, OPTION_LIST))) else []


def _place(mark: str) -> int:
    return int(mark) if mark.isdigit() else ord(mark.casefold()[0]) - ord("a") + 1
