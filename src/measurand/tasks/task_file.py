"""A task defined in a YAML or TOML file. docs/own-tasks.md lists the keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from jinja2 import StrictUndefined, Template, TemplateError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, RootModel, model_validator

from measurand.checks.notation import parse_check
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item
from measurand.core.settings import AnswerFormat, FileKind, Settings
from measurand.core.tools import Tool
from measurand.files.documents import PlainLoader, TextLoader, parse_document
from measurand.files.sources import Rows, Source
from measurand.files.tables import Table, read_text
from measurand.prompts.labels import LETTERS
from measurand.prompts.style import Style
from measurand.tasks.additions import Additions, tools_in, tools_of
from measurand.tasks.columns import NONE, Columns
from measurand.tasks.files import items_in, note_unused, open_table, shots_among, usual_wording
from measurand.tasks.scripted.cells import entries
from measurand.tasks.scripted.items import Reader
from measurand.tasks.scripted.parts import variable
from measurand.tasks.scripted.tools import merged
from measurand.tasks.task import Subtask, Task, judge_for

SUFFIXES = (".yaml", ".yml", ".toml")
_SCRIPT_KEYS = ("items", "checks", "tools")
_JINJA = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _Columns(_Section):
    question: str | None = None
    context: list[str] | str | None = None
    options: list[str] | str | None = None
    answer: str | None = None
    solution: str | None = None
    id: str | None = None
    group: str | None = None
    cluster: str | None = None
    conversation: str | None = None
    checks: list[str] | str | None = None


class _Judge(_Section):
    model: str
    rubric: str = ""
    prompt: str | None = None
    readout: str = "text"


def _by_name(judge: object) -> object:
    return {"model": judge} if isinstance(judge, str) else judge


def _with_items(document: Any) -> Any:
    """A file may be the list of its items alone, as promptfoo's files of tests are."""
    is_listed = isinstance(document, list) and all(isinstance(x, dict) for x in document)
    return {"items": document} if is_listed else document


class _TaskFile(_Section):
    format: Literal[1, "1", 2, "2"] = 1
    name: str | None = None
    version: str = "1"
    data: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    columns: _Columns = _Columns()
    answer_format: AnswerFormat | None = None
    grading: FileKind | None = None
    judge: Annotated[_Judge | None, BeforeValidator(_by_name)] = None
    system: str | None = None
    description: str = ""
    prompt: str | None = None
    shots: int = Field(default=0, ge=0)
    shots_data: str | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    stop: list[str] = []
    items: list[dict[str, Any]] | None = None
    checks: Any = None
    tools: Any = None

    @model_validator(mode="before")
    @classmethod
    def _is_a_mapping(cls, given: object) -> object:
        given = _with_items(given)
        if not isinstance(given, dict):
            raise ValueError("It must hold keys and values, 'data' among them")
        return given

    @model_validator(mode="after")
    def _has_questions(self) -> "_TaskFile":
        if bool(self.data) == bool(self.items):
            raise ValueError("data: give either a file of questions, or the questions as 'items'")
        return self


@dataclass(frozen=True, kw_only=True)
class Templated(Style):
    """A user's text is a value to the template, and never part of it."""

    template: Template

    def question(self, item: Item, options: Sequence[tuple[str, str]], *, chat: bool) -> str:
        listed = [{"label": label, "text": text} for label, text in options]
        return self.template.render({**item.fields, "question": item.question, "options": listed})


def load_task_file(path: Path, settings: Settings) -> Task:
    spec = _parse(path)
    additions = _additions(path, spec, tools_in(settings))
    data = path.parent / spec.data if spec.data else Rows(spec.items or [], f"{path}'s items")
    items = list(map(additions.to_item, _items(path, data, spec, settings, additions.tools)))
    others = items
    if spec.shots_data:
        unclustered = settings.model_copy(update={"cluster": NONE})
        others = _items(path, path.parent / spec.shots_data, spec, unclustered, additions.tools)
    pool = shots_among(others)
    style, budget = usual_wording(items)
    style = replace(
        style, description=spec.description.strip(), stop=tuple(filter(None, spec.stop))
    )
    if spec.prompt is not None:
        template = _template(path, spec.prompt, [*items, *pool])
        style = Templated(style.description, stop=style.stop, instruction="", template=template)
        _try_out(path, style, [*items, *pool])
    in_order = spec.shots_data is not None
    return Task(
        spec.name or path.stem,
        [Subtask(items, pool, style, ordered_pool=in_order, default_shots=spec.shots)],
        {"file": str(path), "version": spec.version, "definition": _definition(spec)},
        system=spec.system and spec.system.strip(),
        max_tokens=spec.max_tokens or budget,
        judge=judge_for(str(path), spec.judge.model_dump(), items) if spec.judge else None,
    )


def _parse(path: Path) -> _TaskFile:
    sections: dict[str, type[BaseModel]] = {"columns": _Columns, "judge": _Judge}
    text = read_text(path)
    spec = parse_document(path, text, _TaskFile, sections, TextLoader)
    if any(getattr(spec, name) for name in _SCRIPT_KEYS):
        # A schema and a call's arguments need their numbers and truth values.
        typed = _with_items(parse_document(path, text, RootModel[Any], {}, PlainLoader).root)
        spec = spec.model_copy(
            update={"tools": typed.get("tools")}
            | {
                name: _as_written(typed.get(name), getattr(spec, name))
                for name in ("items", "checks")
            }
        )
    return spec


def _as_written(typed: Any, written: Any, *, is_record: bool = True) -> Any:
    """The plain values of an item, a turn or a check stay text, so that 1.50 is not 1.5."""
    if isinstance(typed, list):
        pairs = zip(typed, written, strict=True)
        return [_as_written(*pair, is_record=is_record) for pair in pairs]
    if isinstance(typed, dict) and is_record:
        return {
            name: _as_written(
                x, written.get(name, x), is_record=name in ("turns", "checks", "assert")
            )
            for name, x in typed.items()
        }
    return written if isinstance(typed, float) else typed


def _definition(spec: _TaskFile) -> dict[str, Any]:
    """One that uses no key of format 2 is recorded as it was in format 1."""
    unused: dict[str, Any] = {x: True for x in _SCRIPT_KEYS if getattr(spec, x) is None}
    unused["columns"] = {
        x for x in ("conversation", "checks", "cluster") if not getattr(spec.columns, x)
    }
    return spec.model_dump(exclude=unused)


def _additions(path: Path, spec: _TaskFile, given: Sequence[Tool]) -> Additions:
    try:
        checks = [parse_check(check, folder=path.parent) for check in entries(spec.checks)]
        return Additions(checks, merged(tools_of(spec.tools, path.parent), given))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _items(
    path: Path, data: Source, spec: _TaskFile, flags: Settings, tools: Sequence[Tool]
) -> list[Item]:
    named = spec.columns
    from_file: dict[str, Any] = {
        "kind": spec.grading,
        "question_column": named.question,
        # A template places the other columns itself.
        "context_columns": named.context or (None if spec.prompt is None else NONE),
        "option_columns": [named.options] if isinstance(named.options, str) else named.options,
        "answer_column": named.answer,
        "id_column": named.id,
        "by": named.group,
        "cluster": named.cluster,
        "conversation_column": named.conversation,
        "check_columns": named.checks,
        **spec.model_dump(include={"answer_format", "sheet", "encoding"}),
    }
    from_flags = {name: getattr(flags, name) for name in flags.model_dump(exclude_defaults=True)}
    settings = Settings(**{key: value for key, value in from_file.items() if value} | from_flags)
    table = open_table(data, settings)
    hides_wrong = spec.judge or (spec.prompt is not None and "options" not in spec.prompt)
    templates = " ".join(filter(None, [spec.prompt, spec.judge.prompt if spec.judge else None]))
    words = re.findall(r"\w+", " ".join(re.findall(r"(?s)\{[{%].*?[%}]\}", templates)))
    reader = Reader(
        data.parent if isinstance(data, Path) else path.parent,
        tools,
        reserved=[name for name in table.columns if variable(name) in words],
        has_template=spec.prompt is not None,
        has_judge=spec.judge is not None,
        adapt=lambda columns: replace(columns, wrong=()) if hides_wrong else columns,
        finish=partial(_with_fields, named.solution),
    )
    read = items_in(table, settings, reader)
    if read.is_scripted:
        used = {*reader.reserved, named.solution}
        note_unused(data, [name for name in read.unused if name not in used])
    return read.items


def _with_fields(
    named_solution: str | None, table: Table, columns: Columns, items: dict[int, Item]
) -> dict[int, Item]:
    solution = named_solution and table.column(named_solution)
    # The prompt must not leak the answer, nor show options in a way that no rotation reaches.
    hidden = {columns.answer, solution, *columns.options}
    visible = {variable(name): name for name in table.columns if name not in hidden}
    return {
        row: replace(
            item,
            solution=table.text(row, solution).strip() if solution else item.solution,
            fields={
                field: cell.strip()
                for field, name in visible.items()
                if isinstance(cell := table.rows[row].get(name, ""), str)
            },
        )
        for row, item in items.items()
    }


def _template(path: Path, source: str, items: Sequence[Item]) -> Template:
    try:
        used = meta.find_undeclared_variables(_JINJA.parse(source))
        template = _JINJA.from_string(source)
    except TemplateError as error:
        raise UsageError(f"{path}: the prompt is not valid Jinja: {error}.") from error
    known = list(dict.fromkeys(["question", "options", *items[0].fields]))
    if undefined := used - set(known):
        raise UsageError(
            f"{path}: {unknown('prompt variable', min(undefined), known)} "
            "The answer's and the options' own columns are hidden from the prompt."
        )
    if items[0].options and "options" not in used:
        raise UsageError(f"{path}: the prompt must list the options, by a loop over 'options'.")
    return template


def _try_out(path: Path, style: Style, items: Sequence[Item]) -> None:
    for item in items:
        try:
            style.question(item, list(zip(LETTERS, item.options, strict=False)), chat=False)
            style.question(item, (), chat=False)
        except Exception as error:  # A template can raise whatever its expressions do.
            raise UsageError(f"{path}: the prompt fails on item {item.id}: {error}.") from error
