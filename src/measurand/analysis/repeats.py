"""Several samples of each item: the majority's accuracy, and pass@k."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from measurand.analysis.estimates import By, estimate
from measurand.answers.grading import same_answer
from measurand.answers.short_text import read_short_text
from measurand.answers.stated import answer_text
from measurand.core.records import Estimate, Status
from measurand.stats.intervals import bounded_mean
from measurand.stats.sampling import pass_at_k

USUAL_K = (1, 5, 10, 100)
Row = Mapping[str, Any]


def analyse_repeats(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    rows, is_code = rows.filter(pl.col("score").is_not_null()), pl.col("kind") == "code"
    if not rows["repeat"].max() and rows.filter(is_code).is_empty():
        return
    prompts = rows.group_by("item", "order", maintain_order=True).agg(
        samples=pl.len(), right=(pl.col("score") == 1).sum()
    )
    most = max(prompts["samples"])
    for k in sorted({most, *(k for k in USUAL_K if k < most)}):
        enough = prompts.filter(pl.col("samples") >= k)
        chances = [pass_at_k(n, c, k) for n, c in enough.select("samples", "right").iter_rows()]
        yield _over_items("pass_at_k", {**by, "k": str(k)}, enough["item"], chances)
    # Programs that do the same are seldom the same text, so they cannot vote.
    if votes := rows.filter(~is_code).partition_by("item", "order"):
        scores = [_majority(vote.sort("repeat").to_dicts()) for vote in votes]
        yield _over_items("majority_accuracy", by, [vote["item"][0] for vote in votes], scores)


def _over_items(
    name: str, by: By, items: Sequence[str] | pl.Series, values: list[float]
) -> Estimate:
    means = pl.DataFrame({"item": items, "v": values}).group_by("item", maintain_order=True).mean()
    return estimate(name, by, bounded_mean(means["v"].to_numpy()))


def _majority(samples: Sequence[Row]) -> float:
    """The score of the commonest answer, the earliest on a tie. Non-answers have no vote."""
    camps: dict[str, list[float]] = {}
    for row in samples:
        if row["status"] == Status.ANSWERED or row["kind"] == "refusal":
            vote, kind = _vote(row), row["kind"]
            same = (camp for camp in camps if kind != "choice" and same_answer(kind, vote, camp))
            camps.setdefault(next(same, vote), []).append(row["score"])
    winner = max(camps.values(), key=len, default=[0.0])
    return sum(winner) / len(winner)


def _vote(row: Row) -> str:
    if row["rule"] == "alias":
        # Found with the answer key, which would gather the right samples and no others.
        return read_short_text(answer_text(row["response"]) or "").value or ""
    return str(row["parsed"] if row["answer"] is None else row["answer"])
