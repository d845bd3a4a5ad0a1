"""Several samples of each item: the majority's accuracy, pass@k and pass^k."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from measurand.analysis.estimates import CLUSTER, ITS_CLUSTER, By, rate
from measurand.answers.comparing import same_answer
from measurand.answers.math_comparing import math_group
from measurand.answers.numerals import value_of
from measurand.answers.sequence import elements
from measurand.answers.short_text import read_short_text
from measurand.answers.stated import answer_text
from measurand.core.records import Estimate, Kind, Status
from measurand.runs.grading import ALREADY_GRADED, FILE_GRADE
from measurand.runs.observations import SCRIPTED
from measurand.stats.sampling import pass_at_k, pass_hat_k

USUAL_K = (1, 5, 10, 100)
EVERY_K_UP_TO = 5
VOTING = (
    *("item", "order", "repeat", "status", "kind", "rule"),
    *("response", "parsed", "answer", "score"),
)
Row = Mapping[str, Any]


def analyse_repeats(rows: pl.DataFrame, by: By) -> Iterator[Estimate]:
    rows, is_code = rows.filter(pl.col("score").is_not_null()), pl.col("kind") == "code"
    if not rows["repeat"].max() and rows.filter(is_code).is_empty():
        return
    prompts = rows.group_by("item", "order", maintain_order=True).agg(
        ITS_CLUSTER, samples=pl.len(), right=(pl.col("score") == 1).sum()
    )
    most = max(prompts["samples"])
    ks = range(1, most + 1) if most <= EVERY_K_UP_TO else [*(k for k in USUAL_K if k < most), most]
    for chance in (pass_at_k, pass_hat_k) if most > 1 else (pass_at_k,):
        for k in ks:
            enough = prompts.filter(pl.col("samples") >= k)
            chances = [chance(n, c, k) for n, c in enough.select("samples", "right").iter_rows()]
            yield _over_items(chance.__name__, {**by, "k": str(k)}, enough, chances)
    # Programs that do the same are seldom the same text, so they cannot vote. Nor can mere grades.
    if FILE_GRADE in rows["rule"] and not rows["parsed"].count():
        return
    # Checks and conversations are graded by more than one answer, so there is none to vote on.
    if rows.select(SCRIPTED.any()).item():
        return
    voting = rows.filter(~is_code).select(*VOTING, CLUSTER)
    if votes := voting.partition_by("item", "order"):
        scores = [majority_score(vote.sort("repeat").to_dicts()) for vote in votes]
        firsts = voting.unique(["item", "order"], keep="first", maintain_order=True)
        yield _over_items("majority_accuracy", by, firsts, scores)


def _over_items(name: str, by: By, prompts: pl.DataFrame, values: list[float]) -> Estimate:
    return rate(name, by, prompts.with_columns(value=pl.Series(values)), pl.col("value"))


def majority_score(samples: Sequence[Row]) -> float:
    """The score of the commonest answer, the earliest on a tie. Non-answers have no vote."""
    voters = [(_vote(row), row) for row in samples if _has_vote(row)]
    camps: dict[str, list[float]] = {}
    camp_of: dict[str, str] = {}
    groups: dict[Hashable, list[str]] = {}
    for vote, row in voters:
        if vote not in camp_of:
            kind = row["kind"]
            is_literal = kind == "choice" or row["rule"] in ALREADY_GRADED
            rivals = [] if is_literal else groups.setdefault(_group(kind, vote), [])
            camp_of[vote] = next((camp for camp in rivals if same_answer(kind, vote, camp)), vote)
            if camp_of[vote] == vote:
                rivals.append(vote)
        camps.setdefault(camp_of[vote], []).append(row["score"])
    winner = max(camps.values(), key=len, default=[0.0])
    return sum(winner) / len(winner)


def _group(kind: Kind, vote: str) -> Hashable:
    """Equal answers share it, so each is compared within its group only."""
    if kind == "math":
        return math_group(vote)
    if kind == "number":
        return value_of(vote)
    return tuple(elements(vote)) if kind == "sequence" else None


def _has_vote(row: Row) -> bool:
    # A file or a matcher may grade a response from which no answer was read.
    is_blank = row["rule"] in (FILE_GRADE, "matcher") and row["parsed"] is row["answer"] is None
    return (row["status"] == Status.ANSWERED and not is_blank) or row["kind"] == "refusal"


def _vote(row: Row) -> str:
    if row["rule"] == "alias":
        # Found with the answer key, which would gather the right samples and no others.
        return read_short_text(answer_text(row["response"]) or "").value or ""
    return str(row["parsed"] if row["answer"] is None else row["answer"])
