"""Which items share a passage, a template or a conversation, by a column, a group or a field."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from measurand.core.errors import UsageError, unknown
from measurand.core.hashes import digest
from measurand.core.records import Item
from measurand.files.tables import Table, key
from measurand.tasks.columns import NONE
from measurand.tasks.task import Task

LONGEST_VALUE = 60
_BLANK = ("", "[]", "nan", "null", "(none)")


def cluster_label(name: str, value: object) -> str | None:
    """NAME=VALUE, so that the observations say what their clusters are. A blank has none."""
    text = "" if value is None else " ".join(str(value).casefold().split())
    # A data frame with a gap writes 7 as 7.0.
    text = re.sub(r"^(\d+)\.0$", r"\1", text)
    if text in _BLANK:
        return None
    if len(text) > LONGEST_VALUE:
        text = f"{text[: LONGEST_VALUE - 13]}#{digest(text)[:12]}"
    return f"{name}={text}"


def name_of_clusters(labels: Iterable[str | None]) -> str | None:
    """The name that all these labels were made with, if there is one."""
    names = {label.partition("=")[:2] for label in labels if label}
    name, equals = names.pop() if len(names) == 1 else ("", "")
    return name if equals else None


def is_none(name: str) -> bool:
    return name.strip().casefold() == NONE


def clusters_in(table: Table, name: str | None) -> dict[int, str | None]:
    """By row, from the column `name`. Empty if no column is named."""
    if name is None or is_none(name):
        return {}
    if key(name) == "group" and not table.find([name]):
        # The name of the items' group, whichever column that is read from.
        return {}
    column = table.column(name)
    labels = {row: cluster_label(column, cells.get(column)) for row, cells in table.rows.items()}
    if not any(labels.values()):
        raise UsageError(f"{table.path}: column {column!r} is empty. Give --cluster another.")
    return labels


def label_among(values: Mapping[str, object], name: str) -> str | None:
    """From an item's groups and fields, where `name` may be spelled otherwise."""
    found = next((x for x in values if key(x) == key(name)), None)
    return None if found is None else cluster_label(found, values[found])


def no_such_cluster(name: str, known: Iterable[str]) -> str:
    if not (known := list(dict.fromkeys(known))):
        return f"--cluster: the items have no group or field {name!r}, nor any other."
    if key(name) in map(key, known):
        return f"--cluster: {name!r} is empty on every item."
    return f"--cluster: {unknown('group or field', name, known)}"


def with_clusters(task: Task, name: str | None) -> Task:
    """By the group or field `name`. With no name the task keeps its own, and "none" clears them."""
    if name is None:
        return task
    own = name_of_clusters(item.cluster for item in task.items)
    if own and key(own) == key(name):
        return task

    def label(item: Item) -> str | None:
        return None if is_none(name) else label_among({**item.fields, **item.groups}, name)

    if not (is_none(name) or any(map(label, task.items))):
        known = [x for item in task.items for x in (*item.groups, *item.fields)]
        raise UsageError(f"{task.name}: {no_such_cluster(name, [*known, *filter(None, [own])])}")
    subtasks = [
        replace(subtask, items=[replace(item, cluster=label(item)) for item in subtask.items])
        for subtask in task.subtasks
    ]
    return replace(task, subtasks=subtasks)
