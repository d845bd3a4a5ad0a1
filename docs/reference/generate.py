"""Write this folder's pages on commands, Python, findings and tasks from the code: `make docs`."""

import ast
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

import measurand
from measurand import extend
from measurand.cli import app
from measurand.session.command import command_of
from measurand.tasks import BUILT_IN, catalogue

HERE, SOURCE = Path(__file__).parent, Path(measurand.__file__).parent
# The calls that make a finding, and the place of their words among the arguments.
MAKERS = {"Finding": 3, "Check": 3, "flagged": 4, "Factor": 99}


def cell(text: object) -> str:
    return " ".join(str(text or "").split()).replace("|", "\\|").replace("<", "&lt;")


def table(headings: str, rows: list[tuple[object, ...]]) -> str:
    lines = [headings.split(), ["---"] * len(headings.split()), *(map(cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def leaves(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for word, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from leaves(command, f"{word} ")
        elif not command.help.startswith("From the package"):
            yield prefix + word, command


def commands() -> Iterator[str]:
    """A flag that several commands have in the same words stands once, at the end."""
    users: dict[tuple[object, ...], list[str]] = {}
    found = dict(leaves(get_command(app)))
    for name, command in found.items():
        for x in (x for x in command.params if not getattr(x, "hidden", False)):
            spelling = " ".join(f"`{word}`" for word in (*x.opts, *x.secondary_opts))
            default = None if x.default in (None, False, ()) else x.default
            users.setdefault((spelling, x.help, default), []).append(name)
    for name, command in found.items():
        summary, _, example = command.help.partition("Example: ")
        yield f"## {name}\n\n{cell(summary)}\n\n```sh\n{example.strip()}\n```"
        if own := [row for row, names in users.items() if name in names and len(names) < 3]:
            yield table("Argument Meaning Default", own)
    shared = [(*row, ", ".join(names)) for row, names in users.items() if len(names) >= 3]
    yield f"## Flags of several commands\n\n{table('Flag Meaning Default Commands', shared)}"


def python() -> Iterator[str]:
    yield "A command's function also takes [its flags](commands.md) as keyword arguments."
    for module in (measurand, extend):
        for name in sorted(x for x in module.__all__ if not x.startswith("_")):
            if not callable(value := getattr(module, name)) or not value.__doc__:
                continue
            if not value.__module__.startswith("measurand"):
                continue
            names = []
            if command := command_of(value):
                names = [*command.parameters, "..."]
            elif inspect.isfunction(value) or hasattr(value, "__dataclass_fields__"):
                names = list(inspect.signature(value).parameters)
            about = inspect.cleandoc(value.__doc__).partition("Args:")[0].strip()
            about = "" if about.startswith(f"{name}(") else about
            yield f"## {module.__name__}.{name}\n\n`{name}({', '.join(names)})`\n\n{about}".strip()


def words(node: ast.expr | None, values: dict[str, ast.expr]) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(x.value if isinstance(x, ast.Constant) else "…" for x in parts)
        case ast.Name(id=name) if name in values:
            return words(values[name], {})
        case ast.BinOp(left=left) | ast.IfExp(body=left):
            return words(left, values)
    return ""


def findings() -> Iterator[str]:
    yield (
        "Each code with its words, its advice or its subject. … stands for the "
        "run's own figures and names. [Auditing](../audit.md#findings) explains the levels."
    )
    found: dict[tuple[str, str], str] = {}
    for path in sorted(SOURCE.rglob("*.py")):
        parts, values = path.relative_to(SOURCE).parts, dict[str, ast.expr]()
        module = ast.parse(path.read_bytes())
        subject = (ast.get_docstring(module) or "").partition("\n")[0]
        nodes = [x for x in ast.walk(module) if hasattr(x, "lineno")]
        for node in sorted(nodes, key=lambda x: (x.lineno, x.col_offset)):
            if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Name):
                values[target.id] = node.value
            elif isinstance(node, ast.Call) and (place := MAKERS.get(ast.unparse(node.func))):
                named = {x.arg: x.value for x in node.keywords}
                code = words(named.get("code") or next(iter(node.args), None), values)
                said = named.get("advice") or next(iter(node.args[place:]), None)
                if re.fullmatch("[a-z-]+", code):
                    key = code, parts[1] if parts[0] == "studies" else "several"
                    found[key] = max(found.get(key, ""), words(said, values) or subject, key=len)
    rows = [(f"`{code}`", study, text) for (code, study), text in sorted(found.items())]
    yield table("Code Command Words", rows)


def tasks() -> Iterator[str]:
    yield "[Built-in tasks](../tasks.md) says how each compares with published scores."
    rows = [(f"`{x['name']}`", x["summary"], x["source"], x["version"]) for x in catalogue()]
    yield table("Task Summary Data Version", rows[: len(BUILT_IN)])


def pages() -> dict[Path, str]:
    note = "<!-- Written by generate.py. Change the code, and run make docs. -->"
    return {
        HERE / f"{write.__name__}.md": "\n\n".join([f"# {write.__name__.title()}", note, *write()])
        + "\n"
        for write in (commands, python, findings, tasks)
    }


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content, encoding="utf-8")
