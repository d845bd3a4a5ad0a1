"""Checks as users write them: promptfoo's `__expected` cells, and its assertion mappings."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from measurand.checks.registry import ALIASES, LACKING, NOT, TYPES, require_type, split_type
from measurand.checks.values import quoted
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.files.tables import read_text

FILE = "file://"
_CELL = re.compile(
    r"(?P<type>[A-Za-z][\w -]{0,40}?)\s*(?:\((?P<threshold>[^()]{1,20})\))?\s*(?::(?P<value>.*))?",
    re.DOTALL,
)
_SCRIPT = re.compile(r"file://.+\.(?P<suffix>py|[cm]?js|ts|rb)(?::[\w.]+)?")
_LANGUAGES = {"py": "python", "rb": "ruby"}
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}
_NEED_NO_VALUE = ("is-json", "contains-json", "is-refusal", "context-faithfulness")


def parse_check(given: object, *, name: str = "", folder: Path | None = None) -> Check:
    """From a text, a mapping, a function or a `Check`. A file that it names lies in `folder`.

    `name` is for one that has none. Only the type is checked here, and `prepare` checks the rest.
    """
    if isinstance(given, Check):
        return given
    if callable(given):
        return Check("python", given, name=name or getattr(given, "__name__", "").strip("<>"))
    if isinstance(given, Mapping):
        parts = _of_mapping(given)
    elif isinstance(given, str | int | float):
        parts = _of_cell(str(given).strip())
    else:
        raise UsageError(f"{quoted(given)} is no check. Write one as in 'icontains: refund'.")
    written, value = str(parts.pop("type")), parts.pop("value", None)
    kind, is_negated = require_type(written)
    name = str(parts.pop("name", None) or parts.get("metric") or name)
    parts.pop("metric", None)
    # Every check must pass, so a weight changes nothing, unless it is one that switches it off.
    if parts.pop("weight", 1) in (0, "0"):
        raise UsageError(
            f"The check {written!r} has a weight of 0, but all checks count. Remove it."
        )
    if not isinstance(more := parts.pop("options", {}), Mapping):
        raise UsageError(f"The options of the check {written!r} must be keys and values.")
    options = {**parts, **more}
    if kind != "python" and isinstance(options.get("config"), Mapping):
        options |= options.pop("config")
    if kind == "number" and "threshold" in options:
        options["tolerance"] = options.pop("threshold")
    if kind in _NEED_NO_VALUE and str(value).casefold() in _YES_OR_NO:
        is_negated, value = is_negated == _YES_OR_NO[str(value).casefold()], None
    if isinstance(value, str):
        value = _value(kind, value, folder)
    return Check(NOT + kind if is_negated else kind, value, name=name, options=options)


def _of_mapping(given: Mapping[str, Any]) -> dict[str, Any]:
    """{"type": "contains", "value": "x"}, or for short {"contains": "x"}."""
    if "type" in given:
        return dict(given)
    types = [key for key in given if split_type(str(key))[0] in {*TYPES, *LACKING}]
    if len(types) != 1 and len(given) != 1:
        raise UsageError(f"The check {quoted(dict(given))} needs one 'type', such as 'contains'.")
    parts, key = dict(given), (types or list(given))[0]
    return {"type": key, "value": parts.pop(key), **parts}


def _of_cell(text: str) -> dict[str, Any]:
    if script := _SCRIPT.fullmatch(text):
        return {"type": _LANGUAGES.get(script["suffix"], "javascript"), "value": text}
    cell = _CELL.fullmatch(text)
    if cell is None or not _is_meant_as_type(cell):
        return {"type": "equals", "value": text}
    try:
        require_type(cell["type"])
    except UsageError as error:
        raise UsageError(f"{error} For the text itself, put 'equals:' before it.") from None
    parts = {key: part.strip() for key, part in cell.groupdict().items() if part}
    return {key: part for key, part in parts.items() if part}


def _is_meant_as_type(cell: re.Match[str]) -> bool:
    """A misspelt or a newer assertion must not become a text to equal, which would always fail."""
    written = cell["type"]
    kind, _ = split_type(written)
    if cell["value"] is None and cell["threshold"] is None:
        # One word, such as "number" or "Python", may well be the expected response.
        return kind in _NEED_NO_VALUE or ("-" in written and kind in {*TYPES, *LACKING})
    if kind in TYPES or kind in LACKING:
        return True
    if cell["value"] is None:
        return False
    is_like_a_type = bool(re.fullmatch(r"[a-z]{2,}(?:-[a-z\d]+)+", written))
    return is_like_a_type or bool(difflib.get_close_matches(kind, [*TYPES, *ALIASES], cutoff=0.82))


def _value(kind: str, value: str, folder: Path | None) -> str:
    if kind == "python":
        source = value.removeprefix(FILE)
        # The name that promptfoo calls.
        source += ":get_assert" if source.endswith(".py") else ""
        path, _, function = source.rpartition(":")
        return f"{folder / path}:{function}" if folder and path.endswith(".py") else source
    if not value.startswith(FILE):
        return value
    if _SCRIPT.fullmatch(value):
        raise UsageError(f"A check's value cannot come from a script, as {value} would.")
    file = (folder or Path()) / value.removeprefix(FILE)
    # A file of tests may be a stranger's, and what it names could go to a judge or a report.
    if folder and not file.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{value} lies outside {folder}. Move it beside the file that names it.")
    return read_text(file).strip()
