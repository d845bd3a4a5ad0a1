"""compare: two or more runs on the items that they share. Needs no model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from measurand.api.saving import read_measurement, save
from measurand.core.errors import UsageError, unknown
from measurand.core.records import BASELINE, Result
from measurand.core.storage import Location
from measurand.files.sources import as_list, path_of
from measurand.runs import folder
from measurand.runs.graded import THEIRS, read_graded, samples_in
from measurand.runs.observations import SCORES
from measurand.runs.responses import UNNAMED
from measurand.studies.compare import analysis
from measurand.studies.compare.setups import Side, facts_of

METRICS = {column.replace("score", "accuracy"): column for column in SCORES}
OURS = {theirs: ours for ours, theirs in THEIRS.items()} | {"acc": "accuracy"}


def compare(
    runs: Sequence[Location],
    *,
    readout: str | None = None,
    metric: str = "accuracy",
    out: Location | None = None,
) -> Result:
    """Compare each pair of `runs`: our folders, or lm-eval's samples files or their folder.

    A `difference` is the earlier run's score less the later one's.
    """
    paths = [path_of(run) for run in as_list(runs)]
    if len({path.resolve() for path in paths}) < len(paths):
        raise UsageError("A run is named twice. Name two or more different runs.")
    if out is not None and Path(out).resolve() in {path.resolve() for path in paths}:
        raise UsageError(f"--out is one of the runs to compare, {out}. Name another folder.")
    folder.prepare(Path(out or "runs"))
    sides, templates = load_sides(paths, readout, metric)
    if len(sides) < 2:
        raise UsageError("Name two or more runs to compare.")
    result = analysis.analyse(sides)
    table = _side_by_side(sides, result)
    design = {
        "command": "compare",
        "study": "compare",
        "runs": result.details["runs"],
        "readout": readout,
        "metric": metric,
        "frames": {side.name: frames for side, frames in zip(sides, templates, strict=True)},
    }
    manifest = folder.new_manifest(design, outcome=table.select("item", "score").hash_rows().sum())
    destination = Path(out or folder.default_folder("compare", table["task"][0], manifest["id"]))
    details = {"metric": metric, **result.details}
    return save(manifest, table, replace(result, details=details, run=destination))


def load_sides(
    paths: Sequence[Path], readout: str | None, metric: str
) -> tuple[list[Side], list[Any]]:
    loaded = [pair for path in paths for pair in _load(path, readout, metric)]
    return _named([side for side, _ in loaded]), [frames for _, frames in loaded]


def _load(path: Path, readout: str | None, metric: str) -> Iterator[tuple[Side, Any]]:
    """A side for each model in the run, with its template's frames."""
    if not path.exists():
        raise UsageError(f"There is no run folder or file {path}.")
    files = [path]
    if path.is_dir():
        files = [] if (path / folder.MANIFEST).exists() else samples_in(path)
    if files:
        table, facts = read_graded(files, metric)
        yield Side(facts.pop("model", ""), str(path), table, facts), {}
        return
    manifest, table = read_measurement(path)
    if (metric := OURS.get(metric, metric)) not in METRICS:
        raise UsageError(f"{path}: {unknown('metric', metric, METRICS)}")
    if readout is not None:
        if readout not in table["readout"]:
            raise UsageError(
                f"{path}: {unknown('readout', readout, table['readout'].unique().sort())}"
            )
        table = table.filter(readout=readout)
    if not table[METRICS[metric]].count():
        raise UsageError(f"{path} has no {metric} to compare: no item has that score.")
    table = table.with_columns(score=METRICS[metric])
    for (model,), rows in table.group_by("model", maintain_order=True):
        name = "" if model == UNNAMED else model
        yield Side(name, str(path), rows, facts_of(manifest)), manifest.get("frames", {})


def _named(sides: list[Side]) -> list[Side]:
    """By their models, or by their places where those are the same or unknown."""
    uses, places = Counter(side.name for side in sides), Counter(side.source for side in sides)

    def name(side: Side) -> str:
        if side.name and uses[side.name] == 1:
            return side.name
        return side.source if places[side.source] == 1 else f"{side.name} in {side.source}"

    return [replace(side, name=name(side)) for side in sides]


def _side_by_side(sides: list[Side], result: Result) -> pl.DataFrame:
    """Every run's baseline rows, with `changed` set where another run scored the item otherwise."""
    changed = set()
    for comparison in result.details["comparisons"]:
        by = comparison["by"]
        readouts = by["readout"].split(" against ")
        for item in comparison["changed"]:
            changed.add((by["run"], readouts[0], item["task"], item["item"]))
            changed.add((by["against"], readouts[-1], item["task_against"], item["item_against"]))
    parts = [s.table.filter(variant=BASELINE).with_columns(run=pl.lit(s.name)) for s in sides]
    table = pl.concat(parts, how="diagonal_relaxed")
    # The runs' answers to one question stand together.
    firsts = pl.min("row").over("question"), pl.min("row").over("question", "readout")
    table = table.with_row_index("row").sort(*firsts, "row").drop("row")
    keys = table.select("run", "readout", "task", "item").iter_rows()
    return table.with_columns(changed=pl.Series([key in changed for key in keys]))
