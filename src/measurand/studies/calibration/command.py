"""measurand calibration"""

from measurand.core.records import Result
from measurand.core.settings import FILE_SETTINGS
from measurand.session.command import Session, command
from measurand.session.parameters import TableLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)


@command(
    STUDY,
    example="measurand calibration scores.csv --score risk --label defaulted --by region",
    settings=("seed", *FILE_SETTINGS),
)
def calibration(
    session: Session,
    file: TableLike,
    *,
    score: str = "score",
    label: str = "label",
    positive: str | bool | int | float | None = None,
    by: str | None = None,
    threshold: float = 0.5,
) -> Result:
    """See whether a table's scores rank the outcomes, and whether they are probabilities.

    Args:
        file: A table, or a run of 'risk'.
        score: The column of probabilities.
        label: The outcome's column.
        positive: The outcome that counts as yes. Default: 1, true or yes.
        by: A column of groups to compare.
        threshold: A score from this up is decided as yes.
    """
    from measurand.studies.calibration.reading import read_scores

    return session.finish(read_scores(session, file, score, label, positive, by, threshold))
