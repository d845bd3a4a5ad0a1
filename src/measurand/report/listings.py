"""Prompts and the catalogue of tasks, in the terminal."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from measurand.report.text import inert
from measurand.report.wording import requests_text

MARKS = {" ": "\u00b7", "\t": "\u2192", "\n": "\u21b5\n"}
END = "\u220e"
# One space between words is plain to see. Any other whitespace is not.
_HIDDEN = re.compile(r"((?<!\S) | (?!\S)|[^\S ]|[\u200b-\u200f\ufeff])")


def visible(text: str) -> Text:
    shown = Text()
    for index, part in enumerate(_HIDDEN.split(text)):
        shown += Text(MARKS.get(part, ascii(part)[1:-1]), "dim") if index % 2 else inert(part)
    return shown + Text(END, "dim")


def show_prompts(details: Mapping[str, Any], console: Console) -> None:
    for prompt in details["prompts"]:
        heading = f"{prompt['task']}, item {prompt['item']}: {', '.join(prompt['readouts'])}"
        console.print(inert(heading, "bold"))
        turns = [{"role": "", "content": prompt["text"]}]
        for turn in prompt["messages"] if prompt["text"] is None else turns:
            role = Text(turn["role"] and f"[{turn['role']}]\n", "cyan")
            console.print(role + visible(turn["content"]), soft_wrap=True)
        for continuation in prompt["continuations"]:
            console.print(Text("scores", "cyan"), visible(continuation), soft_wrap=True)
        if prompt["stop"]:
            console.print(Text("stops at", "cyan"), inert(", ".join(map(repr, prompt["stop"]))))
        console.print()
    space, tab, line = (mark.strip() for mark in MARKS.values())
    console.print(f"{space} space, {tab} tab, {line} new line, {END} end.", style="dim")
    console.print(f"{details['items_shown']:,} of {details['items']:,} items. No model was asked.")
    if "cost" in details:
        console.print(inert(requests_text(details["cost"])))


def show_catalogue(tasks: Sequence[Mapping[str, str]], console: Console) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in ("name", "summary", "source", "version"):
        table.add_column(heading, overflow="fold", no_wrap=heading == "name")
    for task in tasks:
        table.add_row(*(inert(task[str(column.header)]) for column in table.columns))
    console.print(table)
    console.print("\nAlso: mmlu/SUBJECT, mmlu/CATEGORY, lm-eval:TASK, a task file or a data file.")
