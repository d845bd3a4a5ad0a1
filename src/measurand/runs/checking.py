"""Make an item's checks on a response, and join their results with the key's grade."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from measurand.answers.thinking import without_thinking
from measurand.backends.function.calls import Raised
from measurand.backends.protocol import DECLINED
from measurand.checks.base import Outcome, Response
from measurand.checks.functions import Function
from measurand.checks.judged import Rubric
from measurand.checks.registry import Prepared, split_type
from measurand.checks.values import quoted
from measurand.core.checks import CheckResult
from measurand.core.phrases import shortened
from measurand.core.records import Certainty, Prompt, Reading, Status
from measurand.runs.conversations import STEP_LIMIT
from measurand.runs.time_limit import call_within
from measurand.runs.turns import is_keyed, score_of

# The name and the type of the result that stands for an item's key, beside its checks.
KEY = "key"
# The causes of a result that is not known.
CUT_OFF, CRASHED, TIMED_OUT, JUDGE_FAILED = "cut-off", "crashed", "timed-out", "judge-failed"
MOST_TIMEOUTS_IN_A_ROW = 5


def response_to(prompt: Prompt, reading: Reading) -> Response:
    """The text keeps its outer whitespace, unless a thought was taken from it."""
    written = reading.response if reading.beside_calls is None else reading.beside_calls
    messages, written = prompt.messages, written or ""
    if prompt.prefill and not reading.steps:
        written = prompt.prefill + written
        messages = messages[:-1] if messages[-1].role == "assistant" else messages
    answer = without_thinking(written) or ""
    text = written if answer == written.strip() else answer
    before = (*messages, *reading.steps)
    return Response(text, prompt.item, before, reading.tool_calls, reading.retrieved)


def is_cut_off(reading: Reading) -> bool:
    return reading.finish_reason == "length" or reading.status == Status.CUT_OFF


@dataclass
class Checking:
    """Counts timeouts, so that a check which always hangs does not cost its limit every time."""

    timeouts: Counter[str] = field(default_factory=Counter)

    def outcome(self, check: Prepared, response: Response, reading: Reading) -> Outcome | None:
        """None if it is for a judge to decide."""
        if foregone := _foregone(check, response, reading):
            return foregone
        is_partial = is_cut_off(reading) and not check.allows_cut_off
        if isinstance(check.test, Rubric):
            return _cut_off(reading) if is_partial else None
        if is_partial and isinstance(check.test, Function):
            return _cut_off(reading)
        response = replace(response, text=_text_for(check.type, response, reading))
        outcome = check.signed(self._in_time(check, response))
        return _cut_off(reading) if is_partial and not outcome.is_final else outcome

    def _in_time(self, check: Prepared, response: Response) -> Outcome:
        test, key = check.test, repr(check.check)
        if self.timeouts[key] >= MOST_TIMEOUTS_IN_A_ROW:
            reason = f"not tried, after {MOST_TIMEOUTS_IN_A_ROW} timeouts in a row"
            return Outcome(None, reason, TIMED_OUT)
        call = test.call if isinstance(test, Function) else test
        value = call_within(check.seconds, partial(call, response))
        if isinstance(value, Raised) and isinstance(value.error, TimeoutError):
            self.timeouts[key] += 1
            return Outcome(None, f"it did not end in {check.seconds:g} s", TIMED_OUT)
        del self.timeouts[key]
        if isinstance(value, Raised):
            raised = f"{type(value.error).__name__}: {value.error}".removesuffix(": ")
            return Outcome(None, f"it raised {shortened(raised, 200)}", CRASHED)
        if isinstance(test, Function):
            return test.outcome(value)
        assert isinstance(value, Outcome)
        return value


def _text_for(kind: str, response: Response, reading: Reading) -> str:
    # BFCL decodes written calls by rules of its own.
    if kind in ("calls", "bfcl"):
        return without_thinking(reading.response or "") or ""
    # IFEval's loose verdicts leave out the first line, even if it is blank.
    return response.text if kind == "ifeval" else response.text.strip()


def _foregone(check: Prepared, response: Response, reading: Reading) -> Outcome | None:
    """The outcome where there is no text to check, whether or not the check is negated."""
    if isinstance(check.test, Rubric) and check.test.is_rating:
        return None
    if reading.finish_reason in DECLINED:
        if check.type == "is-refusal":
            return check.signed(Outcome(True, "the server refused"))
        expected = (split_type(other.type) for other in response.item.checks)
        if ("is-refusal", False) not in expected and not check.allows_cut_off:
            return Outcome(False, "the server withheld the response", "refused")
        return None
    is_empty = not (response.text.strip() or response.tool_calls or is_cut_off(reading))
    if is_empty and (check.type == "is-refusal" or isinstance(check.test, Rubric)):
        return Outcome(False, "the response is empty", "empty")
    return None


def _cut_off(reading: Reading) -> Outcome:
    limit = "steps" if reading.rule == STEP_LIMIT else "tokens"
    return Outcome(None, f"the response was cut off at the limit of {limit}", CUT_OFF)


def with_results(
    prompt: Prompt, graded: Reading, results: Sequence[CheckResult], *, has_grader: bool
) -> Reading:
    """`graded` has the score of the key, or of the task's grader if it `has_grader`.

    A cut-off response counts as not correct, as everywhere. A check that could not be made leaves
    no score, unless another has failed.
    """
    item, scores = prompt.item, dict(graded.scores)
    score: float | None = 1.0
    of_key = []
    if has_grader or is_keyed(item):
        score = score_of(prompt, replace(graded, checks=()))
        of_key = [_of_key(prompt, graded, score)]
    if any(result.passed is False or result.cause == CUT_OFF for result in results):
        scores = dict.fromkeys([*scores, "score"], 0.0)
    elif score is not None and (score == 0 or all(result.passed for result in results)):
        scores["score"] = score
    else:
        scores = {}
    return replace(graded, scores=scores, checks=(*of_key, *results))


def _of_key(prompt: Prompt, graded: Reading, score: float | None) -> CheckResult:
    if score is None:
        return CheckResult(KEY, KEY, None, "the answer could not be graded", cause="no-verdict")
    if score == 1:
        return CheckResult(KEY, KEY, True)
    if graded.status == Status.CUT_OFF and not score:
        return CheckResult(KEY, KEY, None, _cut_off(graded).reason, cause=CUT_OFF)
    stated = graded.parsed if graded.position is None else prompt.options[graded.position]
    return CheckResult(KEY, KEY, False, key_reason(stated, prompt.item.right_answer, score))


def key_reason(stated: str | None, right: str | None, score: float) -> str:
    if score or not right:
        return f"scores {score:g}"
    return f"answers {quoted(stated) if stated else 'nothing'}, not {quoted(right)}"


def with_doubt(reading: Reading, outcomes: Sequence[Outcome]) -> Reading:
    """A score is in doubt only if the best guesses decide it."""
    failed = [outcome for outcome in outcomes if outcome.passed is False]
    if any(not outcome.is_doubtful for outcome in failed):
        is_settled = reading.certainty == Certainty.DOUBTFUL
        return replace(reading, certainty=Certainty.INFERRED) if is_settled else reading
    if failed or (reading.scores.get("score") and any(x.is_doubtful for x in outcomes)):
        return replace(reading, certainty=Certainty.DOUBTFUL)
    return reading
