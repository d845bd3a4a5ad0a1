"""What an experiment file may hold. docs/experiments.md lists the keys."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import RootModel, ValidationError

from measurand.core.errors import UsageError, unknown
from measurand.core.settings import Settings, checked, flag
from measurand.files.documents import PlainLoader, parse_document
from measurand.files.tables import read_text
from measurand.session.experiment.plan import CAPS

FORMAT = 1
KEYS = ("format", "models", "tasks", "settings", "cross")
# A setting is added here only once it is known that a stranger's file may choose it, or
# `permissions` asks the user first.
ALLOWED = (
    *("readout", "limit", "sample", "seed", "unconditional", "stride", "corrections", "cluster"),
    *("extractor", "matcher", "judge", "check", "tools", "tool_mode", "max_steps"),
    *("shots", "resample_shots", "chat", "system", "prefill", "chain_of_thought"),
    *("max_tokens", "temperature", "top_p", "repeats", "thinking", "template_arg", "think_tags"),
    *("stop_early", "device", "dtype", "window", "engine", "cache"),
    *("base_url", "api_key_env", "http_header", "model_version", "extra_body"),
    *("concurrency", "retries", "timeout", "price", *CAPS),
    *("kind", "question_column", "context_columns", "option_columns", "answer_column"),
    *("answer_format", "id_column", "conversation_column", "check_columns", "by"),
    *("header", "sheet", "encoding"),
)
_OWN_KEYS = {"model": ("model", "checkpoints", "label", "step"), "task": ("task",)}
# Their values may be secret, and so never stand in a label.
_SECRET = ("base_url", "http_header", "api_key_env", "extra_body")
LONGEST_VALUE_IN_LABEL = 24


@dataclass(frozen=True)
class Entry:
    """Of the models or the tasks. `own` are the keys that are no settings."""

    place: str
    own: Mapping[str, Any]
    settings: Mapping[str, Any]


@dataclass(frozen=True)
class Document:
    """`cross` has each setting's values by their names."""

    models: Sequence[Entry]
    tasks: Sequence[Entry]
    settings: Mapping[str, Any]
    cross: Mapping[str, Mapping[str, Any]]


@contextmanager
def at(place: object) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error}") from None


def is_experiment(path: Path) -> bool:
    """By keys that no task file has."""
    text = read_text(path)
    # A task file may be long, and YAML is slow to parse.
    if "models" not in text and "tasks" not in text:
        return False
    content = _parsed(path)
    return (
        isinstance(content, dict)
        and bool(content.keys() & {"models", "tasks"})
        and not content.keys() & {"data", "items"}
    )


def _parsed(path: Path) -> Any:
    return parse_document(path, read_text(path), RootModel[Any], {}, PlainLoader).root


def read_document(path: Path) -> Document:
    content = _parsed(path)
    with at(path):
        if (version := content.get("format", FORMAT)) not in (FORMAT, str(FORMAT)):
            raise UsageError(
                f"Its format is {version!r}, and this measurand reads format {FORMAT}. A later "
                "format needs a newer measurand."
            )
        for key in content:
            if key in Settings.model_fields:
                raise UsageError(f"{key} is a setting. Put it under 'settings'.")
            if key not in KEYS:
                raise unknown("key", str(key), KEYS)
        models, tasks = (_entries(content.get(f"{kind}s"), kind) for kind in _OWN_KEYS)
        with at("settings"):
            settings = _settings(_mapping(content.get("settings")), with_caps=True)
        with at("cross"):
            cross = {x: _crossed(x, values) for x, values in _mapping(content.get("cross")).items()}
    return Document(models, tasks, settings, cross)


def _mapping(given: object) -> dict[str, Any]:
    """A key may be spelt as its flag is."""
    if not isinstance(given, dict | None):
        raise UsageError("It must hold keys and values.")
    keys = [str(key).replace("-", "_") for key in given or ()]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise UsageError(f"{twice[0]} is given twice.")
    return dict(zip(keys, (given or {}).values(), strict=True))


def _entries(given: object, kind: str) -> list[Entry]:
    given = [given] if isinstance(given, str) else given
    if not (isinstance(given, list) and given):
        raise UsageError(f"'{kind}s' must be a list of at least one {kind}.")
    entries = []
    for number, entry in enumerate(given, start=1):
        with at(place := f"{kind}s.{number}"):
            entries.append(_entry(entry, kind, place))
    return entries


def _entry(given: object, kind: str, place: str) -> Entry:
    keys = _mapping(given if isinstance(given, dict) else {kind: given})
    own = {name: keys.pop(name) for name in _OWN_KEYS[kind] if name in keys}
    nested = _mapping(keys.pop("settings", None))
    if twice := keys.keys() & nested.keys():
        raise UsageError(f"{min(twice)} is given twice.")
    if "name" in keys:
        raise UsageError(f"Unknown key 'name'. Did you mean {kind!r}?")
    settings = _settings(keys | nested, beside=_OWN_KEYS[kind])
    names = [own[name] for name in (kind, "checkpoints") if name in own]
    if len(names) != 1 or not (isinstance(names[0], str) and names[0].strip()):
        other = ", or a folder as 'checkpoints'" if kind == "model" else ""
        raise UsageError(f"Give one name as {kind!r}{other}.")
    if "step" in own and (type(own["step"]) is not int or "checkpoints" in own):
        raise UsageError("step is a whole number, for one model.")
    label = own.get("label", kind)
    if not (isinstance(label, str | int) and str(label).strip() and str(label).isprintable()):
        raise UsageError("label must be a line of text. Put it in quotes.")
    return Entry(place, own, settings)


def _settings(
    given: Mapping[str, Any], beside: Sequence[str] = (), *, with_caps: bool = False
) -> dict[str, Any]:
    for name, value in given.items():
        if name in CAPS and not with_caps:
            raise UsageError(f"{name} is for the whole experiment. Put it under 'settings'.")
        if name in Settings.model_fields and name not in ALLOWED:
            raise UsageError(
                f"No file can set {name}. If you trust this one, take that out and pass "
                f"{flag(name)} yourself."
            )
        if name not in ALLOWED:
            advice = ", ".join([*beside, "or a setting that 'measurand run --help' lists"])
            raise unknown("key", name, [*beside, *ALLOWED], otherwise=advice.removeprefix("or "))
        _check_value(name, value)
    return dict(given)


def _check_value(name: str, value: object) -> None:
    """Whether it agrees with the other settings is for each run to say."""
    try:
        Settings.model_validate({name: value})
    except ValidationError as error:
        if error.errors()[0]["loc"]:
            try:
                checked(Settings, {name: value})
            except UsageError as said:
                advice = " Put it in quotes." if error.errors()[0]["type"] == "string_type" else ""
                raise UsageError(str(said).replace(flag(name), name, 1) + advice) from None


def _crossed(name: str, values: object) -> dict[str, Any]:
    if name in _OWN_KEYS["model"] or name in KEYS:
        raise UsageError(f"{name} is no setting. Models and checkpoints go under 'models'.")
    if not (isinstance(values, list | dict) and values):
        raise UsageError(f"{name} needs a list of values, or values by their names.")
    each = list(values.values() if isinstance(values, dict) else values)
    for value in each:
        _settings({name: value})
    if any(each.count(value) > 1 for value in each):
        raise UsageError(f"{name} has one value twice.")
    if isinstance(values, dict):
        return {str(key): value for key, value in values.items()}
    texts = [str(x).lower() if isinstance(x, bool | None) else str(x) for x in each]
    are_short = all(0 < len(x) <= LONGEST_VALUE_IN_LABEL and x.isprintable() for x in texts)
    if name in _SECRET or not are_short or len(set(texts)) < len(texts):
        texts = [str(number) for number in range(1, len(each) + 1)]
    return dict(zip(texts, each, strict=True))
