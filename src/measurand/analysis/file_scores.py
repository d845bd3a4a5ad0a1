"""Our reading of another tool's responses, against the scores that its file came with."""

from typing import Any

import polars as pl

from measurand.analysis.estimates import PerItem, estimate, rate, split
from measurand.core.phrases import counted, some
from measurand.core.records import Analysis, Estimate, Finding

# Further columns: the file's score of the row, and the answer that its scorer read.
FILE_SCORE, FILE_ANSWER = "file_score", "file_answer"
FILE_ACCURACY, SCORES_DIFFER = "file_accuracy", "file-scores-differ"
_GAP = pl.col("score") - pl.col(FILE_SCORE)
GRADED_OTHERWISE = _GAP.abs() > 1e-9
MOST_NAMED = 5


def against_file_scores(table: pl.DataFrame) -> Analysis:
    """`details["score_gaps"]` has every row on which the two differ."""
    if FILE_SCORE not in table:
        return Analysis(())
    estimates, findings, gaps = list[Estimate](), list[Finding](), list[Any]()
    for by, rows in split(table.drop_nulls(["score", FILE_SCORE]), "model", "task", "readout"):
        theirs = rate(FILE_ACCURACY, by, rows, pl.col(FILE_SCORE))
        gap = estimate("accuracy_less_file", by, PerItem.of(rows, _GAP).change())
        estimates += [theirs, gap]
        differing = rows.filter(GRADED_OTHERWISE)
        if differing.is_empty():
            message = f"Our reading and the file's scores agree on all {counted(gap.n, 'item')}."
            findings.append(Finding(SCORES_DIFFER, "pass", by, message))
            continue
        ours = (theirs.value or 0) + (gap.value or 0)
        message = (
            f"Our reading gives {ours:.1%}, and the file's own scores {theirs.value:.1%}. "
            f"{_sides(differing)} Read them in the report before you quote either."
        )
        findings.append(Finding(SCORES_DIFFER, "warn", by, message))
        listed = differing.select("item", "repeat", "score", "parsed", FILE_SCORE, FILE_ANSWER)
        gaps.append({"by": by, "rows": listed.to_dicts()})
    return Analysis(estimates, findings, {"score_gaps": gaps})


def _sides(differing: pl.DataFrame) -> str:
    sentences = []
    for who, rows in (
        ("We give", differing.filter(_GAP > 0)),
        ("The file gives", differing.filter(_GAP < 0)),
    ):
        if items := rows["item"].unique(maintain_order=True).to_list():
            named = some(items, MOST_NAMED)
            sentences.append(f"{who} more credit on {counted(len(items), 'item')}: {named}.")
    return " ".join(sentences)
