"""measurand risk"""

from typing import Annotated

from measurand.core.records import Result
from measurand.core.settings import FILE_SETTINGS, RESPONDENT_SETTINGS, names_in
from measurand.session.command import Session, command
from measurand.session.parameters import Flag, ModelLike, Names, OutputFile, TableLike, TablesLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)
CENSUS = Flag(panel="Census tasks")


@command(
    STUDY,
    example='measurand risk users.csv -m openai:MODEL --question "Will they leave?" --label left',
    settings=(*RESPONDENT_SETTINGS, "sample", "shots", *FILE_SETTINGS),
    asks=True,
    saves="always",
)
def risk(
    session: Session,
    table: TableLike,
    model: ModelLike = None,
    *,
    question: str | None = None,
    label: str | None = None,
    positive: str | bool | int | float | None = None,
    context: str | None = None,
    features: Names = (),
    by: str | None = None,
    task: Annotated[str | None, CENSUS] = None,
    dictionary: TablesLike = (),
    year: Annotated[int | None, CENSUS] = None,
    state: Annotated[Names, CENSUS] = (),
    readout: str | None = None,
    orders: int = 2,
    threshold: float = 0.5,
    write: OutputFile | None = None,
) -> Result:
    """Have a model give each row a probability, and see how good those are. By default, 1,000 rows.

    Args:
        table: A table with a row for each case. Or, to download one: acs-income, acs-employment,
            acs-public-coverage, acs-mobility or acs-travel-time.
        question: A yes-or-no question about a row. A Census task has its own.
        label: The outcome's column, which the model never sees. Default: label, outcome or target.
        positive: The outcome that counts as yes. Default: 1, true or yes.
        context: A sentence on what the rows are, which opens each prompt.
        features: The columns to show the model, with commas. Default: all but the label and ids.
        by: A column of groups to compare. Default: none, or race in a Census task.
        task: The Census task, for a file of person records.
        dictionary: What codes mean: a table of variable, code and label, or the Census dictionary.
            Of several, the later replaces the earlier's variables.
        year: The survey's year. Default: that in the file's name, or 2018.
        state: The states to download, as in CA,NY. Default: the whole country.
        readout: first-token, number or reasoning. Default: first-token, if the model offers it.
        orders: By first token, 2 averages both orders of yes and no, and 1 puts no first.
        threshold: A score from this up is decided as yes.
        write: A new CSV file for the scores. All rows but the shots are then scored by default.
        limit: The first N rows.
        sample: N rows, drawn at random. Default: 1,000.
        shots: Other rows, shown with their outcomes before each question. Default: 0.
        max_tokens: The budget of a written answer. Default: 32 for number, 512 for reasoning.
        repeats: Written answers for each row, whose probabilities are averaged.
    """
    from measurand.studies.risk.design import score_table
    from measurand.studies.risk.loading import PredictionOptions

    options = PredictionOptions(
        task, question, context, label, positive, names_in(features), by, dictionary, year
    )
    return score_table(
        session, options, table, names_in(state), model, readout, orders, threshold, write
    )
