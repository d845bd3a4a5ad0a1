"""audit and demo: a model's score under the other choices that the harness could have made."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any, Unpack

from measurand.analysis.checks import parse_tolerances
from measurand.api.collecting import few_collections
from measurand.session.planning import TaskLike, load_tasks, make_plan
from measurand.session.reach import lack_for
from measurand.session.benchmark import Outcome, Session
from measurand.backends.protocol import Backend
from measurand.core.options import AuditOptions, parse_settings
from measurand.core.records import Result
from measurand.core.settings import AUDIT_SAMPLE, DEMO_MODEL, Settings
from measurand.core.storage import Location
from measurand.report.progress import announce
from measurand.report.wording import cost_text
from measurand.runs import folder
from measurand.runs.cost import cost
from measurand.runs.runner import Pending, Runner, Trial
from measurand.session.models import open_backend, running
from measurand.studies.audit import analysis
from measurand.studies.audit.design import Design, design, fit
from measurand.studies.audit.factors import PROBE, Choices
from measurand.studies.audit.gating import FailOn


@few_collections()
def audit(
    task: TaskLike,
    model: Location | Backend,
    *,
    dry_run: bool = False,
    out: Location | None = None,
    **options: Unpack[AuditOptions],
) -> Result:
    """Vary one choice of the harness at a time, and say how much of the score is the model's.

    With `dry_run`, nothing is asked or written, and `details["cost"]` says what it would take.
    """
    settings = parse_settings(options, AuditOptions)
    if dry_run:
        opened = _open(task, model, settings, dry_run=True)
        with running(opened.session.backend, settings) as runner:
            return Result("audit", (), (), {"cost": opened.cost(opened.batches(runner))})
    folder.prepare(Path(out or "runs"))
    return conduct_audit(task, model, settings).saved(out)


@few_collections()
def demo(
    model: Location | Backend = DEMO_MODEL,
    *,
    out: Location | None = None,
    **options: Unpack[AuditOptions],
) -> Result:
    """Audit a small model on the bundled, model-written questions: by default, for order alone."""
    options["factors"] = options.get("factors") or "order"
    settings = parse_settings(options, AuditOptions)
    folder.prepare(Path(out or "runs"))
    with as_file(files("measurand.tasks") / "demo_model_written.csv") as questions:
        return conduct_audit(questions, model, settings, command="demo").saved(out)


def conduct_audit(
    task: TaskLike, model: Location | Backend, settings: Settings, *, command: str = "audit"
) -> Outcome:
    tolerances = parse_tolerances(settings.tolerance)
    fail_on = FailOn.parse(settings.fail_on) if settings.fail_on else None
    opened = _open(task, model, settings)
    session = opened.session
    if fail_on:
        fail_on.require(opened.design.trials)
    with running(session.backend, settings) as runner:
        batches = opened.batches(runner)
        expected = opened.cost(batches)
        announce(cost_text(expected))
        (_, first), *others = batches
        trials, readings = list(first.trials), runner.finish(first)
        session.note_work(trials, runner)
        for other, pending in others:
            session.backend.release()
            trials += pending.trials
            with closing(other.backend):
                readings += other.finish(pending)
            session.work["other_precision"] = {
                "requests": other.requests,
                **other.backend.activity(),
            }
    table = session.tabulate(trials, readings)
    result = analysis.analyse(table, tolerances)
    details = {**result.details, "cost": expected}
    if fail_on:
        details["fail_on"] = fail_on.decide(result.findings)
    return session.outcome(command, table, replace(result, details=details), tolerances=tolerances)


@dataclass(frozen=True)
class _Opened:
    session: Session
    design: Design

    def batches(self, runner: Runner) -> list[tuple[Runner, Pending]]:
        """The trials of each precision, the baseline's first, with the runner that asks them."""
        by_dtype: dict[float | str | None, list[Trial]] = {}
        for trial in self.design.trials:
            dtype = trial.factors["variant"] if trial.factors["factor"] == "dtype" else None
            by_dtype.setdefault(dtype, []).append(trial)
        batches = []
        for dtype, trials in by_dtype.items():
            own = runner
            if dtype:
                settings = self.session.plan.settings.model_copy(update={"dtype": dtype})
                own = replace(runner, backend=open_backend(runner.backend.name, settings))
            batches.append((own, own.prepare(trials)))
        return batches

    def cost(self, batches: Sequence[tuple[Runner, Pending]]) -> dict[str, Any]:
        plan, trials = self.session.plan, self.design.trials
        variants: dict[object, dict[object, None]] = {}
        for trial in trials:
            variants.setdefault(trial.factors["factor"], {})[trial.factors["variant"]] = None
        return {
            "items": len(plan.tasks[0].items),
            "of_items": len(plan.whole[0].items),
            "readouts": list(dict.fromkeys(trial.readout.name for trial in trials)),
            "variants": {factor: list(own) for factor, own in variants.items() if factor != PROBE},
            "skipped": self.design.skipped,
            **cost([pending for _, pending in batches], self.session.backend),
        }


def _open(
    task: TaskLike, model: Location | Backend, settings: Settings, *, dry_run: bool = False
) -> _Opened:
    if not (settings.full or settings.limit or settings.sample):
        settings = settings.model_copy(update={"sample": AUDIT_SAMPLE})
    plan = make_plan([fit(loaded, settings) for loaded in load_tasks([task], settings)], settings)
    session, (chosen,) = Session(plan, [task], model, dry_run=dry_run), plan.tasks
    choices = Choices(
        chosen,
        plan.baseline(chosen, chat=session.chat),
        settings,
        other_chat=session.backend.has_chat_template and not plan.is_plain(chosen),
        dtype=None if isinstance(model, Backend) else session.backend.describe().get("dtype"),
    )
    lack = partial(lack_for, backend=session.backend)
    return _Opened(session, design(choices, session.plan.readouts[chosen.name], lack))
