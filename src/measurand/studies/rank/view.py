"""Charts of a leaderboard's stability, and of a benchmark's health."""

from collections.abc import Iterator

from measurand.core.records import Result
from measurand.report.figures import Chart, draw

MOST_ROWS = 30


def rank_charts(result: Result) -> Iterator[Chart]:
    tables = result.details["tables"]
    points: dict[str, dict[str, tuple[float, float]]] = {}
    for table in tables if len(tables) > 1 else ():
        x, y = (result.estimate(n, table=table["name"]).value for n in ("diversity", "sensitivity"))
        if x is not None and y is not None:
            points.setdefault(table["change"], {})[table["name"]] = x, y
    if points:
        caption = (
            "The more a benchmark's tasks disagree, the more an irrelevant change can reorder."
        )
        yield Chart(
            "The trade-off", caption, draw().named_points(points, "diversity", "sensitivity")
        )
    for table in tables:
        name = f"rank_by_{table['ranked_by']}"
        own = [
            e
            for e in result.estimates
            if e.name == name and e.by.get("table") in (None, table["name"])
        ]
        ranks = {found.by["model"]: found for found in own[:MOST_ROWS]}
        caption = f"{table['name']}: the first {len(ranks)}, as the tasks are resampled."
        yield Chart("Ranks", caption, draw().intervals(list(ranks), {name: ranks}, percent=False))


def health_charts(result: Result) -> Iterator[Chart]:
    series: dict[str, dict[str, object]] = {}
    for found in result.estimates:
        if found.name == "key_share":
            series.setdefault(found.by.get("source", "keys"), {})[found.by["position"]] = found
    if series:
        yield Chart(
            "Items", "Where the right option stands.", draw().dots(series, None, percent=True)
        )
    series = {}
    for found in result.estimates:
        if found.name == "accuracy" and "run" in found.by and found.n:
            series.setdefault(found.by.get("source", "all"), {})[found.by["run"]] = found
    if series and len(series["all"]) <= MOST_ROWS:
        yield Chart(
            "Runs", "Accuracy, with 95% intervals.", draw().dots(series, None, percent=True)
        )
