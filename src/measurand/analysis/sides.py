"""Load finished runs, ours or lm-eval's, to be set side by side. Each model of a run is a side."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.copies import REPEATED, find_copies, merge_copies
from measurand.analysis.setups import facts_of
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Finding
from measurand.runs import folder
from measurand.runs.graded import LM_EVAL_METRICS, read_graded, samples_in
from measurand.runs.observations import SCORES
from measurand.runs.responses import UNNAMED

# Where one readout must stand for a run, the first of these that every run has.
# Text leads, since that is what users read.
PREFERRED_READOUTS = ("text", "first-token", "likelihood", "constrained")
_COLUMNS = {column.replace("score", "accuracy"): column for column in SCORES}
_OUR_METRICS = {theirs: ours for ours, theirs in LM_EVAL_METRICS.items()} | {"acc": "accuracy"}


@dataclass(frozen=True)
class Side:
    """One model's observations in one run. `facts` are what is known of how they were made.

    `notes` tell of repeated questions, if those were merged.
    """

    name: str
    source: str
    table: pl.DataFrame
    facts: Mapping[str, Any]
    chat_layouts: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[Finding] = ()


def load_sides(
    paths: Sequence[Path], readout: str | None, metric: str, *, merged: bool = False
) -> list[Side]:
    """With `metric` as the score. A side goes by its model, or by its path if that is ambiguous.

    If `merged`, the copies of a question are one item.
    """
    sides = [side for path in paths for side in _load(path, readout, metric, merged=merged)]
    names, sources = Counter(side.name for side in sides), Counter(side.source for side in sides)

    def name(side: Side) -> str:
        if side.name and names[side.name] == 1:
            return side.name
        return side.source if sources[side.source] == 1 else f"{side.name} in {side.source}"

    return [replace(side, name=name(side)) for side in sides]


def _load(path: Path, readout: str | None, metric: str, *, merged: bool) -> Iterator[Side]:
    if not path.exists():
        raise UsageError(f"There is no run folder or file {path}.")
    files = [path]
    if path.is_dir():
        files = [] if (path / folder.MANIFEST).exists() else samples_in(path)
    if files:
        table, facts = read_graded(files, metric)
        yield Side(facts.pop("model", ""), str(path), table, facts)
        return
    run = folder.read_scores(path)
    table, metric = run.observations, _OUR_METRICS.get(metric, metric)
    if metric not in _COLUMNS:
        raise UsageError(f"{path}: {unknown('metric', metric, _COLUMNS)}")
    if readout is not None:
        if readout not in (readouts := table["readout"].unique().sort()):
            raise UsageError(f"{path}: {unknown('readout', readout, readouts)}")
        table = table.filter(readout=readout)
    if not table[_COLUMNS[metric]].count():
        raise UsageError(f"{path} has no {metric} to compare: no item has that score.")
    table, layouts = table.with_columns(score=_COLUMNS[metric]), run.manifest.get("frames", {})
    findings: list[Finding] = []
    if merged:
        copies, findings = find_copies(run)
        table = merge_copies(table, copies)
    for (model,), rows in table.group_by("model", maintain_order=True):
        name = "" if model == UNNAMED else model
        notes = [x for x in findings if x.code == REPEATED and x.by["model"] == model]
        yield Side(name, str(path), rows, facts_of(run), layouts, notes)
