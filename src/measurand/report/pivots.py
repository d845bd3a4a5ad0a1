"""Tables and charts for a study that has no layout of its own, from its estimates' labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from measurand.core.records import Estimate, Result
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
    "rating": "A rank's range spans the models that its rating cannot be told from.",
    "rank_by_wins": "Ranges are the central 95% of ranks when the tasks are resampled.",
    "sensitivity": "Sensitivity is the share of pairs reversed, in the worst case that was found.",
    "more_labels_needed": "More labels are those that --margin takes, or else half the interval. "
    "Undefined means that labelling every row is too few.",
    "kl_to_uniform": "KL is in bits, and entropy a share of the most. Naive is one order alone.",
    "congruence": "Humans' structure is the median and central 95% of samples of this size.",
    "ece_null": "ece_null is what scores that are exactly right would give on this many rows.",
    "threshold": "The fitted column decides each row by a threshold fitted on other rows.",
}
MOST_ROWS = 60
# Tables by these labels can be long, and are then left to the report.
BREAKDOWNS = ("against", "option", "question", "group", "respondent", "left_out", "model", "run")
_DECISIONS = ("accuracy", "balanced_accuracy", "tpr", "fpr", "precision", "positive_rate")
_OF_RISK = {
    **dict.fromkeys((*_DECISIONS, "threshold"), "Decisions"),
    **{f"{name}_{way}": "Between groups" for name in _DECISIONS for way in ("gap", "ratio")},
    **dict.fromkeys(("equalised_odds_gap", "signed_error_gap"), "Between groups"),
}
# By command, the estimates that get a table apart from the others with their labels.
SECTIONS = {"risk": _OF_RISK, "calibration": _OF_RISK}


def grids(result: Result) -> list[Grid]:
    """A table for each set of labels, with a row for each of their values.

    The label `source` names a control or a baseline, and gives it columns of its own.
    """
    found: dict[str, Grid] = {}
    varied, sections = _varied(result), SECTIONS.get(result.command, {})
    subject = "model" if "model" in result.details["about"] else "value"
    for own in result.estimates:
        labels, source = [label for label in own.by if label in varied], own.by.get("source")
        parts = [sections.get(own.name), labels and f"by {', '.join(labels)}"]
        title = " ".join(map(str, filter(None, parts))) or "Overall"
        breakdown = next((label for label in BREAKDOWNS if label in labels), None)
        # Ratings are that command's whole answer.
        breakdown = None if breakdown == "model" and result.command != "rank" else breakdown
        grid = found.setdefault(title, Grid(title[0].upper() + title[1:], breakdown=breakdown))
        if labels:
            grid.put(_row(own, labels), f"{own.name} ({source})" if source else own.name, own)
        else:
            grid.put(own.name, source or subject, own)
        if (note := NOTES.get(own.name)) and note not in grid.notes:
            grid.notes.append(note)
    return [_paired(grid) for grid in found.values()]


def _paired(grid: Grid) -> Grid:
    """Each control's column beside the one that it is a control for."""
    names = [column.partition(" (")[0] for column in grid.columns]
    order = sorted(grid.columns, key=lambda x: (names.index(x.partition(" (")[0]), " (" in x))
    return replace(grid, order=order)


def _varied(result: Result) -> set[str]:
    """The labels that tell rows apart, or that the title does not state."""
    values: dict[str, set[str]] = {}
    for own in result.estimates:
        for label, value in own.by.items():
            values.setdefault(label, set()).add(value)
    stated = {"judge", *result.details["about"]}
    return {x for x, seen in values.items() if len(seen) > 1 or x not in stated} - {"source"}


def _row(found: Estimate, labels: Sequence[str]) -> str:
    return ", ".join(f"against {found.by[x]}" if x == "against" else found.by[x] for x in labels)


def charts(result: Result) -> Iterator[Chart]:
    varied = _varied(result)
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
