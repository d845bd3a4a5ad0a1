"""Check every run of an experiment, and then make them one at a time."""

import gc
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from measurand.core.errors import BackendError, UsageError
from measurand.core.records import Result
from measurand.report.progress import announce
from measurand.report.usage import cost_text
from measurand.runs import folder
from measurand.session import saving
from measurand.session.build import Build
from measurand.session.experiment import STUDY, totals
from measurand.session.experiment.document import at
from measurand.session.experiment.plan import Experiment, Member
from measurand.session.experiment.summary import summed_up
from measurand.session.membership import Membership

UNFINISHED = "the experiment stopped before this run had ended"

log = logging.getLogger(__name__)


def conduct(experiment: Experiment, build: Build | None, *, dry_run: bool) -> Result:
    build, command = build or Build(), experiment.command.name
    if not dry_run:
        folder.prepare(experiment.out)
    with _each_note_once():
        costs = _checked(experiment, build, dry_run=dry_run)
        cost = totals.whole_cost(costs, experiment.shared.max_cost)
        if dry_run:
            runs = [_planned(x, own) for x, own in zip(experiment.members, costs, strict=True)]
            return Result(command, (), (), {"runs": runs, "cost": cost}, study=STUDY)
        announce(f"Runs: {len(costs):,}. {cost_text(cost)}")
        listing, results = _made(experiment)
    if not results:
        raise BackendError(" ".join(f"{run['label']} failed: {run['error']}" for run in listing))
    result = summed_up(command, experiment.out, _manifest(experiment, listing), results)
    details = {**result.details, "cost": cost}
    if spending := totals.whole_spending(experiment.shared, results):
        details["spending"] = spending
    result = build.judged(replace(result, details=details), results)
    folder.make_room(experiment.out)
    return saving.save(STUDY, result)


def _call(experiment: Experiment, member: Member, shared: Membership, **more: Any) -> Result:
    membership = replace(shared, facts={"label": member.label, **member.facts})
    build = more.pop("build", None)
    result: Result = experiment.command.call_once(
        {**member.given, **more}, membership=membership, build=build
    )
    return result


def _checked(experiment: Experiment, build: Build, *, dry_run: bool) -> list[dict[str, Any]]:
    """By a dry run of each, which gives its cost."""
    shared, costs = replace(experiment.shared, allowances=[], needs_keys=not dry_run), []
    for member in experiment.members:
        with at(member.place or member.label):
            planned = _call(experiment, member, shared, dry_run=True, build=build.part())
        costs.append(planned.details["cost"])
    build.check_names()
    priced = {key for allowance in shared.allowances for key in allowance.prices}
    used = {x.price_key for allowance in shared.allowances for x in allowance.accounts}
    for key in sorted(priced - used):
        log.warning("The price for %r applies to nothing here. Write it as NAME=PRICE.", key)
    return costs


def _planned(member: Member, cost: dict[str, Any]) -> dict[str, Any]:
    return {"label": member.label, **member.facts, "cost": cost}


def _made(experiment: Experiment) -> tuple[list[dict[str, Any]], list[Result]]:
    """The manifest is kept up to date, so that a stopped experiment's runs can be compared."""
    pairs = list(zip(experiment.members, experiment.folders(), strict=True))
    listing: list[dict[str, Any]] = [
        {"label": member.label, **member.facts, "folder": place.name, "error": UNFINISHED}
        for member, place in pairs
    ]
    results = list[Result]()
    folder.make_room(experiment.out)
    folder.write_manifest(experiment.out, _manifest(experiment, listing))
    for number, (member, place) in enumerate(pairs):
        announce(f"Run {number + 1:,} of {len(pairs):,}: {member.label}")
        listing[number]["error"] = _attempt(experiment, member, place, results)
        folder.write_manifest(experiment.out, _manifest(experiment, listing))
        # A judge's weights, or a failed model's, may be held in a cycle.
        gc.collect()
    return listing, results


def _attempt(
    experiment: Experiment, member: Member, out: Path, results: list[Result]
) -> str | None:
    """Only an error's text is kept, since its traceback holds the model."""
    try:
        results.append(_call(experiment, member, experiment.shared, out=out))
    except Exception as error:  # Whatever one model does, the others must run.
        is_ours = isinstance(error, UsageError | BackendError)
        said = str(error) if is_ours else f"{type(error).__name__}: {error}"
        log.warning("%s failed: %s", member.label, said)
        return said
    return None


def _manifest(experiment: Experiment, listing: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """It holds no setting. Each run's own manifest has those, with the secrets masked."""
    design = {"command": experiment.command.name, "study": STUDY.name, **experiment.facts}
    return folder.new_manifest({**design, "runs": list(listing), "tables": []})


@contextmanager
def _each_note_once() -> Iterator[None]:
    """Every run reads the same files, and so does its check."""
    seen = set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        was_said = record.getMessage() in seen
        seen.add(record.getMessage())
        return not was_said

    # The command line adds its handler last.
    handlers = logging.getLogger("measurand").handlers[-1:]
    for handler in handlers:
        handler.addFilter(is_new)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_new)
