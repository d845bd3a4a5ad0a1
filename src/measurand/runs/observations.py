"""The table of observations: one row a trial. This is the one place where an order is undone."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from pydantic_core import to_json

from measurand.records import Reading, Status
from measurand.runs.runner import Trial

# docs/formats.md describes each column. The variant's factors are further columns.
SCHEMA: dict[str, Any] = {
    "model": pl.String,
    "task": pl.String,
    "item": pl.String,
    "readout": pl.String,
    "round": pl.Int32,
    "repeat": pl.Int32,
    "status": pl.String,
    "answer": pl.Int32,
    "label": pl.String,
    "target": pl.Int32,
    "score": pl.Float64,
    "answer_norm": pl.Int32,
    "score_norm": pl.Float64,
    "logprobs": pl.List(pl.Float64),
    "label_mass": pl.Float64,
    "top_token": pl.String,
    "shared_prefix": pl.String,
    "response": pl.String,
    "finish_reason": pl.String,
    "stop_string": pl.String,
    "rule": pl.String,
    "span": pl.List(pl.Int32),
    "truncated": pl.Int32,
    "straddled": pl.Boolean,
    "error": pl.String,
    "question": pl.String,
    "options": pl.List(pl.String),
    "groups": pl.String,
    "labels": pl.List(pl.String),
    "shown": pl.List(pl.Int32),
    "shots": pl.Int32,
    "prompt": pl.String,
    "messages": pl.String,
}


def tabulate(model: str, trials: Sequence[Trial], readings: Sequence[Reading]) -> pl.DataFrame:
    rows = [_row(model, trial, reading) for trial, reading in zip(trials, readings, strict=True)]
    columns = [_column(name, [row[name] for row in rows]) for name in SCHEMA]
    factors = dict.fromkeys(name for trial in trials for name in trial.factors)
    columns += [pl.Series(name, [trial.factors.get(name) for trial in trials]) for name in factors]
    return pl.DataFrame(columns)


def _column(name: str, values: list[Any]) -> pl.Series:
    if isinstance(SCHEMA[name], pl.List):
        # Polars builds a series for each Python list, which takes ten times as long as this.
        texts = [None if value is None else to_json(value).decode() for value in values]
        return pl.Series(name, texts, pl.String).str.json_decode(SCHEMA[name])
    return pl.Series(name, values, dtype=SCHEMA[name])


def _row(model: str, trial: Trial, reading: Reading) -> dict[str, Any]:
    prompt, item, context = trial.prompt, trial.prompt.item, trial.prompt.context
    position, logprobs = reading.position, reading.logprobs
    answer = None if position is None else prompt.order[position]
    norm = None if reading.position_norm is None else prompt.order[reading.position_norm]
    scored = item.target is not None and reading.status != Status.FAILED
    plain = isinstance(context, str)
    return {
        "model": model,
        "task": trial.task,
        "item": item.id,
        "readout": trial.readout.name,
        "round": 0,
        "repeat": 0,
        "status": reading.status.value,
        "answer": answer,
        "label": prompt.labels[position] if position is not None and prompt.labels else None,
        "target": item.target,
        "score": float(reading.status == Status.ANSWERED and answer == item.target)
        if scored
        else None,
        "answer_norm": norm,
        "score_norm": float(norm == item.target) if scored and norm is not None else None,
        "logprobs": logprobs and [lp for _, lp in sorted(zip(prompt.order, logprobs, strict=True))],
        "label_mass": reading.label_mass,
        "top_token": reading.top_token,
        "shared_prefix": reading.shared_prefix,
        "response": reading.response,
        "finish_reason": reading.finish_reason,
        "stop_string": reading.stop_string,
        "rule": reading.rule,
        "span": reading.span,
        "truncated": reading.truncated,
        "straddled": reading.straddled,
        "error": reading.error,
        "question": item.question,
        "options": item.options,
        "groups": to_json(item.groups).decode(),
        "labels": prompt.labels,
        "shown": prompt.order,
        "shots": prompt.shots,
        "prompt": context if plain else None,
        "messages": None
        if isinstance(context, str)
        else to_json([message._asdict() for message in context]).decode(),
    }
