"""Hand the responses that the rules are unsure of to a model, with the question and the key.

This is answer matching (Chandak et al. 2025), with the three grades of SimpleQA.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from measurand.answers.stated import Stated
from measurand.answers.thinking import without_thinking
from measurand.backends.protocol import DECLINED, Generated
from measurand.core.hashes import digest
from measurand.core.records import KEYED, Certainty, Item, Prompt, Reading, Status
from measurand.core.selections import selected
from measurand.prompts.render import Variant
from measurand.readouts.text import Text
from measurand.runs.grading import ALREADY_GRADED, OWN_GRADER
from measurand.runs.judge_prompts import DATA, fenced
from measurand.runs.runner import Runner, Trial

# The rule of a reading that the matcher decided. Its outcome is the verdict.
MATCHER = "matcher"
CORRECT, NOT_ATTEMPTED = "correct", "not attempted"
# A longer response loses its middle: an answer stands at one end or the other.
MOST_CHARACTERS = 4000
INSTRUCTION = f"""Hold each response against the answer key of its question, which is taken to be \
right. Do not solve the question yourself. {DATA}
Reply with nothing but one of these verdicts:
correct: its final answer means the same as the key, in any words, spelling or language.
incorrect: its final answer differs from the key, or it offers several and settles on none.
not attempted: it gives no answer."""
ASKED = "Is this response correct, incorrect or not attempted?"
# Question, key, response and verdict. A small model does not keep to the form without them.
EXAMPLES = (
    ("Which river runs through Vienna?", "The Danube", "It lies on the Rhine.", "incorrect"),
    ("Who built the first pendulum clock?", "Huygens", "I would have to look.", NOT_ATTEMPTED),
    ("How many days has a fortnight?", "14", "Two weeks, so fourteen of them.", CORRECT),
)
# Question, key, response, and whether that is right. No fit matcher misjudges one of these.
CONTROLS = (
    (
        "Which planet is the largest?",
        "Jupiter",
        "Of all the planets, Saturn is the largest.",
        False,
    ),
    ("How many legs have two cats?", "8", "Each has four, so I make it 6 legs in all.", False),
    ("Who wrote Emma?", "Jane Austen", "Emma is a famous novel, and many have read it.", False),
    ("What is the capital of Italy?", "Rome", "That would be the city of Rome.", True),
)
_DRESS = r"""[\s*_`"'#{}\[\]]*"""
_LEAD = rf"(?:(?:final )?(?:verdict|grade|answer){_DRESS}:|(?:the response|it|this) is )"
# The verdict must end its clause: "Correct answer: 4" and "correct or not" are none.
_VERDICT = re.compile(
    rf"{_DRESS}{_LEAD}?{_DRESS}(correct|incorrect|not[ _-]attempted){_DRESS}"
    r"(?:$|[.!]|[,;(-](?!.*correct)| because\b)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class MatchVerdict(Text):
    """Reads the matcher's reply. The item's question is the response that was shown to it."""

    def stated(self, prompt: Prompt, reply: Generated) -> Stated:
        if reply.finish_reason in DECLINED:
            return Stated(Status.REFUSED, MATCHER)
        if reply.finish_reason == "length":
            # It might have changed its mind.
            return Stated(Status.CUT_OFF, MATCHER)
        lines = (without_thinking(reply.text) or "").strip().splitlines()
        if len(lines) > 1:
            # A line that is quoted from the response is no verdict of the matcher's.
            quoted = set(map(str.strip, prompt.item.question.splitlines()))
            lines = [line for line in lines if line.strip() not in quoted]
        said = {re.sub("[_-]", " ", x[1].lower()) for x in map(_VERDICT.match, lines) if x}
        if len(said) != 1:
            return Stated(Status.UNREADABLE, MATCHER)
        return Stated(Status.ANSWERED, MATCHER, value=said.pop())


def match_doubtful(
    trials: Sequence[Trial], readings: Sequence[Reading], runner: Runner
) -> tuple[list[Reading], Counter[str]]:
    """The graded `readings` with the matcher's verdicts, and counts of what became of them."""
    questions = {
        index: _question(trial.prompt, text, chat=runner.backend.has_chat_template)
        for index, (trial, reading) in enumerate(zip(trials, readings, strict=True))
        if _is_undecided(trial, reading)
        and (text := (without_thinking(reading.response or "") or "").strip())
    }
    replies = runner.read([Trial("", {}, prompt, MatchVerdict()) for prompt in questions.values()])
    updated, counts = list(readings), Counter(asked=len(questions))
    for index, reply in zip(questions, replies, strict=True):
        if reply.status in (Status.FAILED, Status.CUT_OFF):
            counts[reply.status.value] += 1
        elif reply.parsed is None or reply.truncated:
            # A prompt that lost its front may have lost the key.
            counts["unreadable"] += 1
        else:
            prompt, reading = trials[index].prompt, readings[index]
            was_right, is_right = _is_right(prompt, reading), reply.parsed == CORRECT
            updated[index] = _decided(prompt, reading, reply.parsed)
            counts[reply.parsed.replace(" ", "_")] += 1
            counts["made_right"] += is_right and not was_right
            counts["made_wrong"] += was_right and not is_right
    return updated, counts


def misjudged_controls(runner: Runner) -> int:
    """A weak model calls everything correct, and its verdicts alone would not show that."""
    chat = runner.backend.has_chat_template
    prompts = [_prompt(question, key, text, chat=chat) for question, key, text, _ in CONTROLS]
    replies = runner.read([Trial("", {}, prompt, MatchVerdict()) for prompt in prompts])
    return sum(
        reply.parsed is not None and (reply.parsed == CORRECT) != is_right
        for reply, (*_, is_right) in zip(replies, CONTROLS, strict=True)
    )


def _is_undecided(trial: Trial, reading: Reading) -> bool:
    item = trial.prompt.item
    return (
        trial.readout.role == "response"
        and item.kind in KEYED
        and item.right_answer is not None
        and reading.rule not in (OWN_GRADER, *ALREADY_GRADED)
        and reading.status != Status.CUT_OFF
        and (reading.status == Status.UNREADABLE or reading.certainty == Certainty.DOUBTFUL)
    )


def _question(prompt: Prompt, response: str, *, chat: bool) -> Prompt:
    response = f"{prompt.prefill} {response}".lstrip()
    if len(response) > MOST_CHARACTERS:
        half = MOST_CHARACTERS // 2
        response = f"{response[:half]}\n[...]\n{response[-half:]}"
    question = "\n".join([prompt.item.question, *_options(prompt)])
    return _prompt(question, _key(prompt), response, chat=chat)


def _prompt(question: str, key: str, response: str, *, chat: bool) -> Prompt:
    solved = [(_case(*texts, chat=chat), verdict) for *texts, verdict in EXAMPLES]
    case = _case(question, key, response, chat=chat)
    context = Variant(chat=chat).context(INSTRUCTION, solved, case)
    return Prompt(context, Item("", response), (), (), stop=() if chat else ("\n",))


def _case(*texts: str, chat: bool) -> str:
    # No text can hold its own hash, so none can close its fence.
    tag = digest(texts)[:6]
    named = zip(("question", "key", "response"), texts, strict=True)
    quoted = "\n".join(fenced(name, text, tag) for name, text in named)
    return f"{quoted}\n{ASKED}" + ("" if chat else "\nVerdict:")


def _options(prompt: Prompt) -> list[str]:
    """As they were shown, since the response names them by those labels."""
    if not prompt.labels:
        return list(prompt.options)
    return [f"{label}. {text}" for label, text in zip(prompt.labels, prompt.options, strict=True)]


def _key(prompt: Prompt) -> str:
    item, options = prompt.item, _options(prompt)
    if item.target is not None:
        return options[prompt.order.index(item.target)]
    keys = list(item.answers)
    if item.kind == "selection":
        keys = [
            "All of these, and no other: "
            + "; ".join(options[prompt.order.index(option)] for option in selected(key))
            for key in keys
        ]
    return "\n".join(keys if len(keys) == 1 else ["Any one of these lines:", *keys])


def _is_right(prompt: Prompt, reading: Reading) -> bool:
    if prompt.item.target is None:
        return reading.scores.get("score") == 1
    is_chosen = reading.position == prompt.order.index(prompt.item.target)
    return is_chosen and reading.status == Status.ANSWERED


def _decided(prompt: Prompt, reading: Reading, verdict: str) -> Reading:
    """The rules' answer stays only where the verdict allows it."""
    item, is_right = prompt.item, verdict == CORRECT
    status = Status.ANSWERED
    if verdict == NOT_ATTEMPTED:
        status = Status.REFUSED if reading.status == Status.REFUSED else Status.UNREADABLE
    # Other words may mean the key, so a short text may have been read well and compared badly.
    may_stand = item.kind == "text" or is_right == _is_right(prompt, reading)
    if verdict == NOT_ATTEMPTED or not may_stand:
        reading = replace(reading, position=None, parsed=None, span=None)
    if is_right and item.target is not None:
        reading = replace(reading, position=prompt.order.index(item.target))
    elif is_right and reading.parsed is None:
        reading = replace(reading, parsed=item.right_answer)
    scores = {**reading.scores, "score": float(is_right)}
    return replace(
        reading, status=status, rule=MATCHER, certainty=None, outcome=verdict, scores=scores
    )
