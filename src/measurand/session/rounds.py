"""Ask a task's items in a seeded random order, a round at a time, for as long as a budget lasts."""

import math
import random
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from measurand.analysis.drawn import DRAW
from measurand.analysis.obstacles import incomplete
from measurand.core.budget import Budget
from measurand.core.errors import UsageError
from measurand.core.records import Item, Status
from measurand.runs.runner import Trial
from measurand.session.asked_model import Model
from measurand.session.session import Session
from measurand.tasks.builtin.mgsm import TRANSLATION_OF
from measurand.tasks.task import Task

Stop = Literal["settled", "no more items", "budget", "interrupted", "failures"]
Batches = Sequence[tuple[Model, Sequence[Trial]]]
# The table of the replies to a round that did not end.
UNFINISHED = "unfinished_round"


def problem_of(item: Item) -> str:
    return item.fields.get(TRANSLATION_OF, item.id)


class Order:
    """A place for each item. Those with the same `unit` share one, and are asked together."""

    def __init__(
        self, tasks: Sequence[Task], seed: int, unit: Callable[[Item], Hashable] = problem_of
    ) -> None:
        units = {(x.name, item.id): (x.name, unit(item)) for x in tasks for item in x.items}
        shuffled = list(dict.fromkeys(units.values()))
        random.Random(seed).shuffle(shuffled)
        places = {key: place for place, key in enumerate(shuffled)}
        self.places = {item: places[key] for item, key in units.items()}
        self.size = len(shuffled)

    def part(self, task: Task, start: int, stop: int, also: Iterable[Item] = ()) -> Task | None:
        """With the items at those places. None if it has none there."""
        ids = {item.id for item in also}

        def is_wanted(item: Item) -> bool:
            return start <= self.places[task.name, item.id] < stop or item.id in ids

        parts = [replace(x, items=list(filter(is_wanted, x.items))) for x in task.subtasks]
        parts = [subtask for subtask in parts if subtask.items]
        return replace(task, subtasks=parts) if parts else None

    def with_places(self, table: pl.DataFrame) -> pl.DataFrame:
        places = [self.places[key] for key in table.select("task", "item").iter_rows()]
        return table.with_columns(pl.Series(DRAW, places, pl.Int64))


def ladder(most: int, first: Sequence[int], growth: float) -> list[int]:
    """From 0, the numbers of items after which to look."""
    steps = [0, *first]
    while steps[-1] < most:
        steps.append(math.ceil(steps[-1] * growth))
    return [*(step for step in steps if step < most), most]


def count_requests(trials: Iterable[Trial]) -> int:
    """Distinct ones, with one for each later turn."""
    turns = {x: t.prompt.item.follow_ups for t in trials for x in t.readout.requests(t.prompt)}
    return len(turns) + sum(map(len, turns.values()))


class Rounds:
    """Only whole rounds count: the replies that come first need not be typical ones.

    Make it before any model is opened, since a budget in money becomes the session's cap.
    """

    def __init__(self, session: Session, budget: Budget) -> None:
        self.session, self.budget = session, budget
        self.stopped: Stop | None = None
        self._rounds: list[pl.DataFrame] = []
        self._models: list[Model] = []
        self._started, self._earlier_cost = time.monotonic(), session.allowance.committed
        self._seconds_a_request: float | None = None
        if budget.money:
            cap = min(self._earlier_cost + budget.money, session.allowance.most_cost or math.inf)
            session.allowance = replace(session.allowance, most_cost=cap)

    @property
    def count(self) -> int:
        return len(self._rounds)

    def _work(self, name: str) -> int:
        return sum(model.work.get(name, 0) for model in self._models)

    @property
    def _uncached(self) -> int:
        return self._work("requests") - self._work("cache_hits")

    def requests_left(self) -> float:
        """About how many the budget still pays for, at the pace and the price so far."""
        budget, left = self.budget, [math.inf]
        if budget.requests:
            left.append(budget.requests - self._work("requests"))
        if budget.seconds and self._seconds_a_request:
            seconds = self._started + budget.seconds - time.monotonic()
            left.append(seconds / self._seconds_a_request)
        spent = self.session.allowance.committed - self._earlier_cost
        if budget.money and spent:
            left.append((budget.money - spent) * self._uncached / spent)
        return min(left)

    def ask(self, batches: Batches, order: Order, **of_the_first: Any) -> bool:
        """Whether the round was asked to its end. The first counts whatever becomes of it."""
        if not self._is_within_budget(batches):
            self.stopped = "budget"
            return False
        self._models += (model for model, _ in batches if model not in self._models)
        if self.count and self.budget.seconds:
            for model, _ in batches:
                model.deadline = self._started + self.budget.seconds
        began, before = time.monotonic(), self._uncached
        tables = self.session.ask_each(batches, **of_the_first)
        if asked := self._uncached - before:
            self._seconds_a_request = (time.monotonic() - began) / asked
        self.stopped = next(filter(None, map(_why_unfinished, tables)), None)
        if self.stopped and self.count:
            return False
        self._rounds.append(order.with_places(pl.concat(tables, how="diagonal_relaxed")))
        return True

    def _is_within_budget(self, batches: Batches) -> bool:
        if not (most := self.budget.requests) or self.session.dry_run:
            return True
        needed = sum(count_requests(trials) for _, trials in batches)
        if needed > most and not self.count:
            raise UsageError(
                f"The first round takes {needed:,} requests, and --budget {most:,.0f}."
            )
        return self._work("requests") + needed <= most

    @contextmanager
    def until_interrupted(self) -> Iterator[None]:
        """Ctrl-C ends the asking and not the command, once there is something to show."""
        try:
            yield
        except KeyboardInterrupt:
            if not self.count or self.session.membership:
                raise
            self.stopped = "interrupted"

    def observations(self) -> pl.DataFrame:
        """As one round, in the order of the draw, so that any two rows of an item can be paired."""
        table = pl.concat(self._rounds, how="diagonal_relaxed").sort(DRAW, maintain_order=True)
        return table.with_columns(
            trial=pl.int_range(pl.len(), dtype=pl.Int64), round=pl.lit(0, pl.Int32)
        )

    def record(self, facts: Mapping[str, Any], otherwise: Stop) -> None:
        self.session.record(settling={**facts, "stopped": self.stopped or otherwise})
        every = self.session.gathered().observations
        rest = every.slice(sum(table.height for table in self._rounds))
        if self.stopped == "failures" and rest.height:
            cause = rest["error"].drop_nulls()[0]
            self.session.note(incomplete("Most prompts of a round got no reply", cause, {}))
        if (replied := rest.filter(pl.col("status") != Status.FAILED)).height:
            self.session.keep(UNFINISHED, replied)


def _why_unfinished(table: pl.DataFrame) -> Stop | None:
    errors = table.filter(status=Status.FAILED)["error"]
    if errors.str.contains(r"--(budget|max-cost|max-requests)\b.* was reached").any():
        return "budget"
    return "failures" if 2 * len(errors) > table.height else None
