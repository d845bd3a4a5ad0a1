"""An experiment as a list of ordinary runs, and what each takes of the settings that all share."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from measurand.backends.kinds import ModelKind, kind_of
from measurand.backends.served.address import api_of
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.phrases import listed
from measurand.core.prices import MODEL
from measurand.core.settings import Settings, checked, flag
from measurand.files.sources import path_of
from measurand.runs.folder import FILES
from measurand.session.command import Command
from measurand.session.membership import Membership
from measurand.session.models import for_other_kinds
from measurand.session.parameters import is_path
from measurand.tasks.task import Task
from measurand.tasks.task_file import SUFFIXES, load_task_file

HELPERS = ("judge", "extractor", "matcher")
# They hold for all the runs together.
CAPS = ("max_requests", "max_cost")


@dataclass(frozen=True)
class Member:
    """One run. `given` is what its command takes, and `facts` go into its manifest.

    Runs with one `label` are one row of the table, and then `part` tells their folders apart.
    `place` says where a file describes it.
    """

    label: str
    given: Mapping[str, Any]
    facts: Mapping[str, Any] = field(default_factory=dict)
    part: str = ""
    place: str = ""


@dataclass(frozen=True)
class Experiment:
    """`shared` is what each run's session gets, and `facts` go into the experiment's manifest."""

    command: Command
    members: Sequence[Member]
    out: Path
    shared: Membership
    facts: Mapping[str, Any] = field(default_factory=dict)

    def folders(self) -> list[Path]:
        """Named for the labels, so that an edit leaves the other runs where they are."""
        taken, folders = set(FILES), []
        for member in self.members:
            whole = f"{member.label} {member.part}"
            name = re.sub(r"[^\w.-]+", "-", whole, flags=re.ASCII)[-100:].strip("-.")
            # Some file systems ignore case.
            if not name or name.lower() in taken:
                name = f"{name or 'run'}-{digest(whole, len(taken))[:6]}"
            taken.add(name.lower())
            folders.append(self.out / name)
        return folders


def out_of(command: Command, given: Mapping[str, Any]) -> Path | None:
    out = command.parameters["out"].checked(given.get("out"))
    return None if out is None else path_of(out)


def caps_in(settings: Mapping[str, Any], *, has_price: bool) -> dict[str, Any]:
    caps = {name: settings.get(name) for name in CAPS}
    return checked(Settings, caps | {"price": "0/0" if has_price else None}).model_dump(
        include=set(CAPS)
    )


def judges_of(tasks: Iterable[object], settings: Mapping[str, Any]) -> Iterator[object]:
    """Those that tasks name for themselves. Nothing is imported to find them."""
    for task in tasks:
        if isinstance(task, str | Path) and path_of(task).suffix.lower() in SUFFIXES:
            reading = {x: settings[x] for x in settings if x in ("kind", "sheet", "encoding")}
            try:
                task = load_task_file(path_of(task), checked(Settings, reading))
            except UsageError:
                # The run's own check says what is wrong.
                continue
        if isinstance(task, Task) and task.judge:
            yield task.judge.model


def shares(
    shared: Mapping[str, Any], askers: Sequence[tuple[object, Sequence[object]]]
) -> list[dict[str, Any]]:
    """For each model and its helpers, the settings less those that are for the others' kinds.

    One that none would follow is left to all, whose own check then refuses it.
    """
    idle = [for_other_kinds(model, helpers) for model, helpers in askers]
    for_none = set.intersection(*idle)
    return [{x: shared[x] for x in shared if x not in {*CAPS, *own - for_none}} for own in idle]


def check_one_vendor(shared: Mapping[str, Any], models: Sequence[object]) -> None:
    vendors = sorted({api.package for model in models if (api := api_of(model))})
    for name in ("api_key_env", "http_header"):
        if shared.get(name) and len(vendors) > 1 and not shared.get("base_url"):
            raise UsageError(
                f"{flag(name)} would go to both {listed(vendors)}. Give each model its own, in an "
                "experiment file."
            )


def check_one_payee(shared: Mapping[str, Any], models: Sequence[object]) -> None:
    prices = checked(Settings, {"price": shared.get("price")}).price or {}
    local = (ModelKind.CHECKPOINT, ModelKind.LOADED)
    paid = {
        str(model) if is_path(model) else id(model)
        for model in models
        if kind_of(model) not in local
        and not (isinstance(model, str) and {model, model.partition(":")[2]} & prices.keys())
    }
    if MODEL in prices and len(paid) > 1:
        raise UsageError(
            f"A price with no name cannot be that of {len(paid)} models. Give one for each, as "
            "NAME=INPUT/OUTPUT."
        )
