"""measurand tasks"""

from measurand.core.records import Analysis, Result
from measurand.report.view import Lines, TextTable, View
from measurand.session.command import Session, command
from measurand.session.study import Study, no_analysis

COLUMNS = ("name", "summary", "source", "version")
OTHERS = "Also: mmlu/SUBJECT, mmlu/CATEGORY, bbh/SUBTASK, lm-eval:TASK, a task file or a data file."


def view(result: Result) -> View:
    rows = [[task[column] for column in COLUMNS] for task in result.details["tasks"]]
    return View("Tasks", summary=[TextTable("", COLUMNS, rows), Lines([OTHERS])])


@command(Study("tasks", no_analysis, view), example="measurand tasks --json", saves="never")
def list_tasks(session: Session) -> Result:
    """List the tasks that can be run by name.

    They are in `details["tasks"]`, those of installed packages among them.
    """
    from measurand.tasks import catalogue

    return session.result(Analysis((), details={"tasks": catalogue()}))
