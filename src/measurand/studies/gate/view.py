"""A gate's protocol and outcome, as the lines, tables and charts that every view shows."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.report.figures import Chart, draw
from measurand.report.grid import Grid
from measurand.studies.gate.standing import ABILITY

if TYPE_CHECKING:
    import polars as pl

TASK, INSTRUMENT = "Can the model do the task?", "Is the instrument valid?"
REMOVED, CONTEXT = "Is it valid before correction?", "Not gated"
HEADINGS = {"supports": "This supports", "does_not_support": "It does not support", "next": "Next"}
RATIO = (
    "A nuisance ratio is the root mean square distance from the mean over a factor's levels, "
    "divided by the signal. With two levels, that is half their difference."
)
# With more, a chart's series cannot be told apart.
MOST_LEVELS = 8


def title(protocol: Mapping[str, Any], stage: str) -> str:
    what = "Confirmation" if stage == "confirmation" else "Screen"
    return f"{what} of the {protocol['readout']} readout on {protocol['name']}"


def subtitle(protocol: Mapping[str, Any]) -> str:
    parent = f", which follows {protocol['parent'][:12]}" if protocol["parent"] else ""
    chat = "chat template" if protocol["chat"] else "no chat template"
    system = "a system prompt" if protocol["system"] else "no system prompt given"
    return (
        f"Experiment {protocol['hash'][:12]}{parent}, frozen {protocol['frozen_at']}; {chat}, "
        f"{system}, {protocol['dtype']} for local models"
    )


def protocol_lines(result: Result) -> Iterator[str]:
    """What `gate init` and `gate freeze` say."""
    own = result.details["protocol"]
    fitting = f", and {own['fitting_passes']:,} passes to fit on" if own["fitting_passes"] else ""
    yield f"{own['file']}: {own['name']}, by the {own['readout']} readout."
    yield (
        f"{own['passes']:,} passes and {own['measurements']:,} corrected measurements{fitting}, "
        f"for each of {counted(len(own['models']), 'model')}:"
    )
    yield from (f"  {name}" for name in own["models"])
    if own["parent"]:
        yield f"Parent: {own['parent']}"
    if "hash" not in own:
        yield f"Edit it if need be, then run: measurand gate freeze {own['file']}"
        return
    yield f"{'Frozen' if result.details['new'] else 'Already frozen'} as {own['hash']}"
    yield f"Commit {own['folder']} or publish the hash: until then it proves no order in time."
    yield f"Then run: measurand gate run {own['file']}"


def grids(result: Result) -> list[Grid]:
    """The gates by question, with a column for each model, and then the other estimates."""
    corrected, standings = result.details["corrected_factors"], result.details["models"]
    notes = [
        f"{own['model']}: {', '.join(f'{n:,} {cause}' for cause, n in own['missing'].items())}, of "
        f"{own['passes']:,} passes. The figures are of the rest."
        for own in standings
        if own["missing"]
    ]
    averaged = ["Correction averages these out. They are gated too, since one pass has them."]
    found = {
        TASK: Grid(TASK, notes=notes),
        INSTRUMENT: Grid(INSTRUMENT, notes=[RATIO]),
        REMOVED: Grid(REMOVED, notes=averaged),
        CONTEXT: Grid(CONTEXT),
    }
    checks = {(m["model"], c["gate"], c["factor"]): c for m in standings for c in m["gates"]}
    columns = _short_names([own["model"] for own in standings])
    for estimate in sorted(result.estimates, key=lambda e: e.name == "nuisance_ratio"):
        model, factor = estimate.by["model"], estimate.by.get("factor")
        check = checks.get((model, estimate.name, factor))
        row = ", ".join(filter(None, [estimate.name, factor, estimate.by.get("sign")]))
        grid = found[CONTEXT if not check else REMOVED if factor in corrected else INSTRUMENT]
        grid = found[TASK] if estimate.name in (ABILITY, "pass_accuracy") else grid
        if check:
            row += f" {check['rule']} {check['threshold']:g}"
            grid.levels[row, columns[model]] = check["level"]
        grid.put(row, columns[model], estimate)
    return [grid for grid in found.values() if grid.cells]


def _short_names(models: list[str]) -> dict[str, str]:
    short = [name.rstrip("/").rpartition("/")[2] for name in models]
    return dict(zip(models, short if len(set(short)) == len(short) else models, strict=True))


def charts(result: Result, table: "pl.DataFrame") -> Iterator[Chart]:
    rows = table.filter(factor=result.details["stage"]).drop_nulls("margin")
    factors = [name.removeprefix("level_") for name in table.columns if name.startswith("level_")]
    for (model,), own in rows.group_by("model", maintain_order=True):
        for factor in factors:
            column = f"level_{factor}"
            means = own.select(column, "item", "ideal", "margin")
            means = means.group_by(column, "item", "ideal", maintain_order=True).mean()
            series = {
                str(level): part.sort("ideal").select("ideal", "margin").rows()
                for (level,), part in means.group_by(column, maintain_order=True)
            }
            shown = f", for the first {MOST_LEVELS} levels" if len(series) > MOST_LEVELS else ""
            caption = (
                f"By {factor}{shown}: each stimulus's mean over the other factors. A valid scale "
                "puts every level on one straight line."
            )
            svg = draw().curves(dict(list(series.items())[:MOST_LEVELS]), "ideal", "margin")
            yield Chart(f"Margin against ideal: {model}", caption, svg)
