"""lm-eval's samples files with the scores that it gave, and the set-up from its results file."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import polars as pl

from measurand.core.errors import UsageError, unknown
from measurand.core.records import Item, Prompt, Reading, Status
from measurand.files.tables import Table, read_table
from measurand.readouts.base import Readout, best
from measurand.readouts.first_token import FirstToken
from measurand.readouts.likelihood import Likelihood
from measurand.readouts.text import Text
from measurand.runs.observations import tabulate
from measurand.runs.responses import FACTORS
from measurand.runs.runner import Trial
from measurand.runs.samples import Sample, sample_at, task_and_time
from measurand.tasks.columns import QUESTION

# Our names for the metrics that both tools have.
LM_EVAL_METRICS = {"accuracy_norm": "acc_norm", "accuracy_bytes": "acc_bytes"}
_LABEL = re.compile(r"\(?[A-Z]\)?")


def samples_in(folder: Path) -> list[Path]:
    """The samples files of the one evaluation under an --output_path."""
    files = sorted(folder.rglob("samples_*.jsonl"))
    if len(evaluations := {(file.parent, task_and_time(file)[1]) for file in files}) > 1:
        raise UsageError(
            f"{folder} holds samples of {len(evaluations)} lm-eval runs. "
            "Name a samples file, or a folder with one run's."
        )
    return files


def read_graded(files: Sequence[Path], metric: str) -> tuple[pl.DataFrame, dict[str, Any]]:
    """Observations whose `score` is lm-eval's own value, and what is known of the set-up."""
    trials, readings, graders = [], [], dict[str, None]()
    for path in files:
        table, task = read_table(path, originals=True), task_and_time(path)[0]
        if not table.originals or "doc_id" not in table.columns:
            raise UsageError(
                f"{path} is not a samples file of lm-eval's --log_samples. For a file of "
                "responses, run 'measurand score' on it and compare the folder that this writes."
            )
        name, filter_ = _choose(table, metric)
        graders[name if filter_ == "none" else f"{name},{filter_}"] = None
        seen = set()
        for row, record in table.originals.items():
            if record.get("filter", "none") != filter_:
                continue
            sample, score = sample_at(table, row), record.get(name)
            if not (isinstance(score, int | float) and 0 <= score <= 1):
                raise table.error(row, f"its {name} is {score!r}, which is not from 0 to 1.")
            if sample.id in seen:
                raise table.error(row, f"doc_id {sample.id} comes twice.")
            seen.add(sample.id)
            try:
                trial, reading = _observed(task, sample, score)
            except (LookupError, TypeError) as error:
                raise table.error(row, f"it has no filtered response ({error!r}).") from error
            trials.append(trial)
            readings.append(reading)
    setup = _setup(files[0]) | {"grading": f"lm-eval's {' and '.join(graders)}"}
    return tabulate(repeat(setup.get("model") or ""), trials, readings), setup


def _choose(table: Table, metric: str) -> tuple[str, str]:
    """A metric and a filter. Plain accuracy is the first of each that holds scores from 0 to 1."""
    offered = {
        (name, record.get("filter", "none")): None
        for record in table.originals.values()
        for name in record.get("metrics") or ("acc", "acc_norm", "exact_match")
        if isinstance(record.get(name), int | float) and name != "perplexity"
    }
    if not offered:
        raise UsageError(f"{table.path} has no metric that scores each item from 0 to 1.")
    wanted, _, wanted_filter = LM_EVAL_METRICS.get(metric, metric).partition(",")
    for name, filter_ in offered:
        if wanted in ("accuracy", name) and wanted_filter in ("", filter_):
            return name, filter_
    known = [f"{name},{filter_}".removesuffix(",none") for name, filter_ in offered]
    raise UsageError(f"{table.path}: {unknown('metric', metric, known)}")


def _question(sample: Sample) -> str:
    """From the document if it can be, since the end of a prompt may be the same for every item."""
    texts = {name: text for name, text in sample.record["doc"].items() if isinstance(text, str)}
    if texts.keys() & set(QUESTION) or not texts:
        return sample.question
    return max(texts.values(), key=len)


def _observed(task: str, sample: Sample, score: float) -> tuple[Trial, Reading]:
    fields = {"doc_hash": sample.record["doc_hash"]} if "doc_hash" in sample.record else {}
    item = Item(sample.id, _question(sample), fields=fields)
    reading = Reading(Status.ANSWERED, scores={"score": float(score)})
    readout: Readout = Text()
    labels: tuple[str, ...] = ()
    if sample.candidates:
        options = tuple(candidate.text.strip() for candidate in sample.candidates)
        logprobs = tuple(reply.logprob for reply in sample.scored)
        item = replace(item, kind="choice", options=options, target=sample.right_option)
        reading = replace(reading, position=best(logprobs), logprobs=logprobs)
        labels = options if all(map(_LABEL.fullmatch, options)) else ()
        readout = FirstToken() if labels else Likelihood()
    else:
        item = replace(item, answers=(sample.target,))
        parsed = str(sample.record["filtered_resps"][0])
        reading = replace(reading, parsed=parsed, response=str(sample.responses[0]))
        if parsed == "[invalid]":
            reading = replace(reading, status=Status.UNREADABLE, parsed=None)
    prompt = Prompt(sample.prompt, item, labels, tuple(range(len(item.options))))
    return Trial(task, FACTORS, prompt, readout), reading


def _setup(samples: Path) -> dict[str, Any]:
    """Empty if the results file of the same time is not beside the samples."""
    task, time = task_and_time(samples)
    with suppress(OSError, ValueError, LookupError, TypeError):
        results: Mapping[str, Any] = json.loads(
            samples.with_name(f"results_{time}.json").read_bytes()
        )
        config = results["config"]
        return {
            "model": results["model_name"],
            "chat": bool(results["chat_template"]),
            "system": results["system_instruction"],
            "shots": results["n-shot"][task],
            "dtype": str(config.get("model_dtype") or "").removeprefix("torch.") or None,
            "device": config.get("device"),
            "lm_eval": results.get("lm_eval_version"),
            "transformers": results.get("transformers_version"),
        }
    return {}
