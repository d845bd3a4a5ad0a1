"""What differs in the environment, and then in the answers."""

from measurand.core.phrases import counted
from measurand.core.records import Result
from measurand.report import scores
from measurand.report.answers import answered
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
    findings = labelled(result.findings, obvious_labels(result.estimates))
    return View(
        title,
        f"A repeat of {details['rerun_of']}: {how}",
        answer=answered(result, _headline(result), told=["not-reproduced"]),
        summary=grids,
        checks=[Findings(findings)],
        tables=grids,
        charts=scores.mismatch_charts,
    )


def _headline(result: Result) -> str:
    levels = {finding.level for finding in result.findings if finding.code == "not-reproduced"}
    if flips := sum(change["flip"] for change in result.details["changed"]):
        return f"It did not happen again: the answer differs on {counted(flips, 'prompt')}."
    if "fail" in levels:
        return "It did not happen again: the answers are the same, and some scores are not."
    if "undetermined" in levels:
        return "Whether it happens again is unknown: some readout has no reply in both runs."
    if "warn" in levels:
        return "No answer differs, but some wordings, probabilities or prompts do."
    return "It happened again: every answer is the same."
