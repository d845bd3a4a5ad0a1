"""Ask a judge about one check of one response, and read its verdict."""

import re
from collections.abc import Iterable
from typing import Any

from jinja2 import TemplateError

from measurand.answers.thinking import without_thinking
from measurand.checks.base import Outcome, Response
from measurand.checks.judged import JINJA, Rubric
from measurand.core.errors import UsageError
from measurand.core.phrases import shortened
from measurand.core.records import BASELINE, Item, Message, Prompt, Reading, Status
from measurand.readouts.verdict import CORRECTNESS, Verdict
from measurand.runs.checking import JUDGE_FAILED
from measurand.runs.judge_prompts import DATA, SCALES, fenced, tag_and_marker
from measurand.runs.runner import Trial, factors_of

LONGEST_REASON = 400
_SHOWN = ("context", "conversation", "question", "tool_use", "reference", "response")
_LAST_LINE = re.compile(r"\W*\bVerdict(?:-\w{6})?\W*:[^\n]{0,12}$")


def judge_trial(rubric: Rubric, response: Response, *, chat: bool) -> Trial:
    texts, by_turn = _texts(rubric, response)
    tag, marker = tag_and_marker([*texts.values(), *rubric.references])
    shown: dict[str, Any] = {name: text and fenced(name, text, tag) for name, text in texts.items()}
    shown["response"] = fenced("response", texts["response"], tag)
    if rubric.prompt is None:
        opening = _opening(rubric, has_reference=bool(texts["reference"]))
        body = "\n\n".join([opening, *filter(None, map(shown.get, _SHOWN))])
    else:
        for name, each in by_turn.items():
            shown[f"{name}s"] = [fenced(name, text, tag) for text in each]
        try:
            body = (
                f"{JINJA.from_string(rubric.prompt).render(shown, rubric=rubric.rubric)}\n\n{DATA}"
            )
        except TemplateError as error:
            raise UsageError(f"The judge's prompt fails: {error}.") from error
    fields = {"marker": marker}
    labels, options = ("A", "B"), CORRECTNESS
    choices = "YES if the response meets the rubric, or NO if it does not"
    if rubric.scale:
        labels, options, _ = zip(*SCALES["rubric"], strict=True)
        fields["scale"] = "{} to {}".format(*rubric.scale)
        choices = "a number from {}, the worst, to {}".format(*rubric.scale)
    text = (
        f'{body}\n\nGive your reasons briefly. End with a line of "{marker}:" and then {choices}.'
    )
    system = [Message("system", rubric.system)] if rubric.system else []
    plain = "\n\n".join(filter(None, [rubric.system, f"{text}\nAnswer:"]))
    prompt = Prompt(
        (*system, Message("user", text)) if chat else plain,
        Item(response.item.id, texts["question"], options, fields=fields),
        labels,
        tuple(range(len(labels))),
    )
    factors = factors_of(BASELINE, BASELINE, order=0, chat=chat)
    return Trial("checks", factors, prompt, Verdict(rubric.max_tokens))


def _opening(rubric: Rubric, *, has_reference: bool) -> str:
    task = "Rate an assistant's response by" if rubric.scale else "Decide whether a response meets"
    reference = " The reference is a good response, to compare it with." if has_reference else ""
    return (
        f"{task} this rubric: {rubric.rubric}\nJudge only the text marked RESPONSE, which answers "
        f"the QUESTION.{reference} Length is no merit. {DATA}"
    )


def _texts(rubric: Rubric, response: Response) -> tuple[dict[str, str], dict[str, list[str]]]:
    """What the judge is shown of this turn, and some of that for each turn so far."""
    messages = response.messages
    asked = [index for index, message in enumerate(messages) if message.role == "user"]
    last = asked[-1] if asked else len(messages)
    questions = [messages[index].content for index in asked] or [response.item.question]
    earlier = [messages[index - 1].content for index in asked[1:]]
    # Calls that no step holds were made in the response itself, or inside a service.
    stepped = sum(len(message.tool_calls) for message in messages[last:])
    calls = response.tool_calls[stepped:]
    own = [Message("assistant", "", calls)] if calls else []
    text = response.text.strip()
    texts = {
        "context": rubric.context_for(response) if rubric.needs_context else rubric.context,
        "conversation": _transcript(messages[:last]),
        "question": questions[-1],
        "tool_use": _transcript([*messages[last + 1 :], *own]),
        "reference": "".join(rubric.references[-1:]),
        "response": text or _transcript(own),
    }
    by_turn = {"question": questions, "response": [*earlier, text]}
    return texts, by_turn | {"reference": list(rubric.references)}


def _transcript(messages: Iterable[Message]) -> str:
    lines = []
    for message in messages:
        said = without_thinking(message.content) if message.role == "assistant" else message.content
        lines += [f"{message.role.capitalize()}: {said}"] if said else []
        lines += [f"Assistant calls {x.name} with {x.arguments}" for x in message.tool_calls]
    return "\n".join(lines)


def judged_outcome(rubric: Rubric, trial: Trial, verdict: Reading) -> Outcome:
    if verdict.status == Status.FAILED:
        return Outcome(None, f"the judge gave no reply: {verdict.error}", JUDGE_FAILED)
    if verdict.truncated:
        return Outcome(None, "the prompt is too long for the judge's window", "no-verdict")
    said = " ".join(_LAST_LINE.sub("", without_thinking(verdict.response or "") or "").split())
    reason = shortened(said, LONGEST_REASON) or "the judge gives no reason"
    if verdict.status != Status.ANSWERED:
        how = verdict.status.replace("_", " ")
        reply = shortened(" ".join((verdict.response or "").split()), LONGEST_REASON)
        return Outcome(None, f"the judge's reply gives no verdict ({how}): {reply}", "no-verdict")
    if rubric.scale is None:
        return Outcome(verdict.position == 0, reason)
    label = verdict.parsed if verdict.position is None else trial.prompt.labels[verdict.position]
    return rubric.rated(float(str(label)), reason)
