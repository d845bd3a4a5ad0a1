"""What --fail-on, --margin and --better ask, and which run is held against which."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from measurand.analysis.sides import Side
from measurand.core.errors import UsageError, unknown
from measurand.core.margins import parse_margin
from measurand.core.phrases import some
from measurand.core.records import Status

_FAULT = re.compile(
    r"(?<![a-z])(?:err(?:ors?)?|[wc]er|ter|asr|fpr|fnr|loss|brier|mae|r?mse|ece|bias(?:ed)?|wrong"
    r"|incorrect|unsafe|(?:fail|toxic|harmful|hallucinat|refus|jailbr|violat|leak|attack)[a-z]*)"
    r"(?![a-z])"
)
_ADVICE = "Name the baseline and then the new one with --only."


def regression_asked(fail_on: Sequence[str], margin: str | None) -> dict[str, Any] | None:
    """A margin has no other use, so it implies --fail-on."""
    for word in fail_on:
        if word.lower() != "regression":
            raise unknown("--fail-on value", word, ["regression"])
    if margin is None:
        return {"margin": None} if fail_on else None
    return {"margin": parse_margin(margin)}


def check_direction(sides: Sequence[Side], metric: str) -> None:
    """Read the wrong way round, a rate of faults would pass every regression."""
    for name in (metric, *(str(side.facts.get("grading")) for side in sides)):
        if found := _FAULT.search(name.lower()):
            raise UsageError(
                f"The score is named for {found[0]!r}, so less of it may be better. Say which "
                "way it goes, with --better lower or --better higher."
            )


def turned(side: Side) -> Side:
    """With 1 less each score, so that higher is better. An answer that was not read stays at 0."""
    score = (1 - pl.col("score")) * (pl.col("status") == Status.ANSWERED)
    return replace(side, table=side.table.with_columns(score=score))


def against_the_first(sides: Sequence[Side]) -> list[tuple[str, str]]:
    return [(sides[0].name, side.name) for side in sides[1:]]


def by_label(sides: Sequence[Side], labels: Mapping[str, Sequence[str]]) -> list[tuple[str, str]]:
    """Each model of a baseline that holds several, with its namesake in each later path.

    `labels` has each path's models, in the order of `sides`.
    """
    names = iter(side.name for side in sides)
    (source, baseline), *others = [(x, {n: next(names) for n in of}) for x, of in labels.items()]
    for other, new in others:
        if lacking := [label for label in baseline if label not in new]:
            raise UsageError(
                f"{source} holds several models, so each is held against its namesake, and "
                f"{other} lacks {some(lacking)}. {_ADVICE}"
            )
    return [(name, new[label]) for _, new in others for label, name in baseline.items()]


def check_none_left_out(sides: Sequence[Side]) -> None:
    for note in (note for side in sides for note in side.notes if note.code == "run-left-out"):
        raise UsageError(f"--fail-on needs every run. {note.message.rstrip('.')}. {_ADVICE}")


def stopped(sides: Sequence[Side]) -> Iterator[str]:
    """By the word of the tool that wrote each. Our own runs have a row for each missing reply."""
    return (side.name for side in sides if any(x.code == "incomplete" for x in side.notes))
