"""measurand report"""

from measurand.core.records import Result
from measurand.report.view import Lines, View
from measurand.session.command import Session, command
from measurand.session.parameters import OutputFile, RunsLike
from measurand.session.study import Study, no_analysis


def view(result: Result) -> View:
    csv = result.details["csv"]
    lines = [f"Observations: {csv}"] if csv else []
    return View(f"Report: {result.details['report']}", summary=[Lines(lines)])


@command(
    Study("report", no_analysis, view),
    example="measurand report runs/old runs/new --out both.html",
    saves="never",
    interrupted="The runs are as they were.",
)
def write_report(
    session: Session,
    runs: RunsLike,
    *,
    out: OutputFile | None = None,
    write: OutputFile | None = None,
) -> Result:
    """Build one report over several runs. Needs no model.

    The page is named in `details["report"]`.

    Args:
        runs: Run folders.
        out: A .html file, or a folder for report.html. Default: one under runs/.
        write: A new CSV file for every observation.
    """
    from measurand.studies.report.page import write_page

    return session.result(write_page(runs, out, write))
