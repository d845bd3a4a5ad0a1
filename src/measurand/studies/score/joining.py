"""Which of a task's items each saved row answers: by its id, or else by its prompt."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from measurand.core.errors import UsageError
from measurand.core.phrases import counted, shortened, some
from measurand.core.records import Finding, Item
from measurand.studies.score.saved_rows import SavedRow

NO_ITEM = "it joins no item of the task"
AMBIGUOUS = "its prompt is that of several items"


@dataclass
class Join:
    """By the rows' numbers: the id of each row's item, or in `left_out` why it has none.

    `disagreeing` joined by id against their prompts, and `crossed` of those have another item's.
    """

    id_column: str | None
    items: dict[int, str] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)
    by_prompt: int = 0
    disagreeing: list[SavedRow] = field(default_factory=list)
    crossed: int = 0
    by_position: int = 0


def user_turns(item: Item) -> list[str]:
    earlier = [message.content for message in item.history if message.role == "user"]
    return [*earlier, item.question, *(turn.question for turn in item.follow_ups)]


def plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split())


def _plain_id(text: str) -> str:
    """A spreadsheet or a data frame turns 7 into 7.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text.strip()).casefold()


class _Index:
    """An exact spelling comes first, so that items which differ only in case stay apart."""

    def __init__(self, items: Sequence[Item], worded: Mapping[str, Iterable[str]]) -> None:
        self.ids = {item.id for item in items}
        self.loose_ids = defaultdict[str, list[str]](list)
        self.turns = {item.id: tuple(map(plain, user_turns(item))) for item in items}
        self.prompts = defaultdict[tuple[bool, tuple[str, ...]], set[str]](set)
        for item in items:
            self.loose_ids[_plain_id(item.id)].append(item.id)
            turns = self.turns[item.id]
            own = turns[len(turns) - len(item.follow_ups) - 1 :]
            wordings = ((plain(text),) for text in worded.get(item.id, ()))
            for asked in (turns, own, own[:1], *wordings):
                self.prompts[True, asked].add(item.id)
                self.prompts[False, tuple(map(str.casefold, asked))].add(item.id)

    def by_id(self, given: str) -> str | None:
        if given in self.ids:
            return given
        alike = self.loose_ids.get(_plain_id(given), ())
        return alike[0] if len(alike) == 1 else None

    def by_prompt(self, asked: tuple[str, ...]) -> set[str]:
        folded = tuple(map(str.casefold, asked))
        return self.prompts.get((True, asked)) or self.prompts.get((False, folded), set())

    def agrees(self, item: str, asked: tuple[str, ...]) -> bool:
        """A harness may put an instruction or the options around the question."""
        return any(
            turn.casefold() in said.casefold() or said.casefold() in turn.casefold()
            for said in asked
            for turn in self.turns[item]
        )


def join(
    rows: Sequence[SavedRow],
    items: Sequence[Item],
    worded: Mapping[str, Iterable[str]],
    *,
    ids_are_positions: bool = False,
) -> Join:
    """`worded` has each item's question as the task would ask it.

    Items with no ids of their own are numbered, and a prompt then says more than an equal number.
    """
    index = _Index(items, worded)
    joined = Join(column := _id_column(rows, index))
    latest: dict[str, str] = {}
    for row in rows:
        asked = tuple(map(plain, row.asked))
        named = index.by_id(given) if (given := row.ids.get(column or "")) else None
        prompted = index.by_prompt(asked)
        if named and (named in prompted or not (ids_are_positions and prompted)):
            item = named
            joined.by_position += ids_are_positions and not asked
            is_later_turn = not set(asked).isdisjoint(index.turns[named])
            if asked and named not in prompted and not is_later_turn:
                joined.crossed += bool(prompted)
                if prompted or not index.agrees(named, asked):
                    joined.disagreeing.append(row)
        elif (before := latest.get(row.model)) and _goes_on(row, asked, index.turns[before]):
            item = before
            joined.by_prompt += 1
        elif len(prompted) == 1:
            (item,) = prompted
            joined.by_prompt += 1
        else:
            joined.left_out[row.number] = AMBIGUOUS if prompted else NO_ITEM
            latest.pop(row.model, None)
            continue
        joined.items[row.number] = latest[row.model] = item
    return joined


def _goes_on(row: SavedRow, asked: tuple[str, ...], turns: tuple[str, ...]) -> bool:
    """Whether it is a later turn of the conversation in the row before."""
    return len(asked) == len(row.replies) == 1 and row.turn != 1 and asked[0] in turns[1:]


def _id_column(rows: Sequence[SavedRow], index: _Index) -> str | None:
    """The one that finds the most items, since a file may also number its own rows."""
    values = defaultdict[str, set[str]](set)
    for row in rows:
        for column, value in row.ids.items():
            values[column].add(value)
    return max(values, key=lambda x: len(set(map(index.by_id, values[x])) - {None}), default=None)


def nothing_joins(
    joined: Join, rows: Sequence[SavedRow], items: Sequence[Item], source: object, task: str
) -> UsageError:
    def side(ids: Iterable[str], prompts: Iterable[str]) -> str:
        distinct, prompt = list(dict.fromkeys(ids)), next(iter(prompts), None)
        of_ids = f"ids {some([repr(shortened(x, 40)) for x in distinct], 3)}" if distinct else ""
        of_prompts = f"prompts such as {shortened(prompt, 60)!r}" if prompt else "no prompts"
        return f"{of_ids or 'no ids'}; {of_prompts}"

    column = joined.id_column or ""
    ids = (row.ids[column] for row in rows if column in row.ids)
    advice = "Check the task, or name a column with --id-column or --question-column."
    if AMBIGUOUS in joined.left_out.values():
        advice = "Several items share a prompt, so give each row its item's id."
    return UsageError(
        f"No row of {source} joins an item of {task}.\n"
        f"  The rows have {side(ids, (row.asked[0] for row in rows if row.asked))}.\n"
        f"  The items have {side((x.id for x in items), (x.question for x in items))}.\n{advice}"
    )


def unanswered(
    joined: Join, rows: Sequence[SavedRow], items: Sequence[Item]
) -> dict[str, list[str]]:
    """By model, the ids of the items that it has no row for."""
    answered = defaultdict[str, set[str | None]](set)
    for row in rows:
        answered[row.model].add(joined.items.get(row.number))
    return {model: [x.id for x in items if x.id not in ids] for model, ids in answered.items()}


def findings(
    joined: Join, rows: Sequence[SavedRow], items: Sequence[Item], task: str
) -> Iterator[Finding]:
    by, of_all = {"task": task}, f"of {counted(len(rows), 'row')}"

    def examples(chosen: Iterable[SavedRow]) -> str:
        return some([_described(row, joined.id_column) for row in chosen], 3)

    if lost := [row for row in rows if joined.left_out.get(row.number) == NO_ITEM]:
        message = (
            f"No item of the task has the id or the prompt of {len(lost):,} {of_all}, which are "
            f"not scored: {examples(lost)}."
        )
        yield Finding("unjoined-rows", "warn", by, message)
    if unsure := [row for row in rows if joined.left_out.get(row.number) == AMBIGUOUS]:
        message = (
            f"Several items have the prompt of {len(unsure):,} {of_all}, which are not scored: "
            f"{examples(unsure)}. Give each its item's id."
        )
        yield Finding("ambiguous-prompts", "warn", by, message)
    if joined.disagreeing:
        crossed = f", and in {joined.crossed:,} it is another item's" if joined.crossed else ""
        message = (
            f"In {len(joined.disagreeing):,} {of_all} the prompt is not that of the item with "
            f"the row's id{crossed}: {examples(joined.disagreeing)}. They are graded by the id. If "
            "the ids are row numbers of another file, join by the prompts with --id-column none."
        )
        yield Finding("prompts-disagree", "fail" if joined.crossed else "warn", by, message)
    if joined.by_position:
        message = (
            f"The items have no ids, so the column {joined.id_column!r} is taken as their position "
            "in the file, from 1. No prompt confirms that: add the prompts, or give the items ids."
        )
        yield Finding("joined-by-position", "warn", by, message)
    for model, missing in unanswered(joined, rows, items).items():
        if missing:
            message = (
                f"The file has no row for {len(missing):,} of {counted(len(items), 'item')}, so "
                f"the scores leave them out: {some([shortened(x, 40) for x in missing], 5)}."
            )
            yield Finding("unanswered-items", "warn", {"model": model, **by}, message)


def _described(row: SavedRow, id_column: str | None) -> str:
    shown = row.ids.get(id_column or "") or next(iter(row.asked), "")
    return f"row {row.number}" + (f" ({shortened(shown, 40)!r})" if shown else "")
