"""measurand report"""

from measurand.core.records import Result
from measurand.core.settings import FILE_SETTINGS, names_in
from measurand.session.command import Session, command
from measurand.session.parameters import Names, OutputFile, RunsLike
from measurand.session.study import Study, no_analysis

STUDY = Study("report", no_analysis, Study.in_package(__package__).view)


@command(
    STUDY,
    example="measurand report runs/old runs/new --out table.tex",
    settings=("cluster", "id_column", "by", *FILE_SETTINGS),
    saves="never",
    interrupted="The runs are as they were.",
)
def write_report(
    session: Session,
    runs: RunsLike,
    *,
    out: OutputFile | None = None,
    write: OutputFile | None = None,
    charts: OutputFile | None = None,
    readout: str | None = None,
    metric: str = "accuracy",
    only: Names | None = None,
    curve: bool = False,
) -> Result:
    """Write runs as one page, a table for a paper, or a chart. Needs no model.

    The file is named in `details["report"]`.

    Args:
        runs: Run folders, an experiment's folder, lm-eval's samples, Inspect's logs, or tables of
            per-item scores.
        out: A .md, .tex or .csv file for the table of models by tasks, a .svg or .pdf file for its
            chart, or a .html file or a folder for the page. Default: a page under runs/.
        write: A CSV file for every observation.
        charts: A folder for each of the page's charts, as SVG and as PDF.
        readout: The table's readout. Default: the one that most runs have.
        metric: The table's metric, such as accuracy_norm.
        only: The models to put in the table, with commas.
        curve: Take the runs as checkpoints in the order given, where no step is known.
    """
    from measurand.studies.report.outputs import write_outputs
    from measurand.studies.report.table import Choices

    choices = Choices(readout, metric, names_in(only or ()), curve, session.settings)
    return session.result(write_outputs(runs, out, write, charts, choices))
