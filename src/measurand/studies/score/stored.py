"""A run folder's responses, read again with their thoughts split off."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from measurand.analysis.setups import is_before_thinking
from measurand.answers.thinking import is_opened_by_prompt
from measurand.backends.protocol import Generated
from measurand.core.phrases import counted
from measurand.core.records import Context, Finding
from measurand.core.settings import Settings
from measurand.runs.inline_thoughts import Written, leaves_thought_open, split_replies
from measurand.runs.observations import READERS, written_trial
from measurand.runs.responses import Responses
from measurand.runs.thoughts import NEARLY_ALL
from measurand.studies.score.replay import replayed
from measurand.studies.score.stored_turns import with_turns
from measurand.tasks.additions import additions_in

# A shorter response was cut off by a small budget, and not for its wordiness.
LONG_CHARACTERS = 200
STORED_VERDICTS = "stored-verdicts"


def read_again(
    rows: pl.DataFrame, observations: pl.DataFrame, manifest: Mapping[str, Any], settings: Settings
) -> Responses:
    """`rows` are those of the `observations` that our rules read."""
    # Of a file or a function, "end" is also stored where nothing was said.
    is_file = "file" in manifest.get("setup", ())
    may_be_silent = is_file or manifest.get("model", {}).get("in_memory")
    with_reasons = set(rows.filter(finish_reason="length")["model"])
    additions = additions_in(settings)
    conversations, written = [], list[Written]()
    for row in rows.iter_rows(named=True):
        trial, reply = written_trial(row, READERS[manifest["readers"][row["readout"]]])
        is_finish_known = not may_be_silent or row["model"] in with_reasons
        end = _template_end(manifest, row["model"], trial.prompt.context)
        prompt = trial.prompt
        if additions.checks:
            prompt = replace(prompt, item=additions.to_item(prompt.item))
        prompt, played = with_turns(row, prompt, reply, settings)
        conversations.append((row["model"], replace(trial, prompt=prompt), played))
        written += (
            Written(row["model"], prompt, turn.reply, is_finish_known, template_end=end)
            for turn in played
        )
    replies, findings = split_replies(written, settings.think_tags)
    if not is_file:
        findings += _read_inside_thought(written, observations)
    setup = manifest.get("setup", {})
    if setup.get("server") and is_before_thinking(setup):
        findings += _maybe_unfinished(written, replies)
    if kept := sum(len(turn.verdicts) for _, _, played in conversations for turn in played):
        message = (
            f"Kept as stored: {counted(kept, 'verdict')} by a judge or a Python function. To make "
            "them again, pass --judge, or --allow-import for a function that a file names."
        )
        findings.append(Finding(STORED_VERDICTS, "undetermined", {}, message))
    responses, answers = Responses(findings=findings), iter(replies)
    for model, trial, played in conversations:
        turns = [replace(turn, reply=next(answers)) for turn in played]
        responses.add(model, trial, replayed(trial, turns))
    return responses


def _template_end(manifest: Mapping[str, Any], model: str, context: Context) -> str:
    # A back end that says whether it thinks has split its replies by the template already.
    if isinstance(context, str) or "thinking" in manifest.get("model", ()):
        return ""
    layouts = manifest.get("frames") or {}
    if "models" in manifest:
        layouts = layouts.get(model, {})
    return str(layouts.get(",".join(turn.role for turn in context), [""])[-1])


def _maybe_unfinished(
    written: Sequence[Written], replies: Sequence[Generated]
) -> Iterator[Finding]:
    """A server's template is not recorded, so a thought that it opened shows only by its end."""
    chats = [
        reply
        for entry, reply in zip(written, replies, strict=True)
        if not isinstance(entry.prompt.context, str)
    ]
    ran_out = sum(x.finish_reason == "length" and len(x.text) > LONG_CHARACTERS for x in chats)
    if chats and ran_out >= NEARLY_ALL * len(chats):
        message = (
            f"{ran_out:,} of {counted(len(chats), 'response')} ran out of tokens. If the server's "
            "template opens a thought, they are unfinished thoughts, and guesses in them earn "
            "credit here. Run the model again, or pass --think-tags ',</think>'."
        )
        yield Finding("opened-thought", "warn", {"model": written[0].model}, message)


def _read_inside_thought(
    written: Sequence[Written], observations: pl.DataFrame
) -> Iterator[Finding]:
    """Stored probabilities cannot be read again after a thought, as a text can."""
    ranked = observations.filter(pl.col("reasoning").is_null(), pl.col("logprobs").is_not_null())
    for (model,), rows in ranked.group_by("model", maintain_order=True):
        opened = [
            leaves_thought_open(entry.template_end) or is_opened_by_prompt(entry.reply.text)
            for entry in written
            if entry.model == model
        ]
        if 2 * sum(opened) > len(opened):
            message = (
                f"The template opens a thought, so the {rows.height:,} readings by probability "
                "were taken inside it, and measure no answer. Run the model again for those."
            )
            yield Finding("read-inside-thought", "warn", {"model": model}, message)
