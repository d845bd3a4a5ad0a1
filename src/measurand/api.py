"""The public functions: run a study, then write its folder and return its result."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from measurand.backends.local.backend import LocalBackend
from measurand.backends.protocol import Backend
from measurand.bridge.tasks import is_lm_eval_task, load_lm_eval_task
from measurand.errors import UsageError
from measurand.prompts.render import Variant
from measurand.readouts import choose_readouts
from measurand.records import Result
from measurand.report.html import render_html
from measurand.report.progress import progress_bar
from measurand.runs import folder
from measurand.runs.cache import open_cache
from measurand.runs.observations import tabulate
from measurand.runs.runner import Runner
from measurand.settings import DEMO_MODEL, Options, Settings, parse_settings
from measurand.studies import audit as audit_study
from measurand.studies import benchmark
from measurand.studies.design import cross, select
from measurand.tasks import load_task
from measurand.tasks.task import Task

Location = str | Path


def run(
    tasks: Location | Sequence[Location],
    model: Location | Backend,
    *,
    out: Location | None = None,
    **options: Unpack[Options],
) -> Result:
    """Score `model` on `tasks` by each readout, and say whether the readouts agree.

    A task is a built-in name or a file. The options are the command line's flags.
    """
    names = [tasks] if isinstance(tasks, str | Path) else tasks
    return _study("run", names, model, out, options, benchmark.variants, benchmark.analyse)


def audit(
    task: Location,
    model: Location | Backend,
    *,
    out: Location | None = None,
    **options: Unpack[Options],
) -> Result:
    """Like `run`, under every rotation of the options, with a check for order bias."""
    if is_lm_eval_task(task):
        raise UsageError(
            f"lm-eval writes the prompts of {task}, so their options cannot be reordered. "
            "Use 'run' on it, or audit a built-in task or a file."
        )
    return _study("audit", [task], model, out, options, audit_study.variants, audit_study.analyse)


def demo(
    model: Location | Backend = DEMO_MODEL,
    *,
    out: Location | None = None,
    **options: Unpack[Options],
) -> Result:
    """Audit a small model on the bundled questions, which are model-written."""
    with as_file(files("measurand.tasks") / "demo_model_written.csv") as questions:
        return _study(
            "demo", [questions], model, out, options, audit_study.variants, audit_study.analyse
        )


@contextmanager
def _few_collections() -> Iterator[None]:
    """Imports and trials make millions of lasting objects, which the collector would rescan."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


@_few_collections()
def _study(
    command: str,
    names: Sequence[Location],
    model: Location | Backend,
    out: Location | None,
    options: Options,
    variants: Callable[[Task, Variant], list[Variant]],
    analyse: Callable[[pl.DataFrame], Result],
) -> Result:
    # Everything that can be wrong with the input is checked before the model is fetched.
    settings = parse_settings(options)
    whole = _load_tasks(names, settings)
    tasks = [select(task, settings) for task in whole]
    readouts = {task.name: choose_readouts(task, settings) for task in tasks}
    folder.prepare(Path(out or "runs"))
    backend = _backend(model, settings)
    chat = backend.has_chat_template if settings.chat is None else settings.chat
    if chat and not backend.has_chat_template:
        raise UsageError(f"{backend.name} has no chat template. Leave --chat out.")
    settings = settings.model_copy(update={"chat": chat})

    base = Variant(chat=chat, system=settings.system)
    trials = [
        trial
        for task in tasks
        for trial in cross(task, variants(task, base), readouts[task.name], settings)
    ]
    described = {"name": backend.name, "fingerprint": backend.fingerprint, **backend.describe()}
    manifest = folder.new_manifest(
        {
            "command": command,
            "model": described,
            "tasks": [
                {
                    "name": task.name,
                    **task.source,
                    "data_hash": task.data_hash(),
                    "items": len(used.items),
                    "readouts": [readout.name for readout in readouts[task.name]],
                }
                for task, used in zip(whole, tasks, strict=True)
            ],
            "settings": settings.model_dump(),
        }
    )
    with open_cache() if settings.cache else nullcontext() as cache, progress_bar() as progress:
        runner = Runner(backend, cache, progress)
        table = tabulate(backend.name, trials, runner.read(trials))

    work = {"requests": runner.requests, "cache_hits": runner.cache_hits, **backend.activity()}
    setup = _setup(described, tasks, settings, table)
    default = folder.default_folder(command, tasks[0].name, Path(backend.name).name, manifest["id"])
    destination = Path(out or default)
    result = analyse(table)
    details = {"setup": setup, **result.details, "work": work}
    findings = (*result.findings, *(note for task in tasks for note in task.notes))
    result = replace(result, command=command, findings=findings, details=details, run=destination)
    folder.write_run(destination, manifest, table, result, render_html(result, table))
    return result


def _load_tasks(names: Sequence[Location], settings: Settings) -> list[Task]:
    if not names:
        raise UsageError("Name at least one task.")
    tasks = [
        load_lm_eval_task(name) if is_lm_eval_task(name) else load_task(name, settings)
        for name in dict.fromkeys(names)
    ]
    uses = Counter(task.name for task in tasks)
    # Two files called test.csv go by their paths.
    return [
        replace(task, name=str(name)) if uses[task.name] > 1 else task
        for task, name in zip(tasks, dict.fromkeys(names), strict=True)
    ]


def _backend(model: Location | Backend, settings: Settings) -> Backend:
    if isinstance(model, Backend):
        return model
    return LocalBackend(
        str(model),
        device=settings.device,
        dtype=settings.dtype,
        tree=settings.engine == "tree",
        window=settings.window,
    )


def _setup(
    model: dict[str, Any], tasks: Sequence[Task], settings: Settings, table: pl.DataFrame
) -> dict[str, Any]:
    """What a reader must know before comparing this score with another."""
    shots = {task.name: max(s.shots(settings) for s in task.subtasks) for task in tasks}
    fewer = pl.col("shots") < pl.col("task").replace_strict(shots)
    short = table.filter(fewer).select("task", "item").n_unique()
    return {
        "model": model["name"],
        "tasks": [task.name for task in tasks],
        "chat": settings.chat,
        "system": settings.system,
        "shots": max(shots.values()) if len(set(shots.values())) == 1 else None,
        "shots_by_task": shots,
        "resample_shots": settings.resample_shots,
        "items_with_fewer_shots": short,
        "dtype": model.get("dtype"),
        "device": model.get("device"),
    }
