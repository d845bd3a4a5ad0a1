"""A user's Python function as a check. Nothing is imported here."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, SupportsFloat

from measurand.checks.base import Outcome, Response
from measurand.checks.values import allow_options, number_of, quoted
from measurand.core.checks import Check
from measurand.core.errors import UsageError
from measurand.core.records import Item, as_dicts
from measurand.core.scripts import IN_MEMORY

_NAME = re.compile(r"(?:[\w.]+|[^\n]+\.py):[^\W\d][\w.]*")


@dataclass(frozen=True)
class Function:
    """Until it is `with_function`, it has only the `name` to import that by."""

    name: str
    threshold: float | None
    config: Mapping[str, Any]
    function: Callable[..., object] | None = None
    takes_context: bool = False

    def with_function(self, function: object) -> "Function":
        if not callable(function):
            raise UsageError(f"{self.name} is of type {type(function).__name__}, not a function.")
        if not (_takes(function, 2) or _takes(function, 1)):
            raise UsageError("A check's function takes (response) or (response, context).")
        return replace(self, function=function, takes_context=not _takes(function, 1))

    def call(self, response: Response) -> object:
        assert self.function is not None
        if not self.takes_context:
            return self.function(response.text)
        item = response.item
        context = {
            "prompt": item.question,
            "vars": {"question": item.question, **item.groups, **item.fields},
            "config": self.config,
            "item": item,
            "messages": as_dicts(response.messages),
            "tool_calls": [call.as_openai() for call in response.tool_calls],
            "retrieved": list(response.retrieved),
        }
        return self.function(response.text, context)

    def outcome(self, returned: object) -> Outcome:
        """Of True or False, a score, one of those with a reason, or promptfoo's mapping."""
        verdict, reason = returned, None
        if isinstance(returned, tuple) and len(returned) == 2:
            verdict, reason = returned
        elif isinstance(returned, Mapping):
            verdict = returned.get("pass", returned.get("pass_", returned.get("passed")))
            reason = returned.get("reason")
            if verdict and self.threshold is not None:
                verdict = returned.get("score", verdict)
        if not isinstance(verdict, SupportsFloat) or math.isnan(score := float(verdict)):
            said = f"the function returned {quoted(returned)}, which is no verdict"
            return Outcome(None, str(reason or said), "no-verdict")
        reason = str(reason or f"the function returned {quoted(verdict)}")
        if isinstance(verdict, bool):
            return Outcome(verdict, reason)
        passed = score > 0 if self.threshold is None else score >= self.threshold
        return Outcome(passed, reason, scores={"score": score})

    def __call__(self, response: Response) -> Outcome:
        if self.function is None:
            return Outcome(None, f"{self.name} was not imported")
        return self.outcome(self.call(response))


def _takes(function: Callable[..., object], count: int) -> bool:
    """A function that could do with one argument or two is given two only if one is `context`."""
    try:
        signature = inspect.signature(function)
        signature.bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # A built-in function may not say.
        return count == 1
    return count == 2 or list(signature.parameters)[1:2] != ["context"]


def python(check: Check, item: Item) -> Function:
    allow_options(check, "threshold", "config")
    threshold = check.options.get("threshold")
    named = Function(
        check.value if isinstance(check.value, str) else "",
        None if threshold is None else number_of(threshold, "threshold"),
        check.options.get("config", {}),
    )
    if callable(check.value):
        return named.with_function(check.value)
    if isinstance(check.value, Mapping) and IN_MEMORY in check.value:
        raise UsageError(
            f"Its function, {check.value[IN_MEMORY]}, was given in Python and is not stored. "
            "Give the task again."
        )
    if not _NAME.fullmatch(named.name):
        raise UsageError(
            f"{quoted(check.value)} names no function, and code in a check is never run. Put it "
            "in a file, and name it as in checks.py:is_polite or package.module:is_polite."
        )
    return named
