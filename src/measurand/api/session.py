"""The steps that every study of a model shares: open it, ask it, and describe what was done."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.corrections import read_corrections, with_corrections
from measurand.api.marking import Marker, open_marker
from measurand.api.planning import Plan, TaskLike
from measurand.api.reach import within_reach, without_unmeasured
from measurand.api.saving import save
from measurand.backends.protocol import Backend
from measurand.backends.served.line import Allowance
from measurand.core.hashes import digest
from measurand.core.records import BASELINE, Finding, Reading, Result
from measurand.core.storage import Location
from measurand.files.sources import as_list
from measurand.runs import folder
from measurand.runs.chat_layouts import find_frames
from measurand.runs.observations import tabulate
from measurand.runs.runner import Runner, Trial
from measurand.session.models import cautions, described, open_backend, uses_chat
from measurand.tasks.task import Task


@dataclass(frozen=True)
class Outcome:
    """A finished study that has not been written."""

    manifest: dict[str, Any]
    table: pl.DataFrame
    result: Result

    def saved(self, out: Location | None) -> Result:
        task, model = self.manifest["tasks"][0]["name"], Path(self.manifest["model"]["name"]).name
        default = folder.default_folder(self.result.command, task, model, self.manifest["id"])
        return save(self.manifest, self.table, replace(self.result, run=Path(out or default)))


class Session:
    """Opening one checks all that can be checked before the weights load.

    With `dry_run`, no server is sent anything.
    """

    def __init__(
        self,
        plan: Plan,
        given: TaskLike | Sequence[TaskLike],
        model: Location | Backend,
        *,
        dry_run: bool = False,
    ) -> None:
        settings = plan.settings
        self._corrections = None
        if settings.corrections:
            items = [(task.name, item) for task in plan.whole for item in task.items]
            self._corrections = read_corrections(Path(settings.corrections), items, strict=True)
        written = [t for t in plan.tasks if any(r.name == "text" for r in plan.readouts[t.name])]
        kinds = {kind for task in written if not task.grader for kind in task.kinds}
        allowance = Allowance(0 if dry_run else settings.max_requests)
        judges = {task.name: task.judge for task in written if task.judge}
        self.marker: Marker = open_marker(settings, kinds, model, allowance, judges)
        self.backend = open_backend(model, settings, allowance)
        self.chat = uses_chat(
            self.backend.name, settings, has_template=self.backend.has_chat_template
        )
        self.plan, self._dropped = within_reach(plan, self.backend, chat=self.chat)
        self.work: dict[str, Any] = {}
        # What `rerun` needs to find them again. An object has no name to go by.
        self._given = {
            "model": None if isinstance(model, Backend) else str(model),
            "tasks": [None if isinstance(task, Task) else str(task) for task in as_list(given)],
        }
        self._frames: Mapping[str, Any] = {}

    def note_work(self, trials: Sequence[Trial], runner: Runner) -> None:
        contexts = (trial.prompt.context for trial in trials)
        self._frames = find_frames(contexts, runner)
        self.work = runner.work()

    def tabulate(self, trials: Sequence[Trial], readings: Sequence[Reading]) -> pl.DataFrame:
        graders = {task.name: task.grader for task in self.plan.tasks if task.grader}
        marked = self.marker.mark(trials, readings, graders, self.backend.name)
        table = tabulate(repeat(self.backend.name), trials, marked)
        table, notes = without_unmeasured(table)
        self._dropped += notes
        return table

    def outcome(self, command: str, table: pl.DataFrame, result: Result, **more: Any) -> Outcome:
        """`result` is the study's analysis, and `more` goes into the manifest."""
        backend, plan = self.backend, self.plan
        if self._corrections is not None:
            result = with_corrections(result, table, self._corrections)
            more["corrections"] = digest(sorted(self._corrections.items()))
        model = described(backend)
        setup, notes = _setup(model, plan, table.filter(variant=BASELINE)), list(self._notes())
        manifest = folder.new_manifest(
            {
                "command": command,
                "study": result.command,
                "given": self._given,
                "model": model,
                "tasks": plan.describe_tasks(),
                "settings": plan.settings.model_dump() | {"chat": self.chat},
                "setup": setup,
                "notes": [asdict(note) for note in notes],
                "frames": self._frames,
                **more,
            },
            # A task built in Python may change its wording or grader, and nothing named above.
            outcome=table.select("prompt", "messages", "score").hash_rows().sum()
            if any(not task.source for task in plan.tasks)
            else None,
        )
        details = {"setup": setup, **result.details, **self.marker.details, "work": self.work}
        findings = (*result.findings, *notes, *self.marker.findings)
        return Outcome(manifest, table, Result(command, result.estimates, findings, details))

    def _notes(self) -> Iterator[Finding]:
        yield from self._dropped
        yield from cautions(self.backend)
        for task in self.plan.tasks:
            yield from task.notes
            documents = any(readout.form == "document" for readout in self.plan.readouts[task.name])
            if self.backend.has_chat_template and (documents or self.plan.is_plain(task)):
                message = (
                    "This model has a chat template, and running text is scored without it. Tuning "
                    "for chat tends to raise perplexity whatever the model's quality: compare base "
                    "models."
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
        "server": _server(model, plan, table) if "base_url" in model else None,
    }


def _server(model: dict[str, Any], plan: Plan, table: pl.DataFrame) -> dict[str, Any]:
    return {
        "url": model["base_url"],
        "thinking": model["thinking"],
        "extra_body": plan.settings.extra_body,
        "models": table["served_model"].drop_nulls().unique().sort().to_list(),
        "fingerprints": table["server_fingerprint"].drop_nulls().unique().sort().to_list(),
    }
