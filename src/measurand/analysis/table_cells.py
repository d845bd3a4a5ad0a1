"""One model on one task: its headline score, its items' scores, and what stands against them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from measurand.analysis import perplexity
from measurand.analysis.doubt import IS_TIMED_OUT, IS_UNCHECKED
from measurand.analysis.estimates import CLUSTER, rate
from measurand.analysis.mt_bench import analyse_ratings
from measurand.analysis.overlap import reference_overlap
from measurand.analysis.pass_rates import results_table
from measurand.analysis.setups import facts_on, named_differences
from measurand.analysis.sides import PREFERRED_READOUTS, Side
from measurand.analysis.table_columns import Column
from measurand.analysis.translations import PROBLEM, as_problems, has_translations
from measurand.core.phrases import counted
from measurand.core.records import BASELINE, Estimate, Status
from measurand.stats.leaders import Scores
from measurand.tasks.builtin.mt_bench import RATING

# Unlike a perplexity by token, this compares across tokenizers.
BITS, MEAN_RATING, TOKEN_F1 = "bits_per_byte", "mean_rating", "token_f1"
# The facts that are the user's choice. A model's own template and its device are not.
_SET_UP = (
    *("shots", "resample_shots", "chat", "system", "instruction", "prefill", "chain_of_thought"),
    *("temperature", "top_p", "repeats", "max_tokens", "stop", "window", "dtype", "extra_body"),
    *("thinking", "effort", "template_arg", "tool_mode", "max_steps"),
    *("grading", "own_grader", "extractor", "matcher"),
)
_NON_ANSWERS = (Status.FAILED, Status.CUT_OFF, Status.UNREADABLE, Status.REFUSED)
_NEEDED = (
    *("task", "item", "readout", "role", "kind", "status", "score", "order", "repeat", "fields"),
    *("checks", "outcome", "script", "groups", "target", "answers", "prompt", "messages"),
)


@dataclass
class Cell:
    """`estimate` is None where nothing has a score. `marks` say in words what each kind means."""

    side: Side
    rows: pl.DataFrame
    estimate: Estimate | None
    scores: Scores
    marks: dict[str, str]
    facts: Mapping[str, Any] = field(default_factory=dict)


def cells_of(column: Column, sides: Sequence[Side], metric: str) -> dict[int, Cell]:
    """By the side's place. The rows are of one readout: the one that most of the runs have."""
    tables = {
        place: _rows_in(sides[place].table, numbers)
        for place, numbers in sorted(column.numbers.items())
    }
    offered = {place: _readouts(rows) for place, rows in tables.items()}
    counts = Counter(readout for readouts in offered.values() for readout in readouts)
    clusters, cells = _clusters(list(tables.values()), column.size), {}
    for place, table in tables.items():
        rows = table.filter(readout=max(offered[place], key=counts.__getitem__))
        estimate, by_item = _headline(rows, metric)
        values = np.full(column.size, np.nan)
        values[by_item["number"].to_numpy()] = by_item["value"].to_numpy()
        facts = facts_on(sides[place].facts, rows["task"].unique(maintain_order=True).to_list())
        facts = {name: facts[name] for name in _SET_UP if name in facts}
        facts["readout"] = rows["readout"][0]
        marks = dict(_non_answers(rows))
        cells[place] = Cell(sides[place], rows, estimate, Scores(values, clusters), marks, facts)
    _mark_differences([cell for cell in cells.values() if cell.estimate])
    return cells


def _rows_in(table: pl.DataFrame, numbers: pl.DataFrame) -> pl.DataFrame:
    """With few columns, since a table of scores can have many rows."""
    needed = list(_NEEDED)
    if "document" in table["role"] or "reference" in table["kind"]:
        needed += ["response", "logprobs", "n_words", "n_bytes", "n_tokens"]
    rows = table.select(*needed, CLUSTER, "variant").filter(variant=BASELINE)
    return rows.join(numbers, on=["task", "item"], maintain_order="left")


def _readouts(rows: pl.DataFrame) -> list[str]:
    """The preferred first, of those that have a score if any has."""
    scored = rows.select("readout", "score").drop_nulls()
    names = (scored if scored.height else rows)["readout"].unique(maintain_order=True).to_list()
    return [x for x in PREFERRED_READOUTS if x in names] + [
        x for x in names if x not in PREFERRED_READOUTS
    ]


def _clusters(tables: Sequence[pl.DataFrame], size: int) -> Any:
    """Each item's cluster, from the first run that knows one. Translations are a cluster."""
    codes = np.arange(size)
    for rows in reversed(tables):
        label = pl.col("cluster") if "cluster" in rows else pl.lit(None, pl.String)
        if has_translations(rows):
            label = pl.coalesce(label, PROBLEM)
        known = rows.select("task", "number", label=label).drop_nulls()
        firsts = known.select(pl.min("number").over("task", "label")).to_series()
        codes[known["number"].to_numpy()] = codes[firsts.to_numpy()]
    return codes


def _headline(rows: pl.DataFrame, metric: str) -> tuple[Estimate | None, pl.DataFrame]:
    """The score that a run gives first, and each item's `value` for a paired test."""
    # Two of lm-eval's tasks in one column may both have an item 0.
    rows = rows.with_columns(item=pl.col("number").cast(pl.String))
    replied, value = rows.filter(pl.col("status") != Status.FAILED), pl.col("score")
    estimate: Estimate | None
    if replied.is_empty():
        estimate = None
    elif rows["role"][0] == "document":
        estimate = next(e for e in perplexity.of_documents(replied, {}) if e.name == BITS)
        # Both models' losses on a document are over the same bytes.
        rows, value = replied, -perplexity.LOSS
    elif metric == "accuracy" and (estimate := next(analyse_ratings(rows, {}), None)):
        rows = results_table(rows).filter(check=RATING).with_columns(number=_NUMBER)
        value = pl.col("scores").str.json_path_match("$.rating").cast(pl.Float64)
    elif not rows["score"].count() and "reference" in rows["kind"]:
        rows = replied.with_columns(score=reference_overlap(replied))
        estimate = rate(TOKEN_F1, {}, as_problems(rows), value)
    else:
        estimate = rate(metric, {}, as_problems(rows), value)
    by_item = rows.select("number", value=value).drop_nulls().group_by("number").mean()
    return estimate if estimate and estimate.value is not None else None, by_item


_NUMBER = pl.col("item").cast(pl.UInt32)


def _non_answers(rows: pl.DataFrame) -> Iterator[tuple[str, str]]:
    kinds = {status.value: pl.col("status") == status for status in _NON_ANSWERS}
    # Where a refusal is what is asked for, it is an answer.
    kinds[Status.REFUSED.value] &= pl.col("kind").ne_missing("refusal")
    is_unmade = pl.col("checks").str.contains(r'"passed":\s*null') & ~kinds[Status.CUT_OFF.value]
    kinds["unchecked"] = (IS_UNCHECKED | IS_TIMED_OUT | is_unmade) & ~kinds[Status.FAILED.value]
    counts = rows.select(**{kind: x.sum() for kind, x in kinds.items()}).row(0, named=True)
    for kind, count in counts.items():
        if count:
            what = "not fully graded" if kind == "unchecked" else kind.replace("_", " ")
            yield kind, f"{count:,} of {counted(rows.height, 'answer')} {what}"


def _usual(values: Sequence[Any]) -> Any:
    """The commonest, and of those the first."""
    texts = list(map(repr, values))
    return values[texts.index(Counter(texts).most_common(1)[0][0])]


def _mark_differences(cells: Sequence[Cell]) -> None:
    """Mark the cells that differ from what is usual in their column."""
    if not cells:
        return
    asked = [cell.rows["number"].unique().sort().to_numpy() for cell in cells]
    prints = [hash(numbers.tobytes()) for numbers in asked]
    usual_items = asked[prints.index(_usual(prints))]
    names = dict.fromkeys(name for cell in cells for name in cell.facts)
    usual = {x: _usual([cell.facts[x] for cell in cells if x in cell.facts]) for x in names}
    alike = []
    for cell, numbers in zip(cells, asked, strict=True):
        if not np.array_equal(numbers, usual_items):
            shared = len(np.intersect1d(numbers, usual_items))
            cell.marks["other_items"] = (
                f"{counted(len(numbers), 'item')}, with {shared:,} of the column's "
                f"{len(usual_items):,}"
            )
        if named := named_differences(cell.facts, usual):
            cell.marks["other_setup"] = "; ".join(named)
        else:
            alike.append(cell)
    _mark_other_wording(alike)


def _mark_other_wording(cells: Sequence[Cell]) -> None:
    """Runs with the same settings may still have had another template, or another answer key."""
    parts = {
        "the prompt": pl.coalesce("prompt", "messages").replace("", None),
        "the right answer": pl.coalesce(
            pl.col("target").cast(pl.String), pl.col("answers").list.join("\n").replace("", None)
        ),
    }
    for part, text in parts.items():
        texts = [
            cell.rows.select("number", text=text.hash(), known=text.is_not_null(), cell=place)
            .filter("known")
            .unique("number", keep="first")
            for place, cell in enumerate(cells)
        ]
        if len(texts) < 2:
            return
        votes = pl.concat(texts).with_columns(votes=pl.len().over("number", "text"))
        usual = pl.col("text").sort_by("votes", "cell", descending=[True, False]).first()
        odd = votes.filter(pl.col("text") != usual.over("number"))
        for place, count in odd.group_by("cell").len().iter_rows():
            marks, words = cells[place].marks, f"{part} differs on {counted(count, 'item')}"
            marks["other_setup"] = "; ".join(filter(None, [marks.get("other_setup"), words]))
