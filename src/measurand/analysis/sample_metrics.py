"""Score each item by all its samples together: pass@k, pass^k, or the majority's answer."""

import re
from collections.abc import Callable, Sequence

import polars as pl

from measurand.analysis.repeats import VOTING, majority_score
from measurand.core.errors import UsageError
from measurand.runs.grading import FILE_GRADE
from measurand.runs.observations import SCRIPTED
from measurand.stats.sampling import pass_at_k, pass_hat_k

MAJORITY = "majority_accuracy"
# The fact that names the metric, with its k.
SAMPLE_METRIC = "sample_metric"
_CHANCE = re.compile(r"pass(_at_|@|_hat_|\^)(k|[1-9]\d*)")
_PROMPT = ("task", "item", "readout", "variant", "order")


def scored_by(metric: str) -> str:
    """The metric of single samples that `metric` is made from."""
    return "accuracy" if metric == MAJORITY or _CHANCE.fullmatch(metric) else metric


def scored_together(
    tables: Sequence[pl.DataFrame], sources: Sequence[str], metric: str
) -> tuple[str, list[pl.DataFrame]]:
    """The metric's full name, and the tables, in which each sample takes its item's score.

    A plain k is the most samples that every table has.
    """
    samples = [table.drop_nulls("score") for table in tables]
    counts = [max(rows.group_by(_PROMPT).len()["len"], default=0) for rows in samples]
    form = _CHANCE.fullmatch(metric)
    k = int(form[2]) if form and form[2] != "k" else max(2, min(counts))
    for source, count in zip(sources, counts, strict=True):
        if count < k:
            raise UsageError(
                f"{metric} needs {k} samples of an item, and {source} has at most {count}. "
                f"Run it with --repeats {k}."
            )
    if form:
        chance = pass_at_k if form[1] in ("_at_", "@") else pass_hat_k
        metric = f"{chance.__name__.removesuffix('k')}{k}"
        values = [_chances(rows, k, chance) for rows in samples]
    else:
        values = list(map(_votes, samples, sources))
    return metric, list(map(_with_scores, tables, values))


def _chances(rows: pl.DataFrame, k: int, chance: Callable[[int, int, int], float]) -> pl.DataFrame:
    prompts = rows.group_by(_PROMPT).agg(n=pl.len(), right=(pl.col("score") == 1).sum())
    prompts = prompts.filter(pl.col("n") >= k)
    values = [chance(n, right, k) for n, right in prompts.select("n", "right").iter_rows()]
    return prompts.select(*_PROMPT, of_samples=pl.Series(values, dtype=pl.Float64))


def _votes(rows: pl.DataFrame, source: str) -> pl.DataFrame:
    has_only_grades = FILE_GRADE in rows["rule"] and not rows["parsed"].count()
    if has_only_grades or "code" in rows["kind"] or rows.select(SCRIPTED.any()).item():
        raise UsageError(
            f"{source} has no {MAJORITY}: programs, checks and bare grades cannot vote. "
            "Use --metric pass_at_k."
        )
    # A readout that is not sampled has no majority.
    rows = rows.filter(pl.max("repeat").over("task", "readout") > 0)
    votes = rows.sort("repeat").select(*{*_PROMPT, *VOTING}).partition_by(_PROMPT)
    values = pl.Series([majority_score(vote.to_dicts()) for vote in votes], dtype=pl.Float64)
    return pl.concat(vote.head(1) for vote in votes).select(*_PROMPT, of_samples=values)


def _with_scores(table: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    joined = table.join(values, on=_PROMPT, how="left", nulls_equal=True, maintain_order="left")
    score = pl.when(pl.col("score").is_not_null()).then("of_samples")
    return joined.with_columns(score=score).drop("of_samples")
