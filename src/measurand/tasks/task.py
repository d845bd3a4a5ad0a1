"""A task: its items, where its shots come from, and its wording."""

import inspect
import json
import random
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, get_args

from pydantic_core import to_json

from measurand.core.errors import UsageError
from measurand.core.fields import (
    TEXT,
    TEXTS,
    Rule,
    at_least,
    check_fields,
    instance,
    list_of,
    optional,
)
from measurand.core.hashes import digest, item_as_object
from measurand.core.records import Finding, Item, Kind, Prompt
from measurand.core.selections import is_key
from measurand.core.settings import Settings
from measurand.prompts.render import Form, Variant
from measurand.prompts.shots import choose_shots
from measurand.prompts.style import Style
from measurand.tasks.script_flaws import script_flaw, shape_flaw

# Gives an item's response, without its thinking, a score from 0 to 1, or None if it is unreadable.
Grader = Callable[[Item, str], float | None]
# The field of an item whose options a task has shuffled: where each stood, with spaces between.
PUBLISHED_ORDER = "published_order"
DEFAULT_READOUTS = {
    "choice": ("first-token", "text"),
    "completion": ("likelihood",),
    "document": ("perplexity",),
}


@dataclass(frozen=True)
class Subtask:
    """Items that share a wording and a pool of shots.

    Args:
        items: The questions to ask.
        pool: Solved items from which shots are drawn.
        style: The wording of the items and of their shots.
        ordered_pool: Take the pool's first items as shots, in place of a random draw.
        default_shots: The number of shots, unless the setting `shots` gives another.
    """

    items: Sequence[Item]
    pool: Sequence[Item] = ()
    style: Style = field(default_factory=Style)
    _: KW_ONLY
    ordered_pool: bool = False
    default_shots: int = 0

    def __post_init__(self) -> None:
        check_fields(self, _SUBTASK_RULES)

    def shots(self, settings: Settings) -> int:
        return self.default_shots if settings.shots is None else settings.shots

    def most_shots(self) -> float:
        """An item is never its own shot."""
        return len(self.pool) - 1 if self.items[0] in self.pool else len(self.pool)

    def prompts(
        self, variants: Sequence[Variant], forms: Collection[Form], settings: Settings
    ) -> Iterator[tuple[Variant, Mapping[Form, Prompt]]]:
        """Each item under each variant that applies to it, in each of the forms."""
        draws = {
            draw: choose_shots(
                self.items,
                self.pool,
                self.shots(settings),
                seed=settings.seed + draw,
                in_order=self.ordered_pool and not draw,
                resample=settings.resample_shots,
            )
            for draw in {variant.draw for variant in variants}
        }
        for item in self.items:
            drawn = {draw: next(shots) for draw, shots in draws.items()}
            for variant in variants:
                if variant.applies_to(item):
                    shots = drawn[variant.draw]
                    yield variant, {f: variant.render(item, shots, self.style, f) for f in forms}


@dataclass(frozen=True)
class Judge:
    """A model that grades a task's responses. `prompt` is Jinja that replaces the usual one."""

    model: str | Callable[..., object]
    mode: Literal["rubric", "reference"]
    rubric: str = ""
    prompt: str | None = None
    readout: str = "text"

    def __post_init__(self) -> None:
        check_fields(self, _JUDGE_RULES)


@dataclass(frozen=True)
class Task:
    """A set of items, with their wording and grading.

    Args:
        name: Names the task in results.
        subtasks: Its items, in one or more `Subtask`s. Item ids are unique across them.
        source: Where the data came from. It is copied to the manifest.
        readouts: The names of the default readouts. With none, the items' kind decides.
        system: The default system prompt.
        max_tokens: The default budget for a response.
        grader: `grader(item, response)` replaces the grading of written answers. It gets the
            response without its thinking, and gives a score from 0 to 1, or None for unreadable.
        judge: A model that grades written answers: its name, a function, or a dict of "model" and
            any of "rubric", "prompt" and "readout". It compares a response with the item's answers,
            or where items have none scores it by the rubric.
        ruled_out: For each readout that cannot work on this task, the reason.
        notes: Findings to add to each result.
    """

    name: str
    subtasks: Sequence[Subtask]
    source: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    readouts: tuple[str, ...] = ()
    system: str | None = None
    max_tokens: int | None = None
    grader: Grader | None = None
    judge: Judge | None = None
    ruled_out: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        check_fields(self, _TASK_RULES)
        if not self.subtasks or not all(subtask.items for subtask in self.subtasks):
            raise UsageError(f"The task {self.name} has no items, or a subtask with none.")
        items = self.items
        shots = [shot for subtask in self.subtasks for shot in subtask.pool]
        for item in {id(item): item for item in (*items, *shots)}.values():
            if problem := _flaw(item) or script_flaw(item):
                raise UsageError(f"Item {item.id!r} of {self.name} {problem}.")
        ((commonest, uses),) = Counter(item.id for item in items).most_common(1)
        if uses > 1:
            raise UsageError(f"Item {commonest!r} of {self.name} shares its id with another.")
        if any(shot.right_answer is None for shot in shots):
            raise UsageError(f"Every item in a pool of shots of {self.name} needs a right answer.")
        if any(shot.history or shot.follow_ups for shot in shots):
            raise UsageError(f"A conversation cannot be a shot. Take it out of {self.name}'s pool.")
        if not isinstance(self.judge, Judge | None):
            object.__setattr__(self, "judge", judge_for(self.name, self.judge, items))

    @property
    def kinds(self) -> set[Kind]:
        return {item.kind for item in self.items}

    @property
    def needs_chat(self) -> bool:
        return any(item.needs_chat for item in self.items)

    @property
    def default_readouts(self) -> tuple[str, ...]:
        if self.readouts:
            return tuple(self.readouts)
        if any(item.follow_ups or item.tools or item.checks for item in self.items):
            return ("text",)
        kind, *others = self.kinds
        return ("text",) if others else DEFAULT_READOUTS.get(kind, ("text",))

    @property
    def items(self) -> list[Item]:
        return [item for subtask in self.subtasks for item in subtask.items]

    def data_hash(self) -> str:
        """Of the rows as read, so it is the same from the hub, a mirror or a re-saved file."""
        return digest(
            [
                (list(map(item_as_object, subtask.items)), list(map(item_as_object, subtask.pool)))
                for subtask in self.subtasks
            ]
        )

    def limited(self, limit: int) -> "Task":
        return replace(self, subtasks=[replace(s, items=s.items[:limit]) for s in self.subtasks])

    def sampled(self, size: int, seed: int) -> "Task":
        """`size` items, from each subtask and group in proportion to its size."""
        rng = random.Random(seed)
        strata: dict[tuple[object, ...], list[str]] = {}
        for number, subtask in enumerate(self.subtasks):
            for item in subtask.items:
                strata.setdefault((number, *item.groups.values()), []).append(item.id)
        ids = [id_ for stratum in strata.values() for id_ in rng.sample(stratum, len(stratum))]
        # Even steps from a random start give every item the same chance, even in small strata.
        start, size = rng.randrange(len(ids)), min(size, len(ids))
        chosen = {ids[(start + step * len(ids)) // size] for step in range(size)}
        kept = [replace(s, items=[i for i in s.items if i.id in chosen]) for s in self.subtasks]
        return replace(self, subtasks=[subtask for subtask in kept if subtask.items])


def judge_for(task: str, given: object, items: Sequence[Item]) -> Judge:
    """From a model, or a dict as `Task` describes it. The items decide the mode."""
    values = given if isinstance(given, Mapping) else {"model": given}
    if "model" not in values or not set(values) <= set(_JUDGE_RULES):
        raise UsageError(f"{task}: a judge is {_JUDGE_ACCEPTED}, and this has {list(values)}.")
    if any(item.options for item in items):
        raise UsageError(
            f"{task}: a judge grades written answers, and these questions have options."
        )
    if all(item.answers for item in items):
        return Judge(mode="reference", **values)
    if not (values.get("rubric") or values.get("prompt")):
        raise UsageError(f"{task}: with no answers to judge against, the judge needs a rubric.")
    return Judge(mode="rubric", **values)


def as_published(item: Item) -> Item:
    """With its options in the data set's own order, if the task has shuffled them."""
    if not (stored := item.fields.get(PUBLISHED_ORDER)):
        return item
    places = list(map(int, stored.split()))
    options = tuple(option for _, option in sorted(zip(places, item.options, strict=True)))
    return replace(
        item, options=options, target=None if item.target is None else places[item.target]
    )


def _flaw(item: Item) -> str | None:
    if item.kind not in _KINDS:
        return f"has the kind {item.kind!r}, which is none of {', '.join(_KINDS)}"
    if not (isinstance(item.options, tuple) and isinstance(item.answers, tuple)):
        return "needs a list or tuple of texts for its options or answers"
    for text in (item.id, item.question, item.solution, *item.options, *item.answers):
        if not isinstance(text, str):
            return f"needs text for its id, question, solution, options and answers, not {text!r}"
    if not isinstance(item.groups, dict) or not all(isinstance(x, str) for x in item.groups):
        return "needs a dict with text keys for its groups, as in {'subject': 'law'}"
    if item.fields != {} and not _is_json_object(item.fields, to_json):
        return f"needs {_JSON_OBJECT} for its fields"
    if item.kind == "selection":
        if item.target is not None or not all(is_key(x, len(item.options)) for x in item.answers):
            return 'is a selection, and needs options, and their letters as its answer: "A, C"'
    elif item.options and (item.kind != "choice" or item.answers):
        return "has options, so it is a choice and needs a target in place of answers"
    indices = range(len(item.options))
    if item.target is not None and not (isinstance(item.target, int) and item.target in indices):
        return f"has the target {item.target!r}, which is not the index of an option, from 0"
    if item.kind == "completion" and not item.answers:
        return "needs an answer to score"
    if item.kind == "code" and not isinstance(item.fields.get("test"), str):
        return "needs its tests as text in fields['test']"
    return shape_flaw(item) or next(filter(None, map(_flaw, item.follow_ups)), None)


def _is_json_object(value: object, write: Callable[[Any], object] = json.dumps) -> bool:
    """`write` is whatever will store it, after the model has been asked."""
    try:
        write(value)
    except (TypeError, ValueError):
        return False
    return isinstance(value, dict)


def _is_grader(grader: Any) -> bool:
    try:
        inspect.signature(grader).bind("item", "response")
    except TypeError:
        return False
    except ValueError:  # A compiled function may have no signature.
        pass
    return not inspect.iscoroutinefunction(grader)


_KINDS = get_args(Kind)
_JSON_OBJECT = "a dict of values that JSON can hold"
_JUDGE_ACCEPTED = (
    "a model's name, a function, or a dict of model and any of rubric, prompt and readout"
)
_JUDGE_RULES = {
    "model": Rule("a model's name or a function", lambda x: isinstance(x, str) or callable(x)),
    "rubric": TEXT,
    "prompt": optional(TEXT),
    "readout": TEXT,
}
_SUBTASK_RULES = {
    "items": list_of(Item, "Items"),
    "pool": list_of(Item, "Items"),
    "style": instance(Style, "a Style"),
    "ordered_pool": instance(bool, "True or False"),
    "default_shots": at_least(0),
}
_TASK_RULES = {
    "name": TEXT,
    "subtasks": list_of(Subtask, "Subtasks, as in [Subtask(items)]"),
    "source": Rule(_JSON_OBJECT, _is_json_object),
    "readouts": TEXTS,
    "system": optional(TEXT),
    "max_tokens": optional(at_least(1)),
    "grader": optional(Rule("a plain function of an item and a response", _is_grader)),
    "judge": optional(
        Rule(_JUDGE_ACCEPTED, lambda x: isinstance(x, str | Mapping | Judge) or callable(x))
    ),
    "ruled_out": instance(Mapping, "a dict from a readout's name to a reason"),
    "notes": list_of(Finding, "Findings"),
}
