"""What differs in the environment, and then in the answers."""

from measurand.core.records import Result
from measurand.report import scores
from measurand.report.default_view import by_labels
from measurand.report.findings import labelled, obvious_labels
from measurand.report.view import Findings, View


def view(result: Result) -> View:
    details = result.details
    if "setup" in details:
        title, how = scores.title_text(details["setup"]), scores.setup_text(details["setup"])
        grids = scores.score_grids(result)
    else:
        title, how = details["about"]["title"], details["about"]["subtitle"]
        grids = by_labels(result)
    environment, *others = labelled(result.findings, obvious_labels(result.estimates))
    return View(
        title,
        f"A repeat of {details['rerun_of']}: {how}",
        cautions=[Findings([environment])],
        summary=grids,
        checks=[Findings(others)],
        tables=grids,
        charts=scores.mismatch_charts,
    )
