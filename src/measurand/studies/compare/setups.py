"""Everything but the model that differs between two runs."""

from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from measurand.analysis.estimates import By
from measurand.analysis.matching import fingerprint
from measurand.analysis.setups import ESSENTIAL, facts_on, named_differences, short
from measurand.analysis.sides import OF_THE_MODEL, Side
from measurand.core.phrases import counted, listed
from measurand.core.records import BASELINE, Finding
from measurand.studies.compare.pairs import Join, Scored, join


class SetUps:
    """What differs in each pair. The items of runs that asked alike are looked through once."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self._asked: dict[str, object] = {}
        self._of_items: dict[object, list[str]] = {}

    def add(self, a: Scored, b: Scored, readouts: Sequence[str]) -> Finding:
        """`readouts` are the labels under which the two are compared."""
        by, joined = {"run": a.side.name, "against": b.side.name}, join(a.layout, b.layout)
        if (key := (self._what_was_asked(a), self._what_was_asked(b))) not in self._of_items:
            self._of_items[key] = list(_of_items(a.side, b.side, joined.items))
        named = [f"the readout is {x}" for x in dict.fromkeys(readouts) if " against " in x]
        named, finding = _differences(a.side, b.side, joined, named + self._of_items[key], by)
        self.entries.append({"by": by, "differences": named})
        return finding

    def _what_was_asked(self, run: Scored) -> object:
        if (name := run.side.name) not in self._asked:
            prompts, facts = fingerprint(_prompts(run.side)), run.side.facts
            self._asked[name] = run.layout, prompts, facts["grading"], "shots" in facts
        return self._asked[name]


def _differences(
    a: Side, b: Side, joined: Join, of_items: Sequence[str], by: By
) -> tuple[list[str], Finding]:
    items, left_over = joined.items, joined.left_over
    ours, theirs = (
        facts_on(side.facts, items[task].unique(maintain_order=True).to_list())
        for side, task in ((a, "task"), (b, "task_b"))
    )
    ours = {name: x for name, x in ours.items() if name not in ("thinking", "model", *OF_THE_MODEL)}
    named = named_differences(ours, theirs)
    # A model whose thinking is off is set up like one that has none.
    thinkers = [side.name for side in (a, b) if side.facts.get("thinking") == "on"]
    if len(thinkers) == 1 and "thinking" in a.facts and "thinking" in b.facts:
        named.append(f"thinking is on only in {thinkers[0]}")
    named += of_items
    if any(left_over):
        named.append(
            f"{counted(left_over[0], 'item')} only in the first and {left_over[1]:,} only in the "
            "second are left out"
        )
    unknown = [
        f"{side.name} does not record its {listed(missing)}."
        for side in (a, b)
        if (missing := _unrecorded(side))
    ]
    if named:
        message = (
            f"The set-ups differ: {'; '.join(named)}. A difference in score may come from that."
        )
        return named, Finding("setup-differs", "warn", by, " ".join([message, *unknown]))
    message = " ".join(["The runs have the same items, prompts and recorded settings.", *unknown])
    return [], Finding("setup-differs", "undetermined" if unknown else "pass", by, message)


def _unrecorded(side: Side) -> list[str]:
    """A server's precision is part of the model that it serves, and no setting of the run."""
    is_served = "extra_body" in side.facts
    return [x for x in ESSENTIAL if x not in side.facts and not (is_served and x == "dtype")]


def _of_items(a: Side, b: Side, items: pl.DataFrame) -> Iterator[str]:
    def differ(*columns: str) -> int:
        return items.filter(
            pl.any_horizontal(pl.col(c) != pl.col(f"{c}_b") for c in columns)
        ).height

    # A scored file's task is only its name.
    if differ("task") and "shots" in a.facts and "shots" in b.facts:
        ours, theirs = (items[c].unique(maintain_order=True).to_list() for c in ("task", "task_b"))
        yield f"the task is {short(', '.join(ours))} against {short(', '.join(theirs))}"
    # The two tools store options and answers in forms of their own.
    if a.facts["grading"].split()[0] == b.facts["grading"].split()[0]:
        if count := differ("choices", "target", "answers"):
            yield f"the options or the right answer differ on {counted(count, 'item')}"
    elif count := differ("target"):
        yield f"the right answer differs on {counted(count, 'item')}"
    first, second = _prompts(a), _prompts(b)
    prompts = (
        items.select("task", "item", "task_b", "item_b")
        .join(first.unique(), on=["task", "item"])
        .join(
            second.unique(),
            left_on=["task_b", "item_b", "readout"],
            right_on=["task", "item", "readout"],
        )
    )
    if count := prompts.filter(pl.col("asked") != pl.col("asked_right")).n_unique(["task", "item"]):
        yield f"the prompt differs on {counted(count, 'item')}"


def _prompts(side: Side) -> pl.DataFrame:
    asked = pl.coalesce("prompt", "messages")
    rows = side.table.select("task", "item", "readout", "variant", asked=asked)
    return rows.filter(variant=BASELINE).drop("variant")
