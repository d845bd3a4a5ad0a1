"""Load the runs, and keep of them what a comparison needs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.sides import Side, load_sides
from measurand.core.errors import UsageError, unknown
from measurand.core.records import BASELINE
from measurand.files.sources import path_of
from measurand.session.session import Session
from measurand.studies.compare import regression_plan as plan
from measurand.studies.compare.analysis import VARIANT_SCORES, item_scores


def gather(
    session: Session,
    runs: Sequence[object],
    readout: str | None,
    metric: str,
    only: Sequence[str],
    better: str | None,
    regression: Mapping[str, Any] | None,
) -> pl.DataFrame:
    """Every run's baseline rows, with the run's name in `run`."""
    paths = list(map(path_of, runs))
    places = {path.resolve() for path in paths}
    if len(places) < len(paths):
        raise UsageError("A run is named twice. Name two or more different runs.")
    if session.out is not None and session.out.resolve() in places:
        raise UsageError(
            f"--out is one of the runs to compare, {session.out}. Name another folder."
        )
    load = partial(
        load_sides, readout=readout, metric=metric, merged=True, settings=session.settings
    )
    sides = load(paths)
    names = [side.name for side in sides]
    for name in only:
        if name not in names:
            raise unknown("model", name, names)
    sides = [sides[names.index(name)] for name in dict.fromkeys(only)] or sides
    if len(sides) < 2:
        raise UsageError("Name two or more runs to compare.")
    if regression:
        if better is None:
            plan.check_direction(sides, metric)
        pairs = plan.against_the_first(sides) if only else _pairs(paths, sides, load)
        session.record(regression={**regression, "pairs": pairs, "stopped": [*plan.stopped(sides)]})
    if better == "lower":
        sides = list(map(plan.turned, sides))
        metric = f"1 - {'score' if metric == 'accuracy' else metric}"
    rows = pl.concat(
        [side.table.with_columns(run=pl.lit(side.name)) for side in sides], how="diagonal_relaxed"
    )
    # An audit is many times its baseline. Only the scores of variants that two runs tried are kept.
    is_shared = pl.col("run").n_unique().over("variant") > 1
    if (variants := rows.filter(pl.col("variant") != BASELINE, is_shared)).height:
        session.keep(VARIANT_SCORES, item_scores(variants, "run"))
    session.record(
        runs=[{"run": side.name, "source": side.source, **side.facts} for side in sides],
        readout=readout,
        metric=metric,
        frames={side.name: side.chat_layouts for side in sides},
    )
    for side in sides:
        session.note(*(replace(x, by={"run": side.name, "task": x.by["task"]}) for x in side.notes))
    session.name_folder(rows["task"][0])
    return rows.filter(variant=BASELINE)


def _pairs(
    paths: Sequence[Path], sides: Sequence[Side], load: Callable[[Sequence[Path]], list[Side]]
) -> list[tuple[str, str]]:
    """The names of each baseline and new run, where the user named none."""
    plan.check_none_left_out(sides)
    first = load(paths[:1]) if 1 < len(paths) < len(sides) else []
    if len(first) < 2:
        return plan.against_the_first(sides)
    # Sides that share a label were renamed, so only a path alone gives its labels.
    loaded = zip(paths, [first, *(load([path]) for path in paths[1:])], strict=True)
    return plan.by_label(sides, {str(path): [x.name for x in own] for path, own in loaded})
