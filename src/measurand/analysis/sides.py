"""Load finished runs, ours or other tools', to be set side by side. Each model is a side."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.clusters import group_column, with_clusters
from measurand.analysis.copies import REPEATED, find_copies, merge_copies
from measurand.analysis.sample_metrics import SAMPLE_METRIC, scored_by, scored_together
from measurand.analysis.setups import facts_of
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Finding
from measurand.core.settings import Settings
from measurand.runs import folder
from measurand.runs.experiments import listed_runs, runs_in
from measurand.runs.graded import LM_EVAL_METRICS
from measurand.runs.imported import UnknownMetric, joined_facts, joined_tables
from measurand.runs.observations import SCORES
from measurand.runs.other_results import read_other_results
from measurand.runs.responses import UNNAMED

# Where one readout must stand for a run, the first of these that every run has.
# Text leads, since that is what users read.
PREFERRED_READOUTS = ("text", "first-token", "likelihood", "constrained")
# The facts that tell which model a run is of, and are no part of its set-up.
OF_THE_MODEL = ("label", "step", "series")
_COLUMNS = {column.replace("score", "accuracy"): column for column in SCORES}
_OUR_METRICS = {theirs: ours for ours, theirs in LM_EVAL_METRICS.items()} | {"acc": "accuracy"}
_STOPPED_EARLY = Finding(
    "stopped-at-a-verdict",
    "warn",
    {},
    "This run asked items until --settle had a verdict, which the intervals and tests here do not "
    "allow for. Quote that run's own result.",
)


@dataclass(frozen=True)
class Side:
    """One model's observations in one run. `facts` are what is known of how they were made.

    `notes` tell how another tool's file was read, and of repeated questions if those were merged.
    """

    name: str
    source: str
    table: pl.DataFrame
    facts: Mapping[str, Any]
    chat_layouts: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[Finding] = ()
    group_column: str | None = None


def load_sides(
    paths: Sequence[Path],
    readout: str | None,
    metric: str,
    *,
    merged: bool = False,
    unscored: bool = False,
    settings: Settings | None = None,
) -> list[Side]:
    """With `metric` as the score. A side goes by its label or model, or by its path if need be.

    If `merged`, the copies of a question are one item. `settings` name a table's columns.
    With `unscored`, a run need have no such score: it may have failed, or have a perplexity.
    """
    load = partial(_load, readout=readout, settings=settings or Settings(), merged=merged)
    sides = _by_a_metric_of_some(paths, scored_by(metric), load)
    for side in () if unscored else sides:
        if not side.table["score"].count() and not side.facts.get("label"):
            raise UsageError(f"{side.source} has no {metric} to compare: no item has that score.")
    sides = _with_sample_metric(sides, metric) if scored_by(metric) != metric else sides
    names, sources = Counter(side.name for side in sides), Counter(side.source for side in sides)

    def name(side: Side) -> str:
        if side.name and names[side.name] == 1:
            return side.name
        return side.source if sources[side.source] == 1 else f"{side.name} in {side.source}"

    cluster, groups = settings.cluster if settings else None, [x.group_column for x in sides]
    tables = with_clusters([side.table for side in sides], cluster, groups)
    return [replace(x, name=name(x), table=table) for x, table in zip(sides, tables, strict=True)]


def _by_a_metric_of_some(
    paths: Sequence[Path], metric: str, load: Callable[..., list[Side]]
) -> list[Side]:
    """Another tool's scorer is set against the plain accuracy of the runs that lack it."""
    is_ours = _OUR_METRICS.get(metric, metric) in _COLUMNS
    sides, lacks = list[Side](), list[UnknownMetric]()
    for path in paths:
        try:
            sides += load(path, metric=metric)
        except UnknownMetric as error:
            lacks.append(error)
            if is_ours or len(lacks) == len(paths):
                raise lacks[0] from None
            sides += load(path, metric="accuracy")
    return sides


def _with_sample_metric(sides: Sequence[Side], metric: str) -> list[Side]:
    name, tables = scored_together([x.table for x in sides], [x.source for x in sides], metric)
    return [
        replace(side, table=table, facts={**side.facts, SAMPLE_METRIC: name})
        for side, table in zip(sides, tables, strict=True)
    ]


def _load(
    path: Path, readout: str | None, metric: str, settings: Settings, *, merged: bool
) -> list[Side]:
    if not path.exists():
        raise UsageError(f"There is no run folder or file {path}.")
    if listed_runs(path):
        return _of_experiment(path, readout, metric, merged=merged)
    if not (path / folder.MANIFEST).exists() and (
        models := read_other_results(path, metric, settings)
    ):
        return [
            Side(x.model, x.source, x.table, x.facts, notes=_by_task(x.notes, x.table))
            for x in models
        ]
    return list(_of_run(path, readout, metric, merged=merged))


def _by_task(notes: Sequence[Finding], table: pl.DataFrame) -> list[Finding]:
    return [replace(note, by={"task": table["task"][0], **note.by}) for note in notes]


def _of_experiment(path: Path, readout: str | None, metric: str, *, merged: bool) -> list[Side]:
    """A label's runs on different tasks are one side."""
    by_label: dict[str, list[Side]] = {}
    for run in runs_in(path):
        for side in _of_run(run, readout, metric, merged=merged):
            by_label.setdefault(side.name, []).append(side)
    if not by_label:
        raise UsageError(f"No run of the experiment {path} finished. Repeat its command.")
    sides = [_joined(parts, str(path)) for parts in by_label.values()]
    failed = [
        Finding("run-left-out", "warn", {}, f"{x['label']} failed, and is left out: {x['error']}")
        for x in listed_runs(path)
        if x["error"]
    ]
    first = sides[0]
    return [replace(first, notes=[*first.notes, *_by_task(failed, first.table)]), *sides[1:]]


def _joined(parts: Sequence[Side], source: str) -> Side:
    if len(parts) == 1:
        return parts[0]
    return Side(
        parts[0].name,
        source,
        joined_tables([part.table for part in parts]),
        joined_facts([part.facts for part in parts]),
        {name: x for part in parts for name, x in part.chat_layouts.items()},
        [note for part in parts for note in part.notes],
        parts[0].group_column,
    )


def _of_run(path: Path, readout: str | None, metric: str, *, merged: bool) -> Iterator[Side]:
    run = folder.read_scores(path)
    table, metric = run.observations, _OUR_METRICS.get(metric, metric)
    if metric not in _COLUMNS:
        raise UnknownMetric(path, metric, _COLUMNS)
    if readout is not None:
        if readout not in (readouts := table["readout"].unique().sort()):
            raise UsageError(f"{path}: {unknown('readout', readout, readouts)}")
        table = table.filter(readout=readout)
    if metric != "accuracy" and table["score"].count() and not table[_COLUMNS[metric]].count():
        raise UsageError(f"{path} has no {metric} to compare: no item has that score.")
    table, layouts = table.with_columns(score=_COLUMNS[metric]), run.manifest.get("frames", {})
    findings: list[Finding] = []
    if merged:
        copies, findings = find_copies(run)
        table = merge_copies(table, copies)
    facts = facts_of(run)
    facts |= {x: run.manifest[x] for x in OF_THE_MODEL if run.manifest.get(x) is not None}
    for (model,), rows in table.group_by("model", maintain_order=True):
        name = run.manifest.get("label") or ("" if model == UNNAMED else model)
        notes = [x for x in findings if x.code == REPEATED and x.by["model"] == model]
        if "margin" in run.manifest.get("settling", ()):
            notes += _by_task([_STOPPED_EARLY], rows)
        setup = run.manifest.get("setups", {}).get(model, {})
        own = facts | {x: setup[x] for x in ("chat", "dtype", "device", "thinking") if x in setup}
        yield Side(name, str(path), rows, own, layouts, notes, group_column(run.manifest))
