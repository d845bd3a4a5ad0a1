"""Which variants a settling audit asks next, given its verdicts so far. It asks nothing itself."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from measurand.analysis.checks import Verdict
from measurand.analysis.drawn import ORDERS, Arm, Drawn
from measurand.core.records import BASELINE
from measurand.studies.audit.settings import AUDIT_SAMPLE

FIRST_STEPS, GROWTH = (16, 32, 48, 64, 80, AUDIT_SAMPLE), 1.15


@dataclass(frozen=True)
class Schedule:
    """`steps` are the depths that an arm can have, and `weights` its requests for each item."""

    steps: Sequence[int]
    weights: Mapping[Arm, float]

    def next_round(
        self, verdicts: Sequence[Verdict], drawn: Drawn, left: float = math.inf
    ) -> Drawn | None:
        """None if nothing is open, or if the requests that are `left` pay for no further step.

        Where they are limited, the checks that would cost least to settle come first.
        """
        goals = sorted(self._goals(verdicts, drawn, is_thrifty=left < math.inf), key=self._cost)
        if score := self._for_the_score(drawn):
            goals.insert(0, score)
        chosen: dict[Arm, float] = {}
        for goal in goals:
            wider = {arm: max(goal.get(arm, 0), chosen.get(arm, 0)) for arm in {*goal, *chosen}}
            step = self._stepped(drawn, wider)
            added = {arm: depth - drawn.depths[arm] for arm, depth in step.depths.items()}
            if self._cost(added) <= left and (not chosen or self._cost(wider) <= left):
                chosen = wider
        return self._stepped(drawn, chosen) if chosen else None

    def _cost(self, items: Mapping[Arm, float]) -> float:
        return sum(self.weights[arm] * count for arm, count in items.items())

    def _for_the_score(self, drawn: Drawn) -> dict[Arm, float]:
        """However soon the checks end, the score rests on as many items as a fixed audit's."""
        least = min(AUDIT_SAMPLE, self.steps[-1])
        short = {arm: least - depth for arm, depth in drawn.depths.items() if depth < least}
        return {arm: items for arm, items in short.items() if arm[0] in (BASELINE, ORDERS)}

    def _goals(
        self, verdicts: Sequence[Verdict], drawn: Drawn, *, is_thrifty: bool
    ) -> Iterator[dict[Arm, float]]:
        """For each open check, the items that its arms still need."""
        for verdict in (x for x in verdicts if x.level not in ("pass", "fail")):
            every = [(x, math.inf) for x in verdict.sizes if x.level != "pass"]
            for sizes in (verdict.nearest(), every) if is_thrifty else (every,):
                goal: dict[Arm, float] = {}
                for judged, times in sizes:
                    rests_on = judged.size.variants, verdict.check.readouts
                    depth = drawn.depth(*rests_on)
                    # What so many items gave no evidence on, more of them will not settle.
                    if depth < self.steps[-1] and (judged.usual.n or depth < AUDIT_SAMPLE):
                        more = min(self.steps[-1], max(depth, 1) * times) - depth
                        behind = (x for x in drawn.arms(*rests_on) if drawn.depths[x] == depth)
                        goal |= {arm: max(more, goal.get(arm, 1)) for arm in behind}
                if goal:
                    yield goal
                    break

    def _stepped(self, drawn: Drawn, arms: Mapping[Arm, float]) -> Drawn:
        """Each of them a step further, and the baseline as far as any that is held against it."""
        depths = dict(drawn.depths)
        for arm in arms:
            depths[arm] = self.steps[bisect_right(self.steps, depths[arm])]
        for _, readout in arms:
            deepest = max(depth for arm, depth in depths.items() if arm[1] == readout)
            depths[BASELINE, readout] = deepest
        return Drawn(drawn.population, depths)
