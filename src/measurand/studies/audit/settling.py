"""audit --settle: ask in rounds, and drop a variant once its checks have passed or failed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import polars as pl

from measurand.analysis.checks import Verdict
from measurand.analysis.drawn import Arm, Drawn, arm_of
from measurand.core.phrases import counted, some
from measurand.core.records import Item
from measurand.core.settings import Settings
from measurand.prompts.render import Variant
from measurand.readouts.base import Readout
from measurand.report.progress import announce
from measurand.runs.runner import Trial
from measurand.session.asked_model import Model
from measurand.session.design import cross
from measurand.session.rounds import Order, Rounds, Stop, count_requests, ladder
from measurand.studies.audit.design import Design, Reopening
from measurand.studies.audit.schedule import FIRST_STEPS, GROWTH, Schedule
from measurand.studies.audit.settings import AUDIT_SAMPLE
from measurand.tasks.task import Task

# The verdicts on the observations so far that are worth settling.
Look = Callable[[pl.DataFrame, Drawn], list[Verdict]]


def items_to_design_on(task: Task, order: Order) -> Task:
    """The first of the order, and those that call for the most rotations, paraphrases and tools."""

    def turns(item: Item) -> list[Item]:
        return [item, *item.follow_ups]

    needs: list[Callable[[Item], int]] = [
        lambda item: len(item.options),
        lambda item: max(len(turn.paraphrases) for turn in turns(item)),
        lambda item: max(len(turn.tools) for turn in turns(item)),
    ]
    part = order.part(task, 0, AUDIT_SAMPLE, (max(task.items, key=need) for need in needs))
    assert part is not None
    return part


@dataclass(frozen=True)
class _Way:
    """A variant, with the model that answers it and its readouts."""

    model: Model
    variant: Variant
    readouts: dict[int, Readout]


class Settling:
    """`planned` is the design of a few items, which each round repeats on further ones."""

    def __init__(
        self,
        task: Task,
        order: Order,
        planned: Design,
        models: Mapping[Reopening, Model],
        settings: Settings,
    ) -> None:
        self._task, self._order, self._settings = task, order, settings
        self._ways: dict[int, _Way] = {}
        by_arm: dict[Arm, list[Trial]] = {}
        for changes, trials in planned.by_model.items():
            for trial in trials:
                assert trial.variant is not None
                way = _Way(models[changes], trial.variant, {})
                way = self._ways.setdefault(id(trial.variant), way)
                way.readouts[id(trial.readout)] = trial.readout
                by_arm.setdefault(arm_of(trial.variant.name, trial.readout.name), []).append(trial)
        items = len({order.places[task.name, x.prompt.item.id] for x in planned.trials})
        weights = {arm: count_requests(trials) / items for arm, trials in by_arm.items()}
        most = min(settings.sample or order.size, order.size)
        self._schedule = Schedule(ladder(most, FIRST_STEPS, GROWTH), weights)
        self._drawn = Drawn(order.size, dict.fromkeys(by_arm, 0))

    @property
    def most_items(self) -> int:
        return self._schedule.steps[-1]

    def most_further_requests(self) -> int:
        further = self.most_items - self._schedule.steps[1]
        return math.ceil(further * sum(self._schedule.weights.values()))

    def ask(self, rounds: Rounds, look: Look, recorded: Drawn | None, **of_the_first: Any) -> None:
        """With `recorded` depths, as in `rerun`, it asks just as far as those."""
        drawn, verdicts, said = self._drawn, list[Verdict](), ""
        first = dict.fromkeys(drawn.depths, self._schedule.steps[1])
        if recorded:
            first = {arm: min(recorded.depths.get(arm, 0), self.most_items) for arm in first}
        wanted = [replace(drawn, depths=first)]
        with rounds.until_interrupted():
            while rounds.ask(self._batches(drawn, wanted[-1]), self._order, **of_the_first):
                if recorded or rounds.stopped:
                    break
                drawn = wanted[-1]
                verdicts, earlier = look(rounds.observations(), drawn), verdicts
                # A round may only bring some variants level with the deepest.
                if (news := _progress_text(drawn, verdicts, earlier)) != said:
                    announce(news)
                said = _progress_text(drawn, verdicts, verdicts)
                if not (step := self._schedule.next_round(verdicts, drawn, rounds.requests_left())):
                    break
                wanted.append(step)
        drawn = wanted[rounds.count - 1]
        rounds.record(drawn.as_json(), self._why_it_ended(verdicts, drawn))

    def _why_it_ended(self, verdicts: Sequence[Verdict], drawn: Drawn) -> Stop:
        if self._schedule.next_round(verdicts, drawn):
            return "budget"
        is_settled = all(verdict.level in ("pass", "fail") for verdict in verdicts)
        return "settled" if is_settled else "no more items"

    def _batches(self, before: Drawn, after: Drawn) -> list[tuple[Model, list[Trial]]]:
        """Items are rendered in the same blocks for every arm, so that they get the same shots."""
        batches: dict[Model, list[Trial]] = {}
        for start, stop in pairwise(self._schedule.steps):
            arms = {
                arm for arm, depth in before.depths.items() if depth <= start < after.depths[arm]
            }
            if not arms or not (block := self._order.part(self._task, start, stop)):
                continue
            for way in self._ways.values():
                name = way.variant.name
                if readouts := [x for x in way.readouts.values() if arm_of(name, x.name) in arms]:
                    trials = cross(block, [way.variant], readouts, self._settings)
                    batches.setdefault(way.model, []).extend(trials)
        return [(model, trials) for model, trials in batches.items() if trials]


def _progress_text(drawn: Drawn, verdicts: Sequence[Verdict], earlier: Sequence[Verdict]) -> str:
    def named(among: Sequence[Verdict], level: str) -> list[str]:
        checks = [x.check for x in among if x.level == level]
        return [f"{x.code} ({', '.join(x.readouts)})" for x in checks]

    settled = sum(verdict.level in ("pass", "fail") for verdict in verdicts)
    text = (
        f"Up to {counted(max(drawn.depths.values()), 'item')}: {settled} of "
        f"{counted(len(verdicts), 'check')} settled."
    )
    for level, word in (("fail", "Failed"), ("pass", "Passed")):
        if new := [name for name in named(verdicts, level) if name not in named(earlier, level)]:
            text += f" {word}: {some(new, 3)}."
    return text
