"""The single-turn Python items of the Berkeley Function Calling Leaderboard, from its own files.

A row: {"id", "question": [[messages]], "function": [tools]}. Its key, {"id", "ground_truth"}, is in
the file of the same name in possible_answer/. Rows of August 2024 have a text for the question,
and hold their key as one dict.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from measurand.checks.bfcl import AS_IN_2024
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.phrases import counted, some
from measurand.core.records import Finding, Item
from measurand.core.tools import Tool
from measurand.files.sources import stem_of
from measurand.files.tables import read_table
from measurand.tasks.files import task_of
from measurand.tasks.task import Task

KEYS = "possible_answer"
_SIGNS = (r'"question"\s*:', r'"function"\s*:\s*[\[{]', r'"type"\s*:\s*"dict"')
_OTHER_KINDS = re.compile(r"java|multi_turn|exec|^rest|^sql|memory|web_search|live_relevance")
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}
_KEYWORDS = ("description", "enum", "default", "required", "format", "minimum", "maximum")
Row = Mapping[str, Any]


def is_bfcl(path: Path) -> bool:
    """One of its files, or a folder that holds some."""
    return bool(_files(path)) or (path.parent.name == KEYS and path.is_file())


def _files(path: Path) -> list[Path]:
    files = []
    for file in sorted(path.glob("*.json*")) if path.is_dir() else [path]:
        if file.suffix.lower() in (".json", ".jsonl"):
            with suppress(OSError), file.open(encoding="utf-8", errors="replace") as stream:
                opening = stream.read(20_000)
                if all(re.search(sign, opening) for sign in _SIGNS):
                    files.append(file)
    return files


def load_bfcl(path: Path) -> Task:
    files = _files(path)
    if not files:
        questions = path.parent.parent / path.name
        raise UsageError(f"{path} holds only BFCL's keys. Name the questions: {questions}.")
    items, passed_over = list[Item](), list[str]()
    for file in files:
        rows = _rows(file)
        if any(_OTHER_KINDS.search(_category(row)) for row in rows.values()):
            passed_over.append(file.name)
        else:
            items += _items(file, rows)
    if not items:
        raise UsageError(
            f"{path} holds none of BFCL's single-turn Python items, and no others can be graded. "
            "Name a file of simple, multiple, parallel or irrelevance items."
        )
    task = task_of("bfcl" if path.is_dir() else stem_of(path), items, {"file": str(path)})
    return replace(task, notes=tuple(_notes(items, passed_over)))


def _rows(file: Path) -> dict[int, Row]:
    return dict(read_table(file, originals=True).originals)


def _category(row: Row) -> str:
    return str(row.get("category") or str(row.get("id")).rpartition("_")[0])


def _items(file: Path, rows: Mapping[int, Row]) -> Iterator[Item]:
    key_file = file.parent / KEYS / file.name
    keys = _rows(key_file).values() if key_file.is_file() else ()
    by_id = {key.get("id"): key.get("ground_truth") for key in keys}
    for line, row in rows.items():
        key = row.get("ground_truth") or by_id.get(row.get("id"))
        if not key and not _category(row).endswith("relevance"):
            raise UsageError(
                f"{file}, line {line}: {row.get('id')} has no key. Put BFCL's file of keys at "
                f"{key_file}."
            )
        try:
            yield _item(row, key or [])
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(
                f"{file}, line {line} is no single-turn item of BFCL, with an id, a question and "
                f"a function ({error!r}). Correct or remove it."
            ) from error


def _item(row: Row, key: Any) -> Item:
    functions = row["function"] if isinstance(row["function"], list) else [row["function"]]
    tools = [Tool(x["name"], x.get("description", ""), _schema(x["parameters"])) for x in functions]
    if is_old := isinstance(row["question"], str):
        history, question = [], row["question"]
    else:
        ((*history, last),) = row["question"]
        question = last["content"]
    if isinstance(key, dict):
        key = [{name: accepted} for name, accepted in key.items()]
    calls = [
        # One old key has an argument in the place of a call.
        {_tool_named(name, tools): accepted if isinstance(accepted, dict) else {}}
        for call in key
        for name, accepted in call.items()
    ]
    return Item(
        row["id"],
        question,
        groups={"category": _category(row)},
        history=tuple(history),
        tools=tuple(tools),
        checks=(Check("bfcl", calls, options={AS_IN_2024: True} if is_old else {}),),
    )


def _tool_named(name: str, tools: Sequence[Tool]) -> str:
    """An old key numbers the calls of one tool. With one tool, BFCL ignores the key's name."""
    names = [tool.name for tool in tools]
    if len(names) == 1:
        return names[0]
    return name if name in names else re.sub(r"[_ ]\d+$", "", name)


def _schema(written: Row) -> dict[str, Any]:
    """As JSON Schema, which servers insist on. BFCL names Python's types, and adds keys."""
    schema: dict[str, Any] = {"type": _JSON_TYPES.get(written["type"], written["type"])}
    schema |= {key: written[key] for key in (*_KEYWORDS, "minItems", "maxItems") if key in written}
    if "properties" in written:
        schema["properties"] = {name: _schema(x) for name, x in written["properties"].items()}
    if schema["type"] == "array":
        schema["items"] = _schema(written["items"]) if written.get("items") else {}
        if "enum" in schema:
            schema["items"]["enum"] = schema.pop("enum")
    return schema


def _notes(items: Sequence[Item], passed_over: Sequence[str]) -> Iterator[Finding]:
    if passed_over:
        message = f"Only single-turn Python items are graded. Left out: {some(passed_over)}."
        yield Finding("bfcl-left-out", "warn", {}, message)
    if faulty := [item.id for item in items if _has_faulty_key(item)]:
        message = (
            f"No reply can pass {counted(len(faulty), 'item')}, here as in BFCL, since the key "
            f"asks for a tool or an argument that is not offered: {some(faulty)}."
        )
        yield Finding("bfcl-faulty-key", "warn", {}, message)


def _has_faulty_key(item: Item) -> bool:
    offered = {tool.name: tool.parameters.get("properties", {}) for tool in item.tools}
    return any(
        name not in offered
        or any(x not in offered[name] and "" not in values for x, values in accepted.items())
        for call in item.checks[0].value
        for name, accepted in call.items()
    )
