"""Repeat each run of an experiment. Its folder may come from someone else."""

from collections.abc import Mapping
from typing import Any

from measurand.core.errors import UsageError, unknown
from measurand.core.settings import checked, flag
from measurand.files.sources import path_of
from measurand.runs import folder
from measurand.runs.experiments import listed_runs, runs_in
from measurand.session.command import Command
from measurand.session.experiment import plan
from measurand.session.experiment.conducting import conduct
from measurand.session.experiment.of_models import labelled_models, name_for
from measurand.session.membership import Membership


def repeat_all(rerun: Command, given: Mapping[str, Any]) -> Any:
    """An ordinary run is repeated as it is."""
    path = path_of(rerun.parameters["run"].checked(given.get("run")))
    models = labelled_models(given.get("model"))
    if not listed_runs(path):
        if "setups" in folder.manifest_in(path):
            return rerun.call_once(given)
        if len(models) > 1:
            raise UsageError(f"{path} is one model's run. Give -m once.")
        return rerun.call_once({**given, "model": next(iter(models.values()))})
    if not (manifests := {x: folder.read_run(x).manifest for x in runs_in(path)}):
        raise UsageError(f"No run of the experiment {path} finished. Repeat its command.")
    out = plan.out_of(rerun, given) or folder.default_folder("rerun", path.resolve().name)
    if out.resolve() == path.resolve():
        raise UsageError(f"--out is the experiment to repeat, {path}. Name another folder.")
    shared = {name: given[name] for name in given if name in rerun.settings}
    settings = checked(rerun.settings_class, shared)
    _check_one_server(shared, list(manifests.values()))
    askers = [_asker(manifest) for manifest in manifests.values()]
    plan.check_one_payee(shared, [model for model, _ in askers])
    again = _by_name(models, list(manifests.values()))
    members = []
    for (run, manifest), share in zip(manifests.items(), plan.shares(shared, askers), strict=True):
        label, inputs = str(manifest.get("label", run.name)), {x: given.get(x) for x in _INPUTS}
        model = again.get(label, again.get(manifest["given"]["model"]))
        facts = {name: manifest[name] for name in ("step", "series") if name in manifest}
        members.append(plan.Member(label, {**share, **inputs, "run": run, "model": model}, facts))
    caps = Membership(max_requests=settings.max_requests, max_cost=settings.max_cost)
    experiment = plan.Experiment(rerun, members, out, caps, {"rerun_of": str(path)})
    return conduct(experiment, None, dry_run=bool(given.get("dry_run")))


_INPUTS = ("tasks", "inputs")


def _asker(manifest: Mapping[str, Any]) -> tuple[object, list[object]]:
    """The model and its helpers, by name. A model that was in memory counts as a function."""
    helpers = [manifest["settings"].get(name) for name in plan.HELPERS]
    helpers += [task["own_grader"] for task in manifest["tasks"]]
    model = manifest["given"]["model"] or "memory:function"
    return model, [name for name in helpers if isinstance(name, str)]


def _by_name(models: Mapping[str, Any], manifests: list[Mapping[str, Any]]) -> dict[str, Any]:
    """Each must be one of the experiment's, by its label or by the name that it was given."""
    if "" in models:
        models = {} if models[""] is None else {name_for(models[""]): models[""]}
    known = [x for run in manifests for x in (run.get("label"), run["given"]["model"]) if x]
    for name in models:
        if name not in known:
            raise unknown("model of this experiment", name, known)
    return dict(models)


def _check_one_server(shared: Mapping[str, Any], manifests: list[Mapping[str, Any]]) -> None:
    """One server's key must not go to another."""
    servers = {run["model"].get("base_url") for run in manifests} - {None}
    for name in ("base_url", "api_key_env", "http_header"):
        if shared.get(name) and len(servers) > 1:
            raise UsageError(
                f"{flag(name)} would hold for {len(servers)} servers. Repeat the runs one by one, "
                "from their folders inside the experiment's."
            )
