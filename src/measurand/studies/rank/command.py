"""measurand rank"""

from measurand.core.errors import UsageError
from measurand.core.records import Result
from measurand.core.settings import FILE_SETTINGS, names_in
from measurand.session.command import Session, command
from measurand.session.parameters import Names, TablesLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)


@command(
    STUDY,
    example="measurand rank leaderboard.csv --lower perplexity --leave-out Average",
    settings=("seed", *FILE_SETTINGS),
    interrupted="The tables and runs are as they were.",
)
def rank(
    session: Session,
    sources: TablesLike,
    *,
    ordinal: bool = False,
    lower: Names = (),
    leave_out: Names = (),
    distinct: bool = False,
    epsilon: float = 0.01,
    top: int | None = None,
    readout: str | None = None,
    metric: str = "accuracy",
) -> Result:
    """Rank models over many tasks, and say how arbitrary that order is.

    Each table is ranked apart, and all the runs make one table. `details["tables"]` holds the
    changes that reorder each one most.

    Args:
        sources: Tables of models by tasks or of per-item scores, run folders, lm-eval's results
            or Inspect's logs.
        ordinal: Rank by pairwise wins, and add irrelevant models.
        lower: Tasks where less is better, with commas.
        leave_out: Columns that are no tasks, with commas.
        distinct: Count identical columns once.
        epsilon: The least weight that label noise leaves.
        top: The leaders that models are added to. Default: a fifth.
        readout: Of runs. Default: one that all have, text if it can be.
        metric: Of runs, such as accuracy_norm.
    """
    from measurand.studies.rank import design

    if not 0 < epsilon < 1 or (top is not None and top < 2):
        raise UsageError("--epsilon must be between 0 and 1, and --top at least 2.")
    lower, leave_out = names_in(lower), names_in(leave_out)
    boards = design.read_boards(session, sources, leave_out, readout, metric)
    boards = design.selected(boards, lower, leave_out, distinct=distinct)
    session.record(ordinal=ordinal, epsilon=epsilon, top=top, seed=session.settings.seed)
    return session.finish(design.stored(session, boards))
