"""measurand score"""

from typing import Annotated

from measurand.core.records import Result
from measurand.core.settings import panel
from measurand.session.command import Session, command
from measurand.session.parameters import Flag, OutputFile, TableLike
from measurand.session.study import Study, no_analysis

# Those that still matter once the responses exist. A model's are the extractor's.
SETTINGS = (
    *(name for name in panel("Your file", "Server") if name != "header"),
    *("extractor", "corrections", "allow_code", "device", "dtype", "trust_remote_code", "cache"),
)


@command(
    Study("score", no_analysis),
    example="measurand score responses.csv --kind number --write answers.jsonl",
    settings=SETTINGS,
    saves="always",
)
def score(
    session: Session,
    source: TableLike,
    *,
    write: OutputFile | None = None,
    response_column: Annotated[str | None, Flag(panel="Your file")] = None,
) -> Result:
    """Say what saved responses state, and whether they are right. Needs no model.

    The source is left as it is. A run folder is analysed again by the study that wrote it.

    Args:
        source: The folder of any command that asked a model, a file of responses, or lm-eval's
            samples file.
        write: A .jsonl file for the rows, with status, parsed and correct added.
        response_column: The response's column.
    """
    from measurand.studies.score.rescoring import rescore

    return rescore(session, source, write, response_column)
