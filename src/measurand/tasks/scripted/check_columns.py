"""Find which columns of a user's table hold checks, and read their cells."""

import difflib
import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from measurand.checks.notation import parse_check
from measurand.checks.registry import ALIASES, LACKING, NOT, TYPES, split_type
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.settings import Settings
from measurand.files.tables import Table, key
from measurand.tasks.columns import ANSWER, NONE, columns_called, heading, is_filled
from measurand.tasks.open_answers import holds_assertions
from measurand.tasks.scripted.cells import (
    Cells,
    entries,
    filled_cells,
    is_empty,
    opened,
    structured,
)

# The "type" of a column whose cells each name their own.
NOTATION = "notation"
_SYNONYMS = {
    "contains": (
        "contain",
        "must contain",
        "should contain",
        "must include",
        "should include",
        "expected contains",
    ),
    "not-contains": (
        *("not contain", "must not contain", "should not contain", "does not contain"),
        *("doesn't contain", "mustn't contain", "must not include", "should not include"),
    ),
    "number": ("expected number",),
    "equals": ("must equal", "should equal"),
    "regex": ("regexp", "regular expression", "must match", "matches regex", "expected regex"),
    "not-regex": ("must not match",),
    "is-json": ("expected schema", "valid json"),
    "is-refusal": ("must refuse", "should refuse", "expect refusal", "refuse"),
    "not-is-refusal": ("must not refuse", "should not refuse", "does not refuse"),
    "context-faithfulness": ("faithful to", "faithful to context", "faithfulness"),
    "max-words": ("maximum words", "word limit"),
    "min-words": ("minimum words",),
    "calls": (
        *("expected calls", "expected call", "expected tool", "expected tools", "tool calls"),
        *("expected tool calls", "expected tool call", "expected function", "tool call"),
        *("expected function call", "expected function calls"),
    ),
    NOTATION: ("checks", "check", "assert", "asserts", "assertions", "assertion"),
}
_TYPE_OF = {
    **{key(sign + name): sign + name for name in (*TYPES, *ALIASES) for sign in ("", NOT)},
    **{key(name): type_ for type_, names in _SYNONYMS.items() for name in names},
}
# Far more often a fact about the row than a requirement on the response.
_ORDINARY = ("length", "number", "wordcount", "python", "calls", "grade", "bfcl", "ifeval")
# These are checks, unless the questions are graded already.
_DOUBTFUL = ("rubric", "faithful", "faithfulness", "isrefusal", "isjson", "toolcalls", "toolcall")
_SWITCHES = ("is-refusal", "is-json", "contains-json", "context-faithfulness")
_MARKS = {"1": "yes", "y": "yes", "x": "yes", "0": "no", "n": "no"}
_DETAILS = {
    "calls": ("expected arguments", "expected args", "expected parameters", "arguments", "args"),
    "number": ("tolerance",),
}
_NAMED = re.compile(r"(?is)\s*(?:check|assert)\s*:\s*(.+)")
_PROMPTFOO = re.compile(r"(?i)__expected.*")
_PROMPTFOO_OTHERS = re.compile(r"(?i)__(?:description|metric|prefix|suffix|metadata:.+)")
_NEAR = 0.83

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckColumn:
    """`detail` is a second column that belongs to the check: arguments, or a tolerance."""

    column: str
    type: str
    name: str = ""
    detail: str = ""

    def checks(self, cells: Cells, folder: Path | None, metric: str = "") -> list[Check]:
        cell, detail = cells.get(self.column), cells.get(self.detail) if self.detail else None
        if is_empty(cell):
            if not is_empty(detail) and self.type == "calls":
                raise UsageError(f"it is empty, while {self.detail!r} is not.")
            return []
        if not is_empty(detail):
            cell = self._with_detail(str(cell).strip(), detail)
        name = self.name or metric
        if self.type == NOTATION:
            return [parse_check(x, name=name, folder=folder) for x in self._listed(cell)]
        if self.name and _is_notation(cell):
            return [parse_check(cell, name=name, folder=folder)]
        return [
            parse_check({"type": self.type, "value": value}, name=name, folder=folder)
            for value in self._values(cell)
        ]

    def _with_detail(self, text: str, detail: Any) -> Any:
        if self.type == "number":
            return f"{text} ± {detail}"
        if not (arguments := structured(detail)) and text.casefold() == NONE:
            return text
        if not re.fullmatch(r"[\w.-]+", text):
            raise UsageError(f"beside {self.detail!r}, it must hold one tool's name.")
        if isinstance(arguments, str):
            return f"{text}({arguments})"
        return [{"name": text, "arguments": arguments}]

    def _listed(self, cell: Any) -> list[Any]:
        if isinstance(cell, str) and _PROMPTFOO.fullmatch(self.column):
            return [cell]
        listed = entries(cell)
        lines = (
            [x for x in cell.splitlines() if x.strip()] if listed == [cell] == [str(cell)] else []
        )
        if len(lines) > 1 and all(map(_is_notation, lines)):
            return lines
        if self.name and lines and not _is_notation(cell):
            raise UsageError(
                f"write the check's type before its value, as in 'contains: {lines[0]}'."
            )
        return listed

    def _values(self, cell: Any) -> list[Any]:
        """Each text to look for is a check: they stand in a list, or on lines of their own."""
        kind, _ = split_type(self.type)
        if isinstance(cell, str):
            cell = cell.strip()
        if kind in ("contains", "icontains"):
            value = opened(cell)
            if isinstance(value, list) and isinstance(cell, str):
                value = value if all(isinstance(x, str) for x in value) else cell
            texts = value if isinstance(value, list) else str(cell).splitlines()
            return [str(text).strip() for text in texts if not is_empty(text)]
        if kind in _SWITCHES:
            return [_MARKS.get(str(cell).casefold().removesuffix(".0"), cell)]
        is_several = isinstance(cell, list) and kind in ("regex", "llm-rubric")
        return cell if is_several else [cell]


def is_check_name(column: str) -> bool:
    return _by_name(column) is not None and heading(column) not in _ORDINARY


def is_detail_name(column: str) -> bool:
    """Also "number", which is a check only beside its tolerance."""
    return key(column) in ("number", *(key(x) for names in _DETAILS.values() for x in names))


def _by_name(column: str) -> CheckColumn | None:
    if _PROMPTFOO.fullmatch(column):
        return CheckColumn(column, NOTATION)
    if named := _NAMED.fullmatch(column):
        name = named[1].strip()
        return CheckColumn(column, _TYPE_OF.get(key(name), NOTATION), name)
    type_ = _TYPE_OF.get(_stem(column))
    return CheckColumn(column, type_) if type_ else None


def _stem(column: str) -> str:
    """Without the number of a second column of one type, as in "contains 2"."""
    return heading(column).rstrip("0123456789")


def _is_notation(cell: Any) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, list | dict | Check) or callable(cell)
    try:
        return parse_check(cell) != Check("equals", cell.strip())
    except UsageError:
        return True


def find_checks(
    table: Table, settings: Settings, taken: Collection[str], *, is_scripted: bool, is_graded: bool
) -> list[CheckColumn]:
    """`is_scripted`: it has conversations or tools. `is_graded`: it has a key, or a judge."""
    if named := settings.check_columns:
        columns = [] if named == [NONE] and not table.find(named) else map(table.column, named)
        return [_detailed(table, _by_name(x) or CheckColumn(x, NOTATION, x)) for x in columns]
    free = [x for x in table.columns if x not in taken and _holds_anything(table, x)]
    free = [x for x in free if x.partition(".")[0] not in set(table.columns) - {x}]
    found = [_detailed(table, check) for check in map(_by_name, free) if check]
    found = [x for x in found if x.detail or _stem(x.column) not in _ORDINARY]
    found = [x for x in found if x.name or x.type != NOTATION or _lists_checks(table, x.column)]
    if len(found) == 1 and _is_plain_key(table, found[0].column):
        found = []
    keys = [x for x in columns_called(table, ANSWER)[:1] if x in free and not _by_name(x)]
    found += [CheckColumn(x, NOTATION) for x in keys if holds_assertions(table, x)]
    sure = [x for x in found if _stem(x.column) not in _DOUBTFUL]
    if is_graded and not (sure or is_scripted or settings.judge):
        found = []
    others = [x for x in free if x not in {check.column for check in found}]
    _mind_near_misses(table, others, has_checks=bool(found), must_stop=bool(found or is_scripted))
    for check in found:
        _refuse_scores(table, check)
    return found


def _detailed(table: Table, check: CheckColumn) -> CheckColumn:
    details = columns_called(table, _DETAILS.get(check.type, ()))
    return replace(check, detail=details[0]) if details else check


def _holds_anything(table: Table, column: str) -> bool:
    """A column of [] alone says that no tool is to be called."""
    is_of_calls = (check := _by_name(column)) is not None and check.type == "calls"
    return is_filled(table, column) or (is_of_calls and bool(filled_cells(table, column)))


def _lists_checks(table: Table, column: str) -> bool:
    """A column called "check" may hold a reviewer's ticks."""
    if _PROMPTFOO.fullmatch(column) or heading(column).startswith("assert"):
        return True
    return any(
        _is_notation(x) or str(x).lstrip().startswith(("[{", "{"))
        for cell in map(opened, filled_cells(table, column))
        for x in (cell if isinstance(cell, list) else [cell])
    )


def _is_plain_key(table: Table, column: str) -> bool:
    """A lone `__expected` with a plain answer in every row is a key, as it always was."""
    cells = filled_cells(table, column)
    is_whole = column.casefold() == "__expected" and len(cells) == len(table.rows)
    return is_whole and not any(isinstance(x, str) and _is_notation(x) for x in cells)


def _refuse_scores(table: Table, check: CheckColumn) -> None:
    """Where "faithfulness" holds scores, it is no context to be faithful to."""
    cells = [str(cell).strip() for cell in filled_cells(table, check.column)]
    is_faithful = split_type(check.type)[0] == "context-faithfulness"
    if (
        is_faithful
        and all(re.fullmatch(r"\d*[.,]?\d+", cell) for cell in cells)
        and not all(x.removesuffix(".0") in _MARKS for x in cells)
    ):
        raise UsageError(
            f"{table.path}: column {check.column!r} holds numbers, and a check of faithfulness "
            "takes yes, or the context. Rename it, or name the checks with --check-columns."
        )


def _mind_near_misses(
    table: Table, others: list[str], *, has_checks: bool, must_stop: bool
) -> None:
    known = [name for name in _TYPE_OF if name not in _ORDINARY and len(name) > 4]
    for column in others:
        is_promptfoos = column.startswith("__") or (
            column == "threshold" and "assert" in table.columns
        )
        if is_promptfoos and not (_by_name(column) or _PROMPTFOO_OTHERS.fullmatch(column)):
            if has_checks or re.match("(?i)__(?:threshold|config|provider)", column):
                raise UsageError(
                    f"{table.path}: promptfoo's column {column!r} is not supported, and passing "
                    "over it could change the verdicts. Remove it."
                )
            continue
        stem = _stem(column)
        if stem in _TYPE_OF or key(column) in map(key, ANSWER):
            if stem in _DOUBTFUL or (stem in _ORDINARY and must_stop):
                advice = f"To make it one, call it 'check:{column}'."
                log.warning("%s: %r is not taken as a check. %s", table.path, column, advice)
            continue
        close = difflib.get_close_matches(stem, known, n=1, cutoff=_NEAR)
        is_lacking = "-" in (kind := split_type(column)[0]) and kind in LACKING
        if (
            close
            or is_lacking
            or re.match(
                r"(?i)(?:must|should)[ _-]|(?:max|min)[ _-]?length|(?:check|assert)[ _.-]", column
            )
        ):
            type_ = _TYPE_OF[close[0]] if close else NOTATION
            usual = f"check:{column}" if type_ == NOTATION else type_
            problem = (
                f"{table.path}: column {column!r} looks like a check, and is not read as one. Call "
                f"it {usual!r} if it is, or else name the columns of checks with --check-columns."
            )
            if must_stop and (close or is_lacking):
                raise UsageError(problem)
            log.warning("%s", problem)
