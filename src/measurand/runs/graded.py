"""lm-eval's samples files with the scores that it gave, and the set-up from its results file."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import Any, TypeGuard

from measurand.core.errors import UsageError
from measurand.core.phrases import shortened
from measurand.core.records import Finding, Item, Prompt, Reading, Status
from measurand.files.sources import Source
from measurand.files.tables import Table, read_table
from measurand.readouts.base import Readout, best
from measurand.readouts.first_token import FirstToken
from measurand.readouts.likelihood import Likelihood
from measurand.readouts.text import Text
from measurand.runs.grading import FILE_GRADE
from measurand.runs.imported import Imported, UnknownMetric, by_model, scorer_notes, with_scorers
from measurand.runs.observations import tabulate
from measurand.runs.responses import FACTORS
from measurand.runs.runner import Trial
from measurand.runs.samples import Sample, sample_at, task_and_time
from measurand.runs.saved_replies import text_of
from measurand.tasks.columns import QUESTION

# Our names for the metrics that both tools have.
LM_EVAL_METRICS = {"accuracy_norm": "acc_norm", "accuracy_bytes": "acc_bytes"}
_LABEL = re.compile(r"\(?[A-Z]\)?")
_BY_TARGET = ("acc", "acc_norm", "exact_match", "em", "f1", "math_verify", "contains")
# Each scorer's score by row, and a score with the answer that it was given for.
Scorers = dict[str, dict[int, float]]
Grade = tuple[float | None, str | None]


def samples_in(folder: Path) -> list[Path]:
    return sorted(folder.rglob("samples_*.jsonl"))


def read_graded(sources: Sequence[Source], metric: str) -> list[Imported]:
    """Observations whose `score` is lm-eval's own value, and what is known of the set-up.

    A task that lacks the `metric` has its first, unless all lack it or it is one of ours.
    """
    parts, errors, has_metric = [], list[UsageError](), False
    for source in sources:
        table = read_table(source, originals=True)
        if not table.originals or "doc_id" not in table.columns:
            raise UsageError(f"{source} is not a samples file of lm-eval's --log_samples.")
        if not (offered := scorers_of(table)):
            errors.append(_no_scores(table))
            continue
        chosen = _named(offered, metric)
        if chosen is None and LM_EVAL_METRICS.get(metric, metric) in LM_EVAL_METRICS.values():
            raise UnknownMetric(source, metric, offered)
        has_metric |= chosen is not None
        parts.append((_imported(table, offered, chosen or next(iter(offered))), offered))
    if not parts:
        raise errors[0]
    if not has_metric:
        raise UnknownMetric(sources[0], metric, {x: None for _, names in parts for x in names})
    first, *rest = (part for part, _ in parts)
    notes = [Finding("log-left-out", "warn", {}, f"Left out: {error}") for error in errors]
    return by_model([first.noted(*notes), *rest])


def _values(table: Table) -> dict[str, dict[int, object]]:
    """By scorer and row. A scorer is a metric, with its filter after a comma if it has one."""
    values: dict[str, dict[int, object]] = {}
    for row, record in table.originals.items():
        usual = [name for name in ("acc", "acc_norm", "exact_match") if name in record]
        for metric in record.get("metrics") or usual:
            scorer = f"{metric},{record.get('filter', 'none')}".removesuffix(",none")
            values.setdefault(scorer, {})[row] = record.get(metric)
    return values


def _is_score(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and 0 <= value <= 1


def scorers_of(table: Table) -> Scorers:
    """Those that score each document from 0 to 1."""
    return {
        scorer: {row: float(x) for row, x in values.items() if _is_score(x)}
        for scorer, values in _values(table).items()
        if all(map(_is_score, values.values())) and "perplexity" not in scorer
    }


def _no_scores(table: Table) -> UsageError:
    for scorer, values in _values(table).items():
        for row, value in values.items():
            if not _is_score(value):
                problem = f"its {scorer} is {shortened(repr(value))}, which is not from 0 to 1."
                return table.error(row, problem)
    return UsageError(f"{table.path} has no metric that scores each item from 0 to 1.")


def _named(offered: Scorers, metric: str) -> str | None:
    """By its metric, its filter or both. Plain accuracy is the first."""
    wanted, _, wanted_filter = LM_EVAL_METRICS.get(metric, metric).partition(",")
    for scorer in offered:
        name, _, filter_ = scorer.partition(",")
        is_named = wanted in ("accuracy", name) and wanted_filter in ("", filter_ or "none")
        if is_named or metric == filter_:
            return scorer
    return None


def grades_by_document(table: Table, offered: Scorers) -> dict[str, dict[str, Grade]]:
    grades: dict[str, dict[str, Grade]] = {}
    for scorer, scores in offered.items():
        for row, score in scores.items():
            record = table.originals[row]
            own = grades.setdefault(str(record.get("doc_id")), {})
            if scorer in own:
                raise table.error(row, f"doc_id {record.get('doc_id')} comes twice.")
            filtered = record.get("filtered_resps")
            answer = filtered[0] if isinstance(filtered, list) and filtered else None
            own[scorer] = score, text_of(answer) if isinstance(answer, str) else None
    return grades


def is_keyed(table: Table, offered: Scorers) -> bool:
    """Whether an answer is right by its target. A task with code of its own may have a dummy."""
    if not offered:
        return True
    scorer, scores = next(iter(offered.items()))
    if scorer.partition(",")[0] not in _BY_TARGET:
        return False
    for row, score in scores.items():
        sample = sample_at(table, row)
        if len(logprobs := [reply.logprob for reply in sample.scored]) > 1:
            if sample.right_option is None or score not in (0, 1):
                return False
            if scorer == "acc" and score != (best(logprobs) == sample.right_option):
                return False
    return True


def _imported(table: Table, offered: Scorers, chosen: str) -> Imported:
    task, grades = task_and_time(table.path)[0], grades_by_document(table, offered)
    observed, has_key = [], is_keyed(table, offered)
    for row, score in offered[chosen].items():
        try:
            observed.append(_observed(task, sample_at(table, row), score, has_key=has_key))
        except (LookupError, TypeError) as error:
            raise table.error(row, f"it has no filtered response ({error!r}).") from error
    results = _results(table.path)
    setup = _setup(results, task) | {"grading": f"lm-eval's {chosen}"}
    model = setup.pop("model", None) or ""
    rows = tabulate(repeat(model), *zip(*observed, strict=True))
    rows = with_scorers(rows, (grades[item] for item in rows["item"]))
    unused = [scorer for scorer in _values(table) if scorer not in offered]
    notes = scorer_notes(rows, "lm-eval", chosen, _stated(results, task, chosen), unused)
    readable = frozenset([task] if has_key else ())
    return Imported(model, str(table.path), rows, setup, readable=readable).noted(*notes)


def _question(sample: Sample) -> str:
    """From the document if it can be, since the end of a prompt may be the same for every item."""
    texts = {name: text for name, text in sample.record["doc"].items() if isinstance(text, str)}
    if texts.keys() & set(QUESTION) or not texts:
        return sample.question
    return max(texts.values(), key=len)


def _observed(task: str, sample: Sample, score: float, *, has_key: bool) -> tuple[Trial, Reading]:
    fields = {"doc_hash": sample.record["doc_hash"]} if "doc_hash" in sample.record else {}
    item = Item(sample.id, _question(sample), fields=fields)
    reading = Reading(Status.ANSWERED, scores={"score": score}, rule=FILE_GRADE)
    readout: Readout = Text()
    labels: tuple[str, ...] = ()
    if sample.candidates:
        options = tuple(candidate.text.strip() for candidate in sample.candidates)
        logprobs = tuple(reply.logprob for reply in sample.scored)
        target = sample.right_option if has_key else None
        item = replace(item, kind="choice", options=options, target=target)
        reading = replace(reading, position=best(logprobs), logprobs=logprobs)
        labels = options if all(map(_LABEL.fullmatch, options)) else ()
        readout = FirstToken() if labels else Likelihood()
    else:
        item = replace(item, answers=(sample.target,) if has_key else ())
        parsed = str(sample.record["filtered_resps"][0])
        reading = replace(reading, parsed=parsed, response=str(sample.responses[0]))
        if parsed == "[invalid]":
            reading = replace(reading, status=Status.UNREADABLE, parsed=None)
    prompt = Prompt(sample.prompt, item, labels, tuple(range(len(item.options))))
    return Trial(task, FACTORS, prompt, readout), reading


def _results(samples: Source) -> Any:
    """The results file of the same time, if it is beside the samples."""
    with suppress(OSError, ValueError):
        if isinstance(samples, Path):
            name = f"results_{task_and_time(samples)[1]}.json"
            return json.loads(samples.with_name(name).read_bytes())
    return {}


def _stated(results: Any, task: str, scorer: str) -> list[tuple[str, float]]:
    with suppress(LookupError, TypeError, ValueError):
        total = results["results"][task][scorer if "," in scorer else f"{scorer},none"]
        return [("the total in its results file", float(total))]
    return []


def _setup(results: Any, task: str) -> dict[str, Any]:
    with suppress(LookupError, TypeError, AttributeError):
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
