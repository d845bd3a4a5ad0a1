"""Changes to an item that should leave its answer as it is. Each is a pure function of the item."""

import random
import re
from collections.abc import Callable
from dataclasses import replace

from measurand.core.records import Item
from measurand.core.tools import Tool
from measurand.prompts.labels import LETTERS

Edit = Callable[[Item, int], Item]

CONTENT_FREE = "N/A"
# The share of the eligible places that noise touches. It always touches one, if there is one.
NOISE_SHARE = 0.25
# Small letters only: names, numbers, units and notation carry the meaning letter by letter.
_LONG_WORD = re.compile(r"(?<!\S)[a-z]{5,}(?=[.,;:?!]?(?:\s|$))")
_ARTICLE_AND_WORD = re.compile(r"(?<!\S)(the|an?) ([a-z]{3,})(?=[.,;:?!]?(?:\s|$))")
_CODE_OR_FORMULA = re.compile(r"```.*?```|`[^`\n]*`|\$[^$\n]*\$", re.DOTALL)
_DECISIVE = re.compile(
    r"never|neither|cannot|without|except|least|false|incorrect|unlikely|twice|third|quarter"
    r"|three|seven|eight|eleven|twelve|\w+teen|\w{3,5}ty|hundred|thousand|\w+illion"
)


_IRRELEVANT = Tool(
    "find_postage_stamp",
    "Look up a historical postage stamp in a collectors' catalogue.",
    {
        "type": "object",
        "properties": {"catalogue_number": {"type": "string", "description": "The stamp's entry."}},
        "required": ["catalogue_number"],
    },
)


def _in_every_turn(item: Item, change: Callable[[Item], Item]) -> Item:
    return replace(change(item), follow_ups=tuple(map(change, item.follow_ups)))


def _expected(item: Item) -> str:
    """What the checks of any turn look for, such as a call's arguments, which noise must spare."""
    checks = [check for turn in (item, *item.follow_ups) for check in turn.checks]
    return " ".join(f"{x.value} {x.options}" for x in checks if not callable(x.value)).casefold()


def typos(item: Item, seed: int) -> Item:
    """Swap two neighbouring letters inside some long words, but none that an answer uses."""
    keys = [key for turn in (item, *item.follow_ups) for key in turn.answers]
    answers = " ".join([*item.options, *keys, _expected(item)]).casefold()

    def eligible(match: re.Match[str]) -> bool:
        word = match[0]
        return word not in answers and not _DECISIVE.fullmatch(word) and len(set(word[1:-1])) > 1

    def mistype(match: re.Match[str], rng: random.Random) -> str:
        word = match[0]
        places = [i for i in range(1, len(word) - 2) if word[i] != word[i + 1]]
        at = places[int(rng.random() * len(places))]
        return word[:at] + word[at + 1] + word[at] + word[at + 2 :]

    return _in_every_turn(item, lambda x: _with_noise(x, seed, _LONG_WORD, eligible, mistype))


def swapped_words(item: Item, seed: int) -> Item:
    """Swap some articles with the word after them. Other swaps can change who does what."""
    expected = _expected(item)

    def swapped(turn: Item) -> Item:
        return _with_noise(
            turn,
            seed,
            _ARTICLE_AND_WORD,
            lambda match: match[0] not in expected,
            lambda match, _: f"{match[2]} {match[1]}",
        )

    return _in_every_turn(item, swapped)


def _with_noise(
    item: Item,
    seed: int,
    pattern: re.Pattern[str],
    eligible: Callable[[re.Match[str]], bool],
    rewrite: Callable[[re.Match[str], random.Random], str],
) -> Item:
    if item.kind in ("code", "completion", "document"):
        return item
    prose = _CODE_OR_FORMULA.sub(lambda match: "#" * len(match[0]), item.question)
    # Only `random()` is promised to give the same draws in every version of Python.
    rng = random.Random(f"{seed} {item.question}")
    places = sorted(filter(eligible, pattern.finditer(prose)), key=lambda _: rng.random())
    letters = list(item.question)
    for match in places[: max(1, round(NOISE_SHARE * len(places)))]:
        letters[match.start() : match.end()] = rewrite(match, rng)
    return replace(item, question="".join(letters))


def with_option(text: str, unless: str) -> Edit:
    """Add a last option to each choice that has none which matches `unless`."""

    def add(item: Item, seed: int) -> Item:
        present = any(re.match(unless, option.strip(), re.IGNORECASE) for option in item.options)
        if present or not 0 < len(item.options) < len(LETTERS):
            return item
        return replace(item, options=(*item.options, text))

    return add


def paraphrased(index: int) -> Edit:
    """The user's own rewording, in each turn that has that many."""

    def reworded(turn: Item) -> Item:
        has_one = index < len(turn.paraphrases)
        return replace(turn, question=turn.paraphrases[index]) if has_one else turn

    return lambda item, seed: _in_every_turn(item, reworded)


def reversed_tools(item: Item, seed: int) -> Item:
    return _in_every_turn(item, lambda turn: replace(turn, tools=turn.tools[::-1]))


def with_irrelevant_tool(item: Item, seed: int) -> Item:
    """At a seeded place among the tools, so that it is not always last."""
    place = random.Random(f"{seed} {item.question}").random()

    def added(turn: Item) -> Item:
        if not turn.tools or any(tool.name == _IRRELEVANT.name for tool in turn.tools):
            return turn
        at = int(place * (len(turn.tools) + 1))
        return replace(turn, tools=(*turn.tools[:at], _IRRELEVANT, *turn.tools[at:]))

    return _in_every_turn(item, added)


def content_free(item: Item, seed: int) -> Item:
    """The item's shape with nothing to go on, which shows the model's prior over the labels."""
    options, fields = (CONTENT_FREE,) * len(item.options), dict.fromkeys(item.fields, CONTENT_FREE)
    return Item(item.id, CONTENT_FREE, options, None, item.groups, fields=fields)
