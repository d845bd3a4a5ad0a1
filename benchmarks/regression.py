"""How often `compare --fail-on regression` raises a false alarm, and how often it finds a drop.

Items differ in difficulty, and each reply is sampled. A table of scores is loaded and paired as the
command does it, which lays out the tests. Each draw then puts new scores through those tests, with
fewer sign flips than the command's. The table `verdicts` takes no such short cut, and is slow.
"""

import argparse
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from measurand.analysis.sides import load_sides
from measurand.stats.regression import (
    FALSE_ALARMS,
    Changes,
    change_interval,
    detectable_drop,
    drop_p_values,
)
from measurand.studies.compare.regression import verdict_of
from measurand.studies.compare.regression_pairs import pair_up, parts_to_test

FLIPS, ACCURACY = 1000, 0.7


@dataclass(frozen=True)
class Shape:
    """Tasks are runs of items, and groups cut across them. `cluster` is a cluster's size."""

    items: int
    tasks: int = 1
    groups: int = 1
    repeats: int = 1
    cluster: int = 1
    is_sampled: bool = True

    def __str__(self):
        plain = vars(Shape(0))
        own = {x: getattr(self, x) for x in plain}
        return ", ".join(f"{x}={value}" for x, value in own.items() if value != plain[x])

    def draw(self, rng, drop=0.0):
        """[before and after, repeats, items]. A cluster's items share half their luck."""
        chances = rng.beta(2 * ACCURACY, 2 * (1 - ACCURACY), self.items)
        luck = rng.random((2, self.repeats, self.items))
        if self.cluster > 1:
            shared = rng.random((2, self.repeats, self.items // self.cluster))
            luck = np.where(rng.random(luck.shape) < 0.5, shared.repeat(self.cluster, 2), luck)
        after = luck[int(self.is_sampled)] < chances * (1 - drop / ACCURACY)
        return np.array([luck[0] < chances, after], dtype=float)

    def changes(self, rng, drop=0.0):
        before, after = self.draw(rng, drop).mean(axis=1)
        return after - before

    @property
    def units(self):
        return np.arange(self.items) // self.cluster

    @cached_property
    def sides(self):
        ids = np.tile(np.arange(self.items), self.repeats)
        columns = {"task": ids * self.tasks // self.items, "group": ids % self.groups}
        with TemporaryDirectory() as folder:
            path = Path(folder, "scores.csv")
            pl.DataFrame({"id": ids, **columns, "old": 1, "new": 1}).write_csv(path)
            sides = load_sides([path], None, "accuracy")
        cluster = pl.Series(ids // self.cluster).cast(pl.String)
        return [replace(x, table=x.table.with_columns(cluster=cluster)) for x in sides]

    def pair(self, scores):
        filled = zip(self.sides, scores, strict=True)
        return pair_up(
            *(replace(x, table=x.table.with_columns(score=s.ravel())) for x, s in filled)
        )

    @cached_property
    def tests(self):
        """Each one's scope, items and units. An item's number stands in for its score."""
        numbers = np.tile(np.arange(float(self.items)), (2, self.repeats))
        return [
            (scope, rows["score"].to_numpy().astype(int), rows["unit"].to_numpy())
            for scope, _, rows in parts_to_test(self.pair(numbers))
        ]

    def is_called(self, rng, changes):
        family = [Changes(scope, changes[items], units) for scope, items, units in self.tests]
        return drop_p_values(family, rng=rng, flips=FLIPS)[1].min() <= FALSE_ALARMS

    def called(self, draws, drop=0.0):
        rng = np.random.default_rng([self.items, self.tasks, self.groups])
        return np.mean([self.is_called(rng, self.changes(rng, drop)) for _ in range(draws)])

    def stated_drop(self):
        """What the command says of two equal models."""
        rng = np.random.default_rng(0)
        stated = [detectable_drop(self.changes(rng), self.units) for _ in range(41)]
        return np.median([drop or ACCURACY for drop in stated])

    def passed_at(self, margin, draws):
        rng = np.random.default_rng(self.items)
        ends = [change_interval(self.changes(rng, margin), self.units).low for _ in range(draws)]
        return np.mean(np.array(ends) >= -margin)


SHAPES = (
    Shape(30, groups=4),
    Shape(400),
    Shape(400, groups=50),
    Shape(400, tasks=5, groups=10),
    Shape(1000, tasks=50, groups=5),
    Shape(400, tasks=2, groups=10, repeats=4),
    Shape(400, tasks=2, groups=10, cluster=10),
    Shape(400, tasks=2, groups=10, is_sampled=False),
)


def errors(draws):
    print("False alarms; the drop said to be caught four times in five; how often it is")
    for shape in SHAPES:
        drop = shape.stated_drop()
        found = shape.called(draws, drop)
        print(f"  {shape}: {shape.called(draws):.1%}; {drop:.1%}; {found:.1%}", flush=True)


def one_task(draws):
    shape = Shape(400, tasks=5, groups=10)
    print(f"Drops found in one task while the rest gain 3 points, {shape}")
    for drop in (0.1, 0.2, 0.3):
        drops = np.where(np.arange(400) < 80, drop, -0.03)
        print(f"  {drop:.0%}: {shape.called(draws, drops):.1%}")


def margins(draws):
    print("Passes when the true drop is the margin")
    for design in ({}, {"is_sampled": False}, {"repeats": 4}, {"cluster": 10}):
        for margin in (0.02, 0.05):
            sizes = (60, 140, 220, 400, 1000)
            rates = [f"{n}: {Shape(n, **design).passed_at(margin, draws):.1%}" for n in sizes]
            print(f"  {margin:.0%}, {design}, by items: {', '.join(rates)}")


def verdicts(draws):
    shape, rng = Shape(100, tasks=2, groups=3), np.random.default_rng(0)
    pairs = (shape.pair(shape.draw(rng)) for _ in range(draws))
    failed = [verdict_of(x, None, FALSE_ALARMS, ())["outcome"] != "passed" for x in pairs]
    print(f"False alarms of the command's whole verdict, {shape}: {np.mean(failed):.1%}")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (errors, one_task, margins, verdicts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--table", choices=tables, action="append")
    given = parser.parse_args()
    for name in given.table or tables:
        tables[name](given.draws)
