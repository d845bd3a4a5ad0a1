"""Can the score be believed? The same questions under every rotation of their options.

Over all rotations every option wears every label once, so a model that ignores order picks each
label equally often, whatever it knows. Any excess belongs to the order.
"""

from dataclasses import replace

import polars as pl

from measurand.errors import UsageError
from measurand.prompts.render import Variant
from measurand.records import Estimate, Finding, Result, Status
from measurand.stats.intervals import ALPHA, mean_difference
from measurand.studies import benchmark
from measurand.studies.estimates import (
    By,
    counted,
    per_item,
    percent,
    rate,
    split,
    verdict,
)
from measurand.tasks.task import Task

# How far a label's share may lie from an even one, and the share of items that may change answer.
SHARE_TOLERANCE = 0.05
INCONSISTENCY_TOLERANCE = 0.20


def fit(task: Task) -> Task:
    """The task with its options listed, even if it is usually scored with them hidden."""
    if task.kinds != {"choice"}:
        raise UsageError(f"{task.name} has items with no options to reorder. Use 'run' on it.")
    return replace(task, readouts=(), ruled_out={**task.ruled_out, "perplexity": "it has no order"})


def variants(task: Task, base: Variant) -> list[Variant]:
    most = max(len(item.options) for item in task.items)
    return [replace(base, order=order) for order in range(most)]


def analyse(table: pl.DataFrame) -> Result:
    result = benchmark.analyse(table)
    estimates, findings = list(result.estimates), []
    for by, rows in split(table, "model", "task", "readout"):
        if rows["target"].is_not_null().any():
            estimates += [
                rate("accuracy", labels, part, pl.col("score"))
                for labels, part in split(rows, "order", by=by)
            ]
        # A prompt that hides the options has no order to be biased by.
        if rows["labels"].list.len().max():
            of_order, finding = _order(rows, by)
            estimates += of_order
            findings.append(finding)
    first = [finding for finding in result.findings if finding.code == "readout-mismatch"]
    rest = [finding for finding in result.findings if finding not in first]
    return Result("audit", tuple(estimates), (*first, *findings, *rest), result.details)


def _order(rows: pl.DataFrame, by: By) -> tuple[list[Estimate], Finding]:
    labels = rows["labels"].explode().unique(maintain_order=True).to_list()
    # Labels are balanced only over all of an item's rotations, so one failure drops the item.
    rows = rows.filter((pl.col("status") != Status.FAILED).all().over("item"))
    chose = pl.col("answer").is_not_null()
    same = chose.all() & (pl.col("answer").n_unique() == 1)
    agree = rows.group_by("item", "repeat", maintain_order=True).agg(same=same, any=chose.any())
    consistency = rate("order_consistency", by, agree.filter("any"), pl.col("same"))

    shares, excesses = {}, {}
    for label in labels:
        picked = pl.col("label").eq_missing(label)
        even = pl.col("labels").list.contains(label) / pl.col("labels").list.len()
        shares[label] = rate("label_share", {**by, "label": label}, rows.filter(chose), picked)
        differences = per_item(rows.filter(chose), picked.cast(pl.Float64) - even).to_numpy()
        excesses[label] = mean_difference(differences, alpha=ALPHA / len(labels))
    estimates = [consistency, *shares.values()]
    if not consistency.n:
        message = "No item has an answer to compare across orders."
        return estimates, Finding("order-bias", "undetermined", by, message)

    bounds = [(e.value or 0.0, e.low or 0.0, e.high or 0.0) for e in excesses.values()]
    level = verdict(
        max(abs(value) for value, _, _ in bounds),
        max(max(low, -high) for _, low, high in bounds),
        max(max(high, -low) for _, low, high in bounds),
        SHARE_TOLERANCE,
    )
    favourite = max(labels, key=lambda label: abs(excesses[label].value or 0))
    even_share = (shares[favourite].value or 0) - (excesses[favourite].value or 0)
    seen = (
        f"Label {favourite} takes {percent(shares[favourite])} of the answers, where a model that "
        f"ignores order gives it {even_share:.0%}. The answer is the same in every order on "
        f"{percent(consistency)} of {counted(consistency.n, 'item')}."
    )
    advice = "Report the mean over orders, not the score in one."
    if level in ("pass", "undetermined") and (consistency.high or 0) < 1 - INCONSISTENCY_TOLERANCE:
        level, advice = "warn", f"No label is clearly favoured, but answers move. {advice}"
    elif level == "pass":
        advice = f"Every label is within {SHARE_TOLERANCE:.0%} of an even share."
    elif level == "undetermined":
        advice = f"Use more items to tell if each label is within {SHARE_TOLERANCE:.0%} of even."
    return estimates, Finding("order-bias", level, by, f"{seen} {advice}")
