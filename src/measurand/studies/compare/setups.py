"""Everything but the model that differs between two runs."""

from collections.abc import Iterator, Sequence

import polars as pl

from measurand.analysis.estimates import By
from measurand.analysis.setups import ESSENTIAL, facts_on, named_differences, short
from measurand.analysis.sides import Side
from measurand.core.phrases import counted, listed
from measurand.core.records import BASELINE, Finding

# A run's name and a checkpoint's number tell which model it is.
_OF_THE_MODEL = ("label", "step")


def differences(
    a: Side, b: Side, items: pl.DataFrame, left_over: Sequence[int], readouts: list[str], by: By
) -> tuple[list[str], Finding]:
    """`items` are the matched ones, and `readouts` the labels under which they are compared."""
    ours, theirs = (
        facts_on(side.facts, items[task].unique(maintain_order=True).to_list())
        for side, task in ((a, "task"), (b, "task_b"))
    )
    ours = {name: x for name, x in ours.items() if name not in ("thinking", *_OF_THE_MODEL)}
    named = named_differences(ours, theirs)
    # A model whose thinking is off is set up like one that has none.
    thinkers = [side.name for side in (a, b) if side.facts.get("thinking") == "on"]
    if len(thinkers) == 1 and "thinking" in a.facts and "thinking" in b.facts:
        named.append(f"thinking is on only in {thinkers[0]}")
    named += [f"the readout is {label}" for label in readouts if " against " in label]
    named += _of_items(a, b, items)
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
    first, second = (
        side.table.filter(variant=BASELINE).select(
            "task", "item", "readout", asked=pl.coalesce("prompt", "messages")
        )
        for side in (a, b)
    )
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
