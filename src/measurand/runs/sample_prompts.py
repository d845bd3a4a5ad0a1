"""What each row of a table of responses had asked, as far as the table shows it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast, get_args

from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item, Kind, Prompt
from measurand.core.settings import FileKind, Settings
from measurand.files.tables import Table, key
from measurand.prompts.labels import LETTERS
from measurand.runs.sample_columns import EXPECTED, SampleColumns
from measurand.tasks.answer_keys import (
    Keyed,
    are_labels,
    kind_of_keys,
    letters_in,
    right_options,
    with_options,
)
from measurand.tasks.cell_lists import listed
from measurand.tasks.columns import (
    GROUP,
    ID,
    QUESTION,
    Columns,
    check_for_key,
    columns_called,
    find_columns,
    groups_of,
    question_column,
)
from measurand.tasks.inline_options import split_question
from measurand.tasks.open_answers import (
    Written,
    accepted_answers,
    suggested_kind,
    with_decimal_points,
    written_answers,
)
from measurand.tasks.options import options_of
from measurand.tasks.question_text import (
    PASSAGE,
    PERHAPS_PASSAGE,
    instruction_columns,
    prompt_columns,
    question_text,
    refuse_conversations,
)
from measurand.tasks.table_items import WITH_OPTIONS

KINDS = tuple(kind for kind in get_args(FileKind) if kind != "document")
OF_RESPONSES = (*EXPECTED, "labels", "first token", "model", "kind")
# What a question may be about, even where the column holds mere numbers.
_SUBJECT = re.compile("|".join([*map(key, (*PASSAGE, *PERHAPS_PASSAGE)), "image|img|audio|video"]))
# A number, a time or a flag, which say how a row was made.
_BOOKKEEPING = re.compile(r"(?i)[\d\s.,:/+TZ-]*|true|false")
_STATES_LETTER = re.compile(r"^\W*[A-J](?:[.):]|\W*$)|[Aa]nswer(?: is|:)\W*[A-J]\b")


def response_columns(table: Table, settings: Settings, own: SampleColumns) -> Columns:
    columns = find_columns(table, settings, taken=own.response)
    if not (columns.answer or settings.answer_column):
        of_responses = [own.response, *columns_called(table, OF_RESPONSES)]
        check_for_key(table, [name for name in columns.unused(table) if name not in of_responses])
    if columns.question:
        refuse_conversations(table, columns.question)
    if columns.question and settings.context_columns:
        columns = replace(columns, context=prompt_columns(table, columns, settings)[:-1])
    elif parts := instruction_columns(table, columns.question):
        columns = replace(columns, question=parts[-1], context=parts[:-1])
    if columns.wrong and columns.answer and not settings.kind:
        lettered = sum(
            bool(_STATES_LETTER.search(x)) for x in texts_in(table, own.response or "").values()
        )
        if 2 * lettered >= len(table.rows):
            raise UsageError(
                f"{table.path}: the responses name options by letter, and {columns.answer!r} and "
                f"{columns.wrong[0]!r} do not say which letter each had. Name the columns in the "
                "order shown with --option-columns, or use --kind text."
            )
    return columns


def texts_in(table: Table, *names: str) -> dict[int, str]:
    column = table.find(names)
    return {row: table.text(row, column).strip() if column else "" for row in table.rows}


def unread_prompts(
    table: Table, keyed: Columns | None, settings: Settings, own: SampleColumns
) -> dict[int, Prompt]:
    """For rows that our rules do not read, and so need no kind or options."""

    def column(chosen: str | None, usual: Sequence[str]) -> str | None:
        return table.column(chosen) if chosen else table.find(usual)

    if keyed and not keyed.answer:
        raise UsageError(f"{table.path} has no right answers for --exact. Use --answer-column.")
    columns = keyed or Columns(
        column(settings.question_column, ()) or question_column(table),
        [],
        None,
        column(settings.id_column, ID),
        column(settings.by, GROUP),
    )
    questions = {
        row: str(cells.get(columns.question or "", "")).strip() for row, cells in table.rows.items()
    }
    written = written_answers(table, columns.answer, literal=True)
    # The options are not read, so they tell questions apart as any other column does.
    fields = _telling_fields(table, replace(columns, options=[], context=()), own, questions)
    sent_as = _as_sent(table, columns)
    groups, ids, prompts = groups_of(table, columns), _Ids(table, columns), {}
    for number, (row, question) in enumerate(questions.items(), start=1):
        id_ = ids.of(row, number, question, written[row])
        item = Item(id_, question, groups=groups[row], answers=written[row], fields=fields[row])
        prompts[row] = Prompt(sent_as[row] or question, item, (), ())
    return prompts


def _as_sent(table: Table, columns: Columns) -> dict[int, str]:
    """Each row's prompt, if the file has one beside its question."""
    name = table.find(["prompt"]) or ""
    cells = {
        row: own.get(name) if name != columns.question else "" for row, own in table.rows.items()
    }
    return {row: cell if isinstance(cell, str) else "" for row, cell in cells.items()}


def read_prompts(
    table: Table, columns: Columns, settings: Settings, own: SampleColumns
) -> dict[int, Prompt]:
    written, first_token = written_answers(table, columns.answer), texts_in(table, "first token")
    questions = dict.fromkeys(table.rows, "")
    if columns.question:
        asked = [*columns.context, columns.question]
        questions = {row: question_text(table, row, asked) for row in table.rows}
    with_texts = [
        row
        for row, cells in table.rows.items()
        if any(cells.get(name) not in ("", "[]", [], None) for name in columns.options)
    ]
    given = dict.fromkeys(table.rows, ((), ())) | options_of(table, with_texts, columns.options)
    # An option's text may look like a list.
    offered = replace(table, rows={row: table.rows[row] for row in with_texts})
    written |= written_answers(offered, columns.answer, literal=True)
    options = {row: texts for row, (texts, _) in given.items()}
    labels = {row: _labels(table, row, len(texts)) or x for row, (texts, x) in given.items()}
    choices = {row for row in table.rows if options[row] or labels[row] or first_token[row]}
    named = _named_kinds(table, settings)
    kinds = _kinds(table, named, choices, written, questions)
    written |= with_decimal_points(table, {r: written[r] for r in kinds if kinds[r] == "number"})
    lettered = [row for row, kind in kinds.items() if kind in WITH_OPTIONS]
    count = _fewest_options([*([x] for x in first_token.values()), *(written[r] for r in lettered)])
    keyed = {}
    for row in lettered:
        texts = options[row] or ("",) * len(labels[row])
        texts = texts or ("",) * max(count, _listed_inside(questions[row]))
        keyed[row] = Keyed(texts, labels[row], written[row])
    # Under the kind "text", options are phrases to say, with no labels.
    phrases = [row for row, kind in kinds.items() if kind == "text" and options[row]]
    keyed |= {row: Keyed(options[row], labels[row], written[row][:1]) for row in phrases}
    keys = right_options(
        table,
        {row: entry for row, entry in keyed.items() if entry.answers},
        settings.answer_format,
        from_1=columns.counts_from_1,
    )
    for name in {named[row] for row in lettered}:
        alike = [row for row in lettered if named[row] == name]
        kind = kind_of_keys(table, {row: keys[row] for row in alike if row in keys}, name)
        kinds |= dict.fromkeys(alike, kind)
    fields, grouped = _telling_fields(table, columns, own, questions), groups_of(table, columns)
    sent_as = _as_sent(table, columns)
    prompts, ids, mixed = {}, _Ids(table, columns), len(set(kinds.values())) > 1
    for number, (row, kind) in enumerate(kinds.items(), start=1):
        groups = grouped[row] | ({"kind": kind} if mixed else {})
        id_ = ids.of(row, number, questions[row], options[row], written[row])
        item = Item(id_, questions[row], groups=groups, fields=fields[row])
        shown: tuple[str, ...] = ()
        if row in keyed:
            item = with_options(item, kind, keyed[row].options, keys.get(row))
            usual = LETTERS[: len(item.options)] if kind in WITH_OPTIONS else ()
            shown = labels[row] if any(labels[row]) else usual
        else:
            item = replace(
                item, kind=kind, answers=accepted_answers(table, row, written[row], kind)
            )
        sent = sent_as[row] or item.question
        prompts[row] = Prompt(sent, item, shown, tuple(range(len(item.options))))
    return prompts


def _telling_fields(
    table: Table, columns: Columns, own: SampleColumns, questions: Mapping[int, str]
) -> dict[int, dict[str, str]]:
    """For rows that share a question's words, the other cells that may make them two questions.

    The table does not say what the model was shown, so any text may be a passage or a picture.
    """
    uses = Counter(filter(None, questions.values()))
    shared = {row: table.rows[row] for row, question in questions.items() if uses[question] > 1}
    of_responses = {
        key(name or "") for name in (*OF_RESPONSES, own.response, own.grade, own.sample)
    }
    names = [
        name
        for name in (columns.unused(table) if shared else ())
        if key(name) not in of_responses
        and (
            _SUBJECT.match(key(name))
            or key(name) in map(key, QUESTION)
            or not all(
                _BOOKKEEPING.fullmatch(str(cells.get(name, ""))) for cells in shared.values()
            )
        )
    ]
    return {
        row: {name: str(shared[row].get(name, "")) for name in names} if row in shared else {}
        for row in questions
    }


@dataclass
class _Ids:
    """Rows are samples of one item only if they ask the same thing under the same id."""

    table: Table
    columns: Columns
    known: dict[tuple[object, ...], str] = field(default_factory=dict)

    def of(self, row: int, number: int, *asked: object) -> str:
        # With no ids, rows are numbered as in `run` and `health`, whose corrections then apply.
        id_ = str(number)
        if self.columns.id:
            id_ = self.table.text(row, self.columns.id).strip() or f"row {number}"
        unused = f"{id_} ({row})" if (id_,) in self.known else id_
        id_ = self.known.setdefault((id_, *asked), unused)
        self.known[id_,] = id_
        return id_


def _labels(table: Table, row: int, options: int) -> tuple[str, ...]:
    column = table.find(["labels"])
    cell = table.rows[row].get(column, "") if column else ""
    if isinstance(cell, str):
        labels = list(cell) if cell.isalpha() else re.findall(r"[^\W_]+", cell)
    else:
        labels = [str(label).strip() for label in listed(cell)[0]]
    if labels and (len(set(filter(None, labels))) < len(labels) or options not in (0, len(labels))):
        raise table.error(row, f"the labels {labels} must differ, and be one for each option.")
    return tuple(labels)


def _fewest_options(keys: Sequence[Sequence[str]]) -> int:
    """With neither options nor labels: A to D, or on to the last letter that the file uses."""
    used = [letter for answers in set(map(tuple, keys)) for letter in letters_in(answers)]
    return LETTERS.index(max(["D", *used])) + 1


def _listed_inside(question: str) -> int:
    parts = split_question(question)
    return len(parts[1]) if parts else 0


def _named_kinds(table: Table, settings: Settings) -> dict[int, Kind | None]:
    named = {row: settings.kind or text.casefold() for row, text in texts_in(table, "kind").items()}
    for row, name in named.items():
        if name and name not in KINDS:
            raise table.error(row, str(unknown("kind", name, KINDS)))
    return {row: cast(Kind, name) if name else None for row, name in named.items()}


def _kinds(
    table: Table,
    named: Mapping[int, Kind | None],
    choices: set[int],
    written: Written,
    questions: Mapping[int, str],
) -> dict[int, Kind]:
    """Rows with options are choices, until their keys are read."""
    rest = {row: written[row] for row, name in named.items() if not name and row not in choices}
    keys = {row: answers for row, answers in rest.items() if answers}
    if rest and not keys:
        raise table.error(
            min(rest),
            "it has no options or answer to show what the response should be read as. "
            f"Say which with --kind: {', '.join(KINDS)}.",
        )
    is_lettered = are_labels(list(keys.values())) or all(
        letters_in(answers) and _listed_inside(questions[row]) for row, answers in keys.items()
    )
    usual: Kind = "choice" if is_lettered else suggested_kind(table, rest)
    return {row: name or ("choice" if row in choices else usual) for row, name in named.items()}
