"""A task defined in a YAML or TOML file. docs/own-tasks.md lists the keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from jinja2 import StrictUndefined, Template, TemplateError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item
from measurand.core.settings import AnswerFormat, FileKind, Settings
from measurand.files.documents import TextLoader, parse_document
from measurand.files.tables import read_text
from measurand.prompts.labels import LETTERS
from measurand.prompts.style import Style
from measurand.tasks.columns import NONE
from measurand.tasks.files import AS_TYPED, OPEN_BUDGET, is_open, open_table
from measurand.tasks.table_items import question_columns, read_items
from measurand.tasks.task import Subtask, Task, judge_for

SUFFIXES = (".yaml", ".yml", ".toml")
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


class _Judge(_Section):
    model: str
    rubric: str = ""
    prompt: str | None = None
    readout: str = "text"


def _by_name(judge: object) -> object:
    return {"model": judge} if isinstance(judge, str) else judge


class _TaskFile(_Section):
    format: Literal[1, "1"] = 1
    name: str | None = None
    version: str = "1"
    data: str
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


@dataclass(frozen=True, kw_only=True)
class Templated(Style):
    """A user's text is a value to the template, and never part of it."""

    template: Template

    def question(self, item: Item, options: Sequence[tuple[str, str]], *, chat: bool) -> str:
        listed = [{"label": label, "text": text} for label, text in options]
        return self.template.render({**item.fields, "question": item.question, "options": listed})


def load_task_file(path: Path, settings: Settings) -> Task:
    spec = _parse(path)
    items = _items(path.parent / spec.data, spec, settings)
    others = _items(path.parent / spec.shots_data, spec, settings) if spec.shots_data else items
    pool = [item for item in others if item.right_answer is not None]
    style = AS_TYPED if is_open(items) else Style()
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
        {"file": str(path), "version": spec.version, "definition": spec.model_dump()},
        system=spec.system and spec.system.strip(),
        max_tokens=spec.max_tokens or (OPEN_BUDGET if is_open(items) else None),
        judge=judge_for(str(path), spec.judge.model_dump(), items) if spec.judge else None,
    )


def _parse(path: Path) -> _TaskFile:
    sections: dict[str, type[BaseModel]] = {"columns": _Columns, "judge": _Judge}
    return parse_document(path, read_text(path), _TaskFile, sections, TextLoader)


def _items(data: Path, spec: _TaskFile, flags: Settings) -> list[Item]:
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
        **spec.model_dump(include={"answer_format", "sheet", "encoding"}),
    }
    from_flags = flags.model_dump(exclude_defaults=True)
    settings = Settings(**{key: value for key, value in from_file.items() if value} | from_flags)
    table = open_table(data, settings)
    columns = question_columns(table, settings, has_template=spec.prompt is not None)
    if spec.judge or (spec.prompt is not None and "options" not in spec.prompt):
        columns = replace(columns, wrong=())
    solution = named.solution and table.column(named.solution)
    # The prompt must not leak the answer, nor show options in a way that no rotation reaches.
    hidden = {columns.answer, solution, *columns.options}
    visible = {_variable(name): name for name in table.columns if name not in hidden}
    return [
        replace(
            item,
            solution=table.text(row, solution).strip() if solution else item.solution,
            fields={
                variable: cell.strip()
                for variable, name in visible.items()
                if isinstance(cell := table.rows[row].get(name, ""), str)
            },
        )
        for row, item in read_items(table, columns, settings).items()
    ]


def _variable(column: str) -> str:
    return re.sub(r"\W+", "_", column.strip().lower()).strip("_")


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
