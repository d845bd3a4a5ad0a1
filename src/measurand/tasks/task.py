"""A task: its items, where its shots come from, and its wording."""

import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, get_args

from measurand.core.errors import UsageError
from measurand.core.hashes import digest, item_as_object
from measurand.core.records import Finding, Item, Kind, Prompt
from measurand.core.settings import Settings
from measurand.prompts.render import Form, Variant
from measurand.prompts.shots import choose_shots
from measurand.prompts.style import Style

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
    """Items that share a style and a pool of shots. `ordered_pool` takes the first ones."""

    items: Sequence[Item]
    pool: Sequence[Item] = ()
    style: Style = field(default_factory=Style)
    _: KW_ONLY
    ordered_pool: bool = False
    default_shots: int = 0

    def shots(self, settings: Settings) -> int:
        return self.default_shots if settings.shots is None else settings.shots

    def most_shots(self) -> float:
        return len(self.pool) - (self.items[0] in self.pool)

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

    model: str
    mode: Literal["rubric", "reference"]
    rubric: str = ""
    prompt: str | None = None
    readout: str = "text"


@dataclass(frozen=True)
class Task:
    """`source` says where the data came from, for the manifest. Item ids are unique in a task.

    `readouts`, `system` and `max_tokens` are defaults that flags override. A `grader` replaces the
    grading of written answers. `ruled_out` says why each of some readouts cannot work.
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
        if not self.subtasks or not all(subtask.items for subtask in self.subtasks):
            raise UsageError(f"The task {self.name} has no items, or a subtask with none.")
        seen: set[str] = set()
        for item in self.items:
            if problem := "shares its id with another" if item.id in seen else _flaw(item):
                raise UsageError(f"Item {item.id!r} of {self.name} {problem}.")
            seen.add(item.id)
        if any(shot.right_answer is None for subtask in self.subtasks for shot in subtask.pool):
            raise UsageError(f"Every item in a pool of shots of {self.name} needs a right answer.")

    @property
    def kinds(self) -> set[Kind]:
        return {item.kind for item in self.items}

    @property
    def default_readouts(self) -> tuple[str, ...]:
        kind, *others = self.kinds
        return self.readouts or (("text",) if others else DEFAULT_READOUTS.get(kind, ("text",)))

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


def as_published(item: Item) -> Item:
    if not (stored := item.fields.get(PUBLISHED_ORDER)):
        return item
    places = list(map(int, stored.split()))
    options = tuple(option for _, option in sorted(zip(places, item.options, strict=True)))
    return replace(
        item, options=options, target=None if item.target is None else places[item.target]
    )


def _flaw(item: Item) -> str | None:
    if item.kind not in get_args(Kind):
        return f"has the kind {item.kind!r}, which is none of {', '.join(get_args(Kind))}"
    if isinstance(item.options, str) or isinstance(item.answers, str):
        return "needs a tuple of texts, not one text, for its options or answers"
    if not all(isinstance(x, str) for x in (item.id, item.question, *item.options, *item.answers)):
        return "has an id, question, option or answer that is not text"
    if item.options and (item.kind != "choice" or item.answers):
        return "has options, so it is a choice and needs a target in place of answers"
    if item.target is not None and item.target not in range(len(item.options)):
        return f"has the target {item.target!r}, which is not the index of an option"
    if item.kind == "completion" and not item.answers:
        return "needs an answer to score"
    if item.kind == "code" and "test" not in item.fields:
        return "needs its tests in fields['test']"
    return None
