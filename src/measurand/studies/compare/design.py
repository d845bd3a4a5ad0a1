"""Load the runs, and keep of them what a comparison needs."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from measurand.analysis.sides import load_sides
from measurand.core.errors import UsageError, unknown
from measurand.core.records import BASELINE
from measurand.files.sources import path_of
from measurand.session.session import Session
from measurand.studies.compare.analysis import VARIANT_SCORES, item_scores


def gather(
    session: Session, runs: Sequence[object], readout: str | None, metric: str, only: Sequence[str]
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
    sides = load_sides(paths, readout, metric, merged=True)
    names = [side.name for side in sides]
    for name in only:
        if name not in names:
            raise unknown("model", name, names)
    sides = [sides[names.index(name)] for name in dict.fromkeys(only)] or sides
    if len(sides) < 2:
        raise UsageError("Name two or more runs to compare.")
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
