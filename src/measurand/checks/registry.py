"""The types of check by name, and a check that is ready to be made."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pkgutil import resolve_name

from measurand.checks.base import Outcome, Response, Test
from measurand.checks.values import number_of
from measurand.core.checks import Check, CheckResult
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item

NOT = "not-"
# The time limit of a check, and of one that matches patterns, which end at once or hardly ever.
SECONDS, PATTERN_SECONDS = 30.0, 5.0
# Each type's `CheckType` in this package, which is imported when it is first used.
TYPES = {
    **{f"{i}contains{of}": "text:contains" for i in ("", "i") for of in ("", "-any", "-all")},
    "starts-with": "text:starts_with",
    "equals": "text:equals",
    "regex": "text:matches",
    "length": "text:length",
    "word-count": "text:length",
    **{
        f"{side}-{unit}": "text:length"
        for side in ("min", "max")
        for unit in ("words", "characters", "lines")
    },
    "is-json": "json_values:is_json",
    "contains-json": "json_values:contains_json",
    "number": "stated:number",
    "is-refusal": "stated:is_refusal",
    "llm-rubric": "judged:rubric",
    "context-faithfulness": "judged:faithful",
    "python": "functions:python",
    "calls": "calls:calls",
    "bfcl": "bfcl:bfcl",
    "ifeval": "ifeval:ifeval",
}
JUDGED = ("llm-rubric", "context-faithfulness")
ALIASES = {
    "rubric": "llm-rubric",
    "grade": "llm-rubric",
    "faithful": "context-faithfulness",
    "refuses": "is-refusal",
    "json-schema": "is-json",
    "min-chars": "min-characters",
    "max-chars": "max-characters",
}
# promptfoo's other assertions. With those that have a hyphen, see `notation._is_meant_as_type`.
LACKING = {
    *("javascript", "fn", "eval", "ruby", "webhook", "similar", "levenshtein", "classifier"),
    *("bleu", "gleu", "meteor", "rouge-n", "rouge-l", "rouge-s", "perplexity", "perplexity-score"),
    *("cost", "latency", "finish-reason", "moderation", "guardrails", "human", "pi", "g-eval"),
    *("factuality", "model-graded-factuality", "model-graded-closedqa", "answer-relevance"),
    *("context-recall", "context-relevance", "conversation-relevance", "select-best", "max-score"),
    *(f"{how}-{what}" for how in ("is", "contains") for what in ("html", "sql", "xml")),
    *("is-valid-function-call", "is-valid-openai-function-call", "is-valid-openai-tools-call"),
    *("tool-call-f1", "skill-used", "trajectory", "assert-set", "agent-rubric", "search-rubric"),
    *("trace-error-spans", "trace-span-count", "trace-span-duration", "promptfoo"),
}


@dataclass(frozen=True)
class Prepared:
    """`type` is the usual name, less "not-". A `Test` itself, it has no time limit."""

    check: Check
    type: str
    is_negated: bool
    test: Test
    seconds: float = SECONDS
    allows_cut_off: bool = False

    def __call__(self, response: Response) -> Outcome:
        return self.signed(self.test(response))

    def signed(self, outcome: Outcome) -> Outcome:
        """From the outcome of `test`, which knows nothing of "not-"."""
        if not self.is_negated or outcome.passed is None:
            return outcome
        return replace(outcome, passed=not outcome.passed, cause="")

    def result(self, outcome: Outcome) -> CheckResult:
        passed, name = outcome.passed, self.check.name or self.check.type
        reason, cause = ("", "") if passed else (outcome.reason, outcome.cause)
        return CheckResult(
            name, self.check.type, passed, reason, cause=cause, scores=outcome.scores
        )


def split_type(written: str) -> tuple[str, bool]:
    """The usual name of a type, in whatever case or spacing, and whether it is negated."""
    name = re.sub(r"[\s_]+", "-", written.strip().casefold())
    bare = name.removeprefix(NOT)
    return ALIASES.get(bare, bare), bare != name


def needs_outside_help(check: Check) -> bool:
    """Whether a judge or a user's function decides it, and the response alone does not."""
    return split_type(check.type)[0] in (*JUDGED, "python")


def require_type(written: str) -> tuple[str, bool]:
    name, is_negated = split_type(written)
    if name.partition(":")[0] in LACKING:
        raise UsageError(
            f"promptfoo's assertion {written!r} is not supported. Remove it, or write it as a "
            "python or an llm-rubric check: docs/checks.md lists the types."
        )
    if name not in TYPES:
        raise unknown(
            "type of check",
            written,
            [*TYPES, *(NOT + name for name in TYPES)],
            otherwise="those in docs/checks.md",
        )
    return name, is_negated


def prepare(check: Check, item: Item) -> Prepared:
    """Raises UsageError for an unknown type or a bad value. It imports no user's code."""
    name, is_negated = require_type(str(check.type))
    options = dict(check.options)
    usual = PATTERN_SECONDS if name in ("regex", "is-json", "contains-json") else SECONDS
    try:
        seconds = number_of(options.pop("timeout", usual), "timeout")
        if not 0 < seconds <= 3600:
            raise UsageError("Its timeout must be above 0, and at most 3600 seconds.")
        allows_cut_off = str(options.pop("allow_cut_off", False)).casefold() == "true"
        make = resolve_name(f"{__package__}.{TYPES[name]}")
        test = make(replace(check, type=name, options=options), item)
    except UsageError as error:
        raise UsageError(f"The check {check.name or check.type!r} is faulty. {error}") from None
    return Prepared(check, name, is_negated, test, seconds, allows_cut_off)


def turns_of(item: Item) -> Iterator[Item]:
    """Each turn's item, with what a later turn inherits from the first."""
    yield item
    for turn in item.follow_ups:
        tools, fields = turn.tools or item.tools, {**item.fields, **turn.fields}
        yield replace(turn, id=item.id, tools=tools, fields=fields)
