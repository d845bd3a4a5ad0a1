"""The experiment of a list of models, as from -m given several times."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from measurand.backends.function.names import name_of
from measurand.backends.kinds import kind_of
from measurand.backends.protocol import Backend
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.settings import checked
from measurand.runs.folder import default_folder
from measurand.session.command import Command
from measurand.session.experiment import plan
from measurand.session.membership import Membership
from measurand.session.parameters import is_path


def labelled_models(given: Any) -> dict[str, Any]:
    """From one model, a list of them, or a dict from labels to models."""
    if isinstance(given, Mapping) and given:
        return {str(label): model for label, model in given.items()}
    if not _is_several(given):
        return {"": given}
    if len(given) == 1:
        return {"": given[0]}
    models: dict[str, Any] = {}
    for number, model in enumerate(given, start=1):
        if (label := name_for(model)) in models and is_path(model):
            raise UsageError(f"The model {label} is named twice. Name each once.")
        models[f"{label} ({number})" if label in models else label] = model
    return models


def _is_several(given: object) -> bool:
    """A tuple may also be one loaded model and its tokenizer."""
    if not isinstance(given, tuple):
        return isinstance(given, list) and bool(given)
    try:
        return bool([kind_of(model) for model in given])
    except UsageError:
        return False


def name_for(model: Any) -> str:
    if isinstance(model, str | os.PathLike):
        return str(os.fspath(model))
    if isinstance(model, Backend):
        return model.name
    loaded = model[0] if isinstance(model, tuple) and model else getattr(model, "model", model)
    path = getattr(loaded, "name_or_path", "")
    return path if path and isinstance(path, str) else name_of(model)


def planned(
    command: Command, given: Mapping[str, Any], models: Mapping[str, Any]
) -> plan.Experiment:
    if (tokenizer := given.get("tokenizer")) is not None:
        models = {label: (model, tokenizer) for label, model in models.items()}
    shared = {name: given[name] for name in given if name in command.settings}
    settings = checked(command.settings_class, shared)
    asked = {name: given[name] for name in ("tasks", "task") if name in given}
    tasks = given["tasks"] if "tasks" in given else [given["task"]]
    helpers = [shared[name] for name in plan.HELPERS if shared.get(name)]
    if len(set(map(kind_of, models.values()))) > 1:
        helpers += plan.judges_of(tasks, shared)
    plan.check_one_vendor(shared, list(models.values()))
    plan.check_one_payee(shared, list(models.values()))
    own = plan.shares(shared, [(model, helpers) for model in models.values()])
    members = [
        plan.Member(label, {**asked, **share, "model": model})
        for (label, model), share in zip(models.items(), own, strict=True)
    ]
    names = [str(task) if is_path(task) else getattr(task, "name", "rows") for task in tasks]
    design = digest(list(models), names, settings.model_dump(mode="json", fallback=_type_name))
    subject = Path(names[0]).stem
    default = default_folder(command.name, subject, f"{len(models)}-models", design[:12])
    caps = Membership(max_requests=settings.max_requests, max_cost=settings.max_cost)
    return plan.Experiment(command, members, plan.out_of(command, given) or default, caps)


def _type_name(value: object) -> str:
    return type(value).__name__
