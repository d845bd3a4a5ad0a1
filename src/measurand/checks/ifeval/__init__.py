"""IFEval's instructions as a type of check (Zhou et al. 2023, arXiv 2311.07911).

`passed` is the strict verdict, on the response as written. The score "loose" forgives a first line,
a last line and asterisks, which is where a greeting, a farewell and Markdown stand.
"""

import ast
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from measurand.checks.base import Outcome, Response, Test
from measurand.checks.ifeval.rules import RULES, Rule
from measurand.core.checks import Check
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item

TYPE, LOOSE = "ifeval", "loose"
EXAMPLE = 'number_words(relation="at least", num_words=300)'
_SHORT_IDS = {id_.partition(":")[2]: id_ for id_ in RULES}


def ifeval(check: Check, item: Item) -> Test:
    """The value is an instruction's id. Its arguments are the options, or follow it in brackets."""
    if not isinstance(check.value, str) or not check.value.strip():
        raise UsageError(f"An ifeval check needs an instruction, as in {EXAMPLE}.")
    written, bracket, rest = check.value.strip().partition("(")
    name = written.strip().lower()
    id_ = _SHORT_IDS.get(name, name)
    if id_ not in RULES:
        known = RULES if ":" in name else _SHORT_IDS
        choices = f"those in docs/reference/inputs.md, written as in {EXAMPLE}"
        raise unknown("IFEval instruction", written.strip(), known, otherwise=choices)
    given = {**check.options, **(_arguments_in(id_, rest) if bracket else {})}
    return partial(_outcome, partial(RULES[id_], **_validated(id_, given)))


def _outcome(fault_in: Callable[[str], str], response: Response) -> Outcome:
    text = response.text
    fault = fault_in(text) if text.strip() else "is empty"
    is_loosely_met = not fault or any(x.strip() and not fault_in(x) for x in _loosened(text))
    return Outcome(
        not fault, fault or "follows the instruction", scores={LOOSE: float(is_loosely_met)}
    )


def _loosened(text: str) -> set[str]:
    lines = text.split("\n")
    trimmed = {text, *("\n".join(x).strip() for x in (lines[1:], lines[:-1], lines[1:-1]))}
    return (trimmed | {version.replace("*", "") for version in trimmed}) - {text}


def _arguments_in(id_: str, after_bracket: str) -> dict[str, Any]:
    problem = UsageError(
        f"Cannot read the arguments of {id_}: ({after_bracket}. Name each, and put texts in "
        f"straight quotes, as in {EXAMPLE}."
    )
    try:
        call = ast.parse(f"_({after_bracket}", mode="eval").body
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and not call.args:
            return {str(given.arg): ast.literal_eval(given.value) for given in call.keywords}
    except (SyntaxError, ValueError, TypeError) as error:
        raise problem from error
    raise problem


def _validated(id_: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The authors' code draws a missing or bad argument at random. Here it is an error."""
    parameters = _parameters(RULES[id_])
    if set(given) != set(parameters):
        raise UsageError(
            f"The instruction {id_} takes {', '.join(parameters) or 'no arguments'}, "
            f"and was given {', '.join(given) or 'none'}."
        )
    arguments = {}
    for name, adapter in parameters.items():
        try:
            arguments[name] = adapter.validate_python(given[name])
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise UsageError(f"{id_} cannot have {name}={given[name]!r}. {cause}.") from error
    if arguments.get("nth_paragraph", 0) > arguments.get("num_paragraphs", 0):
        raise UsageError(f"{id_} needs an nth_paragraph that is at most its num_paragraphs.")
    return arguments


@cache
def _parameters(rule: Rule) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(rule, include_extras=True)
    return {name: TypeAdapter(x) for name, x in hints.items() if name not in ("text", "return")}
