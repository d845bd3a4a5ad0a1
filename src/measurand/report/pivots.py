"""Tables and charts for a study that has no layout of its own, from its estimates' labels."""

from collections.abc import Iterator, Sequence

from measurand.records import Estimate, Result
from measurand.report.figures import Chart, draw
from measurand.report.grid import Grid

CHARTED = {
    "rating": "Ratings, with 95% intervals.",
    "win_rate": "Win rates, with 95% intervals.",
    "length_controlled_win_rate": "Win rates at equal length, and not AlpacaEval's official ones.",
    "debiased_mean": "The humans' mean, estimated with the judge's help.",
}
NOTES = {
    "length_controlled_win_rate": "The length-controlled rate is not AlpacaEval's official figure.",
    "rank": "A rank's range spans the models that its rating cannot be told from.",
    "more_labels_needed": "More labels are those that --margin takes, or else half the interval. "
    "Undefined means that labelling every row is too few.",
}
MOST_ROWS = 60


def grids(result: Result) -> list[Grid]:
    """A table for each set of labels, with a row for each of their values."""
    found: dict[tuple[str, ...], Grid] = {}
    varied = _varied(result.estimates)
    for own in result.estimates:
        labels = tuple(label for label in own.by if label in varied or label == "model")
        title = f"By {', '.join(labels)}" if labels else "Overall"
        grid = found.setdefault(
            labels, Grid(title, breakdown="against" if "against" in labels else None)
        )
        if labels:
            grid.put(_row(own, labels), own.name, own)
        else:
            grid.put(own.name, "value", own)
        if own.name in NOTES and NOTES[own.name] not in grid.notes:
            grid.notes.append(NOTES[own.name])
    return list(found.values())


def _varied(estimates: Sequence[Estimate]) -> set[str]:
    values: dict[str, set[str]] = {}
    for own in estimates:
        for label, value in own.by.items():
            values.setdefault(label, set()).add(value)
    return {label for label, seen in values.items() if len(seen) > 1 or label != "judge"}


def _row(found: Estimate, labels: Sequence[str]) -> str:
    return ", ".join(f"against {found.by[x]}" if x == "against" else found.by[x] for x in labels)


def charts(result: Result) -> Iterator[Chart]:
    varied = _varied(result.estimates)
    for name, caption in CHARTED.items():
        own = [e for e in result.estimates if e.name == name and e.value is not None]
        own.sort(key=lambda e: -(e.value or 0))
        points = {_row(e, [label for label in e.by if label in varied]): e for e in own}
        if 1 < len(points) <= MOST_ROWS:
            svg = draw().intervals(list(points), {name: points}, percent="win_rate" in name)
            yield Chart("Scores", caption, svg)


def win_matrix(result: Result) -> list[tuple[str, list[tuple[float | None, int]]]]:
    """For each model, its win rate and votes against each, in the same order."""
    own = result.details.get("win_rates", {"models": [], "rates": [], "votes": []})
    rows = zip(own["models"], own["rates"], own["votes"], strict=True)
    return [(name, list(zip(rates, votes, strict=True))) for name, rates, votes in rows]
