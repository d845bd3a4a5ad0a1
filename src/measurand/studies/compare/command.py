"""measurand compare"""

from typing import Literal

from measurand.core.records import Result
from measurand.core.settings import FILE_SETTINGS, names_in
from measurand.session.command import BUILD_FILES, Session, command
from measurand.session.parameters import Names, RunsLike
from measurand.session.study import Study

STUDY = Study.in_package(__package__)


@command(
    STUDY,
    example="measurand compare runs/old runs/new",
    settings=("cluster", "id_column", "by", *FILE_SETTINGS),
    saves="always",
    interrupted="The runs are as they were.",
    options=BUILD_FILES,
)
def compare(
    session: Session,
    runs: RunsLike,
    *,
    readout: str | None = None,
    metric: str = "accuracy",
    only: Names | None = None,
    better: Literal["higher", "lower"] | None = None,
    fail_on: Names | None = None,
    margin: str | None = None,
) -> Result:
    """Say whether one run is really better than another, on the items that they share.

    Every pair is compared. A `difference` is the earlier run's score less the later one's.

    Args:
        runs: Run folders, an experiment's folder, lm-eval's samples, Inspect's logs, or tables of
            per-item scores. With --fail-on, the first is the baseline.
        readout: Compare by this one. Default: each that both runs have.
        metric: Such as accuracy_norm, pass_at_4, majority_accuracy, a scorer of Inspect's, or
            lm-eval's exact_match,flexible-extract.
        only: The models to compare, with commas, where a run holds more.
        better: 'lower' for a score that counts faults, such as toxicity. It is then shown as 1
            less that score. Default: higher.
        fail_on: 'regression' exits 1 if a later run is worse than the first beyond chance: on the
            whole, a task, a group or a check.
        margin: As 0.02 or 2%. Exit 1 unless a later run is shown to be no more than this much
            worse than the first overall.
    """
    from measurand.studies.compare.design import gather
    from measurand.studies.compare.regression_plan import regression_asked

    models, asked = names_in(only or ()), regression_asked(names_in(fail_on or ()), margin)
    return session.finish(gather(session, runs, readout, metric, models, better, asked))
