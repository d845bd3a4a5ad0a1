"""Call a command again, as a manifest records it. A manifest may come from someone else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from measurand.backends.endpoint.names import PREFIX, endpoint_path
from measurand.backends.function.names import is_import_name
from measurand.backends.served.address import api_of
from measurand.core.errors import UsageError, unknown
from measurand.core.records import Result, Run
from measurand.core.secrets import MASK, masked_url, secret_parameters
from measurand.core.settings import InMemory, Settings, panel
from measurand.files.sources import path_of
from measurand.runs import folder
from measurand.session.command import Command
from measurand.session.parameters import IN_MEMORY
from measurand.session.session import Session
from measurand.studies import commands_of, find_study
from measurand.studies.rerun.analysis import analyse

# A manifest cannot consent to running code, choose the key or the headers that are sent to its
# URL, or name a cluster to trust.
WITHHELD = {
    *("allow_code", "allow_import", "trust_remote_code", "api_key_env", "http_header"),
    *panel("Ray"),
}
# The settings that may name a path, and how to tell that it is still there.
MAY_MOVE = {
    **dict.fromkeys(("corrections", "tools"), Path.is_file),
    **dict.fromkeys(("extractor", "matcher", "judge"), Path.exists),
}


def repeat(
    session: Session,
    run: object,
    model: object,
    tasks: Sequence[object] | None,
    inputs: Mapping[str, Any],
) -> Result:
    path = path_of(run)
    before = folder.read_run(path)
    manifest = before.manifest
    call = _recorded_call(manifest, path)
    if session.out is not None and session.out.resolve() == path.resolve():
        raise UsageError(f"--out is the run to repeat, {path}. Name another folder.")
    command = _command(call["command"], manifest, path)
    if session.dry_run and not command.asks:
        raise UsageError(
            f"{path} holds saved responses, so no model is asked. Leave --dry-run out."
        )
    given = _stand_ins(command, call, model, tasks, inputs)
    if isinstance(model, str) and api_of(model) is not api_of(manifest["model"]["name"]):
        raise UsageError(
            f"{model} is reached in another way than {manifest['model']['name']}, so this would "
            "be no repeat. Run it, and use 'compare'."
        )
    arguments = _arguments(command, call, manifest, given)
    settings = _settings(command, call, manifest, session.settings)
    result: Result = command.call_once(
        {**arguments, **settings, "out": session.out, "dry_run": session.dry_run},
        repeating=partial(_as_repeat, outer=session, before=before, path=path, typed=model),
        membership=session.membership,
    )
    return result


def _command(name: str, manifest: Mapping[str, Any], path: Path) -> Command:
    if _was_joined(manifest):
        return commands_of("score")[0]
    commands = {command.name: command for command in commands_of(manifest["study"])}
    if name not in commands or not commands[name].asks:
        raise UsageError(f"{path} names no command that asks a model.")
    return commands[name]


def _was_joined(manifest: Mapping[str, Any]) -> bool:
    """Whether `score` graded a file against a task. Its grading can be repeated, judge and all."""
    return "join" in manifest and "scored_from" not in manifest


def _as_repeat(inner: Session, *, outer: Session, before: Run, path: Path, typed: object) -> None:
    """Turn the session of the repeated command into that of `rerun`."""
    original = find_study("run") if _was_joined(before.manifest) else inner.study
    inner.study = replace(
        outer.study, name=original.name, analyse=partial(analyse, original, before)
    )
    given = typed, *(getattr(outer.settings, name) for name in MAY_MOVE)
    inner.trusted_names = {x for x in given if isinstance(x, str)}
    inner.repeated = before.manifest
    inner.details["rerun_of"] = str(path)
    inner.record(
        command="rerun", rerun_of=before.manifest["id"], repeated=datetime.now(UTC).isoformat()
    )


def _recorded_call(manifest: Mapping[str, Any], path: Path) -> Mapping[str, Any]:
    if _was_joined(manifest):
        return {**manifest["call"], "arguments": manifest["call"]["arguments"] | {"draw": None}}
    if manifest["command"] == "score" or not manifest.keys() & {"model", "models"}:
        raise UsageError(
            f"{path} was written by '{manifest['command']}', which asks no model. "
            "Name a model's run."
        )
    if "call" in manifest:
        return dict(manifest["call"])
    if "protocol" in manifest:
        arguments = {"file": manifest["protocol"]["file"]}
        return {"command": manifest["command"], "arguments": arguments, "settings": {}}
    if "setup" not in manifest:
        raise UsageError(
            f"{path} does not record how '{manifest['command']}' was called. Repeat that command, "
            "and then rerun its new folder."
        )
    # A folder of run or audit says the same in other words.
    model, tasks = manifest["given"]["model"], manifest["given"]["tasks"]
    arguments = {"model": model or IN_MEMORY, "tasks": IN_MEMORY if None in tasks else tasks}
    if manifest["study"] == "audit":
        arguments = {"model": arguments["model"], "task": tasks[0] or IN_MEMORY}
    # On where there is a template, which running text does not use.
    settings = manifest["settings"] | {"chat": None if manifest["settings"]["chat"] else False}
    return {"command": manifest["study"], "arguments": arguments, "settings": settings}


def _stand_ins(
    command: Command,
    call: Mapping[str, Any],
    model: object,
    tasks: Sequence[object] | None,
    inputs: Mapping[str, Any],
) -> dict[str, Any]:
    """What the user gave in place of the recorded arguments."""
    given = dict(inputs)
    if model is not None:
        given["model"] = model
    if tasks:
        first = next((x for x in command.parameters.values() if x.use == "input"), None)
        first = command.parameters["task"] if command.name == "score" else first
        if first is None or first.takes is None:
            raise UsageError(f"'{command.name}' has no task or file. Leave --task out.")
        recorded = call["arguments"].get(first.name)
        count = len(recorded) if isinstance(recorded, list) else 1
        if len(tasks) != count and not (recorded == IN_MEMORY and first.takes.many):
            raise UsageError(f"The run had {count} tasks or files. Name as many, in order.")
        given[first.name] = tasks if first.takes.many else tasks[0]
    if extra := given.keys() - command.parameters.keys():
        raise unknown(f"argument of '{command.name}'", min(extra), command.parameters)
    return given


def _arguments(
    command: Command, call: Mapping[str, Any], manifest: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    arguments = dict(given)
    first_input = next((x.name for x in command.parameters.values() if x.use == "input"), None)
    for name, value in call["arguments"].items():
        parameter = command.parameters.get(name)
        if name in given or parameter is None or parameter.use == "output":
            continue
        if value == IN_MEMORY:
            how = {
                "model": "model=...",
                "task" if command.name == "score" else first_input: "tasks=...",
            }
            raise UsageError(
                f"This run was given its {name} as a Python object. Pass that again, as "
                f"rerun({how.get(name, f'inputs={{{name!r}: ...}}')})."
            )
        if parameter.use == "model" and isinstance(value, str):
            value = _model(value, manifest)
        elif parameter.use == "input" and isinstance(value, list):
            value = [_where(entry, manifest, Path.exists) for entry in value]
        elif parameter.use == "input" and isinstance(value, str):
            value = _where(value, manifest, Path.exists)
        arguments[name] = value
    return arguments


def _settings(
    command: Command, call: Mapping[str, Any], manifest: Mapping[str, Any], given: Settings
) -> dict[str, Any]:
    stored, model = call["settings"], manifest.get("model", {})
    settings = {name: value for name, value in stored.items() if name not in WITHHELD}
    settings |= {"cache": False, "fail_on": None, "budget": None}
    if "model" in command.parameters:
        # An endpoint's URL is in its file.
        served_at = None if "endpoint" in model else model.get("base_url")
        settings["base_url"] = served_at or stored.get("base_url")
        settings["dtype"] = stored.get("dtype") if model.get("in_memory") else model.get("dtype")
    for name, is_there in MAY_MOVE.items():
        if again := getattr(given, name):
            if name not in command.settings:
                raise UsageError(f"'{command.name}' takes no {name}. Leave --{name} out.")
            settings[name] = again
        elif str(settings.get(name)).startswith(InMemory.PREFIX):
            raise UsageError(
                f"This run was given its {name} as a Python object. Pass that again, as "
                f"rerun({name}=...)."
            )
        elif name == "tools" and is_import_name(settings.get(name) or ""):
            raise UsageError(
                f"This run's tools are the Python code {settings[name]}, and a name in a manifest "
                f"never causes an import. If you trust it, pass --tools {settings[name]}."
            )
        elif settings.get(name):
            settings[name] = _where(settings[name], manifest, is_there)
    _require_secrets(settings.get("base_url") or "", stored.get("http_header") or {}, given)
    changed = given.model_dump(exclude_defaults=True, exclude=set(MAY_MOVE))
    settings |= {name: getattr(given, name) for name in changed}
    return {name: value for name, value in settings.items() if name in command.settings}


def _require_secrets(url: str, headers: Mapping[str, str], given: Settings) -> None:
    """Without a routing header, another model may answer. Another server has its own needs."""
    if given.base_url and _server(given.base_url) != _server(url):
        return
    needed = [f"--http-header '{x}: ...'" for x in headers if x not in (given.http_header or {})]
    given_names = {name for name, _ in secret_parameters(given.base_url or "")}
    if any(name not in given_names for name, _ in secret_parameters(url)):
        needed.append(f"--base-url '{masked_url(url)}' with the value of each {MASK}")
    if needed:
        raise UsageError(
            f"The values of headers and of a query are not stored. Give {' and '.join(needed)}."
        )


def _server(url: str) -> str:
    return masked_url(url).partition("?")[0].rstrip("/").removesuffix("/v1")


def _where(name: str, manifest: Mapping[str, Any], is_there: Callable[[Path], bool]) -> str:
    """A relative path starts where the run was made, if that is still there."""
    there = Path(manifest["directory"], name)
    return str(there) if is_there(there) and Path(manifest["directory"]) != Path.cwd() else name


def _model(name: str, manifest: Mapping[str, Any]) -> str:
    if path := endpoint_path(name):
        there = _where(str(path), manifest, Path.is_file)
        return name if there == str(path) else PREFIX + there
    if revision := manifest["model"].get("revision"):
        return f"{name.partition('@')[0]}@{revision}"
    return _where(name, manifest, Path.is_dir)
