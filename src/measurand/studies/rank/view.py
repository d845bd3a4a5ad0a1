"""The rankings with their ranges, and the trade-off between diversity and stability."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.report.answers import answered, opening_of
from measurand.report.default_view import BREAKDOWNS, MOST_SUMMARY_ROWS, by_labels, default_view
from measurand.report.figures import Intervals, NamedPoints
from measurand.report.view import Chart, Grid, TextTable, View

MOST_CHARTED_MODELS, MOST_TABLES = 30, 3
_TOLD = ("leader", "sensitivity")
NOTES = {
    "rank_by_wins": "Ranges are the central 95% of ranks when the tasks are resampled.",
    "sensitivity": "Sensitivity is the share of pairs reversed, in the worst case that was found.",
}
DECIMALS = dict.fromkeys(("rank_by_mean", "rank_by_wins", "leader_worst_rank"), 1)


def view(result: Result) -> View:
    grids = by_labels(result, notes=NOTES, decimals=DECIMALS, breakdowns=(*BREAKDOWNS, "model"))
    # The terminal has room for the leaders of one table.
    summary = list(map(_leaders, grids)) if len(result.details["tables"]) == 1 else grids
    return replace(
        default_view(
            _worst_first(result), summary, answered(result, *_headlines(result), told=_TOLD)
        ),
        tables=[*grids, *_witnesses(result)],
        charts=lambda _: _charts(result),
        intervals="Intervals are 95%, and taken over tasks.",
    )


def _worst_first(result: Result) -> Result:
    """Among findings of one kind and level, the table with the largest figure stands for all."""
    sizes = {(x.name, x.by.get("table")): x.value or 0 for x in result.estimates}
    order = sorted(result.findings, key=lambda x: -sizes.get((x.code, x.by.get("table")), 0))
    return replace(result, findings=tuple(order)) if len(result.details["tables"]) > 1 else result


def _witnesses(result: Result) -> Iterator[TextTable]:
    for table in result.details["tables"]:
        rows = []
        for name, witness in table.get("witnesses", {}).items():
            weights = (f"{task} by {x:.2g}" for task, x in witness.get("weights", {}).items())
            rows.append([name, ", ".join([*witness.get("added", ()), *weights])])
        if rows:
            title = f"{table['name']}: the {table['change']} behind each worst case"
            yield TextTable(title, ["estimate", table["change"]], rows, folded=True)


def _headlines(result: Result) -> Iterator[str]:
    for table in result.details["tables"][:MOST_TABLES]:
        own = [x for x in result.findings if x.by.get("table") in (None, table["name"])]
        lines = opening_of(replace(result, findings=tuple(own)), *_TOLD)
        if len(result.details["tables"]) > 1:
            lines = [f"{table['name']}: {' '.join(lines)}"]
        yield from lines
    if more := result.details["tables"][MOST_TABLES:]:
        yield f"And {counted(len(more), 'more leaderboard')} below."


def _leaders(grid: Grid) -> Grid:
    if "rank_by_wins" not in grid.columns or len(grid.cells) <= MOST_SUMMARY_ROWS:
        return grid
    title = f"The first {MOST_SUMMARY_ROWS} of {len(grid.cells):,} models"
    return replace(grid, title=title, cells=dict(islice(grid.cells.items(), MOST_SUMMARY_ROWS)))


def _charts(result: Result) -> Iterator[Chart]:
    tables = result.details["tables"]
    points: dict[str, dict[str, tuple[float, float]]] = {}
    for table in tables if len(tables) > 1 else ():
        x, y = (result.estimate(n, table=table["name"]).value for n in ("diversity", "sensitivity"))
        if x is not None and y is not None:
            points.setdefault(table["change"], {})[table["name"]] = x, y
    if points:
        caption = "The more a benchmark's tasks disagree, the more an irrelevant change reorders."
        yield Chart("The trade-off", caption, NamedPoints(points, "diversity", "sensitivity"))
    for table in tables:
        name = f"rank_by_{table['ranked_by']}"
        estimates = [
            e
            for e in result.estimates
            if e.name == name and e.by.get("table") in (None, table["name"])
        ]
        ranks = {estimate.by["model"]: estimate for estimate in estimates[:MOST_CHARTED_MODELS]}
        first = f"the first {len(ranks)} of {len(estimates):,}"
        caption = f"{table['name']}: {first}, as the tasks are resampled."
        yield Chart("Ranks", caption, Intervals(list(ranks), {name: ranks}, percent=False))
