"""How ratings are shown, whether people voted or a judge did."""

from collections.abc import Iterator, Mapping

from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.report.default_view import ranked_chart
from measurand.report.view import Chart

NOTES = {"rating": "A rank's range spans the models that its rating cannot be told from."}
DECIMALS = {"rank": 0, "rating": 1, "rating_uncontrolled": 1}


def rating_chart(result: Result) -> Iterator[Chart]:
    return ranked_chart(result, "rating", "Ratings, with 95% intervals.", percent=False)


def unbeaten_lines(unbeaten: Mapping[str, int]) -> list[str]:
    verb = "leads" if len(unbeaten) == 1 else "is unbeaten"
    return [
        f"{model} {verb}: it won all its {counted(count, 'vote')}, so it has no finite rating."
        for model, count in unbeaten.items()
    ]
