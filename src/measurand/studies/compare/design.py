"""Load the runs, and keep of them what a comparison needs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.sides import Side, load_sides
from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import some
from measurand.core.records import BASELINE
from measurand.files.sources import path_of
from measurand.session.session import Session
from measurand.studies.compare.analysis import VARIANT_SCORES, item_scores


def regression_asked(fail_on: str | None, margin: str | None) -> dict[str, Any] | None:
    """What the manifest records of --fail-on. A margin has no other use, so it implies that."""
    if fail_on is not None and fail_on.strip().lower() != "regression":
        raise unknown("--fail-on value", fail_on, ["regression"])
    if margin is None:
        return None if fail_on is None else {"margin": None}
    number, percent, rest = margin.strip().partition("%")
    try:
        share = float(number) / (100 if percent else 1)
    except ValueError:
        share = 0
    if rest or not 0 < share < 1:
        raise UsageError(
            f"--margin is a share of the items, above 0 and below 1, and {margin!r} is not. For "
            "two points, write 0.02 or 2%."
        )
    return {"margin": share}


def gather(
    session: Session,
    runs: Sequence[object],
    readout: str | None,
    metric: str,
    only: Sequence[str],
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
    sides = load_sides(paths, readout, metric, merged=True, settings=session.settings)
    names = [side.name for side in sides]
    for name in only:
        if name not in names:
            raise unknown("model", name, names)
    sides = [sides[names.index(name)] for name in dict.fromkeys(only)] or sides
    if len(sides) < 2:
        raise UsageError("Name two or more runs to compare.")
    if regression:
        if not only:
            _check_the_roles(paths, sides)
        session.record(regression={**regression, "stopped": [x.name for x in sides if _stopped(x)]})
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


def _check_the_roles(paths: Sequence[Path], sides: Sequence[Side]) -> None:
    """The first side must be the baseline that was meant, and no new run may go untested."""
    advice = "Name the baseline and then the new one with --only."
    for note in (note for side in sides for note in side.notes if note.code == "run-left-out"):
        raise UsageError(f"--fail-on needs every run. {note.message.rstrip('.')}. {advice}")
    names = [side.name for side in sides if Path(side.source).is_relative_to(paths[0])]
    if len(paths) > 1 and len(names) > 1:
        raise UsageError(
            f"--fail-on needs one baseline, and {paths[0]} holds {some(names)}. {advice}"
        )


def _stopped(side: Side) -> bool:
    """By the word of the tool that wrote it. Our own runs have a row for each missing reply."""
    return any(note.code == "incomplete" for note in side.notes)
