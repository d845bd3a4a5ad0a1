"""The table of observations: one row a trial. This is the one place where an order is undone."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import count
from typing import Any

import polars as pl
from pydantic_core import to_json

from measurand.answers.stated import UNFINISHED_THINKING
from measurand.backends.protocol import Generated
from measurand.core.records import (
    TOKEN_COUNTS,
    Item,
    Prompt,
    Reading,
    Usage,
    as_dicts,
    as_message,
)
from measurand.core.scripts import script_of, with_script
from measurand.readouts.probability import Probability
from measurand.readouts.text import Text
from measurand.readouts.verdict import Verdict
from measurand.runs.runner import Trial
from measurand.runs.turns import score_of, turns_as_objects

SCORES = ("score", *(f"score_{n}" for n in ("strict", "norm", "bytes", "tokens", "unconditional")))
# docs/reference/formats.md describes each column. The variant's factors are further columns.
SCHEMA: dict[str, Any] = {
    "model": pl.String,
    "task": pl.String,
    "item": pl.String,
    "readout": pl.String,
    "role": pl.String,
    "trial": pl.Int64,
    "round": pl.Int32,
    "repeat": pl.Int32,
    "status": pl.String,
    "certainty": pl.String,
    "answer": pl.Int32,
    "label": pl.String,
    "parsed": pl.String,
    "target": pl.Int32,
    **dict.fromkeys(SCORES, pl.Float64),
    "logprobs": pl.List(pl.Float64),
    "logprobs_unconditional": pl.List(pl.Float64),
    "censored": pl.List(pl.Boolean),
    "n_tokens": pl.List(pl.Int64),
    "n_words": pl.Int64,
    "n_bytes": pl.Int64,
    "window": pl.Int64,
    "stride": pl.Int64,
    "min_k": pl.Float64,
    "label_mass": pl.Float64,
    "top_token": pl.String,
    "written_token": pl.String,
    "shared_prefix": pl.String,
    "response": pl.String,
    "reasoning": pl.String,
    "response_tokens": pl.Int64,
    "finish_reason": pl.String,
    "stop_string": pl.String,
    "rule": pl.String,
    "span": pl.List(pl.Int32),
    "outcome": pl.String,
    "state": pl.String,
    "truncated": pl.Int32,
    "straddled": pl.Boolean,
    "error": pl.String,
    **dict.fromkeys(TOKEN_COUNTS, pl.Int64),
    "served_model": pl.String,
    "server_fingerprint": pl.String,
    "metadata": pl.String,
    "seconds": pl.List(pl.Float64),
    "retrieved": pl.List(pl.String),
    **dict.fromkeys(("tool_calls", "steps", "checks", "turns", "script"), pl.String),
    "kind": pl.String,
    "question": pl.String,
    "options": pl.List(pl.String),
    "answers": pl.List(pl.String),
    "fields": pl.String,
    "groups": pl.String,
    "cluster": pl.String,
    "labels": pl.List(pl.String),
    "shown": pl.List(pl.Int32),
    "shots": pl.Int32,
    "prompt": pl.String,
    "messages": pl.String,
    "prefill": pl.String,
}
# The columns that reading and grading decide.
READ = (
    *("status", "answer", "label", "parsed", "rule", "span", "outcome", "response", "reasoning"),
    *("certainty", *SCORES, "tool_calls", "checks", "turns", "error"),
)
# Columns that are a reading's fields as they stand.
AS_READ = (
    *("n_words", "n_bytes", "window", "stride", "label_mass", "top_token", "shared_prefix"),
    *("response", "finish_reason", "stop_string", "rule", "span", "outcome", "truncated"),
    *("straddled", "error", "written_token", "reasoning", "min_k", "metadata", "state"),
    "response_tokens",
)
# The readouts that can read a stored response again, by the name that a manifest gives them.
READERS: dict[str, type[Text]] = {"text": Text, "probability": Probability, "verdict": Verdict}
# The roles of the readouts, for the folders that have no such column. Any other chooses.
_ROLES = {
    **dict.fromkeys(("text", "number", "reasoning"), "response"),
    "perplexity": "document",
    "probe": "state",
}
# Rows that are graded by more than one answer, so that their grade stands for their answer.
SCRIPTED = pl.any_horizontal(
    pl.col("script").str.json_path_match(f"$.{part}").is_not_null()
    for part in ("checks", "follow_ups")
)
_NO_USAGE = asdict(Usage())


def tabulate(
    models: Iterable[str], trials: Sequence[Trial], readings: Sequence[Reading]
) -> pl.DataFrame:
    """`models` names the model of each trial in turn."""
    rows = list(map(_row, count(), models, trials, readings))
    columns = [_column(name, [row[name] for row in rows]) for name in SCHEMA]
    factors = dict.fromkeys(name for trial in trials for name in trial.factors)
    columns += [pl.Series(name, [trial.factors.get(name) for trial in trials]) for name in factors]
    return pl.DataFrame(columns)


def with_every_column(table: pl.DataFrame) -> pl.DataFrame:
    """A format may gain columns. Those that a folder lacks are derived, or else null."""
    added = {name: pl.lit(None, kind) for name, kind in SCHEMA.items()}
    if "readout" in table:
        added["role"] = pl.col("readout").replace_strict(_ROLES, default="choice")
        if "completion_tokens" in table:
            is_written = pl.col("response").is_not_null()
            added["response_tokens"] = pl.when(is_written).then("completion_tokens")
        added["trial"] = pl.int_range(pl.len(), dtype=pl.Int64)
    return table.with_columns(**{name: x for name, x in added.items() if name not in table})


def _column(name: str, values: list[Any]) -> pl.Series:
    if isinstance(SCHEMA[name], pl.List):
        # Polars builds a series for each Python list, which takes ten times as long as this.
        texts = [
            None if value is None else to_json(value, inf_nan_mode="null").decode()
            for value in values
        ]
        return pl.Series(name, texts, pl.String).str.json_decode(SCHEMA[name])
    return pl.Series(name, values, dtype=SCHEMA[name])


def _row(number: int, model: str, trial: Trial, reading: Reading) -> dict[str, Any]:
    prompt, item, context = trial.prompt, trial.prompt.item, trial.prompt.context
    position, order = reading.position, prompt.order
    answer = None if position is None else order[position]
    label = prompt.labels[position] if position is not None and prompt.labels else None
    scores: dict[str, float | None] = dict.fromkeys(SCORES)
    if not (item.follow_ups and reading.turns):
        scores["score"] = score_of(prompt, reading)
    if item.target is not None and scores["score"] is not None:
        for name, ranked_first in reading.rankings.items():
            scores[f"score_{name}"] = float(order[ranked_first] == item.target)
    scores |= {name: float(score) for name, score in reading.scores.items()}
    return {
        "model": model,
        "task": trial.task,
        "item": item.id,
        "readout": trial.readout.name,
        "role": trial.readout.role,
        "trial": number,
        "round": 0,
        "repeat": trial.readout.repeat,
        "status": reading.status.value,
        "certainty": reading.certainty and reading.certainty.value,
        "answer": answer,
        "label": label,
        "parsed": reading.parsed if answer is None else label or item.options[answer],
        "target": item.target,
        **scores,
        "logprobs": _in_item_order(reading.logprobs, order),
        "logprobs_unconditional": _in_item_order(reading.logprobs_unconditional, order),
        "censored": _in_item_order(reading.censored, order),
        "n_tokens": _in_item_order(reading.n_tokens, order),
        **{name: getattr(reading, name) for name in AS_READ},
        **({n: getattr(reading.usage, n) for n in _NO_USAGE} if reading.usage else _NO_USAGE),
        "seconds": reading.seconds or None,
        "retrieved": reading.retrieved or None,
        "tool_calls": _json([call.as_openai() for call in reading.tool_calls]),
        "steps": _json(as_dicts(reading.steps)),
        "checks": _json(reading.checks),
        "turns": _json(turns_as_objects(reading.turns)),
        "script": _json(script_of(item)),
        "kind": item.kind,
        "question": item.question,
        "options": item.options,
        "answers": item.answers,
        "fields": to_json(item.fields).decode(),
        "groups": to_json(item.groups).decode(),
        "cluster": item.cluster,
        "labels": prompt.labels,
        "shown": order,
        "shots": prompt.shots,
        "prompt": context if isinstance(context, str) else None,
        "messages": None if isinstance(context, str) else to_json(as_dicts(context)).decode(),
        "prefill": prompt.prefill,
    }


def _json(value: object) -> str | None:
    return to_json(value).decode() if value else None


def _in_item_order(values: Sequence[float] | None, order: Sequence[int]) -> Sequence[float] | None:
    if values is None or len(values) != len(order):
        return values
    return [value for _, value in sorted(zip(order, values, strict=True))]


def written_trial(row: Mapping[str, Any], reader: type[Text]) -> tuple[Trial, Generated]:
    """The inverse of `tabulate` for a row that holds a response."""
    item = Item(
        row["item"],
        row["question"],
        tuple(row["options"]),
        row["target"],
        json.loads(row["groups"]),
        answers=tuple(row["answers"]),
        kind=row["kind"],
        fields=json.loads(row["fields"]),
        cluster=row["cluster"],
    )
    if row["script"]:
        item = with_script(item, json.loads(row["script"]))
    turns = json.loads(row["messages"] or "[]")
    context = tuple(map(as_message, turns)) or row["prompt"]
    shown = tuple(row["labels"]), tuple(row["shown"])
    prompt = Prompt(context, item, *shown, row["shots"], prefill=row["prefill"])
    reply = Generated(
        row["response"],
        **{name: row[name] for name in ("finish_reason", "stop_string", "truncated", "reasoning")},
        usage=Usage(**{name: row[name] for name in _NO_USAGE}),
        metadata=row["metadata"],
        unfinished_thought=row["rule"] == UNFINISHED_THINKING.rule and not row["response"],
    )
    return Trial(row["task"], {}, prompt, reader(repeat=row["repeat"], name=row["readout"])), reply
