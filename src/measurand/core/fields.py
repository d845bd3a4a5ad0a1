"""Check the types of the fields of a record that a user made, such as a Task or a Style."""

from collections.abc import Callable, Mapping, Sequence
from types import UnionType
from typing import Any, NamedTuple

from measurand.core.errors import UsageError
from measurand.core.phrases import shortened


class Rule(NamedTuple):
    accepted: str
    holds: Callable[[Any], bool]


def instance(kind: type | UnionType, accepted: str) -> Rule:
    return Rule(accepted, lambda value: isinstance(value, kind))


def list_of(kind: type, plural: str) -> Rule:
    def holds(values: object) -> bool:
        if isinstance(values, str) or not isinstance(values, Sequence):
            return False
        return all(isinstance(value, kind) for value in values)

    return Rule(f"a list or tuple of {plural}", holds)


def at_least(least: int) -> Rule:
    return Rule(f"an int of {least} or more", lambda n: isinstance(n, int) and n >= least)


def optional(rule: Rule) -> Rule:
    return Rule(f"None or {rule.accepted}", lambda value: value is None or rule.holds(value))


TEXT, TEXTS = instance(str, "text"), list_of(str, "texts")


def check_fields(record: object, rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        if not rule.holds(value := getattr(record, name)):
            where = f"{type(record).__name__}({name}=...)"
            raise UsageError(f"{where} takes {rule.accepted}, and got {shortened(repr(value))}.")
