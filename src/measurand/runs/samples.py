"""The samples files that lm-eval writes with --log_samples."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from measurand.backends.protocol import Scored
from measurand.core.records import Candidate, Item, Prompt
from measurand.core.settings import Settings
from measurand.files.sources import stem_of
from measurand.files.tables import Cell, Table
from measurand.readouts.likelihood import Likelihood
from measurand.runs.responses import FACTORS, UNNAMED, Responses, read_responses
from measurand.runs.runner import Trial
from measurand.tasks.columns import QUESTION, listed

Sample = Mapping[str, Any]


def is_samples_file(table: Table) -> bool:
    return bool(table.originals) and {"doc_id", "arguments", "resps"} <= set(table.columns)


def task_and_time(path: Path) -> tuple[str, str]:
    named = re.fullmatch(r"samples_(.+)_(\d{4}-\d\d-\d\dT.*)", stem_of(path))
    return (named[1], named[2]) if named else (stem_of(path), "")


def read_samples(table: Table, settings: Settings) -> Responses:
    # lm-eval writes a document once for each of its filters, with the same raw responses.
    first_rows = {
        str(sample.get("doc_id")): row for row, sample in reversed(table.originals.items())
    }
    samples = {row: table.originals[row] for row in sorted(first_rows.values())}
    task, _ = task_and_time(table.path)
    responses, cells, originals = Responses(), dict[int, dict[str, Cell]](), {}
    for row, sample in samples.items():
        try:
            requests = requests_of(sample)
            if "arg_1" not in requests[0]:
                raise table.error(row, "this is a perplexity task, which has no responses to read.")
            if isinstance(requests[0]["arg_1"], str):
                _add_ranked(responses, task, table, row)
                continue
            for text in sample["resps"][0]:
                number = max(row, next(reversed(cells), 0) + 1)
                cells[number] = _cells(sample, table.rows[row], text)
                originals[number] = {**sample, "response": text}
        except (LookupError, TypeError, AttributeError) as error:
            raise table.error(row, f"not a sample as lm-eval 0.4 writes it ({error!r}).") from error
    if not cells:
        return responses
    written = Table(table.path, tuple(next(iter(cells.values()))), cells, originals)
    return read_responses(written, settings, None, task=task)


def requests_of(sample: Sample) -> list[Any]:
    """In the order of their replies, even if a tool has sorted gen_args_10 before gen_args_2."""
    arguments = sample["arguments"]
    return [arguments[name] for name in sorted(arguments, key=lambda name: (len(name), name))]


def question_of(sample: Sample) -> str:
    own = (sample["doc"].get(name) for name in QUESTION)
    prompt: str = requests_of(sample)[0]["arg_0"]
    return next((text for text in own if isinstance(text, str)), prompt.rpartition("\n\n")[2])


def _cells(sample: Sample, row: Mapping[str, Cell], response: str) -> dict[str, Cell]:
    target, options = row["target"], row.get("doc.choices") or row.get("doc.options") or ""
    if isinstance(target, str) and target.startswith(("['", '["')):
        target = list(listed(target)[0])
    return {
        "id": row["doc_id"],
        "question": question_of(sample),
        "options": options,
        "answer": target,
        "response": response,
    }


def _add_ranked(responses: Responses, task: str, table: Table, row: int) -> None:
    sample = table.originals[row]
    pairs = list(zip(requests_of(sample), sample["resps"], strict=False))
    # Tasks with mutual information repeat each option after an empty context.
    pairs = [pair for pair in pairs if pair[0]["arg_0"]] or pairs
    candidates = tuple(
        Candidate(request["arg_0"], " ", request["arg_1"].removeprefix(" ")) for request, _ in pairs
    )
    try:
        replies = [Scored(float(r[0][0]), 0, str(r[0][1]) == "True") for _, r in pairs]
    except ValueError as error:
        raise table.error(row, f"a log probability is not a number ({error}).") from error
    texts, target = tuple(c.text for c in candidates), str(sample["target"]).strip()
    id_, question = str(sample["doc_id"]), question_of(sample)
    if len(texts) == 1:
        item = Item(id_, question, answers=texts, kind="completion")
    elif target in map(str, range(len(texts))):
        item = Item(id_, question, texts, int(target))
    elif texts.count(target) == 1:
        item = Item(id_, question, texts, texts.index(target))
    else:
        raise table.error(row, f"its target {target[:60]!r} does not say which option is right.")
    prompt = Prompt(
        candidates[0].context, item, (), tuple(range(len(item.options))), 0, (), candidates
    )
    reading = Likelihood().read(prompt, replies)
    responses.add(UNNAMED, Trial(task, FACTORS, prompt, Likelihood()), reading, sample)
