"""--fail-on regression: is each later run worse than the first, and may it ship?"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis.sides import Side
from measurand.core.cases import with_cases
from measurand.core.errors import UsageError
from measurand.core.phrases import counted, some
from measurand.core.records import Analysis, Run, Status
from measurand.stats.regression import (
    FALSE_ALARMS,
    Changes,
    change_interval,
    detectable_drop,
    drop_p_values,
)
from measurand.studies.compare import regression_pairs as pairs
from measurand.studies.compare.regression_items import worse_items
from measurand.studies.compare.regression_pairs import CHANGE, IS_BETTER, IS_WORSE, Pair
from measurand.studies.compare.regression_text import cases_of

FIRST_FEW = 5
Entry = dict[str, Any]


def with_regressions(analyse: Callable[[Run], Analysis]) -> Callable[[Run], Analysis]:
    """Adds the verdicts, if they were asked for."""

    @wraps(analyse)
    def analyse_and_decide(run: Run) -> Analysis:
        analysis = analyse(run)
        if not (asked := run.manifest.get("regression")):
            return analysis
        entries = {entry["run"]: entry for entry in run.manifest["runs"]}

        def side(name: str) -> Side:
            rows = run.observations.filter(run=name).sort("trial")
            return Side(name, entries[name]["source"], rows, entries[name])

        allowed = FALSE_ALARMS / len(asked["pairs"])
        verdicts = [
            verdict_of(
                pairs.pair_up(side(old), side(new)), asked["margin"], allowed, asked["stopped"]
            )
            for old, new in asked["pairs"]
        ]
        details = {**analysis.details, "regression": verdicts}
        return replace(analysis, details=with_cases(details, cases_of(verdicts)))

    return analyse_and_decide


def verdict_of(pair: Pair, margin: float | None, allowed: float, stopped: Sequence[str]) -> Entry:
    """`allowed` is this pair's share of the false alarms. `stopped` names unfinished runs."""
    if pair.scores.is_empty():
        raise UsageError(
            f"No item has a score in both {pair.baseline.name} and {pair.new.name}, so there is "
            "nothing to test. Run them on the same items."
        )
    tests = _tests(pair, margin, allowed)
    gaps = list(_gaps(pair, stopped))
    failed = any(test["fails"] for test in tests)
    rekeyed = pairs.with_another_key(pair)
    return {
        "baseline": pair.baseline.name,
        "new": pair.new.name,
        "margin": margin,
        "false_alarms": allowed,
        "outcome": "error" if gaps else "failed" if failed else "passed",
        "gaps": gaps,
        "notes": list(_notes(pair, rekeyed)),
        "tests": tests,
        "worse_items": list(worse_items(pair)),
        "missing_items": pairs.without_a_pair(pair).to_dicts(),
        "changed_keys": [{"task": task, "item": item} for task, item in rekeyed],
    }


def _tests(pair: Pair, margin: float | None, allowed: float) -> list[Entry]:
    parts = list(pairs.parts_to_test(pair))
    family = [
        Changes(scope, rows.select(CHANGE).to_series().to_numpy(), rows["unit"].to_numpy())
        for scope, _, rows in parts
    ]
    p_values = zip(*drop_p_values(family, rng=np.random.default_rng(0)), strict=True)
    tests = []
    for (scope, by, rows), changes, (alone, adjusted) in zip(parts, family, p_values, strict=True):
        values, units = changes.values, changes.units
        interval = change_interval(values, units)
        fails = is_beyond_chance = bool(adjusted <= allowed and values.sum() < 0)
        if margin is not None and scope != "whole":
            # Few parts are large enough to be shown within a margin, so the burden is turned.
            fails = is_beyond_chance and interval.high is not None and interval.high < -margin
        elif margin is not None:
            fails = interval.low is None or interval.low < -margin
        detectable = None
        if scope == "whole":
            detectable = detectable_drop(values, units, false_alarms=allowed)
        tests.append(
            {
                "scope": scope,
                "by": dict(by),
                "n": rows.height,
                "units": rows["unit"].n_unique(),
                "before": rows["score"].mean(),
                "now": rows["score_b"].mean(),
                "change": interval.value,
                "low": interval.low,
                "high": interval.high,
                **rows.select(worse=IS_WORSE.sum(), better=IS_BETTER.sum()).row(0, named=True),
                "p_value": float(alone),
                "p_value_adjusted": float(adjusted),
                "beyond_chance": is_beyond_chance,
                "fails": fails,
                "detectable_drop": detectable,
            }
        )
    return tests


def _gaps(pair: Pair, stopped: Sequence[str]) -> Iterator[str]:
    """Why the new run cannot pass, whatever its scores."""
    for side in (pair.baseline, pair.new):
        if (rows := pairs.unanswered(side)).height:
            yield (
                f"{side.name} is incomplete: it lacks a reply or a check's verdict on "
                f"{_named(rows)}. Run it again."
            )
        elif side.name in stopped:
            yield f"{side.name} is incomplete: it stopped early. Run it again."
    lacking = pairs.without_a_pair(pair)
    lacking = lacking.join(pairs.unanswered(pair.new), on=["task", "item"], how="anti")
    if lacking.height:
        yield (
            f"{pair.new.name} has no score for {_named(lacking)}. Run it on all the baseline's "
            "items or, if the questions were edited, run the baseline again."
        )
    if checks := pairs.checks_left_out(pair):
        yield (
            f"{pair.new.name} lacks checks that the baseline had to pass: {some(checks)}. Run "
            "both with the same checks."
        )


def _notes(pair: Pair, rekeyed: Sequence[tuple[str, str]]) -> Iterator[str]:
    if rekeyed:
        rows = pl.DataFrame(rekeyed, ["task", "item"], orient="row")
        yield (
            f"The key or the checks changed on {_named(rows)}. Each run is scored by its own, so "
            "a change there may not be the model's."
        )
    if trimmed := pair.scores.filter("is_trimmed").n_unique(["task", "item"]):
        yield (
            f"One run has more samples than the other of {counted(trimmed, 'item')}. The verdict "
            "takes as many from each, so give both the same --repeats to use them all."
        )
    if lost := sorted(set(pair.baseline.table["readout"]) - set(pair.scores["readout"])):
        yield f"Not tested, since the two runs do not both score it: the readout {some(lost)}."
    for status in (Status.UNREADABLE, Status.REFUSED, Status.CUT_OFF):
        before, now = (
            side.table.filter(pl.col("score") < 1, status=status).height
            for side in (pair.baseline, pair.new)
        )
        if now > before:
            yield (
                f"Answers that are {status.replace('_', ' ')} count as wrong: {now:,} now, "
                f"against {before:,} before."
            )


def _named(rows: pl.DataFrame) -> str:
    items = rows.select("task", "item").unique(maintain_order=True)
    has_one_task = items["task"].n_unique() == 1
    names = [item if has_one_task else f"{item} of {task}" for task, item in items.iter_rows()]
    where = f" of {items['task'][0]}" if has_one_task else ""
    return f"{counted(len(names), 'item')}{where} ({some(names, FIRST_FEW)})"
