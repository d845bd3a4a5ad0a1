"""The table of models by tasks as a chart, and its checkpoints as curves."""

from collections.abc import Iterator
from dataclasses import replace

from measurand.analysis.model_table import MEAN
from measurand.analysis.table_cells import BITS, MEAN_RATING
from measurand.report.figures import Checkpoints, Point, Scoreboard
from measurand.report.model_table import MARKS, Json, table_block, table_caption
from measurand.report.text import told_apart
from measurand.report.view import Chart, TextTable

_GAP, _NO_CHANGE = Point(None, None, None), Point(0, 0, 0)


def table_charts(table: Json, curves: Json | None) -> list[Chart]:
    """The curves come first if most of the models are on them."""
    if not curves:
        return [_scoreboard(table)]
    charts = [_checkpoints(table, curves), _scoreboard(table)]
    on_curves = sum(len(series["points"]) for series in curves["series"])
    return charts if 2 * on_curves >= len(table["rows"]) else charts[::-1]


def _panels(table: Json) -> dict[str, Json | None]:
    """The columns by their titles. The mean has none."""
    columns = [*table["columns"], *([None] if table["mean"] else [])]
    return dict(zip(told_apart(table_block(table).columns), columns, strict=True))


def _is_share(column: Json | None) -> bool:
    return column is None or column["metric"] not in (BITS, MEAN_RATING)


def _in_column(row: Json, cells: str, column: Json | None) -> Json | None:
    cell: Json | None = row[cells].get(column["task"]) if column else row[MEAN]
    return cell if cell and cell["value"] is not None else None


def _point(cell: Json) -> Point:
    marks = "".join(x for kind, (x, _) in MARKS.items() if kind in cell.get("marks", ()))
    return Point(cell["value"], cell["low"], cell["high"], marks, cell.get("standing") != "behind")


def _scores(table: Json, column: Json | None) -> dict[str, Point]:
    cells = {row["model"]: _in_column(row, "cells", column) for row in table["rows"]}
    by = {"task": column["task"]} if column else {}
    return {x: replace(_point(cell), by={"model": x, **by}) for x, cell in cells.items() if cell}


def _scoreboard(table: Json) -> Chart:
    panels, caption = _panels(table), table_caption(table)
    scores = {title: _scores(table, column) for title, column in panels.items()}
    if any(column["leader"] is not None for column in table["columns"]):
        caption.append("Filled points are the leader and those that cannot be told from it.")
    shares = [title for title, column in panels.items() if _is_share(column)]
    figure = Scoreboard(list(table_block(table).rows), scores, shares)
    return Chart("Scores", " ".join(caption), figure)


def _checkpoints(table: Json, curves: Json) -> Chart:
    panels, every = _panels(table), [x for series in curves["series"] for x in series["points"]]
    on_curves = {point["model"] for point in every}
    others = [row["model"] for row in table["rows"] if row["model"] not in on_curves]
    is_alone = len(curves["series"]) == 1 and not others
    # A series is often named as the model that it started from.
    named = [x["name"] or ("" if is_alone else "checkpoints") for x in curves["series"]]
    names = told_apart([*others, *named])[len(others) :]
    scores, changes = (dict[str, dict[str, dict[int, Point]]]() for _ in range(2))
    levels = {}
    for title, column in panels.items():
        known, scores[title], changes[title] = _scores(table, column), {}, {}
        levels[title] = {model: known[model] for model in others if model in known}
        for name, series in zip(names, curves["series"], strict=True):
            points = series["points"]
            scores[title][name] = {x["step"]: known.get(x["model"], _GAP) for x in points}
            changes[title][name] = dict(_changes(points, column, known))
    caption = [
        *table_caption(table),
        "Below each score is its change from the first checkpoint, paired on the items that both "
        "have. Each interval is for its own point.",
    ]
    if unscored := [x["model"] for x in table["rows"] if x["error"]]:
        caption.append(f"Runs that failed: {', '.join(unscored)}.")
    ticks = [] if curves["unit"] else [point["model"] for point in every]
    shares = [title for title, column in panels.items() if _is_share(column)]
    figure = Checkpoints(scores, changes, levels, curves["unit"] or "", ticks, shares)
    return Chart("Checkpoints", " ".join(caption), figure)


def _changes(
    points: list[Json], column: Json | None, known: dict[str, Point]
) -> Iterator[tuple[int, Point]]:
    first = next((point for point in points if point["model"] in known), None)
    for point in points:
        change = _in_column(point, "changes", column)
        yield point["step"], _point(change) if change else _NO_CHANGE if point is first else _GAP


def change_table(table: Json, curves: Json) -> TextTable:
    """Each series' last checkpoint against its first, with a row for each task."""
    rows = []
    for series in curves["series"]:
        for title, column in _panels(table).items():
            changes = {x["model"]: _in_column(x, "changes", column) for x in series["points"]}
            for model, change in [(x, change) for x, change in changes.items() if change][-1:]:
                text = _change_text(change, is_share=_is_share(column))
                rows.append([title, change["against"], model, text, change["n"]])
    headings = ["task", "from", "to", "change", "items"]
    return TextTable("Paired change from the first checkpoint to the last", headings, rows)


def _change_text(change: Json, *, is_share: bool) -> str:
    value, *ends = (
        f"{100 * x:+.1f}" if is_share else f"{x:+.3f}"
        for x in (change["value"], change["low"], change["high"])
        if x is not None
    )
    return f"{value} [{', '.join(ends)}]" if ends else value
