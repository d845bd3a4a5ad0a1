"""What every reader of another tool's results gives back."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import some
from measurand.core.records import Finding

# These ask for a file's first scorer, whatever its name.
DEFAULT_METRICS = ("accuracy", "acc")
# A further column: as JSON, what each of the file's scorers gave the row, and the answer it read.
SCORERS = "scorers"
# Stated totals may be rounded.
_CLOSE = 5e-4


class UnknownMetric(UsageError):
    def __init__(self, source: object, metric: str, known: Iterable[str]) -> None:
        super().__init__(f"{source}: {unknown('metric', metric, list(known))}")


@dataclass(frozen=True)
class Imported:
    """One model's observations, whose `score` is the file's own. `facts` are of the set-up.

    In the `readable` tasks, a response is right if it states the target, so our rules apply too.
    """

    model: str
    source: str
    table: pl.DataFrame
    facts: Mapping[str, Any]
    notes: Sequence[Finding] = ()
    readable: frozenset[str] = frozenset()

    def noted(self, *notes: Finding) -> "Imported":
        """A note that names no task goes by the first."""
        first = {"task": self.table["task"][0]}
        return replace(self, notes=[*self.notes, *(replace(x, by=first | {**x.by}) for x in notes)])


def with_scorers(
    table: pl.DataFrame, rows: Iterable[Mapping[str, tuple[float | None, str | None]]]
) -> pl.DataFrame:
    return table.with_columns(pl.Series(SCORERS, list(map(json.dumps, rows)), pl.String))


def scores_by_scorer(table: pl.DataFrame) -> pl.DataFrame:
    """A row for each `trial` and `scorer`, with its `score` and the answer that it `parsed`."""
    rows = [
        (trial, scorer, *grade)
        for trial, grades in table.select("trial", SCORERS).drop_nulls().iter_rows()
        for scorer, grade in json.loads(grades).items()
    ]
    schema = {"trial": pl.Int64, "scorer": pl.String, "score": pl.Float64, "parsed": pl.String}
    return pl.DataFrame(rows, schema, orient="row")


def scorer_notes(
    table: pl.DataFrame,
    tool: str,
    chosen: str,
    stated: Iterable[tuple[str, float]],
    unused: Sequence[str] = (),
) -> Iterator[Finding]:
    """Of one model on one task: which scorer counts, what the others give, and what the file says.

    `stated` are the file's own totals of that scorer. The `unused` do not score from 0 to 1.
    """
    scores = scores_by_scorer(table).join(table.select("trial", "item"), on="trial")
    by_item = scores.group_by("scorer", "item").agg(pl.mean("score"))
    found = dict(by_item.group_by("scorer").agg(pl.mean("score")).iter_rows())
    means = {name: found[name] for name in scores_by_scorer(table.head(1))["scorer"]}
    ours = means.pop(chosen)
    message = f"{tool} scores {table['task'][0]} at {ours:.1%}, by {chosen}."
    if others := [f"{name} ({mean:.1%})" for name, mean in means.items() if mean is not None]:
        message += f" --metric takes another: {some(others)}."
    if unused:
        message += f" Not from 0 to 1 for each item, and so not offered: {some(unused)}."
    # Another filter grades the same thing, and another metric need not.
    metric, has_filter, _ = chosen.partition(",")
    rivals = [x for name, x in means.items() if has_filter and name.startswith(f"{metric},")]
    is_disputed = any(x is not None and abs(x - ours) > _CLOSE for x in rivals)
    yield Finding("scorer", "warn" if is_disputed else "pass", {}, message)
    if unlike := [f"{x:.1%} as {how}" for how, x in stated if abs(x - ours) > _CLOSE]:
        message = (
            f"{tool} states {some(unlike)}. Here it is {ours:.1%}: the mean over the items in the "
            "file, each with the mean of its samples that did not fail."
        )
        yield Finding("stated-score-differs", "warn", {}, message)


def by_model(parts: Sequence[Imported]) -> list[Imported]:
    """A model's results on different tasks are joined. Its second run of a task is numbered."""
    runs: dict[str, list[list[Imported]]] = {}
    for part in parts:
        own, tasks = runs.setdefault(part.model, []), set(part.table["task"])
        free = (run for run in own if all(tasks.isdisjoint(x.table["task"]) for x in run))
        if (run := next(free, None)) is None:
            own.append(run := [])
        run.append(part)
    return [
        _joined(run, f"{model or 'run'} ({number})" if len(own) > 1 else model)
        for model, own in runs.items()
        for number, run in enumerate(own, start=1)
    ]


def _joined(parts: Sequence[Imported], name: str) -> Imported:
    table = joined_tables([part.table for part in parts]).with_columns(model=pl.lit(name))
    whole = Imported(
        name,
        parts[0].source,
        table,
        joined_facts([part.facts for part in parts]),
        [note for part in parts for note in part.notes],
        frozenset(task for part in parts for task in part.readable),
    )
    if name == parts[0].model:
        return whole
    message = (
        f"One model ran a task more than once. {name} is {some([x.source for x in parts], 3)}."
    )
    return whole.noted(Finding("repeated-run", "undetermined", {}, message))


def joined_tables(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    whole = pl.concat(tables, how="diagonal_relaxed")
    return whole.with_columns(trial=pl.int_range(pl.len(), dtype=pl.Int64))


def joined_facts(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Of one model's runs on several tasks. A fact that varies becomes a list."""
    joined = {}
    for name in dict.fromkeys(name for facts in parts for name in facts):
        values = [facts[name] for facts in parts if name in facts]
        joined[name] = values[0] if values.count(values[0]) == len(values) else values
    # Comparisons read this one as a text.
    joined["grading"] = " and ".join(dict.fromkeys(facts["grading"] for facts in parts))
    return joined
