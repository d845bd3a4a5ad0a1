"""A baseline and a new run, item by item: what can be tested, and what is missing."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from measurand.analysis.estimates import By, by_group, split
from measurand.analysis.matching import match_items
from measurand.analysis.pass_rates import results_table
from measurand.analysis.sides import PREFERRED_READOUTS, Side
from measurand.analysis.translations import PROBLEM
from measurand.core.records import Status
from measurand.runs.checking import CUT_OFF
from measurand.stats.regression import Scope

ALL_TASKS = "all tasks"
CHANGE = pl.col("score_b") - pl.col("score")
IS_WORSE, IS_BETTER = CHANGE < -1e-9, CHANGE > 1e-9
# The labels of a test. A user's group of the same name is renamed.
LABELS = ("baseline", "new", "task", "readout", "check")
_KEY = ("task", "item", "readout")
_KEY_B = tuple(f"{name}_b" for name in _KEY)


@dataclass(frozen=True)
class Pair:
    """The new run's columns end in _b.

    `items` are the matched ones. `scores` has a row for each item and readout that both runs
    scored, and `checks` one for each named check of those. `unit` numbers the clusters, and
    `is_main` marks the readout that stands for a task in the whole.
    """

    baseline: Side
    new: Side
    items: pl.DataFrame
    scores: pl.DataFrame
    checks: pl.DataFrame


def pair_up(baseline: Side, new: Side) -> Pair:
    items = match_items(baseline.table, new.table)[0]
    # One of our tasks may be many of lm-eval's.
    name = "task_b" if items["task_b"].n_unique() < items["task"].n_unique() else "task"
    first, second = _samples(baseline.table), _samples(new.table)
    second = second.select(pl.all().name.suffix("_b"))
    is_shared = pl.col("readout") == pl.col("readout_b")
    rank, rank_b = _preference("readout"), _preference("readout_b")
    # A task with no readout in common is compared by each run's preferred one.
    is_preferred = (rank == rank.min().over("name")) & (rank_b == rank_b.min().over("name"))
    # With more samples on one side, the changes between equal models are lopsided, and a test of
    # their signs would raise false alarms.
    samples = pl.min_horizontal(pl.col("scores").list.len(), pl.col("scores_b").list.len())
    # A cluster may span tasks, while an id names an item only within its task.
    cluster = pl.coalesce("cluster", "cluster_b")
    alone = pl.when(cluster.is_null()).then(pl.concat_str("task", "problem", separator="\0"))
    scores = (
        items.select("task", "item", "task_b", "item_b", name=name)
        .join(first, on=["task", "item"], maintain_order="left_right")
        .join(second, on=["task_b", "item_b"], maintain_order="left_right")
        .filter(pl.when(is_shared.any().over("name")).then(is_shared).otherwise(is_preferred))
        .with_columns(
            samples=samples,
            is_trimmed=pl.col("scores").list.len() != pl.col("scores_b").list.len(),
            score=pl.col("scores").list.head(samples).list.mean(),
            score_b=pl.col("scores_b").list.head(samples).list.mean(),
            is_main=rank == rank.min().over("name"),
            unit=pl.struct(cluster, alone).rank("dense").cast(pl.Int64),
        )
    )
    return Pair(baseline, new, items, scores, _checks(baseline.table, new.table, scores))


def _preference(readout: str) -> pl.Expr:
    ranks = {name: rank for rank, name in enumerate(PREFERRED_READOUTS)}
    otherwise = len(ranks) + pl.col(readout).rank("dense").cast(pl.Int64)
    return pl.col(readout).replace_strict(ranks, default=otherwise, return_dtype=pl.Int64)


def _samples(table: pl.DataFrame) -> pl.DataFrame:
    return (
        table.drop_nulls("score")
        .with_columns(problem=PROBLEM)
        .group_by(_KEY, maintain_order=True)
        .agg(pl.first("groups", "cluster", "problem"), scores="score", trials="trial")
    )


def _checks(first: pl.DataFrame, second: pl.DataFrame, scores: pl.DataFrame) -> pl.DataFrame:
    """A response passes a name if it passes every check of that name. One cut off does not."""
    passed = pl.when(cause=CUT_OFF).then(False).otherwise("passed")
    ours, theirs = (
        results_table(table.drop_nulls("score"))
        .group_by(*_KEY, "check", "trial", maintain_order=True)
        .agg(passed=passed.all(ignore_nulls=False))
        .drop_nulls("passed")
        .group_by(*_KEY, "check", maintain_order=True)
        .agg("passed")
        for table in (first, second)
    )
    samples = pl.min_horizontal(pl.col("passed").list.len(), pl.col("passed_b").list.len())
    return (
        scores.join(ours, on=_KEY, maintain_order="left_right")
        .join(
            theirs.rename({"passed": "passed_b"}),
            left_on=[*_KEY_B, "check"],
            right_on=[*_KEY, "check"],
            maintain_order="left",
        )
        .with_columns(
            score=pl.col("passed").list.head(samples).list.mean(),
            score_b=pl.col("passed_b").list.head(samples).list.mean(),
        )
    )


def parts_to_test(pair: Pair) -> Iterator[tuple[Scope, By, pl.DataFrame]]:
    """The whole first. A label is left out where the whole has only one value of it."""
    columns = "name", "readout", "groups", "unit", "score", "score_b"
    whole = pair.scores.filter("is_main").select(columns)
    only_task = whole["name"][0] if whole["name"].n_unique() == 1 else None
    yield "whole", {"task": only_task or ALL_TASKS}, whole
    for (readout,), scores in pair.scores.group_by("readout", maintain_order=True):
        named: By = {} if pair.scores["is_main"].all() else {"readout": readout}
        checks = pair.checks.filter(readout=readout)
        subjects = [
            (task, rows, checks.filter(name=task))
            for (task,), rows in scores.group_by("name", maintain_order=True)
        ]
        if len(subjects) > 1:
            subjects.insert(0, (ALL_TASKS, scores, checks))
        for task, rows, of_checks in subjects:
            by = {"task": task, **named}
            if not (rows.height == whole.height and rows["is_main"].all()):
                yield "task", by, rows
            smaller = [
                *by_group(rows.select(columns), by, LABELS),
                *split(of_checks, "check", by=by),
            ]
            for labels, part in smaller:
                if task != ALL_TASKS or part["name"].n_unique() > 1:
                    yield "group", labels, part


def unanswered(side: Side) -> pl.DataFrame:
    """The rows that got no reply, or lack the score that their checks or other samples imply."""
    is_graded = pl.col("checks").is_not_null() | pl.col("score").is_not_null().any().over(_KEY)
    is_undecided = pl.col("score").is_null() & is_graded
    return side.table.filter((pl.col("status") == Status.FAILED) | is_undecided)


def checks_left_out(pair: Pair) -> list[str]:
    """Those that the baseline made on the shared items, and the new run on none."""
    ours, theirs = (
        set(
            results_table(side.table.join(pair.scores, left_on=_KEY, right_on=key, how="semi"))[
                "check"
            ]
        )
        for side, key in ((pair.baseline, _KEY), (pair.new, _KEY_B))
    )
    return sorted(ours - theirs)


def without_a_pair(pair: Pair) -> pl.DataFrame:
    """The items that the baseline scored and the new run did not."""
    scored = pair.baseline.table.drop_nulls("score").select("task", "item")
    return scored.unique(maintain_order=True).join(
        pair.scores, on=["task", "item"], how="anti", maintain_order="left"
    )


def with_another_key(pair: Pair) -> list[tuple[str, str]]:
    """Each task and item whose right answer or checks are not what they were."""
    # Each tool stores options and answers in a form of its own.
    graders = {str(side.facts.get("grading")).split()[0] for side in (pair.baseline, pair.new)}
    columns = ("target", "options", "answers", "script") if len(graders) == 1 else ("target",)
    ours, theirs = (
        {
            (row["task"], row["item"]): _key(**{name: row[name] for name in columns})
            for row in side.table.select("task", "item", *columns).iter_rows(named=True)
        }
        for side in (pair.baseline, pair.new)
    )
    matched = pair.items.select("task", "item", "task_b", "item_b").iter_rows()
    keys = ((row[:2], ours[row[:2]], theirs[row[2:]]) for row in matched)
    return [item for item, a, b in keys if a != b and (len(graders) == 1 or None not in (a, b))]


def _key(
    target: int | None,
    options: list[str] | None = None,
    answers: list[str] | None = None,
    script: str | None = None,
) -> object:
    if options is None and answers is None:
        return target
    # An option that has only moved is the same key.
    right = options[target] or target if options and target is not None else sorted(answers or ())
    parts = json.loads(script or "{}")
    return right, parts.get("checks"), parts.get("follow_ups")
