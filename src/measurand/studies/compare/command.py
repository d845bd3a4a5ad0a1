"""measurand compare"""

from measurand.core.records import Result
from measurand.core.settings import names_in
from measurand.session.command import Session, command
from measurand.session.parameters import Names, RunsLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)


@command(
    STUDY,
    example="measurand compare runs/old runs/new",
    saves="always",
    interrupted="The runs are as they were.",
)
def compare(
    session: Session,
    runs: RunsLike,
    *,
    readout: str | None = None,
    metric: str = "accuracy",
    only: Names | None = None,
) -> Result:
    """Say whether one run is really better than another, on the items that they share.

    Every pair is compared. A `difference` is the earlier run's score less the later one's.

    Args:
        runs: Run folders, or lm-eval's samples files or their folders.
        readout: Compare by this one. Default: each that both runs have.
        metric: Such as accuracy_norm, or lm-eval's exact_match,flexible-extract.
        only: The models to compare, with commas, where a run holds more.
    """
    from measurand.studies.compare.design import gather

    return session.finish(gather(session, runs, readout, metric, names_in(only or ())))
