"""Choices with no right answer, for the studies that want the whole distribution."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from measurand.analysis.checks import TOLERANCES
from measurand.analysis.estimates import By, estimate, per_item
from measurand.analysis.obstacles import incomplete
from measurand.analysis.served import CENSORED, of_server
from measurand.core.phrases import counted, listed, percent
from measurand.core.records import BASELINE, Estimate, Finding, Item, Prompt, Status
from measurand.prompts.instructions import usual_instruction
from measurand.prompts.labels import labels_for
from measurand.prompts.render import PLAIN_STOPS, Turn, Variant
from measurand.readouts.base import Readout
from measurand.runs.runner import Trial, factors_of
from measurand.stats.debiasing import Floats
from measurand.stats.intervals import mean

# A prompt that lost its opening is not the question that was meant.
USABLE = pl.col("parsed").is_not_null() & (pl.col("truncated") == 0)


def listing(item: Item, order: Sequence[int], shift: int = 0) -> str:
    labels = labels_for("letters", len(order), shift)
    return "\n".join(f"{x}. {item.options[i]}" for x, i in zip(labels, order, strict=True))


@dataclass(frozen=True)
class Asking:
    """A model's chat mode and system prompt, and the readout: one, or one for each repeat."""

    variant: Variant
    readouts: Sequence[Readout]

    def trials(
        self,
        task: str,
        item: Item,
        text: str,
        order: Sequence[int],
        *,
        number: int = 0,
        shift: int = 0,
        opening: str = "",
        solved: Sequence[Turn] = (),
        **more: int | str,
    ) -> list[Trial]:
        """`text` lists the options in `order`, which is the item's `number`th.

        `more` are factors.
        """
        chat, labels = self.variant.chat, labels_for("letters", len(order), shift)
        if chat and labels:
            opening = " ".join(filter(None, [opening, usual_instruction("choice", "letter")]))
        context = self.variant.context(opening, solved, text)
        stop, prefill = () if chat else PLAIN_STOPS[not labels :], self.variant.prefill
        prompt = Prompt(context, item, labels, tuple(order), len(solved), stop, (), prefill)
        factor = "labels" if shift else "order" if number else BASELINE
        name = "-".join([f"order-{number}"] * bool(number) + [f"shift-{shift}"] * bool(shift))
        factors = factors_of(factor, name or BASELINE, order=number, shift=shift, chat=chat)
        return [Trial(task, factors | more, prompt, readout) for readout in self.readouts]


def renormalised(logprobs: Sequence[float | None]) -> Floats:
    """The table stores a probability of zero as null."""
    known = np.array(logprobs, float)
    weights = np.nan_to_num(np.exp(known - np.nanmax(known)))
    return np.asarray(weights / weights.sum())


def chances(rows: pl.DataFrame, width: int) -> Floats:
    """[rows, options], in the item's own order. A written answer has it all, and no answer is NaN.

    A label that a server hid has its upper bound.
    """
    found = np.full((rows.height, width), math.nan)
    read = rows.select(USABLE, "answer", "logprobs").iter_rows()
    for row, (usable, answer, logprobs) in zip(found, read, strict=True):
        if usable and logprobs:
            row[:] = renormalised(logprobs)
        elif usable:
            row[:] = np.arange(width) == answer
    return found


def of_replies(rows: pl.DataFrame, by: By, advice: str) -> tuple[list[Estimate], list[Finding]]:
    """Whether the model answered at all. `advice` is for labels that hold little probability."""
    replied = rows.filter(pl.col("status") != Status.FAILED)
    measures = {"answer_rate": USABLE}
    if rows["label_mass"].count():
        # Labels out of sequence serve one check alone.
        measures["label_mass"] = pl.when(pl.col("shift") == 0).then("label_mass")
    found = {
        name: estimate(name, by, mean(per_item(replied, value).to_numpy(), within=(0, 1)))
        for name, value in measures.items()
    }
    findings = [*_missing(rows, by), *of_server(rows, by)]
    if (mass := found.get("label_mass")) and mass.value is not None:
        least = TOLERANCES["low-label-mass"]
        top = replied["top_token"].drop_nulls().mode().sort()[0]
        message = f"The labels hold {percent(mass)} of the first token's probability."
        if mass.value < least:
            message += f" The commonest top token is {top!r}, so these are leftovers. {advice}"
        level = "pass" if mass.value >= least else "fail" if (mass.high or 1) < least else "warn"
        findings.append(Finding("low-label-mass", level, by, message))  # type: ignore[arg-type]
    return list(found.values()), findings


def _missing(rows: pl.DataFrame, by: By) -> Iterator[Finding]:
    of_all, failed = f"of {counted(rows.height, 'prompt')}", rows.filter(status=Status.FAILED)
    if failed.height:
        yield incomplete(f"{failed.height:,} {of_all} got no reply", failed["error"][0], by)
    lost = rows.filter(~USABLE, pl.col("status") != Status.FAILED)
    causes = Counter(
        "too long for the window" if truncated else status.replace("_", " ")
        for status, truncated in lost.select("status", "truncated").iter_rows()
    )
    if causes:
        message = (
            f"{lost.height:,} {of_all} have no answer, and are left out: "
            f"{listed([f'{count:,} {cause}' for cause, count in causes.items()])}. The rest may "
            f"not be typical.{' Raise --max-tokens.' * ('cut off' in causes)}"
        )
        many = lost.height > TOLERANCES["unreadable"] * rows.height
        yield Finding("unanswered", "fail" if many else "warn", by, message)
    if hidden := rows.filter(USABLE, CENSORED).height:
        message = (
            f"On {hidden:,} {of_all}, a label was not among the server's top tokens. Its upper "
            "bound stands in for its probability."
        )
        yield Finding("censored-labels", "warn", by, message)
