"""measurand score"""

from typing import Annotated

from measurand.core.records import Result
from measurand.core.settings import panel
from measurand.session.command import BUILD_FLAGS, Session, command
from measurand.session.parameters import Flag, OutputFile, TableLike, TaskLike
from measurand.session.study import Study, no_analysis

# Those that still matter once the responses exist. A model's are the extractor's and the matcher's.
SETTINGS = (
    *(name for name in panel("Your file", "Server", "Cost") if name != "header"),
    *("check", "judge", "tools", "allow_import"),
    *("extractor", "matcher", "corrections", "cluster", "allow_code", "think_tags", "seed"),
    *("device", "dtype", "trust_remote_code", "cache"),
)
Column = Annotated[str | None, Flag(panel="Your file")]


@command(
    Study("score", no_analysis),
    example="measurand score responses.csv --kind number --write answers.jsonl",
    settings=SETTINGS,
    saves="always",
    options=BUILD_FLAGS,
)
def score(
    session: Session,
    source: TableLike,
    *,
    task: TaskLike = None,
    write: OutputFile | None = None,
    draw: int | None = None,
    metric: str = "accuracy",
    response_column: Column = None,
    grade_column: Column = None,
    tokens_column: Column = None,
    task_column: Column = None,
    exact: Annotated[bool, Flag(panel="Your file")] = False,
) -> Result:
    """Say what saved responses state, and whether they are right. Needs no model.

    The source is left as it is. A run folder is analysed again by the study that wrote it.

    Args:
        source: The folder of any command that asked a model, a table of samples or of per-item
            scores, lm-eval's samples, or Inspect's logs.
        task: The task or file of items that the responses answer. Rows join its items by id, or
            else by prompt.
        write: A .jsonl file for the rows, with status, parsed, certainty and correct added. With
            --draw, a new .csv or .xlsx file.
        draw: Write N random responses for you to mark. 'debias --marks' then checks the reader.
        metric: The scorer of Inspect's or lm-eval's to set beside our reading. Default: its first.
        response_column: The response's column.
        grade_column: A column of grades from 0 to 1, to take in place of ours.
        tokens_column: The column with each sample's output tokens, its thought included.
        task_column: The column that names the benchmark, if the file has several.
        exact: A response is right only if it is the right answer, character for character.
    """
    from measurand.runs.sample_columns import SampleColumns
    from measurand.studies.score.rescoring import rescore

    named = SampleColumns(response_column, grade_column, tokens_column, task_column)
    return rescore(session, source, write, named, task=task, exact=exact, metric=metric, draw=draw)
