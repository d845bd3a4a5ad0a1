"""Questions that a user's file repeats. Ten copies of a question are one question."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import wraps
from typing import Any

import polars as pl

from measurand.analysis.estimates import By, split
from measurand.analysis.keys import lopsided_keys
from measurand.core.phrases import counted, some
from measurand.core.records import BASELINE, Analysis, Finding, Run
from measurand.core.selections import selected

REPEATED = "repeated-questions"
_IDS = ("id", "question_id", "item_id", "qid")
_ITEM = ("model", "task", "item")
_ASKED = ("question", "options", "target", "answers", "kind", "fields", "script")
# The estimates and the finding about an item's samples. A copy is no further sample.
_OF_SAMPLES = (
    *("pass_at_k", "pass_hat_k", "majority_accuracy"),
    *("sampling_sd", "one_sample_sd", "item_sd", "sampling_share", "sampling-noise"),
)


def counting_copies_once(analyse: Callable[[Run], Analysis]) -> Callable[[Run], Analysis]:
    """Makes a study take a question's copies as one item, and report on the file's keys.

    Published tasks are left as they are, so that their scores compare with other harnesses'.
    """

    @wraps(analyse)
    def analyse_questions(run: Run) -> Analysis:
        copies, findings = find_copies(run)
        analysis = _analyse_merged(analyse, run, copies) if copies.height else analyse(run)
        return replace(analysis, findings=(*analysis.findings, *findings))

    return analyse_questions


def find_copies(run: Run) -> tuple[pl.DataFrame, list[Finding]]:
    """Each model, task and item that has a `first_copy`, and the findings on the file's keys."""
    findings, copies = list[Finding](), list[tuple[str, ...]]()
    for by, items in split(_users_items(run), "model", "task"):
        firsts, conflicts = _copies_among(items)
        copies += [(by["model"], by["task"], *pair) for pair in firsts.items()]
        findings += _findings(firsts, conflicts, items.height, by)
        questions = items.with_columns(pl.col("item").replace(firsts))
        findings += lopsided_keys(questions.unique(["item", "target"], maintain_order=True), by)
    schema = dict.fromkeys([*_ITEM, "first_copy"], pl.String)
    return pl.DataFrame(copies, schema, orient="row"), findings


def _users_items(run: Run) -> pl.DataFrame:
    """One row for each model and item."""
    tasks = run.manifest.get("tasks", ())
    names = [task["name"] for task in tasks if "file" in task or task["name"] in ("rows", "items")]
    return (
        run.observations.select(*_ITEM, *_ASKED, "variant", "trial")
        .filter(pl.col("task").is_in(names), pl.col("kind") != "document", variant=BASELINE)
        .sort("trial")
        .unique(_ITEM, keep="first", maintain_order=True)
    )


def _copies_among(items: pl.DataFrame) -> tuple[dict[str, str], dict[str, str]]:
    """From an item to an earlier one that asks the same: with the same key, and with another."""
    wording = pl.col("question").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
    alike = items.with_columns(wording).filter(
        pl.col("question") != "", pl.col("question").is_duplicated()
    )
    known: dict[object, dict[frozenset[object], str]] = {}
    firsts, conflicts = {}, {}
    for row in alike.iter_rows(named=True):
        item = row["item"]
        # A task file's fields include the column of ids.
        fields = {name: x for name, x in json.loads(row["fields"]).items() if name not in _IDS}
        asked = (
            row["question"],
            *sorted(row["options"]),
            json.dumps(fields, sort_keys=True),
            row["script"],
        )
        by_key = known.setdefault(asked, {})
        if (first := by_key.setdefault(_key(row), item)) != item:
            firsts[item] = first
        elif len(by_key) > 1:
            conflicts[item] = next(iter(by_key.values()))
    return firsts, conflicts


def _key(row: Mapping[str, Any]) -> frozenset[object]:
    """By the options' texts where they are known, since a copy may list them in another order."""
    if row["target"] is not None:
        right = [row["target"]]
    elif row["kind"] == "selection":
        right = selected("".join(row["answers"]))
    else:
        return frozenset(answer.casefold() for answer in row["answers"])
    return frozenset(row["options"][option] or option for option in right)


def _findings(
    firsts: Mapping[str, str], conflicts: Mapping[str, str], total: int, by: By
) -> Iterator[Finding]:
    def examples(pairs: Mapping[str, str]) -> str:
        return some([f"item {later} repeats {earlier}" for later, earlier in pairs.items()], 3)

    if firsts:
        message = (
            f"An earlier question is repeated by {len(firsts):,} of {counted(total, 'item')}: "
            f"{examples(firsts)}. A question's copies are averaged and count once, so the scores "
            f"and intervals are those of {counted(total - len(firsts), 'question')}."
        )
        yield Finding(REPEATED, "warn", dict(by), message)
    if conflicts:
        message = (
            f"An earlier question comes again with another key in {counted(len(conflicts), 'item')}"
            f": {examples(conflicts)}. Each is scored by its own key. Mend the wrong one, or add "
            "what tells them apart to the question."
        )
        yield Finding("conflicting-keys", "warn", dict(by), message)


def merge_copies(table: pl.DataFrame, copies: pl.DataFrame) -> pl.DataFrame:
    """With each copy's rows under the first copy's id."""
    numbered = copies.with_columns(
        copy=pl.int_range(1, pl.len() + 1, dtype=pl.Int32).over("model", "task", "first_copy")
    )
    rows = table.join(numbered, on=_ITEM, how="left", maintain_order="left")
    # Rows are paired by item and repeat, so each copy gets repeats of its own.
    return rows.with_columns(
        item=pl.coalesce("first_copy", "item"),
        repeat=pl.col("repeat") + pl.col("copy").fill_null(0) * (pl.max("repeat") + 1),
    ).drop("first_copy", "copy")


def _analyse_merged(analyse: Callable[[Run], Analysis], run: Run, copies: pl.DataFrame) -> Analysis:
    merged = merge_copies(run.observations, copies)
    tables = dict(run.tables)
    if "corrections" in tables:
        tables["corrections"] = _moved_to_first_copies(tables["corrections"], copies)
    analysis = analyse(replace(run, observations=merged, tables=tables))
    estimates = [x for x in analysis.estimates if x.name not in _OF_SAMPLES]
    findings = [x for x in analysis.findings if x.code not in _OF_SAMPLES]
    if run.observations["repeat"].max() or "code" in run.observations["kind"]:
        firsts = run.observations.join(copies, on=_ITEM, how="anti", maintain_order="left")
        sampled = analyse(replace(run, observations=firsts))
        estimates += [x for x in sampled.estimates if x.name in _OF_SAMPLES]
        findings += [x for x in sampled.findings if x.code in _OF_SAMPLES]
    return replace(analysis, estimates=estimates, findings=findings)


def _moved_to_first_copies(corrections: pl.DataFrame, copies: pl.DataFrame) -> pl.DataFrame:
    """A new key for any copy is the question's. Dropping a later copy leaves the question in."""
    firsts = copies.drop("model").unique(["task", "item"])
    rows = corrections.join(firsts, on=["task", "item"], how="left", maintain_order="left")
    kept = rows.filter(pl.col("first_copy").is_null() | (pl.col("keys").list.len() > 0))
    return kept.with_columns(item=pl.coalesce("first_copy", "item")).drop("first_copy")
