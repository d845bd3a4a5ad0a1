"""Checks that a judge decides: what it is to be asked, and what its verdict means."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import StrictUndefined, TemplateError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from measurand.answers.scales import Scale
from measurand.checks.base import Outcome, Response
from measurand.checks.values import allow_options, number_of, quoted, structure_of, text_of
from measurand.core.checks import Check
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item

JINJA = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
# What a prompt may show. The plurals are lists with an entry for each turn so far.
VARIABLES = (
    *("rubric", "conversation", "question", "response", "reference", "context"),
    *("questions", "responses", "references"),
)
FAITHFUL = (
    "Every claim of fact in the response is supported by the context. A claim that the context "
    "contradicts, or says nothing of, is unsupported, even if it is true. Greetings, questions "
    "and admissions of not knowing are no claims."
)
# promptfoo's thresholds are shares, for which the judge rates in percent.
PERCENT = Scale(0, 100)


@dataclass(frozen=True)
class Rubric:
    """With a `scale`, the judge gives a rating, which passes from `threshold` up.

    It `is_rating` if the user set the scale. Even an empty response is then rated, for the mean.
    """

    rubric: str
    prompt: str | None = None
    system: str = ""
    references: tuple[str, ...] = ()
    scale: Scale | None = None
    threshold: float = 0
    max_tokens: int = 512
    needs_context: bool = False
    context: str = ""
    is_rating: bool = False

    def context_for(self, response: Response) -> str:
        """The given one, or else all that the service retrieved and the tools returned."""
        results = (x.content for x in response.messages if x.role == "tool")
        return self.context or "\n\n".join([*response.retrieved, *results])

    def rated(self, rating: float, reason: str) -> Outcome:
        assert self.scale is not None
        said = f"rated {rating:g} of {self.scale.high}: {reason}"
        scores = {"rating": rating} if self.is_rating else {"score": PERCENT.share(rating)}
        return Outcome(rating >= self.threshold, said, scores=scores)

    def __call__(self, response: Response) -> Outcome:
        return Outcome(None, "no judge was asked")


def rubric(check: Check, item: Item) -> Rubric:
    allow_options(check, "prompt", "system", "reference", "scale", "threshold", "max_tokens")
    options = check.options
    prompt = options.get("prompt")
    if prompt is not None:
        _check_prompt(prompt)
    reference = options.get("reference") or ()
    references = reference if isinstance(reference, list | tuple) else [reference]
    scale, threshold = _scale_and_threshold(check)
    return Rubric(
        "" if prompt and not check.value else text_of(check.value, item),
        prompt,
        str(options.get("system", "")),
        tuple(map(str, references)),
        scale,
        threshold,
        max(1, int(number_of(options.get("max_tokens", Rubric.max_tokens), "max_tokens"))),
        context=item.fields.get("context", ""),
        is_rating="scale" in options,
    )


def faithful(check: Check, item: Item) -> Rubric:
    allow_options(check, "threshold")
    scale, threshold = _scale_and_threshold(check)
    context = item.fields.get("context", "")
    if isinstance(check.value, list | tuple):
        context = "\n\n".join(map(str, check.value))
    elif check.value not in (None, ""):
        context = text_of(check.value, item)
    asked = FAITHFUL + (" Rate the percentage of claims that are supported." if scale else "")
    return Rubric(asked, scale=scale, threshold=threshold, needs_context=True, context=context)


def _scale_and_threshold(check: Check) -> tuple[Scale | None, float]:
    given = check.options.get("threshold")
    threshold = None if given is None else number_of(given, "threshold")
    if "scale" not in check.options:
        if threshold is None:
            return None, 0
        if not 0 <= threshold <= 1:
            raise UsageError("With no scale, its threshold is a share from 0 to 1.")
        return PERCENT, round(100 * threshold, 9)
    ends = structure_of(check.options["scale"])
    is_pair = isinstance(ends, Sequence) and [type(end) for end in ends] == [int, int]
    if not (isinstance(ends, Sequence) and is_pair and 0 <= ends[0] < ends[1] <= 100):
        raise UsageError(f"Its scale must be as in [1, 10], up to 100, and is {quoted(ends)}.")
    scale = Scale(*ends)
    if threshold is None:
        return scale, sum(scale) / 2
    if not scale.low <= threshold <= scale.high:
        raise UsageError(f"Its threshold must be on its scale, {scale.low} to {scale.high}.")
    return scale, threshold


def _check_prompt(prompt: object) -> None:
    try:
        used = meta.find_undeclared_variables(JINJA.parse(str(prompt)))
    except TemplateError as error:
        raise UsageError(f"Its prompt is not valid Jinja: {error}.") from None
    if extra := used - {*VARIABLES}:
        raise unknown("variable of the judge's prompt", min(extra), VARIABLES)
    if not used & {"response", "responses"}:
        raise UsageError("Its prompt must show {{ response }}.")
