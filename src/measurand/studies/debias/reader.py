"""How often the reader agrees with people's marks, and the accuracy that the marks imply."""

from collections.abc import Iterator

import polars as pl

from measurand.analysis.estimates import By, estimate, rate, split
from measurand.core.phrases import counted, some
from measurand.core.records import Analysis, Certainty, Estimate, Finding, Run
from measurand.session.grader_check import PASS_MARK
from measurand.stats.misclassification import clustered_share, corrected_accuracy

FEW_MARKS = 30
# Of responses with no stated answer, and of those that a task's own grader scored.
NO_CERTAINTY = "none"
ACCEPTED, RIGHT = pl.col("score") >= PASS_MARK, pl.col("human") == 1
SHARES = {
    "reader_agreement": ACCEPTED == RIGHT,
    "right_answers_missed": RIGHT & ~ACCEPTED,
    "wrong_answers_accepted": ACCEPTED & ~RIGHT,
}


def analyse_marks(run: Run) -> Analysis:
    """The observations are a run's scored responses, with `is_drawn` and `human`."""
    table = run.observations.sort("trial").with_columns(
        pl.col("certainty").fill_null(NO_CERTAINTY), unit=pl.struct("task", "item").rank("dense")
    )
    marked = table.drop_nulls("human")
    estimates, few = list(_shares(marked, {})), []
    for certainty in (*(member.value for member in Certainty), NO_CERTAINTY):
        if (rows := marked.filter(certainty=certainty)).height:
            estimates += _shares(rows, {"certainty": certainty})
    groups = list(split(table, "model", "task", "readout"))
    for by, rows in groups:
        columns = rows.select(ACCEPTED, "human", "unit")
        corrected = corrected_accuracy(*(column.to_numpy() for column in columns))
        estimates += [
            rate("accuracy", by, rows, pl.col("score")),
            estimate("debiased_accuracy", by, corrected),
            *_shares(rows.drop_nulls("human"), by),
        ]
        if rows["human"].count() < min(FEW_MARKS, rows.height):
            few.append(f"{by['model']} on {by['task']} ({rows['human'].count()})")
    findings = list(_unmarked(table.filter("is_drawn")))
    if few:
        message = (
            f"There are under {FEW_MARKS} marks for {some(few)}, so the corrected accuracy is "
            "absent or says little. A larger --draw begins with the same rows."
        )
        findings.append(Finding("few-human-labels", "warn", {}, message))
    if table.filter(~pl.col("score").is_in([0.0, 1.0])).height:
        message = (
            f"Some scores give partial credit. Those of {PASS_MARK} or more count as accepted, and "
            "the corrected accuracy is the share that you would mark right."
        )
        findings.append(Finding("partial-credit", "undetermined", {}, message))
    disagreements = marked.filter(ACCEPTED != RIGHT).select(
        "id", "model", "task", "item", "certainty", marked_right=RIGHT
    )
    details = {"marks": marked.height, "disagreements": disagreements.to_dicts()}
    return Analysis(estimates, findings, details)


def _shares(marked: pl.DataFrame, by: By) -> Iterator[Estimate]:
    for name, holds in SHARES.items():
        values = marked.select(holds.cast(pl.Float64)).to_series().to_numpy()
        yield estimate(name, by, clustered_share(values, marked["unit"].to_numpy()))


def _unmarked(drawn: pl.DataFrame) -> Iterator[Finding]:
    from scipy.stats import fisher_exact

    is_blank = pl.col("human").is_null()
    if not (blanks := drawn.filter(is_blank).height):
        return
    counts = [
        [drawn.filter(side, verdict).height for verdict in (ACCEPTED, ~ACCEPTED)]
        for side in (is_blank, ~is_blank)
    ]
    left_out = f"{blanks:,} of the {counted(drawn.height, 'row')} drawn have no mark"
    if fisher_exact(counts).pvalue < 0.01:
        message = (
            f"{left_out}, and the reader scores those unlike the rest. The correction holds only "
            "for a random sample: mark them too."
        )
        yield Finding("human-labels-not-random", "fail", {}, message)
    else:
        message = (
            f"{left_out}, and are left out. Stopping early does no harm, but skipping the hard "
            "rows makes the reader look better than it is."
        )
        yield Finding("unmarked", "warn", {}, message)
