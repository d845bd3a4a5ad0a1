"""measurand debias"""

from measurand.core.errors import UsageError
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
    judge: str | None = None,
    human: str | None = None,
    by: str | None = None,
    votes: TableLike = None,
    marks: TableLike = None,
    id_column: str | None = None,
    ties: str = "half",
    margin: float | None = None,
    draw: int | None = None,
    write: OutputFile | None = None,
) -> Result:
    """Correct a judge's scores with a few human ones, and say what the judge was worth.

    With --marks, correct a run's accuracy, and say how often the reader agrees with you.

    Args:
        file: A table, or the folder that 'judge' wrote. With --marks, a run folder.
        judge: The column of the judge's scores or winners.
        human: The column of human ones, blank but for a random few.
        by: A column of groups, such as the model.
        votes: Take human labels from the voting page's database.
        marks: A marked sheet of 'score --draw', or the database of 'arena serve --mark'.
        id_column: Pairs rows across groups. Default: the prompt's, if any.
        ties: half counts a tie as half a win, and loss as a loss.
        margin: The interval wanted, as plus or minus. Default: half today's.
        draw: Pick N unlabelled rows at random.
        write: A new CSV file for those rows.
    """
    from measurand.studies.debias import design
    from measurand.studies.debias.marks import marked_responses

    if marks is not None:
        given = {"judge": judge, "human": human, "by": by, "votes": votes, "id_column": id_column}
        given |= {"margin": margin, "draw": draw, "write": write}
        design.refuse_beside_marks(given | {"ties": None if ties == "half" else ties})
        table = marked_responses(session, file, marks)
        subtitle = f"{table['human'].count():,} of {table.height:,} responses marked"
        session.describe("The reader, checked against your marks", subtitle)
        return session.finish(table)
    if judge is None:
        raise UsageError(
            "Name the column of the judge's scores with --judge, or a run's marked sheet with "
            "--marks. 'measurand score RUN --draw 100 --write sheet.xlsx' writes one to mark."
        )
    design.check_options(ties, margin, draw, write, has_labels=bool(human) or votes is not None)
    frame, scores = design.read_scores(session, file, judge, human, by, votes)
    table, group_label = design.grouped(frame, scores, by, id_column, ties)
    subtitle = design.subtitle(frame, scores, by, group_label)
    if draw:
        path = design.draw_sample(frame, scores, draw, session.settings.seed, write)
        subtitle += f"; wrote {draw:,} unlabelled rows to {path}"
        if not scores["human"].count():
            subtitle += ". The same draw gives the same rows: pass --votes or --human for new ones"
    session.describe(f"{judge}, corrected by humans", subtitle)
    session.record(ties=ties, margin=margin, group_label=group_label)
    return session.finish(table)
