"""An observation's turns, calls and verdicts, as the replies that they were made of."""

import json
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from measurand.answers.stated import UNFINISHED_THINKING
from measurand.backends.protocol import Generated
from measurand.checks.registry import JUDGED, needs_outside_help, split_type
from measurand.core.checks import Check, CheckResult
from measurand.core.records import Item, Prompt, Status, as_message
from measurand.core.settings import Settings
from measurand.core.tools import ToolCall
from measurand.prompts.tools import tools_text
from measurand.runs.conversations import STEP_LIMIT
from measurand.runs.extractor import EXTRACTOR
from measurand.runs.grading import ALREADY_GRADED, OWN_GRADER
from measurand.runs.matcher import MATCHER
from measurand.studies.score.replay import Played, items_by_turn

Row = Mapping[str, Any]
# The rules of readings that cannot be made again, since what made them is not at hand.
NOT_OURS = (EXTRACTOR, MATCHER, OWN_GRADER, *ALREADY_GRADED)


def can_be_read_again(row: Row) -> bool:
    """Of a row with a script or turns. A conversation that broke off has failed, and stays so."""
    turns = json.loads(row["turns"] or "[]")
    if row["status"] == Status.FAILED and row["rule"] == OWN_GRADER:
        # The command stopped while it was grading, perhaps with every reply in.
        asked = 1 + len(json.loads(row["script"] or "{}").get("follow_ups", ()))
        replies = turns or [row]
        return len(replies) >= asked and all(turn["finish_reason"] for turn in replies)
    rules = (turn["rule"] for turn in (row, *turns))
    return row["status"] != Status.FAILED and set(rules).isdisjoint(NOT_OURS)


def with_turns(
    row: Row, prompt: Prompt, reply: Generated, settings: Settings
) -> tuple[Prompt, list[Played]]:
    """`prompt` and `reply` are the row's, less what only its turns and its script can tell."""
    turns, item = json.loads(row["turns"] or "[]"), prompt.item
    if not (turns or row["script"] or row["tool_calls"] or row["retrieved"]):
        return prompt, [Played(reply)]
    offers = tuple(tool.offer for tool in item.tools)
    if offers and tools_text(offers) not in prompt.messages[0].content:
        prompt = replace(prompt, tools=offers)
    if len(turns) > 1 + len(item.follow_ups):
        prompt = replace(prompt, challenge=turns[-1]["user"])
    if not turns:
        turns = [{**row, **{x: json.loads(row[x] or "[]") for x in ("steps", "tool_calls")}}]
    results = [CheckResult(**fields) for fields in json.loads(row["checks"] or "[]")]
    played = []
    for number, (turn, own) in enumerate(zip(turns, items_by_turn(prompt), strict=True), start=1):
        stored = [x for x in results if x.turn == min(number, 1 + len(item.follow_ups))]
        if prompt.challenge and number == len(turns) - 1:
            # Of the answer before a challenge, only the score is stored.
            passed = None if turn["score"] is None else bool(turn["score"])
            stored = [replace(result, passed=passed) for result in stored]
        played.append(
            Played(
                _reply(turn, reply),
                tuple(map(as_message, turn["steps"])),
                tuple(_standing(own, stored, settings)),
                turn["rule"] == STEP_LIMIT,
            )
        )
    return prompt, played


def _reply(turn: Row, last: Generated) -> Generated:
    return replace(
        last,
        text=turn["response"],
        finish_reason=turn["finish_reason"],
        reasoning=turn["reasoning"],
        unfinished_thought=turn["rule"] == UNFINISHED_THINKING.rule and not turn["response"],
        tool_calls=tuple(map(ToolCall.from_openai, turn["tool_calls"])),
        retrieved=tuple(turn["retrieved"] or ()),
    )


def _standing(item: Item, stored: list[CheckResult], settings: Settings) -> Iterator[CheckResult]:
    """The stored results of the checks whose judge or function is not at hand."""
    by_check = defaultdict[tuple[str, str], deque[CheckResult]](deque)
    for result in stored:
        by_check[result.name, result.type].append(result)
    # Checks of one name and type are told apart by their order alone, so they stand together.
    lacking = {_called(check) for check in item.checks if not _is_at_hand(check, settings)}
    for check in item.checks:
        if _called(check) in lacking and (results := by_check[_called(check)]):
            yield results.popleft()


def _called(check: Check) -> tuple[str, str]:
    return check.name or check.type, check.type


def _is_at_hand(check: Check, settings: Settings) -> bool:
    if not needs_outside_help(check):
        return True
    if split_type(check.type)[0] in JUDGED:
        return bool(settings.judge)
    return settings.allow_import and isinstance(check.value, str)
