"""Whether a model thought as it was told to, and had the room to finish, judged by its replies."""

from collections.abc import Iterator

import polars as pl

from measurand.analysis.thoughts import THOUGHT
from measurand.backends.protocol import Generated
from measurand.core.phrases import counted
from measurand.core.records import Finding, Status
from measurand.runs.inline_thoughts import Written, split_replies
from measurand.runs.runner import Pending
from measurand.runs.thoughts import CutOffWatch
from measurand.session.asked_model import Model


def split_inline_thoughts(pending: Pending, model: Model) -> list[Finding]:
    """In place, for the responses whose back end left a thought in the text."""
    is_finish_known = model.backend.gives_finish_reason
    written = {
        index: Written(model.name, trial.prompt, reply, is_finish_known)
        for trial, need in zip(pending.trials, pending.needs, strict=True)
        for index in need
        if trial.readout.role == "response"
        and isinstance(reply := pending.replies[index], Generated)
    }
    replies, findings = split_replies(list(written.values()), model.settings.think_tags)
    for index, reply in zip(written, replies, strict=True):
        pending.replies[index] = reply
    return findings


def hopeless_findings(pending: Pending) -> Iterator[Finding]:
    """For a round that was over before it could be stopped: its score is as empty."""
    watch = CutOffWatch()
    watch.see(zip(pending.requests, pending.replies, strict=True))
    if not pending.missing and (advice := watch.advice()):
        yield Finding("incomplete", "fail", {}, f"{advice}.")


def thinking_shown(model: Model, observations: pl.DataFrame) -> str | None:
    """By its replies, "on" or "off". None if it has no such thing, or never replied."""
    replied = observations.filter(pl.col("status") != Status.FAILED)
    if replied.select(THOUGHT.any()).item():
        return "on"
    return "off" if replied.height and model.backend.describe().get("thinking") else None


def switch_findings(wanted: str | None, observations: pl.DataFrame) -> Iterator[Finding]:
    """`wanted` is --thinking. By default, a model is asked not to think where it can be."""
    if wanted is None or "chat" not in observations:
        return
    written = observations.filter(pl.col("response").is_not_null(), role="response", chat=True)
    thoughts, of_all = written.filter(THOUGHT).height, counted(written.height, "response")
    if wanted == "off" and thoughts:
        message = (
            f"--thinking off did not hold: the model thought in {thoughts:,} of {of_all}. The "
            "scores are those of a model that thinks."
        )
        yield Finding("thinking-switch", "warn", {}, message)
    elif wanted != "off" and written.height and not thoughts:
        message = (
            f"--thinking {wanted} had no effect that shows: none of {of_all} has a thought. Do not "
            "report these as the scores of a model that thinks."
        )
        yield Finding("thinking-switch", "warn", {}, message)
