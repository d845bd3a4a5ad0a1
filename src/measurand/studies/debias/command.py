"""measurand debias"""

from measurand.core.records import Result
from measurand.core.settings import FILE_SETTINGS
from measurand.session.command import Session, command
from measurand.session.parameters import OutputFile, TableLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)


@command(
    STUDY,
    example="measurand debias scores.csv --human human --judge judge --by model",
    settings=("seed", *FILE_SETTINGS),
    interrupted="The scores are as they were.",
)
def debias(
    session: Session,
    file: TableLike,
    *,
    judge: str,
    human: str | None = None,
    by: str | None = None,
    votes: TableLike = None,
    id_column: str | None = None,
    ties: str = "half",
    margin: float | None = None,
    draw: int | None = None,
    write: OutputFile | None = None,
) -> Result:
    """Correct a judge's scores with a few human ones, and say what the judge was worth.

    Args:
        file: A table, or the folder that 'judge' wrote.
        judge: The column of the judge's scores or winners.
        human: The column of human ones, blank but for a random few.
        by: A column of groups, such as the model.
        votes: Take human labels from the voting page's database.
        id_column: Pairs rows across groups. Default: the prompt's, if any.
        ties: half counts a tie as half a win, and loss as a loss.
        margin: The interval wanted, as plus or minus. Default: half today's.
        draw: Pick N unlabelled rows at random.
        write: A new CSV file for those rows.
    """
    from measurand.studies.debias import design

    design.check_options(ties, margin, draw, write, has_labels=bool(human) or votes is not None)
    frame, scores = design.read_scores(session, file, judge, human, by, votes)
    table, group_label = design.grouped(frame, scores, by, id_column, ties)
    subtitle = design.subtitle(frame, scores, by, group_label)
    if draw:
        path = design.draw_sample(frame, scores, draw, session.settings.seed, write)
        subtitle += f"; wrote {draw:,} more to label to {path}"
    session.describe(f"{judge}, corrected by humans", subtitle)
    session.record(ties=ties, margin=margin, group_label=group_label)
    return session.finish(table)
