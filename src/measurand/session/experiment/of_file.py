"""The experiment of a file: each model with each crossed setting, on each group of tasks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.settings import Settings, checked, flag, names_in
from measurand.files.sources import path_of
from measurand.runs import folder
from measurand.session.command import Command
from measurand.session.experiment import locations, plan
from measurand.session.experiment.document import Document, Entry, at, is_experiment, read_document
from measurand.session.experiment.permissions import Permissions
from measurand.session.experiment.plan import Member
from measurand.session.membership import Membership
from measurand.session.parameters import is_path
from measurand.tasks.task_file import SUFFIXES

Values = Mapping[str, Any]


def experiment_among(tasks: Sequence[object]) -> Path | None:
    for path in (path_of(task) for task in tasks if is_path(task)):
        if path.suffix.lower() in SUFFIXES and path.is_file() and is_experiment(path):
            if len(tasks) > 1:
                raise UsageError(f"{path} is an experiment, which names its tasks. Give it alone.")
            return path
    return None


def planned(command: Command, given: Values, path: Path) -> plan.Experiment:
    if "tasks" not in command.parameters:
        raise UsageError(f"{path} is an experiment, and no task. Use: measurand run {path}")
    if given.get("model") is not None:
        raise UsageError(f"{path} is an experiment, which names its models. Leave -m out.")
    document = read_document(path)
    typed = {x: given[x] for x in given if x in command.settings and given[x] is not None}
    own = checked(
        command.settings_class, {x: typed[x] for x in ("allow_import", "check") if x in typed}
    )
    permissions = Permissions(
        typed,
        own.allow_import,
        names_in(command.parameters["allow_key"].checked(given.get("allow_key")) or ()),
        command.parameters["dry_run"].checked(given.get("dry_run")),
        {check for check in own.check or () if isinstance(check, str)},
    )
    with at(path):
        members = _with_shared(list(_members(document, path.parent, typed)), document, path, typed)
        has_price = any(member.given.get("price") for member in members)
        caps = plan.caps_in({**document.settings, **typed}, has_price=has_price)
        for member in members:
            with at(member.place):
                permissions.check_names(member.given["model"], member.given["tasks"], member.given)
    members = [replace(member, place=f"{path}: {member.place}") for member in members]
    shared = Membership(**caps, trusted_names=permissions.trusted_names, vet=permissions.vet)
    out = plan.out_of(command, given) or _default_folder(path)
    return plan.Experiment(command, members, out, shared, {"file": str(path.resolve())})


def _default_folder(path: Path) -> Path:
    """It stays the same when the file is edited. Another file of that name gets another."""
    usual = folder.default_folder(path.stem)
    other = folder.default_folder(path.stem, digest(str(path.resolve()))[:6])
    is_taken = folder.manifest_in(usual).get("file", str(path.resolve())) != str(path.resolve())
    return other if is_taken or other.exists() else usual


def _members(document: Document, home: Path, typed: Values) -> Iterator[Member]:
    """Each with the settings that are its own."""
    _check_crossed(document, typed)
    groups, places = _groups(document.tasks, home), dict[str, str]()
    for entry, names in product(document.models, product(*document.cross.values())):
        chosen = dict(zip(document.cross, names, strict=True))
        words = "; ".join(f"{setting} {name}" for setting, name in chosen.items())
        suffix = f" ({words})" if words else ""
        with at("cross"):
            values = {setting: document.cross[setting][name] for setting, name in chosen.items()}
            crossed = locations.settings_in(home, values)
        with at(entry.place):
            own = locations.settings_in(home, entry.settings)
            for name, model, facts in _models(entry, home, suffix):
                if (label := name + suffix) in places:
                    raise UsageError(
                        f"{places[label]} is also called {label}. Give each its own 'label'."
                    )
                places[label] = entry.place
                for of_tasks, tasks in groups:
                    given = {**_layered(of_tasks, own, crossed), "model": model, "tasks": tasks}
                    part = Path(tasks[0]).stem if of_tasks and len(groups) > 1 else ""
                    yield Member(label, given, facts, part, f"{entry.place} ({label})")


def _check_crossed(document: Document, typed: Values) -> None:
    """Whichever won, a label or a setting would be silently untrue."""
    for name in document.cross:
        if name in typed:
            raise UsageError(f"{flag(name)} would undo the crossing of {name}. Leave it out.")
        for entry in (*document.models, *document.tasks):
            if name in entry.settings:
                raise UsageError(f"{entry.place} sets {name}, which is crossed. Leave one out.")


def _groups(entries: Sequence[Entry], home: Path) -> list[tuple[Values, list[str]]]:
    """Tasks with the same settings are one run, for which a model loads once."""
    groups: list[tuple[Values, list[str]]] = []
    for entry in entries:
        with at(entry.place):
            task = locations.task_in(home, entry.own["task"])
            if any(task in tasks for _, tasks in groups):
                raise UsageError(f"{task} is named twice. To vary a setting, put it under 'cross'.")
            settings = locations.settings_in(home, entry.settings)
        if not (same := [tasks for others, tasks in groups if others == settings]):
            groups.append((settings, [task]))
        else:
            same[0].append(task)
    return groups


def _models(entry: Entry, home: Path, suffix: str) -> Iterator[tuple[str, str, Values]]:
    """Each with its label and its facts. Checkpoints of one `series` make one curve."""
    label = str(entry.own.get("label", "")).strip()
    if name := entry.own.get("model"):
        facts = {"step": entry.own["step"]} if "step" in entry.own else {}
        yield label or name, locations.model_in(home, name), facts
        return
    pattern = entry.own["checkpoints"]
    steps = locations.checkpoints_in(home, pattern)
    are_distinct = len({path.name for path in steps}) == len(steps)
    for path, step in steps.items():
        name = path.name if are_distinct else f"{path.parent.name}/{path.name}"
        facts = {"step": step, "series": (label or pattern) + suffix}
        yield f"{label} {name}".strip(), str(path), facts


def _with_shared(
    members: Sequence[Member], document: Document, path: Path, typed: Values
) -> list[Member]:
    """The file's shared settings give way to a run's own, and those to the user's."""
    with at("settings"):
        shared = locations.settings_in(path.parent, document.settings)
    askers, judges = [], dict[tuple[str, ...], list[object]]()
    for member in members:
        whole = {**shared, **member.given, **typed}
        if (tasks := tuple(whole["tasks"])) not in judges:
            judges[tasks] = list(plan.judges_of(tasks, whole))
        helpers = [whole[name] for name in plan.HELPERS if whole.get(name)]
        askers.append((whole["model"], [*helpers, *judges[tasks]]))
    for settings, outranks in ((shared, False), (typed, True)):
        reached = [x.given["model"] for x in members if outranks or "price" not in x.given]
        plan.check_one_payee(settings, reached)
        plan.check_one_vendor(settings, [model for model, _ in askers])
    layers = zip(members, plan.shares(shared, askers), plan.shares(typed, askers), strict=True)
    return [replace(x, given=_layered(below, x.given, above)) for x, below, above in layers]


def _layered(*layers: Values) -> dict[str, Any]:
    """The later win. Checks and prices add up, and a limit replaces a sample."""
    settings: dict[str, Any] = {}
    for layer in layers:
        added: dict[str, Any] = {}
        if layer.get("limit") or layer.get("sample"):
            settings |= {"limit": None, "sample": None}
        if settings.get("check") and (checks := layer.get("check")):
            more = checks if isinstance(checks, list | tuple) else [checks]
            added["check"] = [*settings["check"], *more]
        if settings.get("price") and layer.get("price"):
            added["price"] = {**_prices(settings), **_prices(layer)}
        settings |= {**layer, **added}
    return settings


def _prices(settings: Values) -> Values:
    return checked(Settings, {"price": settings["price"]}).price or {}
