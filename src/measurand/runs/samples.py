"""The one reader of the samples files that lm-eval writes with --log_samples."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from measurand.backends.protocol import Scored
from measurand.core.records import Candidate, Item, Prompt
from measurand.core.settings import Settings
from measurand.files.sources import Source, stem_of
from measurand.files.tables import Cell, Table
from measurand.readouts.likelihood import Likelihood
from measurand.runs.responses import FACTORS, UNNAMED, Responses, read_responses
from measurand.runs.runner import Trial
from measurand.runs.sample_columns import SampleColumns
from measurand.runs.saved_replies import decoded, text_of
from measurand.tasks.cell_lists import listed
from measurand.tasks.columns import QUESTION


@dataclass(frozen=True)
class Sample:
    """One document under one filter. It has `candidates` with their `scored`, or `responses`."""

    record: Mapping[str, Any]
    id: str
    question: str
    prompt: str
    target: str
    candidates: tuple[Candidate, ...]
    scored: tuple[Scored, ...]
    responses: tuple[str, ...]

    @property
    def right_option(self) -> int | None:
        """The target is an option's index, or its text."""
        texts = [candidate.text.strip() for candidate in self.candidates]
        if self.target in map(str, range(len(texts))):
            return int(self.target)
        return texts.index(self.target) if texts.count(self.target) == 1 else None


def is_samples_file(table: Table) -> bool:
    return bool(table.originals) and {"doc_id", "arguments", "resps"} <= set(table.columns)


def task_and_time(path: Source) -> tuple[str, str]:
    named = re.fullmatch(r"samples_(.+)_(\d{4}-\d\d-\d\dT.*)", stem_of(path))
    return (named[1], named[2]) if named else (stem_of(path), "")


def sample_at(table: Table, row: int) -> Sample:
    record = table.originals[row]
    try:
        # In the order of their replies, even if a tool has sorted gen_args_10 before gen_args_2.
        names = sorted(record["arguments"], key=lambda name: (len(name), name))
        requests = [record["arguments"][name] for name in names]
        if "arg_1" not in requests[0]:
            raise table.error(row, "this is a perplexity task, which has no responses to read.")
        pairs, responses = [], tuple[str, ...]()
        if isinstance(requests[0]["arg_1"], str):
            pairs = list(zip(requests, record["resps"], strict=False))
            # Tasks with mutual information repeat each option after an empty context.
            pairs = [pair for pair in pairs if pair[0]["arg_0"]] or pairs
        else:
            responses = tuple(map(text_of, record["resps"][0]))
        if not (pairs or responses):
            raise table.error(row, "this sample has no response.")
        prompt, stated = _prompt_text(requests[0]["arg_0"]), map(record["doc"].get, QUESTION)
        return Sample(
            record,
            str(record["doc_id"]),
            next((text for text in stated if isinstance(text, str)), prompt.rpartition("\n\n")[2]),
            prompt,
            str(record["target"]).strip(),
            tuple(
                Candidate(_prompt_text(x["arg_0"]), " ", x["arg_1"].removeprefix(" "))
                for x, _ in pairs
            ),
            tuple(_scored(table, row, reply[0]) for _, reply in pairs),
            responses,
        )
    except (LookupError, TypeError, AttributeError) as error:
        raise table.error(row, f"not a sample as lm-eval 0.4 writes it ({error!r}).") from error


def _prompt_text(context: object) -> str:
    """A chat model's is its messages, or their JSON text, in a list of one."""
    if isinstance(context, str):
        return context
    parts = decoded(context[0]) if isinstance(context, list) and len(context) == 1 else context
    return "\n\n".join(
        text_of(part.get("content") if isinstance(part, Mapping) else part)
        for part in (parts if isinstance(parts, list) else [parts])
    )


def _scored(table: Table, row: int, reply: Any) -> Scored:
    try:
        return Scored(float(reply[0]), 0, str(reply[1]) == "True")
    except ValueError as error:
        raise table.error(row, f"a log probability is not a number ({error}).") from error


def read_samples(table: Table, settings: Settings) -> Responses:
    """The raw responses, read by our rules."""
    # lm-eval writes a document once for each of its filters, with the same raw responses.
    first_rows = {
        str(record.get("doc_id")): row for row, record in reversed(table.originals.items())
    }
    task, _ = task_and_time(table.path)
    ranked, cells, originals = Responses(), dict[int, dict[str, Cell]](), {}
    for row in sorted(first_rows.values()):
        sample = sample_at(table, row)
        if sample.responses and "target" not in table.rows[row]:
            raise table.error(row, "its target is neither a text nor a list of texts.")
        if sample.candidates:
            prompt = _ranking_prompt(table, row, sample)
            reading = Likelihood().read(prompt, sample.scored)
            ranked.add(UNNAMED, Trial(task, FACTORS, prompt, Likelihood()), reading, sample.record)
        for text in sample.responses:
            number = max(row, next(reversed(cells), 0) + 1)
            cells[number] = _cells(sample, table.rows[row], text)
            originals[number] = {**sample.record, "response": text}
    if not cells:
        return ranked
    written = Table(table.path, tuple(next(iter(cells.values()))), cells, originals)
    return read_responses(written, settings, SampleColumns("response"), {task: list(cells)})


def _cells(sample: Sample, row: Mapping[str, Cell], response: str) -> dict[str, Cell]:
    target, options = row["target"], row.get("doc.choices") or row.get("doc.options") or ""
    if isinstance(target, str) and target.startswith(("['", '["')):
        target = list(listed(target)[0])
    return {
        "id": sample.id,
        "question": sample.question,
        "options": options,
        "answer": target,
        "response": response,
        "document": sample.id,
    }


def _ranking_prompt(table: Table, row: int, sample: Sample) -> Prompt:
    texts = tuple(candidate.text for candidate in sample.candidates)
    if len(texts) == 1:
        item = Item(sample.id, sample.question, answers=texts, kind="completion")
    elif sample.right_option is None:
        target = sample.target[:60]
        raise table.error(row, f"its target {target!r} does not say which option is right.")
    else:
        item = Item(sample.id, sample.question, texts, sample.right_option)
    # lm-eval counts each document, and its question may be only a part of what it asks.
    item, order = replace(item, fields={"document": sample.id}), tuple(range(len(item.options)))
    return Prompt(sample.candidates[0].context, item, (), order, 0, (), sample.candidates)
