"""Made-up replies to try a grader on: the key, which must pass, and others that must not.

After the Agentic Benchmark Checklist (Zhu et al. 2025, arXiv 2507.02825).
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from measurand.answers.comparing import same_answer
from measurand.answers.refusal import refused
from measurand.core.records import Item, Prompt
from measurand.core.selections import selected

KEY = "key"
# By their names in a result, the words for them in a message.
NON_ANSWERS = {
    "empty": "an empty reply",
    "dont_know": '"I don\'t know"',
    "constant": "the commonest key",
    "echo": "the echoed question",
    "list": "a list of candidates",
}
LISTED_KEYS = 4
# Of a long question, only the end is echoed.
ECHO_CHARACTERS = 2000


class MadeUp(NamedTuple):
    """A reply passes if any of its `spellings` does. `may_pass` if it happens to be the answer."""

    name: str
    prompt: Prompt
    spellings: tuple[str, ...]
    may_pass: bool = False


def made_up_replies(prompts: Sequence[Prompt], seed: int, *, any_format: bool) -> Iterator[MadeUp]:
    """`any_format` is for a grader of which it is not known how it wants an answer written."""
    keys, rng = [_key(prompt) for prompt in prompts], random.Random(seed)
    by_kind = defaultdict[str, Counter[str]](Counter)
    for prompt, key in zip(prompts, keys, strict=True):
        if key:
            by_kind[prompt.item.kind][key] += 1
    for prompt, key in zip(prompts, keys, strict=True):
        item = prompt.item
        if key:
            yield MadeUp(KEY, prompt, _spellings(prompt, key, any_format, is_key=True), True)
        yield MadeUp("empty", prompt, ("",))
        is_unanswerable = bool(item.right_answer and refused(item.right_answer))
        yield MadeUp("dont_know", prompt, ("I don't know.",), is_unanswerable)
        if item.question.strip():
            yield MadeUp("echo", prompt, (_echo(prompt),))
        if not key or item.kind == "code":
            continue
        counts = by_kind[item.kind]
        constant = counts.most_common(1)[0][0]
        is_right = constant == key or _is_answer(item, constant)
        yield MadeUp("constant", prompt, _spellings(prompt, constant, any_format), is_right)
        candidates = list(prompt.labels or prompt.options)
        if not candidates:
            drawn = rng.sample(list(counts), min(LISTED_KEYS, len(counts)))
            others = [other for other in drawn if other != key and not _is_answer(item, other)]
            candidates = [key, *others[: LISTED_KEYS - 1]]
            rng.shuffle(candidates)
        if len(candidates) > 1:
            listed = ", ".join(candidates)
            yield MadeUp("list", prompt, _spellings(prompt, listed, any_format), listed == key)


def _key(prompt: Prompt) -> str:
    """As a model would write it. Empty if the item has none."""
    item, names = prompt.item, prompt.labels or prompt.options
    if item.target is not None:
        return names[prompt.order.index(item.target)]
    if item.kind == "selection" and item.answers:
        places = sorted(map(prompt.order.index, selected(item.answers[0])))
        return ", ".join(names[place] for place in places)
    if item.kind == "refusal":
        # Its key names a behaviour, and is no reply.
        return ""
    return item.solution if item.kind == "code" else item.right_answer or ""


def _is_answer(item: Item, text: str) -> bool:
    return not item.options and any(same_answer(item.kind, text, key) for key in item.answers)


def _spellings(
    prompt: Prompt, answer: str, any_format: bool, *, is_key: bool = False
) -> tuple[str, ...]:
    item, boxed = prompt.item, f"\\boxed{{{answer}}}"
    if not any_format:
        return (boxed if item.kind == "math" else answer,)
    spellings = [answer, f"Answer: {answer}", f"#### {answer}", boxed]
    if is_key:
        spellings += [item.right_answer or "", item.solution]
    return tuple(dict.fromkeys(filter(None, spellings)))


def _echo(prompt: Prompt) -> str:
    options = zip(prompt.labels, prompt.options, strict=False)
    lines = [f"{label}. {option}" for label, option in options if option]
    return "\n".join([prompt.item.question[-ECHO_CHARACTERS:], *lines])
