"""The ratings, and each model's win rate against each other."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from measurand.core.records import Result
from measurand.report import ratings
from measurand.report.default_view import MOST_SUMMARY_ROWS, by_labels, default_view
from measurand.report.figures import Heatmap, Shaded
from measurand.report.view import Lines, View

TOO_LARGE = "The win-rate matrix is in --json, and in the report that --out writes."


def view(result: Result) -> View:
    shown = default_view(result, by_labels(result, notes=ratings.NOTES, decimals=ratings.DECIMALS))
    if "win_rates" not in result.details:
        return shown
    matrix = _win_matrix(result.details["win_rates"])
    fits = len(matrix.rows) <= MOST_SUMMARY_ROWS
    return replace(
        shown,
        summary=[*shown.summary, matrix if fits else Lines([TOO_LARGE])],
        tables=[*shown.tables, matrix],
        charts=lambda _: ratings.rating_chart(result),
        intervals="Intervals are 95%, and taken over votes or their clusters.",
    )


def _win_matrix(matrix: Mapping[str, Any]) -> Heatmap:
    rows = {}
    for index, model in enumerate(matrix["models"]):
        rows[f"{index + 1}. {model}"] = [
            Shaded(f"{100 * rate:.0f}", 2 * rate - 1, f"{votes} votes") if votes else Shaded()
            for rate, votes in zip(matrix["rates"][index], matrix["votes"][index], strict=True)
        ]
    numbers = [str(index + 1) for index in range(len(rows))]
    return Heatmap("Win rate of each row against each column, in percent", numbers, rows)
