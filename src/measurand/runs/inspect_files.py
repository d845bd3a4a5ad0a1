"""The logs that Inspect writes, as .eval or .json. Finds and parses them, and grades nothing."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measurand.backends.protocol import Finish
from measurand.core.errors import UsageError
from measurand.files.archives import read_members
from measurand.files.sources import suffix_of
from measurand.files.tables import as_cell, read_text
from measurand.runs.saved_replies import finish_of, text_of

# A log that is still being written has only the second.
_HEADERS = ("header.json", "_journal/start.json")
# Correct, partial, incorrect and no answer.
_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


@dataclass(frozen=True, slots=True)
class Grade:
    """`score` is None where the scorer gave none, and infinite where it gave no number."""

    score: float | None
    answer: str | None
    is_no_answer: bool = False


@dataclass(frozen=True, slots=True)
class LoggedSample:
    """One epoch of one item. With `hit_limit`, Inspect ended it for its tokens, time or steps."""

    id: str
    epoch: int
    question: str
    choices: tuple[str, ...]
    targets: tuple[str, ...]
    metadata: Mapping[str, str]
    response: str
    reasoning: str | None
    finish: Finish | None
    tokens: int | None
    error: str | None
    hit_limit: bool
    grades: Mapping[str, Grade]


@dataclass(frozen=True)
class Log:
    path: Path
    header: Mapping[str, Any]
    samples: list[LoggedSample]


def logs_in(path: Path) -> list[Path]:
    """The file itself if it is a log, or a folder's logs."""
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file for file in files if file.is_file() and _is_log(file)]


def _is_log(path: Path) -> bool:
    if suffix_of(path) == ".json":
        with suppress(UsageError, ValueError, RecursionError, LookupError, TypeError):
            text = read_text(path)
            return '"eval"' in text and {"task", "model"} <= set(json.loads(text)["eval"])
    return path.suffix.lower() == ".eval"


def read_log(path: Path) -> Log:
    """Raises what a dictionary or json does, if the log is not as Inspect writes it."""
    if suffix_of(path) == ".json":
        header = json.loads(read_text(path))
        return Log(path, header, list(map(_sample, header.pop("samples", None) or ())))
    headers, samples = {}, []
    for name, content in read_members(path, _is_needed):
        if name in _HEADERS:
            headers[name] = json.loads(content)
        else:
            samples.append(_sample(json.loads(content)))
    if not headers:
        raise UsageError(f"{path} is not a log of Inspect's: it has no header.json.")
    return Log(path, next(headers[name] for name in _HEADERS if name in headers), samples)


def _is_needed(name: str) -> bool:
    return name in _HEADERS or (name.startswith("samples/") and name.endswith(".json"))


def _sample(sample: Mapping[str, Any]) -> LoggedSample:
    attachments = sample.get("attachments") or {}

    def text(content: object) -> str:
        whole = text_of(content)
        is_link = whole.startswith("attachment://")
        return text_of(attachments.get(whole.partition("//")[2], whole)) if is_link else whole

    asked, target, output = sample["input"], sample.get("target"), sample.get("output") or {}
    if isinstance(asked, list):
        asked = "\n\n".join(text(x["content"]) for x in asked if x.get("role") == "user")
    choice = (output.get("choices") or [{}])[0]
    content = choice.get("message", {}).get("content")
    thoughts = [text(x.get("reasoning")) for x in content] if isinstance(content, list) else []
    error = (sample.get("error") or {}).get("message")
    if not error and sample.get("invalidation"):
        error = "the log marks them as invalid"
    return LoggedSample(
        text_of(sample["id"]),
        int(sample.get("epoch", 1)),
        text(asked),
        tuple(map(text, sample.get("choices") or ())),
        tuple(filter(None, (text(x).strip() for x in _listed(target)))),
        {
            text_of(name): str(as_cell(value))
            for name, value in (sample.get("metadata") or {}).items()
            if isinstance(value, str | int | float)
        },
        # An agent's submitted answer is the completion, and may not be its last message.
        text(output.get("completion") or content),
        "".join(thoughts) or None,
        finish_of(choice.get("stop_reason")),
        _tokens(sample),
        error and text_of(error).strip().partition("\n")[0],
        bool(sample.get("limit")),
        dict(_grades(sample)),
    )


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _tokens(sample: Mapping[str, Any]) -> int | None:
    """Of a single reply. Those of an agent's last step would pass for all that it spent."""
    replies = sum(x.get("source") == "generate" for x in sample.get("messages") or ())
    usage = (sample.get("output") or {}).get("usage") or {}
    return int(usage.get("output_tokens") or 0) or None if replies <= 1 else None


def _grades(sample: Mapping[str, Any]) -> Iterator[tuple[str, Grade]]:
    """A scorer that gives several values has a grade for each, as "scorer.key"."""
    # The first logs had one score to a sample.
    scores = sample.get("scores") or ({"score": sample["score"]} if sample.get("score") else {})
    for scorer, score in scores.items():
        value, answer = score["value"], text_of(score.get("answer")).strip() or None
        if isinstance(value, dict):
            for key, part in value.items():
                yield text_of(f"{scorer}.{key}"), Grade(_number(part), answer, part == "N")
        else:
            yield text_of(scorer), Grade(_number(value), answer, value == "N")


def _number(value: object) -> float | None:
    if isinstance(value, str):
        value = _LETTERS.get(value, _WORDS.get(value.lower(), value))
    try:
        number = math.nan if value is None else float(value)  # type: ignore[arg-type]
    except (ValueError, TypeError):
        return math.inf
    return None if math.isnan(number) else number
