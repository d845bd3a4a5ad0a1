"""Open-ended responses by prompt and model, from run folders and files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl

from measurand.answers.thinking import without_thinking
from measurand.errors import UsageError
from measurand.frames import Frame, read_frame
from measurand.records import BASELINE
from measurand.runs import folder
from measurand.runs.responses import RESPONSE
from measurand.storage import digest
from measurand.tables import stem_of
from measurand.tasks.columns import QUESTION

REFERENCE = ("reference", "reference answer", "expected answer", "answer", "ground truth")
MODEL = ("model", "generator")
# Columns of a file with both responses in a row: the responses, then their models.
PAIRS = (
    ("output_1", "output_2", "generator_1", "generator_2"),
    ("response_1", "response_2", "model_1", "model_2"),
    ("response_a", "response_b", "model_a", "model_b"),
)
EXPECTED = (*QUESTION, *RESPONSE, *REFERENCE, *MODEL, *(name for own in PAIRS for name in own))


class Output(NamedTuple):
    """`row` is its place in its source's frame, where a human label may stand."""

    prompt: str
    model: str
    text: str | None
    reference: str = ""
    cut_off: bool = False
    row: int = 0


def prompt_id(prompt: str) -> str:
    """From the text, so that runs, files and votes agree. The letter keeps it text in a sheet."""
    return "p" + digest(prompt.strip())[:11]


@dataclass
class Outputs:
    """`responses[prompt id][model]`. `origins` give the frame and row of those from files."""

    prompts: dict[str, str] = field(default_factory=dict)
    references: dict[str, str] = field(default_factory=dict)
    responses: dict[str, dict[str, str]] = field(default_factory=dict)
    origins: dict[tuple[str, str], tuple[Frame, int]] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    cut_off: int = 0


def read_outputs(sources: Sequence[Path], *, sheet: str | None, encoding: str) -> Outputs:
    found = Outputs()
    for source in sources:
        frame = (
            None
            if source.is_dir()
            else read_frame(source, EXPECTED, sheet=sheet, encoding=encoding)
        )
        own = list(_of_run(source) if frame is None else _of_file(frame))
        # Two runs of one model are two contestants.
        taken = {name.casefold() for name in found.models}
        names = {
            o.model: f"{o.model} ({source})" if o.model.casefold() in taken else o.model
            for o in own
        }
        found.models += names.values()
        paired, seen = frame is not None and pair_columns(frame) is not None, set()
        for output in own:
            name, key = names[output.model], prompt_id(output.prompt)
            if (key, name) in seen and paired:
                # A file of pairs may ask one prompt of several.
                key = f"{key}-{output.row + 1}"
            elif (key, name) in seen and found.responses[key].get(name) != output.text:
                raise UsageError(
                    f"{source} has two responses of {name} to the prompt {output.prompt[:60]!r}. "
                    "Keep one, or give each its own model name."
                )
            seen.add((key, name))
            found.prompts.setdefault(key, output.prompt)
            responses = found.responses.setdefault(key, {})
            if output.reference:
                found.references.setdefault(key, output.reference)
            if output.text is None:
                continue
            responses[name] = without_thinking(output.text) or ""
            found.cut_off += output.cut_off
            if frame is not None:
                found.origins[key, name] = frame, output.row
    return found


def pair_columns(frame: Frame) -> tuple[str, ...] | None:
    return next((own for own in PAIRS if frame.find(own[0]) and frame.find(own[1])), None)


def _of_run(path: Path) -> Iterator[Output]:
    manifest, table = folder.read_run(path)
    if manifest.get("study") in ("run", "audit"):
        table = table.filter(variant=BASELINE, readout="text", repeat=0)
    if manifest.get("study") not in ("run", "audit") or table.is_empty():
        raise UsageError(f"{path} has no written responses. Name a run with the text readout.")
    cut = pl.col("finish_reason").eq_missing("length")
    # A task may hold a question twice, and its first asking stands for it.
    rows = table.unique(["model", "question"], keep="first", maintain_order=True)
    for row in rows.select(
        "question", "model", "response", pl.col("answers").list.join(" or "), cut
    ).rows():
        yield Output(*row)


def _of_file(frame: Frame) -> Iterator[Output]:
    prompts = frame.need("prompt", *QUESTION)
    frame.reject(frame.text(prompts) == "", prompts, "and must be filled in")
    pair = pair_columns(frame)
    sides = (
        [(frame.need(pair[n]), frame.find(pair[n + 2]), pair[n]) for n in (0, 1)] if pair else None
    )
    sides = sides or [(frame.need(*RESPONSE), frame.find(*MODEL), stem_of(frame.header.path))]
    reference = frame.find(*REFERENCE)
    columns = [
        (frame.text(texts).to_list(), frame.names(models).to_list() if models else None, default)
        for texts, models, default in sides
    ]
    references = frame.text(reference).to_list() if reference else None
    for row, prompt in enumerate(frame.text(prompts)):
        for texts, models, default in columns:
            own = references[row] if references else ""
            yield Output(
                prompt, models[row] if models else default, texts[row] or None, own, row=row
            )
