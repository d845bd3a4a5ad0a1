"""The studies that ask a model: run, audit and demo."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.resources import as_file, files
from itertools import repeat
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from measurand.api.marking import open_marker
from measurand.api.models import open_backend, running
from measurand.api.planning import Location, Plan, TaskLike, load_tasks, make_plan
from measurand.backends.protocol import Backend
from measurand.bridge.tasks import is_lm_eval_task
from measurand.errors import UsageError
from measurand.records import Finding, Result
from measurand.report.html import render_html
from measurand.runs import folder
from measurand.runs.observations import tabulate
from measurand.settings import DEMO_MODEL, Options, parse_settings
from measurand.studies import audit as audit_study
from measurand.studies import benchmark
from measurand.tasks.task import Task


def run(
    tasks: TaskLike | Sequence[TaskLike],
    model: Location | Backend,
    *,
    out: Location | None = None,
    **options: Unpack[Options],
) -> Result:
    """Score `model` on `tasks` by each readout, and say whether the readouts agree.

    A task is a name, a file or a `Task`. The options are the command line's flags.
    """
    return _study("run", tasks, model, out, options)


def audit(
    task: TaskLike,
    model: Location | Backend,
    *,
    out: Location | None = None,
    **options: Unpack[Options],
) -> Result:
    """Like `run`, under every rotation of the options, with a check for order bias."""
    if not isinstance(task, Task) and is_lm_eval_task(task):
        raise UsageError(
            f"lm-eval writes the prompts of {task}, so their options cannot be reordered. "
            "Use 'run' on it, or audit a built-in task or a file."
        )
    return _study("audit", task, model, out, options)


def demo(
    model: Location | Backend = DEMO_MODEL,
    *,
    out: Location | None = None,
    **options: Unpack[Options],
) -> Result:
    """Audit a small model on the bundled questions, which are model-written."""
    with as_file(files("measurand.tasks") / "demo_model_written.csv") as questions:
        return _study("demo", questions, model, out, options)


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
    given: TaskLike | Sequence[TaskLike],
    model: Location | Backend,
    out: Location | None,
    options: Options,
) -> Result:
    settings = parse_settings(options)
    study = benchmark if command == "run" else audit_study
    tasks = load_tasks(given, settings)
    plan = make_plan(tasks if study is benchmark else [*map(audit_study.fit, tasks)], settings)
    folder.prepare(Path(out or "runs"))
    written = [t for t in plan.tasks if any(r.name == "text" for r in plan.readouts[t.name])]
    marker = open_marker(settings, {kind for t in written if not t.grader for kind in t.kinds})
    backend = open_backend(model, settings)
    chat = plan.chat(backend.name, has_template=backend.has_chat_template)

    trials = plan.trials(study.variants, chat=chat)
    with running(backend, settings) as runner:
        readings = runner.read(trials)
    graders = {task.name: task.grader for task in plan.tasks if task.grader}
    table = tabulate(repeat(backend.name), trials, marker.mark(trials, readings, graders))

    described = {"name": backend.name, "fingerprint": backend.fingerprint, **backend.describe()}
    setup, notes = _setup(described, plan, table), list(_notes(plan, backend))
    manifest = folder.new_manifest(
        {
            "command": command,
            "study": "run" if study is benchmark else "audit",
            "model": described,
            "tasks": plan.describe_tasks(),
            "settings": settings.model_dump() | {"chat": chat},
            "setup": setup,
            "notes": [asdict(note) for note in notes],
        },
        # A task built in Python may change its wording or grader, and nothing that is named above.
        outcome=table.select("prompt", "messages", "score").hash_rows().sum()
        if any(not task.source for task in tasks)
        else None,
    )
    work = {"requests": runner.requests, "cache_hits": runner.cache_hits, **backend.activity()}
    default = folder.default_folder(command, tasks[0].name, Path(backend.name).name, manifest["id"])
    destination = Path(out or default)
    result: Result = study.analyse(table)
    details = {"setup": setup, **result.details, **marker.details, "work": work}
    findings = (*result.findings, *notes, *marker.findings)
    result = replace(result, command=command, findings=findings, details=details, run=destination)
    folder.write_run(destination, manifest, table, result, render_html(result, table))
    return result


def _notes(plan: Plan, backend: Backend) -> Iterator[Finding]:
    for task in plan.tasks:
        yield from task.notes
        documents = any(readout.form == "document" for readout in plan.readouts[task.name])
        if backend.has_chat_template and (documents or plan.is_plain(task)):
            message = (
                "This model has a chat template, and running text is scored without it. Tuning for "
                "chat tends to raise perplexity whatever the model's quality: compare base models."
            )
            yield Finding("chat-model", "warn", {"task": task.name}, message)


def _setup(model: dict[str, Any], plan: Plan, table: pl.DataFrame) -> dict[str, Any]:
    """What a reader must know before comparing this score with another."""
    settings, tasks = plan.settings, plan.tasks
    shots = {task.name: max(s.shots(settings) for s in task.subtasks) for task in tasks}
    systems = {task.name: plan.system(task) for task in tasks}
    fewer = pl.col("shots") < pl.col("task").replace_strict(shots)
    asked = table.filter(pl.col("readout") != "perplexity")
    shots = {name: n if name in asked["task"] else 0 for name, n in shots.items()}
    stated = {"resample_shots", "prefill", "chain_of_thought", "temperature", "top_p", "repeats"}
    return {
        "model": model["name"],
        "tasks": [task.name for task in tasks],
        "chat": table["chat"].any(),
        "system": systems[tasks[0].name] if len(set(systems.values())) == 1 else None,
        "system_by_task": systems,
        "shots": max(shots.values()) if len(set(shots.values())) == 1 else None,
        "shots_by_task": shots,
        "items_with_fewer_shots": asked.filter(fewer).select("task", "item").n_unique(),
        **settings.model_dump(include=stated),
        "dtype": model.get("dtype"),
        "device": model.get("device"),
    }
