"""The ratings, and each model's win rate against each other."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from measurand.analysis.ratings import FEW
from measurand.core.phrases import counted, decimal, some
from measurand.core.records import Result
from measurand.report import ratings
from measurand.report.answers import answered
from measurand.report.default_view import MOST_SUMMARY_ROWS, by_labels, default_view
from measurand.report.figures import Heatmap, Shaded
from measurand.report.view import Lines, View

TOO_LARGE = "The win-rate matrix is in --json, and in the report that --out writes."


def view(result: Result) -> View:
    grids = by_labels(result, notes=ratings.NOTES, decimals=ratings.DECIMALS)
    if "win_rates" not in result.details:
        return default_view(result, grids)
    shown = default_view(result, grids, answered(result, _headline(result)))
    matrix = _win_matrix(result.details["win_rates"])
    fits = len(matrix.rows) <= MOST_SUMMARY_ROWS
    return replace(
        shown,
        summary=[*shown.summary, matrix if fits else Lines([TOO_LARGE])],
        tables=[*shown.tables, matrix],
        charts=lambda _: ratings.rating_chart(result),
        intervals="Intervals are 95%, and taken over votes or their clusters.",
    )


def _headline(result: Result) -> str:
    votes, groups = counted(result.details["votes"], "vote"), result.details["groups"]
    if unbeaten := result.details.get("unbeaten"):
        return " ".join(ratings.unbeaten_lines(unbeaten))
    ranks = [x for x in result.estimates if x.name == "rank"]
    if len(groups) > 1 or not ranks:
        return f"The {votes} give no one ranking."
    first, *rivals = (x.by["model"] for x in ranks if x is ranks[0] or x.low == 1)
    rating = decimal(result.estimate("rating", model=first), 0)
    lead = f"People prefer {first}, with a rating of {rating} after {votes}"
    return f"{lead}, but {some(rivals, 3)} could also be first." if rivals else f"{lead}."


def _win_matrix(matrix: Mapping[str, Any]) -> Heatmap:
    rows = {}
    for index, model in enumerate(matrix["models"]):
        rows[f"{index + 1}. {model}"] = [
            _cell(rate, votes) if votes else Shaded()
            for rate, votes in zip(matrix["rates"][index], matrix["votes"][index], strict=True)
        ]
    numbers = [str(index + 1) for index in range(len(rows))]
    title = f"Win rate of each row against each column, in percent. ? marks under {FEW} votes"
    return Heatmap(title, numbers, rows)


def _cell(rate: float, votes: int) -> Shaded:
    text, weight = f"{100 * rate:.0f}{'?' * (votes < FEW)}", min(1, votes / FEW)
    return Shaded(text, (2 * rate - 1) * weight, counted(votes, "vote"))
