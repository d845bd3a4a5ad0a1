"""Inspect's logs as observations, with the scores that it gave. Epochs are repeats."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any

import polars as pl

from measurand.backends.protocol import DECLINED
from measurand.core.errors import UsageError
from measurand.core.phrases import counted, shortened, some
from measurand.core.records import Finding, Item, Prompt, Reading, Status
from measurand.files.tables import key
from measurand.prompts.labels import LETTERS
from measurand.readouts.text import Text
from measurand.runs.grading import FILE_GRADE
from measurand.runs.imported import (
    DEFAULT_METRICS,
    Imported,
    UnknownMetric,
    by_model,
    scorer_notes,
    with_scorers,
)
from measurand.runs.inspect_files import Grade, Log, LoggedSample, read_log
from measurand.runs.observations import tabulate
from measurand.runs.responses import FACTORS
from measurand.runs.runner import Trial
from measurand.runs.saved_replies import text_of
from measurand.tasks.columns import GROUP

# Inspect's scorers that look for the target in the response, as our rules do.
_MATCHING = ("match", "includes", "choice", "answer", "pattern", "exact", "f1", "math")
_NO_GRADE = Grade(None, None)
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)
MOST_SAMPLES = 10**6


def read_inspect(paths: Sequence[Path], metric: str, *, unscored: bool = False) -> list[Imported]:
    """`metric` names a scorer. With `unscored`, logs that no scorer has graded are read too."""
    logs, notes = _latest(paths)
    lacks = {log.path: lack for log in logs if (lack := _lack(log, unscored=unscored))}
    if len(lacks) == len(logs):
        raise UsageError(f"{logs[0].path} {lacks[logs[0].path]}")
    notes += [Finding("log-left-out", "warn", {}, f"Left out: {p} {x}") for p, x in lacks.items()]
    logs = [log for log in logs if log.path not in lacks]
    offered = dict.fromkeys(name for log in logs for name in _scorers(log))
    if metric not in (*DEFAULT_METRICS, *offered):
        raise UnknownMetric(logs[0].path, metric, offered)
    parts = []
    for log, task in zip(logs, _task_names(logs), strict=True):
        with _as_written(log.path):
            parts.append(_imported(log, task, metric))
    return by_model([parts[0].noted(*notes), *parts[1:]])


@contextmanager
def _as_written(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except _MALFORMED as error:
        cause = shortened(f"{type(error).__name__}: {error}")
        raise UsageError(f"{path} is not a log as Inspect writes it ({cause}).") from error


def _latest(paths: Sequence[Path]) -> tuple[list[Log], list[Finding]]:
    """A retry has the task id of the log that it replaces, and so has a copy in another format."""
    attempts: dict[object, list[tuple[str, Log]]] = {}
    for path in paths:
        with _as_written(path):
            spec = (log := read_log(path)).header["eval"]
            run = spec.get("task_id") or path, spec["model"], spec["task"]
            attempts.setdefault(run, []).append((str(spec.get("created")), log))
    logs, notes = [], []
    for dated in attempts.values():
        *earlier, latest = (log for _, log in sorted(dated, key=lambda x: (x[0], _is_whole(x[1]))))
        logs.append(latest)
        if earlier:
            names = some([log.path.name for log in earlier], 3)
            message = f"{latest.path} is a retry or a copy of {names}, and is read instead."
            notes.append(Finding("log-replaced", "pass", {}, message))
    return logs, notes


def _is_whole(log: Log) -> bool:
    return log.header.get("status") == "success"


def _lack(log: Log, *, unscored: bool) -> str | None:
    if not log.samples:
        return "holds no samples. Inspect leaves them out with --no-log-samples."
    if _scorers(log):
        return None
    if names := _all_scorers(log):
        return f"has no scorer that gives scores from 0 to 1, among {some(names)}."
    return None if unscored else "has no scores. Grade it with 'measurand score' or Inspect."


def _all_scorers(log: Log) -> list[str]:
    return list(dict.fromkeys(name for sample in log.samples for name in sample.grades))


def _scorers(log: Log) -> list[str]:
    """Those that score from 0 to 1."""
    scores = {name: [_grade(x, name).score for x in log.samples] for name in _all_scorers(log)}
    known = {name: [x for x in own if x is not None] for name, own in scores.items()}
    return [name for name, own in known.items() if own and 0 <= min(own) <= max(own) <= 1]


def _grade(sample: LoggedSample, scorer: str | None) -> Grade:
    return _NO_GRADE if sample.error else sample.grades.get(scorer or "", _NO_GRADE)


def _task_names(logs: Sequence[Log]) -> Iterator[str]:
    """Without their package, and with any arguments in which a model's logs of one task differ."""
    specs = [log.header["eval"] for log in logs]
    for spec in specs:
        arguments = spec.get("task_args") or {}
        alike = [x for x in specs if x["task"] == spec["task"]]
        is_repeated = len({x["model"] for x in alike}) < len(alike)
        varied = [
            f"{name}={value}"
            for name, value in arguments.items()
            if is_repeated and any((x.get("task_args") or {}).get(name) != value for x in alike)
        ]
        name = text_of(spec["task"]).rpartition("/")[2]
        yield f"{name} ({shortened(text_of(', '.join(varied)), 60)})" if varied else name


def _imported(log: Log, task: str, metric: str) -> Imported:
    spec, scorers = log.header["eval"], _scorers(log)
    results = log.header.get("results") or {}
    headline = _name_of(results.get("headline") or {}, "score")
    scorer = next((x for x in (metric, headline, *scorers) if x in scorers), None)
    samples, model = _in_order(log), text_of(spec["model"])
    observed = [_observed(task, sample, scorer) for sample in samples]
    table = tabulate(repeat(model), *zip(*observed, strict=True))
    if scorer is None:
        table = table.with_columns(score=pl.lit(None, pl.Float64))
    grades = [{name: _grade(sample, name) for name in scorers} for sample in samples]
    table = with_scorers(table, [{n: (x.score, x.answer) for n, x in g.items()} for g in grades])
    notes = list(_unfinished(log, samples))
    if scorer:
        unused = [name for name in _all_scorers(log) if name not in scorers]
        notes += scorer_notes(table, "Inspect", scorer, _stated(results, scorer), unused)
    facts = _facts(log.header) | {"grading": f"Inspect's {scorer}"}
    is_readable = scorer is None or scorer.rstrip("0123456789") in _MATCHING
    readable = frozenset([task] if is_readable else ())
    return Imported(model, str(log.path), table, facts, readable=readable).noted(*notes)


def _name_of(score: Mapping[str, Any], field: str) -> str:
    scorer, name = score.get("scorer"), score.get(field)
    return str(name) if scorer in (None, name) else f"{scorer}.{name}"


def _stated(results: Mapping[str, Any], scorer: str) -> Iterator[tuple[str, float]]:
    """The log's own totals, each with how it was made."""
    for score in results.get("scores") or ():
        for metric in ("accuracy", "mean") if _name_of(score, "name") == scorer else ():
            value = (score.get("metrics") or {}).get(metric, {}).get("value")
            if isinstance(value, int | float):
                reducer = score.get("reducer") or "mean"
                how = "" if reducer == "mean" else f", with epochs reduced by {reducer}"
                yield f"its {metric}{how}", value


def _in_order(log: Log) -> list[LoggedSample]:
    """As in the data set, with a failure for each sample that a stopped evaluation never began."""
    spec = log.header["eval"]
    ids = list(map(text_of, (spec.get("dataset") or {}).get("sample_ids") or ()))
    samples = {(sample.id, sample.epoch): sample for sample in log.samples}
    if not _is_whole(log):
        epochs = (spec.get("config") or {}).get("epochs") or 1
        if epochs * len(ids) > MOST_SAMPLES:
            raise UsageError(f"{log.path} plans over {MOST_SAMPLES:,} samples, which is the limit.")
        blank = LoggedSample("", 1, "", (), (), {}, "", None, None, None, None, False, {})
        begun, error = {x.id: x for x in log.samples}, "the evaluation stopped before them"
        for place in ((id_, epoch + 1) for id_ in ids for epoch in range(epochs)):
            absent = replace(begun.get(place[0], blank), id=place[0], epoch=place[1], error=error)
            samples.setdefault(place, absent)
    order = {id_: n for n, id_ in enumerate(ids)}
    return sorted(samples.values(), key=lambda x: (order.get(x.id, len(ids)), x.id, x.epoch))


def _unfinished(log: Log, samples: Sequence[LoggedSample]) -> Iterator[Finding]:
    is_planned = (log.header["eval"].get("dataset") or {}).get("sample_ids")
    if not _is_whole(log) and (any(sample.error for sample in samples) or not is_planned):
        status = text_of(log.header.get("status") or "started")
        message = (
            f"{log.path} has the status {status!r}: {sum(not x.error for x in samples):,} of "
            f"{counted(len(samples), 'sample')} ended without an error, and only those are scored. "
            "They may be the easier ones."
        )
        yield Finding("unfinished-log", "warn", {}, message)
    if limited := Counter(sample.hit_limit for sample in samples if not sample.error)[True]:
        message = (
            f"Inspect ended {limited:,} of {counted(len(samples), 'sample')} at a limit on tokens, "
            "messages or time. Those that scored 0 count as cut off."
        )
        yield Finding("sample-limits", "warn", {}, message)


def _observed(task: str, sample: LoggedSample, scorer: str | None) -> tuple[Trial, Reading]:
    named = {key(name): value for name, value in sample.metadata.items()}
    group = next((named[key(name)] for name in GROUP if key(name) in named), None)
    groups = {} if group is None else {"group": group}
    item = Item(sample.id, sample.question, groups=groups, fields=sample.metadata)
    labels = tuple(LETTERS[: len(sample.choices)])
    if len(labels) == len(sample.choices) and (letter := ", ".join(sample.targets)) in labels:
        item = replace(item, kind="choice", options=sample.choices, target=labels.index(letter))
    else:
        item, labels = replace(item, answers=sample.targets), ()
    prompt = Prompt(sample.question, item, labels, tuple(range(len(labels))))
    trial = Trial(task, FACTORS, prompt, Text(repeat=sample.epoch - 1))
    return trial, _reading(sample, scorer, labels)


def _reading(sample: LoggedSample, scorer: str | None, labels: Sequence[str]) -> Reading:
    grade = _grade(sample, scorer)
    if sample.error or (scorer and grade.score is None):
        return Reading(Status.FAILED, error=sample.error or "the log has no score for them")
    position = labels.index(grade.answer) if grade.answer in labels else None
    status = Status.ANSWERED
    if not grade.score and position is None:
        if sample.finish == "length" or sample.hit_limit:
            status = Status.CUT_OFF
        elif sample.finish in DECLINED:
            status = Status.REFUSED
        elif grade.is_no_answer or (scorer == "choice" and labels and not grade.answer):
            status = Status.UNREADABLE
    return Reading(
        status,
        position,
        grade.answer if status == Status.ANSWERED else None,
        scores={} if grade.score is None else {"score": grade.score},
        response=sample.response,
        reasoning=sample.reasoning,
        response_tokens=sample.tokens,
        finish_reason=sample.finish,
        rule=FILE_GRADE,
    )


def _facts(header: Mapping[str, Any]) -> dict[str, Any]:
    """Never the model's arguments or address, which may hold a key."""
    spec, plan = header["eval"], header.get("plan") or {}
    config = (spec.get("model_generate_config") or {}) | (plan.get("config") or {})
    steps = plan.get("steps") or ()
    systems = [x["params"].get("template") for x in steps if x["solver"] == "system_message"]
    facts = {
        "chat": True,
        "system": next(filter(None, [config.get("system_message"), *systems]), None),
        "solver": ", ".join(step["solver"] for step in steps),
        "repeats": (spec.get("config") or {}).get("epochs") or 1,
        **{name: config.get(name) for name in ("temperature", "top_p", "max_tokens")},
        "effort": config.get("reasoning_effort"),
        "inspect_ai": (spec.get("packages") or {}).get("inspect_ai"),
    }
    # A manifest holds strict JSON.
    return dict(json.loads(json.dumps(facts, allow_nan=False)))
