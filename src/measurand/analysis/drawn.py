"""How far a settling audit has gone down its random order of the items."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from measurand.analysis.pairing import PROBE, RESAMPLED
from measurand.core.records import BASELINE

# The column with each item's place in the order, from 0.
DRAW = "draw"
# Stands for all the rotations of the options, which are asked together.
ORDERS = "orders"
EARLY_STOPS = {
    "budget": "The budget ran out.",
    "interrupted": "It was interrupted.",
    "failures": "The model stopped replying.",
}
# A variant and a readout, which stop being asked together.
Arm = tuple[str, str]


def arm_of(variant: str, readout: str) -> Arm:
    if variant == PROBE or re.fullmatch(r"order-\d+", variant):
        return ORDERS, readout
    return BASELINE if variant == RESAMPLED else variant, readout


@dataclass(frozen=True)
class Drawn:
    """Each arm has been asked the first `depths[arm]` of the `population`'s items."""

    population: int
    depths: Mapping[Arm, int]

    @classmethod
    def recorded(cls, manifest: Mapping[str, Any]) -> Self | None:
        if not (facts := manifest.get("settling")):
            return None
        depths = {(x["variant"], x["readout"]): x["items"] for x in facts["asked"]}
        return cls(facts["of_items"], depths)

    def as_json(self) -> dict[str, Any]:
        asked = [{"variant": x, "readout": y, "items": n} for (x, y), n in self.depths.items()]
        return {"of_items": self.population, "asked": asked}

    def arms(self, variants: Iterable[str], readouts: Iterable[str]) -> list[Arm]:
        wanted = {arm_of(variant, readout) for readout in readouts for variant in variants}
        return [arm for arm in self.depths if arm in wanted]

    def depth(self, variants: Iterable[str], readouts: Iterable[str]) -> int:
        """The items that all of them have been asked."""
        return min((self.depths[arm] for arm in self.arms(variants, readouts)), default=0)


def in_all_orders(drawn: Drawn | None, *readouts: str) -> pl.Expr:
    """The baseline may have gone further, and its later items are in one order alone."""
    return pl.col(DRAW) < drawn.depth([BASELINE, ORDERS], readouts) if drawn else pl.lit(True)
