"""Open a model for a plan of tasks, and record all that a reader of its scores must know."""

from collections.abc import Iterable, Iterator
from typing import Any

from measurand.analysis.corrections import corrections_table, read_corrections
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.core.records import Finding, Item
from measurand.core.secrets import masked_body
from measurand.core.settings import as_given
from measurand.files.sources import source_of
from measurand.report.progress import announce
from measurand.session.asked_model import Model
from measurand.session.grader_check import GraderCheck, check_plan
from measurand.session.grading import open_grading
from measurand.session.models import check_flags, check_keys
from measurand.session.parameters import is_path
from measurand.session.planning import Plan
from measurand.session.reach import with_tool_mode, within_reach
from measurand.session.session import Session

_STATED = {"resample_shots", "prefill", "chain_of_thought", "temperature", "top_p", "repeats"}


def open_benchmark(
    session: Session, plan: Plan, given: object, *, label: str = ""
) -> tuple[Model, Plan]:
    """The model, and the plan with the readouts that it offers. What it writes will be graded."""
    settings = plan.settings
    if settings.corrections:
        items = [(task.name, item) for task in plan.whole for item in task.items]
        keep_corrections(session, items, strict=True)
    written = [
        task
        for task in plan.tasks
        if any(readout.role == "response" for readout in plan.readouts[task.name])
    ]
    session.graded_tasks = written
    judges = [task.judge.model for task in written if task.judge]
    kinds = {kind for task in written if not task.grader for kind in task.kinds}
    check_flags(given, settings, judges)
    if (membership := session.membership) and membership.vet:
        membership.vet(given, settings, judges)
    if membership and membership.needs_keys:
        check_keys(given, settings, judges)
    sandbox = None
    # An experiment checks each run by a dry run, which must then find fault with its graders too.
    if membership or not session.dry_run:
        grading = open_grading(
            settings, kinds, written, given, session.allowance, may_import=session.may_import
        )
        session.grade_with(grading)
        sandbox = None if session.dry_run else grading.sandbox
    model = session.open(given, settings=settings, label=label)
    for task in plan.tasks:
        if task.needs_chat and not model.chat and given is not None:
            raise UsageError(
                f"{task.name} has conversations or tools, which need a chat template. "
                + ("Leave --no-chat out." if settings.chat is False else f"{model.name} has none.")
            )
    plan = within_reach(with_tool_mode(plan, model), model)
    session.name_folder(plan.tasks[0].name)
    session.note(*_notes(plan, model))
    check = check_plan(plan, sandbox)
    keep_grader_check(session, check)
    for finding in check.findings:
        if finding.level == "warn" and not session.dry_run:
            announce(f"Warning for {finding.by['task']}: {finding.message}")
    session.record(
        given={
            "model": str(given) if is_path(given) else None,
            "tasks": [str(task) if is_path(task) else None for task in plan.given],
        },
        tasks=plan.describe_tasks(),
        settings=settings.model_dump() | {"chat": model.chat},
        setup=setup_of(plan, model),
    )
    return model, plan


def keep_grader_check(session: Session, check: GraderCheck) -> None:
    session.note(*check.findings)
    if check.scores:
        session.details["grader_check"] = check.scores


def keep_corrections(session: Session, items: Iterable[tuple[str, Item]], *, strict: bool) -> None:
    source = source_of(as_given(session.settings.corrections), "the table of corrections")
    corrections = read_corrections(source, items, strict=strict)
    session.keep("corrections", corrections_table(corrections))
    session.record(corrections=digest(sorted(corrections.items())))


def _notes(plan: Plan, model: Model) -> Iterator[Finding]:
    for task in plan.tasks:
        yield from task.notes
        documents = any(readout.role == "document" for readout in plan.readouts[task.name])
        if model.backend.has_chat_template and (documents or plan.is_plain(task)):
            message = (
                "This model has a chat template, and running text is scored without it. Tuning for "
                "chat tends to raise perplexity whatever the model's quality: compare base models."
            )
            yield Finding("chat-model", "warn", {"task": task.name}, message)


def setup_of(plan: Plan, model: Model) -> dict[str, Any]:
    """What a reader must know before comparing two scores. `with_observed` completes it."""
    settings, tasks, described = plan.settings, plan.tasks, model.backend.describe()
    shots = {task.name: plan.shots(task) for task in tasks}
    systems = {task.name: plan.system(task) for task in tasks}
    effort = None if settings.thinking in ("on", "off") else settings.thinking
    server = None
    if "base_url" in described:
        server = {
            "url": described["base_url"],
            "thinking": described["thinking"],
            "extra_body": masked_body(settings.extra_body),
        }
    return {
        "model": model.name,
        "tasks": [task.name for task in tasks],
        "system": systems[tasks[0].name] if len(set(systems.values())) == 1 else None,
        "system_by_task": systems,
        "shots": max(shots.values()) if len(set(shots.values())) == 1 else None,
        "shots_by_task": shots,
        **settings.model_dump(include=_STATED),
        "thinking": described.get("thinking"),
        "effort": described.get("effort", effort),
        **({"tool_mode": plan.tool_mode} if plan.tool_mode else {}),
        "template_arg": settings.template_arg,
        "dtype": described.get("dtype"),
        "device": described.get("device"),
        "server": server,
    }
