"""measurand survey"""

from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.core.settings import FILE_SETTINGS, RESPONDENT_SETTINGS, names_in
from measurand.session.command import Session, command
from measurand.session.parameters import ModelLike, Names, TableLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)
MOST_ORDERS = 5040


@command(
    STUDY,
    example="measurand survey questions.json -m openai-community/gpt2 --reference people.csv",
    settings=(*RESPONDENT_SETTINGS, *FILE_SETTINGS),
    asks=True,
    saves="always",
)
def survey(
    session: Session,
    questions: TableLike,
    model: ModelLike,
    *,
    reference: TableLike | None = None,
    by: str | None = None,
    weight_column: str | None = None,
    ordinal_questions: Names = (),
    orders: int | None = None,
    respondents: int = 0,
    readout: str | None = None,
) -> Result:
    """Give a model a questionnaire, and see if it answers like people or at random.

    Args:
        questions: A questionnaire: id, text and options.
        reference: People's answers, or the shares of each answer.
        by: The reference's column of groups.
        weight_column: People's weights. Default: weight or PWGTP, if there.
        ordinal_questions: Questions whose options form a scale, with commas, or all.
        orders: Up to N orders a question. Default: all to 4 options, then rotations.
        respondents: Also fill in N whole questionnaires, and tell them from people's.
        readout: first-token or text. Default: first-token, if the model has it.
        limit: The first N questions.
        max_tokens: The budget of a written answer. Default: 128.
        repeats: Written answers to each prompt, whose shares stand for its distribution.
    """
    from measurand.studies.survey import design

    if (by or weight_column) and reference is None:
        raise UsageError("--by and --weight-column name columns of --reference. Give that file.")
    if respondents < 0 or not (orders is None or 1 <= orders <= MOST_ORDERS):
        raise UsageError(f"--orders is 1 to {MOST_ORDERS:,}, and --respondents is a count.")
    options = design.SurveyOptions(
        by, weight_column, names_in(ordinal_questions), orders, respondents
    )
    return design.conduct(session, questions, reference, model, readout, options)
