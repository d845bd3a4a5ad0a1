"""A gate's protocol and outcome, as lines, tables and charts."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.report.figures import Curves
from measurand.report.findings import labelled, obvious_labels
from measurand.report.view import Answer, Chart, ExitStatus, Findings, Grid, Lines, View
from measurand.studies.gate.standing import ABILITY

if TYPE_CHECKING:
    import polars as pl

HEADINGS = {"supports": "This supports", "does_not_support": "It does not support", "next": "Next"}
RATIO = (
    "A nuisance ratio is the root mean square distance from the mean over a factor's levels, "
    "divided by the signal. With two levels, that is half their difference."
)
AVERAGED = "Correction averages these out. They are gated too, since one pass has them."
# With more, a chart's series cannot be told apart.
MOST_LEVELS = 8


def view(result: Result) -> View:
    details, protocol = result.details, result.details["protocol"]
    if "decision" not in details:
        heading = f"{protocol['file']}: {protocol['name']}, by the {protocol['readout']} readout"
        return View(heading, summary=[Lines(list(_protocol_lines(result)))])
    decision, others = (
        result.findings[0],
        labelled(result.findings[1:], obvious_labels(result.estimates)),
    )
    points = {heading: details["statement"][key] for key, heading in HEADINGS.items()}
    cautions = []
    if result.command == "score":
        cautions.append(f"This is analysed again. Only a record in {protocol['folder']} counts.")
    *gated, ungated = _grids(result)
    is_rejected = details["decision"] and not details["selected"]
    return View(
        title(protocol, details["stage"]),
        subtitle(protocol),
        answer=Answer(decision.level, [decision.message], points),
        cautions=[Lines(cautions)],
        summary=[ungated],
        checks=[*(grid for grid in gated if grid.cells), Findings(others)],
        tables=[ungated],
        charts=partial(_charts, details["stage"]),
        intervals="Intervals are 95%, and taken over stimuli, grouped by their magnitude.",
        status=ExitStatus.CHECK_FAILED if is_rejected else ExitStatus.OK,
    )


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


def _protocol_lines(result: Result) -> Iterator[str]:
    """What `gate init` and `gate freeze` say."""
    protocol = result.details["protocol"]
    size = f"{protocol['passes']:,} passes and {protocol['measurements']:,} corrected measurements"
    if protocol["fitting_passes"]:
        size += f", and {protocol['fitting_passes']:,} passes to fit on"
    yield f"{size}, for each of {counted(len(protocol['models']), 'model')}:"
    yield from (f"  {name}" for name in protocol["models"])
    if protocol["parent"]:
        yield f"Parent: {protocol['parent']}"
    if "hash" not in protocol:
        yield f"Edit it if need be, then run: measurand gate freeze {protocol['file']}"
        return
    yield f"{'Frozen' if result.details['new'] else 'Already frozen'} as {protocol['hash']}"
    yield f"Commit {protocol['folder']} or publish the hash: until then it proves no order in time."
    yield f"Then run: measurand gate run {protocol['file']}"


def _grids(result: Result) -> list[Grid]:
    """The gates by question, with a column for each model, and last the other estimates."""
    corrected, standings = result.details["corrected_factors"], result.details["models"]
    notes = [
        f"{x['model']}: {', '.join(f'{n:,} {cause}' for cause, n in x['missing'].items())}, of "
        f"{x['passes']:,} passes. The figures are of the rest."
        for x in standings
        if x["missing"]
    ]
    task = Grid("Can the model do the task?", notes=notes)
    instrument = Grid("Is the instrument valid?", notes=[RATIO])
    uncorrected = Grid("Is it valid before correction?", notes=[AVERAGED])
    ungated = Grid("Not gated")
    gates = {(x["model"], g["gate"], g["factor"]): g for x in standings for g in x["gates"]}
    columns = _short_names([standing["model"] for standing in standings])
    for estimate in sorted(result.estimates, key=lambda e: e.name == "nuisance_ratio"):
        model, factor = estimate.by["model"], estimate.by.get("factor")
        gate = gates.get((model, estimate.name, factor))
        row = ", ".join(filter(None, [estimate.name, factor, estimate.by.get("sign")]))
        if estimate.name in (ABILITY, "pass_accuracy"):
            grid = task
        elif gate:
            grid = uncorrected if factor in corrected else instrument
        else:
            grid = ungated
        if gate:
            row += f" {gate['rule']} {gate['threshold']:g}"
            grid.levels[row, columns[model]] = gate["level"]
        grid.put(row, columns[model], estimate)
    return [task, instrument, uncorrected, ungated]


def _short_names(models: list[str]) -> dict[str, str]:
    short = [name.rstrip("/").rpartition("/")[2] for name in models]
    return dict(zip(models, short if len(set(short)) == len(short) else models, strict=True))


def _charts(stage: str, table: "pl.DataFrame") -> Iterator[Chart]:
    rows = table.filter(factor=stage).drop_nulls("margin")
    factors = [name.removeprefix("level_") for name in table.columns if name.startswith("level_")]
    for (model,), of_model in rows.group_by("model", maintain_order=True):
        for factor in factors:
            column = f"level_{factor}"
            means = of_model.select(column, "item", "ideal", "margin")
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
            figure = Curves(dict(list(series.items())[:MOST_LEVELS]), "ideal", "margin")
            yield Chart(f"Margin against ideal: {model}", caption, figure)
