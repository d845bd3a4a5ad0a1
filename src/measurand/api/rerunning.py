"""rerun: the same run again, from its manifest and with no cache."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from measurand.api.asking import conduct_run
from measurand.api.auditing import conduct_audit
from measurand.api.collecting import few_collections
from measurand.api.planning import TaskLike
from measurand.api.saving import read_measurement
from measurand.api.session import Outcome
from measurand.backends.protocol import Backend
from measurand.backends.served.address import api_of
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.options import RerunOptions, parse_settings
from measurand.core.records import Result
from measurand.core.settings import Settings, panel
from measurand.core.storage import Location
from measurand.files.sources import as_list, path_of
from measurand.runs import folder
from measurand.studies import reproduction


@few_collections()
def rerun(
    run: Location,
    *,
    model: Location | Backend | None = None,
    tasks: TaskLike | Sequence[TaskLike] | None = None,
    out: Location | None = None,
    **options: Unpack[RerunOptions],
) -> Result:
    """Repeat `run`, and say what differs in the environment and in the answers.

    `model` and `tasks` stand in for those that have moved, or that were Python objects.
    """
    path = path_of(run)
    before, answers = read_measurement(path)
    if before["command"] == "score":
        raise UsageError(f"{path} was written by 'score', which asks no model. Name a model's run.")
    if out is not None and Path(out).resolve() == path.resolve():
        raise UsageError(f"--out is the run to repeat, {path}. Name another folder.")
    folder.prepare(Path(out or "runs"))
    entries, model = as_list(tasks or _tasks(before)), model or _model(before)
    if isinstance(model, str) and api_of(model) is not api_of(before["model"]["name"]):
        raise UsageError(
            f"{model} is reached in another way than {before['model']['name']}, so this would "
            "be no repeat. Run it, and use 'compare'."
        )
    settings = _settings(before, parse_settings(options, RerunOptions))
    if len(entries) != len(before["given"]["tasks"]):
        raise UsageError(
            f"{path} had {len(before['given']['tasks'])} tasks. Name as many, in order."
        )
    if before["study"] == "audit":
        now = conduct_audit(entries[0], model, settings)
    else:
        now = conduct_run(entries, model, settings)
    # A file that has moved may go by another name.
    names = {
        new["name"]: old["name"]
        for new, old in zip(now.manifest["tasks"], before["tasks"], strict=False)
    }
    table = now.table.with_columns(now.table["task"].replace(names))
    found, changed = reproduction.analyse(before, answers, now.manifest, table)
    failures = [finding for finding in now.result.findings if finding.code == "incomplete"]
    details = {
        **{name: now.result.details[name] for name in ("setup", "counts", "work")},
        "rerun_of": str(path),
        **found.details,
    }
    manifest = now.manifest | {
        "command": "rerun",
        "rerun_of": before["id"],
        "id": digest(now.manifest["id"], before["id"], now.manifest["created"])[:12],
    }
    result = replace(found, findings=(*found.findings, *failures), details=details)
    return Outcome(manifest, table.with_columns(changed=changed), result).saved(out)


def _settings(manifest: Mapping[str, Any], given: Settings) -> Settings:
    stored, model = manifest["settings"], manifest["model"]
    # A manifest may come from someone else, so it cannot consent to running code, choose the key
    # that is sent to its URL, or name a cluster to trust.
    withheld = {"allow_code", "api_key_env", *panel("Cluster")}
    return Settings(
        **stored
        | {
            "cache": False,
            "fail_on": None,
            # On where there is a template, which running text does not use.
            "chat": None if stored["chat"] else False,
            "dtype": model.get("dtype"),
            "base_url": model.get("base_url") or stored.get("base_url"),
        }
        | given.model_dump(exclude_defaults=True)
        | given.model_dump(include=withheld)
    )


def _where(name: str, manifest: Mapping[str, Any], is_there: Callable[[Path], bool]) -> str:
    """A relative path starts where the run was made, if that is still there."""
    there = Path(manifest["directory"], name)
    return str(there) if is_there(there) and Path(manifest["directory"]) != Path.cwd() else name


def _tasks(manifest: Mapping[str, Any]) -> list[str]:
    if None in (names := manifest["given"]["tasks"]):
        raise UsageError("This run's task was built in Python. Pass it again, as rerun(tasks=...).")
    return [_where(name, manifest, Path.is_file) for name in names]


def _model(manifest: Mapping[str, Any]) -> str:
    if (name := manifest["given"]["model"]) is None:
        raise UsageError(
            "This run's model was a Python object. Pass it again, as rerun(model=...)."
        )
    revision = manifest["model"].get("revision")
    return (
        f"{name.partition('@')[0]}@{revision}" if revision else _where(name, manifest, Path.is_dir)
    )
