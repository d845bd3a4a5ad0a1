"""Open-ended responses by prompt and model, from run folders and files."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.records import BASELINE
from measurand.files.frames import Frame, read_frame
from measurand.files.sources import Source, is_folder, stem_of
from measurand.files.tables import Table, read_table
from measurand.runs import answer_files, folder
from measurand.runs.answer_files import MODEL, answer_of
from measurand.runs.sample_columns import FINISH, RESPONSE
from measurand.runs.saved_replies import finish_of
from measurand.tasks.columns import QUESTION

REFERENCE = ("reference", "reference answer", "expected answer", "answer", "ground truth")
# Columns of a file with both responses in a row: the responses, then their models.
PAIRS = (
    ("output_1", "output_2", "generator_1", "generator_2"),
    ("response_1", "response_2", "model_1", "model_2"),
    ("response_a", "response_b", "model_a", "model_b"),
)
EXPECTED = (*QUESTION, *RESPONSE, *REFERENCE, *MODEL, *(name for names in PAIRS for name in names))


class Output(NamedTuple):
    """`asked` is the prompt with whatever its task put round it. `repeat` counts its earlier rows.

    `row` is its place in its source's frame, where a human label may stand. `turns` are a
    conversation's user messages, each with its reply.
    """

    prompt: str
    model: str
    text: str | None
    reference: str = ""
    asked: str = ""
    repeat: int = 0
    cut_off: bool = False
    row: int = 0
    turns: Sequence[tuple[str, str]] = ()


def prompt_id(prompt: str) -> str:
    """From the text, so that runs, files and votes agree. The letter keeps it text in a sheet."""
    return "p" + digest(prompt.strip())[:11]


def text_id(response: str) -> str:
    """What ties a vote or a verdict to the response that was shown."""
    return "t" + digest(response.strip())[:11]


@dataclass
class Outputs:
    """`responses[prompt id][model]`. `origins` give the frame and row of those from files."""

    prompts: dict[str, str] = field(default_factory=dict)
    references: dict[str, str] = field(default_factory=dict)
    responses: dict[str, dict[str, str]] = field(default_factory=dict)
    origins: dict[tuple[str, str], tuple[Frame, int]] = field(default_factory=dict)
    models: list[str] = field(default_factory=list)
    turns: dict[tuple[str, str], Sequence[tuple[str, str]]] = field(default_factory=dict)
    cut_off: int = 0
    unanswered: int = 0


def read_outputs(sources: Sequence[Source], *, sheet: str | None, encoding: str) -> Outputs:
    frames = _frames([x for x in sources if not is_folder(x)], sheet=sheet, encoding=encoding)
    sources = [source for source in sources if is_folder(source) or source in frames]
    contents = [
        (None, list(_of_run(x))) if is_folder(x) else (frames[x], list(_of_file(frames[x])))
        for x in sources
    ]
    uses = Counter(name for _, rows in contents for name in {row.model.casefold() for row in rows})
    outputs = Outputs()
    for source, place, (frame, rows) in zip(sources, _places(sources), contents, strict=True):
        for output in rows:
            name, key = output.model, prompt_id(output.prompt)
            # Two runs of one model are two contestants, whichever is named first.
            if uses[name.casefold()] > 1:
                name += f" ({place})"
            if output.repeat:
                key += f"-{output.repeat + 1}"
            if name not in outputs.models:
                outputs.models.append(name)
            outputs.prompts.setdefault(key, output.asked or output.prompt)
            responses, text = outputs.responses.setdefault(key, {}), answer_of(output.text or "")
            if output.reference:
                outputs.references.setdefault(key, output.reference)
            if text and responses.setdefault(name, text) != text:
                raise UsageError(
                    f"{source} has two responses of {name} to the prompt {output.prompt[:60]!r}. "
                    "Keep one, or give each its own model name."
                )
            if text and output.cut_off:
                outputs.cut_off += 1
            outputs.unanswered += not text
            if output.turns:
                outputs.turns[key, name] = output.turns
            if frame is not None:
                outputs.origins[key, name] = frame, output.row
    return outputs


def _frames(files: Sequence[Source], *, sheet: str | None, encoding: str) -> dict[Source, Frame]:
    """Of those that hold responses. A file of questions gives its prompts to the others."""
    frames, answers, questions = {}, list[Table](), dict[str, list[str]]()
    for file in files:
        frames[file] = frame = read_frame(file, EXPECTED, sheet=sheet, encoding=encoding)
        if pair_columns(frame) or frame.find(*RESPONSE):
            continue
        table = read_table(file, expected=EXPECTED, sheet=sheet, encoding=encoding)
        if answer_files.is_questions(table):
            questions |= answer_files.questions_in(table)
            del frames[file]
        elif table.find(answer_files.LISTS):
            answers.append(table)
    if questions and not answers:
        lone = next(file for file in files if file not in frames)
        raise UsageError(
            f"{lone} has no column 'response', and no other file here needs its prompts."
        )
    for table in answers:
        known = questions or answer_files.questions_beside(table.path)
        frames[table.path] = answer_files.answers_frame(table, known)
    return frames


def _places(sources: Sequence[Source]) -> list[str]:
    """The shortest ends that tell paths apart. Votes keep these, however a path was typed."""
    paths = [x.resolve().parts if isinstance(x, Path) else (x.name,) for x in sources]

    def end(parts: tuple[str, ...]) -> str:
        others = [path for path in paths if path != parts]
        depth = next(n for n in count(1) if all(other[-n:] != parts[-n:] for other in others))
        return Path(*parts[-depth:]).as_posix()

    return list(map(end, paths))


def pair_columns(frame: Frame) -> tuple[str, ...] | None:
    return next((names for names in PAIRS if frame.find(names[0]) and frame.find(names[1])), None)


def _of_run(path: Path) -> Iterator[Output]:
    run = folder.read_run(path)
    table = run.observations.clear()
    if "setup" in run.manifest:
        table = run.observations.filter(variant=BASELINE, role="response", repeat=0).sort("trial")
    if table.is_empty():
        raise UsageError(f"{path} has no written responses. Name a run with the text readout.")
    # A second written readout would look like a second asking of each prompt.
    table = table.filter(pl.col("readout") == pl.col("readout").first().over("model", "task"))
    earlier = Counter[tuple[str, str]]()
    for row in table.iter_rows(named=True):
        question, model = row["question"], row["model"]
        turns = [t["content"] for t in json.loads(row["messages"] or "[]") if t["role"] == "user"]
        # A task's own prompt may add a passage from another column.
        asked = (turns[-1] if turns else row["prompt"]) if json.loads(row["fields"]) else ""
        cut_off, reference = row["finish_reason"] == "length", " or ".join(row["answers"])
        output = Output(question, model, row["response"], reference, asked, cut_off=cut_off)
        output = _as_conversation(output, row)
        yield output._replace(repeat=earlier[output.prompt, model])
        earlier[output.prompt, model] += 1


def _as_conversation(output: Output, row: Mapping[str, Any]) -> Output:
    """The prompt is all that was scripted, and the response is each user turn with its reply."""
    script = json.loads(row["script"] or "{}")
    history, later = script.get("history", []), script.get("follow_ups", [])
    if calls := json.loads(row["tool_calls"] or "[]"):
        output = output._replace(text=_with_calls(answer_of(output.text or ""), calls))
    if not (history or later):
        return output
    said = [(turn["role"].capitalize(), turn["content"]) for turn in history]
    said += [("User", turn["question"]) for turn in (row, *later)]
    output = output._replace(prompt="\n\n".join(map(": ".join, said)), asked="")
    if not later:
        return output
    played = json.loads(row["turns"] or "[]")
    turns = [
        (x["user"], _with_calls(answer_of(x["response"] or ""), x["tool_calls"])) for x in played
    ]
    if len(turns) <= len(later) or not all(reply for _, reply in turns):
        return output._replace(text=None)
    text = "\n\n".join(f"User: {user}\n\nAssistant: {reply}" for user, reply in turns)
    return output._replace(text=text, turns=turns, reference="")


def _with_calls(text: str | None, calls: Sequence[Mapping[str, Any]]) -> str:
    made = (f"[calls {x['function']['name']} {x['function']['arguments']}]" for x in calls)
    return "\n\n".join(filter(None, [*made, text]))


def _of_file(frame: Frame) -> Iterator[Output]:
    prompts = frame.need("prompt", *QUESTION)
    frame.reject(frame.text(prompts) == "", prompts, "and must be filled in")
    if pair := pair_columns(frame):
        sides = [(frame.need(pair[n]), frame.find(pair[n + 2]), pair[n]) for n in (0, 1)]
    else:
        sides = [(frame.need(*RESPONSE), frame.find(*MODEL), stem_of(frame.header.path))]
    columns = [
        (frame.text(texts).to_list(), frame.names(models).to_list() if models else None, default)
        for texts, models, default in sides
    ]
    references = frame.text(column).to_list() if (column := frame.find(*REFERENCE)) else None
    ends = frame.text(column).to_list() if (column := frame.find(*FINISH)) and not pair else None
    earlier = Counter[str]()
    for row, prompt in enumerate(frame.text(prompts)):
        reference = references[row] if references else ""
        for texts, models, default in columns:
            model = models[row] if models else default
            cut_off = bool(ends and finish_of(ends[row]) == "length")
            yield Output(prompt, model, texts[row], reference, "", earlier[prompt], cut_off, row)
        # A row of a pair stands alone, though its prompt may come again with other responses.
        if pair:
            earlier[prompt] += 1
