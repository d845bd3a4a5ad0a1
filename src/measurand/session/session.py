"""The one way in which a command opens a model, plans, asks in rounds, grades and saves."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from measurand.backends.protocol import Backend
from measurand.backends.spending import Allowance
from measurand.core.errors import UsageError
from measurand.core.records import Analysis, Finding, Reading, Result, Run
from measurand.core.settings import Settings
from measurand.files.sources import path_of
from measurand.report.progress import announce
from measurand.report.usage import cost_text, spending_lines
from measurand.runs import folder
from measurand.runs.chat_layouts import chat_layouts
from measurand.runs.conversations import Conversations
from measurand.runs.runner import Pending, Trial
from measurand.session import models, saving
from measurand.session.asked_model import Model
from measurand.session.build import Build
from measurand.session.call import CommandCall
from measurand.session.dry_run import PREVIEW_ITEMS, NoModel, planned
from measurand.session.forecast import forecast, warn_of_unused_prices
from measurand.session.gathering import Gathering
from measurand.session.grading import Grading
from measurand.session.membership import Membership
from measurand.session.rehearsal import foreseen_estimates
from measurand.session.study import Study
from measurand.session.thinking import hopeless_findings, split_inline_thoughts
from measurand.tasks.task import Task

R = TypeVar("R")
UNFINISHED = Finding(
    "unfinished",
    "fail",
    {},
    "The command stopped early. These are the replies that it had by then.",
)

log = logging.getLogger(__name__)


class _Planned(BaseException):
    """Ends a dry run at its first question. No study's `except Exception` may catch it."""

    def __init__(self, result: Result) -> None:
        self.result = result


def _read(model: Model, pending: Pending) -> list[Reading]:
    unanswered = model.runner.fill(pending)
    notes = split_inline_thoughts(pending, model)
    model.notes += [note for note in notes if note not in model.notes]
    model.work = model.runner.work()
    return pending.readings(unanswered)


class Session:
    """What a command's function is given. It opens models, asks them, and ends with `finish`.

    All that the study's analysis will need must be in the observations, or be given to `record` or
    `keep`, since `score` has nothing else.

    Attributes:
        settings: Those that the command takes, as the user gave them.
        out: The folder that the user named, if any.
        dry_run: Whether the first `ask` will end the command, with its prompts and its cost.
        membership: Its place in an experiment, if it has one.
        is_repeat: Whether `rerun` is the caller. `repeated` is then the manifest of its run.
        details: For the result. Unlike what is recorded, they are of this call alone.
    """

    def __init__(
        self,
        call: CommandCall,
        study: Study,
        saves: str,
        *,
        out: object = None,
        dry_run: bool = False,
        repeating: "Callable[[Session], None] | None" = None,
        membership: Membership | None = None,
        build: Build | None = None,
        quiet: bool = False,
    ) -> None:
        self.settings, self.study, self._saves = call.settings, study, saves
        self.out = None if out is None else path_of(out)
        self.dry_run, self.is_repeat, self._quiet = dry_run, repeating is not None, quiet
        self.preview_items: int | None = PREVIEW_ITEMS
        self.tasks_share_items = False
        self.repeated: Mapping[str, Any] = {}
        self.details: dict[str, Any] = {}
        # In a repeat, the models that the user named. A name from a manifest causes no import.
        self.trusted_names: set[str] | None = None
        own = Allowance(
            0 if dry_run else self.settings.max_requests,
            self.settings.max_cost,
            self.settings.price or {},
            name if isinstance(name := call.arguments.get("model"), str) else "",
        )
        self.allowance: Allowance = membership.allowance(own) if membership else own
        # Those whose responses will be graded, so that their judges' cost can be foreseen.
        self.graded_tasks: Sequence[Task] = ()
        self._later_rounds = (0, "")
        self._gathering = Gathering(call)
        self._command, self._subject, self._is_stored = call.command, "", False
        self.membership, self._build = membership, build or Build()
        if membership:
            self.trusted_names = membership.trusted_names
            self.record(**membership.facts)
        if repeating:
            repeating(self)

    def conduct(self, work: Callable[[], R]) -> R | Result:
        """Call the command's function. Whatever goes wrong in it, no reply is lost."""
        if self.out is not None or self._saves == "always":
            self._prepare_folder()
        try:
            return work()
        except _Planned as stop:
            return stop.result
        except BaseException as error:
            self._rescue(error)
            if self.allowance.prices and self.allowance.sent:
                log.warning("%s", " ".join(spending_lines(self._spending())))
            raise
        finally:
            self._close_models()
            for model in self._gathering.models if self.membership else ():
                model.backend.release()

    def open(self, model: object, *, settings: Settings | None = None, label: str = "") -> Model:
        """Check all that can be checked before weights load. A dry run sends a server nothing.

        `settings` replace the session's for this model, and are then not checked against it.
        With a `label`, it goes by that name, and is listed as one of a panel even if it is alone.
        """
        if self._saves != "never":
            self._prepare_folder()
        if settings is None:
            models.check_flags(model, settings := self.settings)
        backend: Backend = NoModel(chat=bool(settings.chat))
        if model is not None:
            backend = models.open_backend(
                model,
                settings,
                self.allowance,
                may_import=self.may_import(model),
                may_download=not self.dry_run,
            )
        elif not self.dry_run:
            raise UsageError("Name a model with -m, or see the prompts with --dry-run.")
        chat = models.uses_chat(backend.name, settings, has_template=backend.has_chat_template)
        self._gathering.models.append(Model(backend, settings, chat, label))
        return self._gathering.models[-1]

    def may_import(self, model: object) -> bool:
        return self.trusted_names is None or str(model) in self.trusted_names

    def ask(self, model: Model, trials: Iterable[Trial]) -> pl.DataFrame:
        """One round: the observations of these trials, in their order."""
        return self.ask_each([(model, trials)])[0]

    def ask_each(
        self,
        batches: Sequence[tuple[Model, Iterable[Trial]]],
        *,
        plan: Sequence[str] = (),
        cost_facts: Mapping[str, Any] | None = None,
    ) -> list[pl.DataFrame]:
        """A round for each of several models, of which one is in memory at a time.

        The first call says what all its batches will cost, after the lines of `plan`, and puts that
        in `details["cost"]` with `cost_facts`.
        """
        pending = [(model, model.runner.prepare(list(trials))) for model, trials in batches]
        if "cost" not in self.details:
            known = self.study, self._gathering, self.graded_tasks, pending
            self._build.foresee(partial(foreseen_estimates, *known), is_dry=self.dry_run)
            self._announce_cost(pending, plan, cost_facts or {})
        tables = []
        for number, (model, requests) in enumerate(pending):
            if number and (earlier := pending[number - 1][0]) is not model:
                earlier.close()
                earlier.backend.release()
            tables.append(self._ask(model, requests))
        return tables

    def expect_more(self, requests: int, longest_prompt: str) -> None:
        """Before the first round: add to its stated cost the most that later rounds will ask."""
        self._later_rounds = requests, longest_prompt

    def grade_with(self, grading: Grading) -> None:
        """Grade the responses of every later round."""
        self._gathering.grading = grading

    def settle(self, **settings: Any) -> None:
        """Set what follows from an argument that `rerun` leaves out, such as a file to write."""
        self.settings = self.settings.model_copy(update=settings)
        self._gathering.call = replace(self._gathering.call, settings=self.settings)

    def record(self, **facts: Any) -> None:
        """Put JSON values in the manifest."""
        self._gathering.facts |= facts

    def keep(self, name: str, table: pl.DataFrame) -> None:
        """Store a table beside the observations, for the analysis to find in `run.tables`."""
        self._gathering.tables[name] = table

    def note(self, *findings: Finding) -> None:
        """Add findings that the observations do not show, such as those about a user's file."""
        self._gathering.notes += [x for x in findings if x not in self._gathering.notes]

    def describe(self, subject: str, *how: str, title: str = "") -> None:
        """Name what is studied. The title is "MODEL on SUBJECT", and `how` opens the subtitle."""
        self._subject = subject
        about = {"title": title or subject, "subtitle": ", ".join(how)}
        if self._gathering.models and not title:
            model = self._gathering.models[0]
            about = {
                "title": f"{model.name} on {subject}",
                "subtitle": ", ".join([*how, *model.setup_words()]),
                "model": model.name,
            }
        self.record(about=about)

    def name_folder(self, subject: str) -> None:
        """For a study whose view needs no `describe`: the default folder is named after this."""
        self._subject = subject

    def gathered(self, observations: pl.DataFrame | None = None) -> Run:
        """The run so far. A study that asks no model gives the table that it read instead."""
        return self._gathering.as_run(self.study.name, observations)

    def finish(self, observations: pl.DataFrame | None = None, *, save: bool = True) -> Result:
        """Store the observations, and only then analyse them, and store the result and report.

        Without `save`, the command writes the result itself, or nothing.
        """
        if self.dry_run:
            raise UsageError("--dry-run shows what a model would be asked, and this asks none.")
        self._close_models()
        if "about" not in self._gathering.facts and not self._subject:
            self.describe(self._command)
        run = self.gathered(observations)
        wanted = self.out is not None or self._gathering.rounds or self._saves == "always"
        if not (save and wanted):
            return self._result(run)
        destination = self.destination(run)
        if not (self._gathering.rounds or self._gathering.grading):
            # No reply can be lost, so input that the analysis refuses leaves no folder.
            return saving.save(self.study, replace(self._result(run), run=destination))
        place = folder.write_observations(destination, run)
        self._is_stored = True
        with saving.saying_where(place, destination):
            result = replace(self._result(run), run=destination)
            return saving.complete(self.study, result, run, destination, place)

    @contextmanager
    def safeguard(self) -> Iterator[None]:
        """For a command that saves its result itself: keep the observations on disk until it has.

        They are in a folder of their own, which is removed only if the block ends without an error.
        """
        parent = self.out or Path("runs")
        is_new = not parent.exists()
        parent.mkdir(parents=True, exist_ok=True)
        place = Path(tempfile.mkdtemp(dir=parent, prefix="unfinished-"))
        folder.write_observations(place, self.gathered())
        self._is_stored = True
        with saving.saying_where(place, place):
            yield
        shutil.rmtree(place)
        if is_new and not any(parent.iterdir()):
            parent.rmdir()

    def result(self, analysis: Analysis) -> Result:
        """For a command that has no observations, and so no run folder."""
        estimates, findings = tuple(analysis.estimates), tuple(analysis.findings)
        return Result(self._command, estimates, findings, analysis.details, study=self.study)

    def destination(self, run: Run) -> Path:
        names = [run.manifest["command"].split()[0], self._subject]
        if self._gathering.models and not self._gathering.is_panel():
            names.append(Path(self._gathering.models[0].name).name)
        return self.out or folder.default_folder(*filter(None, names), run.manifest["id"])

    def _result(self, run: Run) -> Result:
        result = saving.analysed(self.study, run)
        details = {"work": self._gathering.models[0].work} if self._gathering.rounds else {}
        if self._gathering.grading:
            details |= self._gathering.grading.details
        if self.allowance.accounts:
            details["spending"] = self._spending()
        details = {**result.details, **details, **self.details}
        return self._build.judged(replace(result, details=details))

    def _spending(self) -> dict[str, Any]:
        backends = (model.backend for model in self._gathering.models)
        return self.allowance.as_dict(has_all=all(x.account or not x.metered for x in backends))

    def _announce_cost(
        self,
        pending: Sequence[tuple[Model, Pending]],
        plan: Sequence[str],
        facts: Mapping[str, Any],
    ) -> None:
        first = pending[0][0].backend
        tasks, later = self.graded_tasks, self._later_rounds
        priced = {**facts, **forecast(pending, later, tasks, self.settings, self.allowance)}
        if self.dry_run and self.membership:
            raise _Planned(Result(self._command, (), (), {"plan": list(plan), "cost": priced}))
        if not (isinstance(first, NoModel) or self.membership):
            warn_of_unused_prices(self.allowance)
        if self.dry_run:
            details = {} if isinstance(first, NoModel) else {"plan": list(plan), "cost": priced}
            trials = pending[0][1].trials
            name, most, same = self._command, self.preview_items, self.tasks_share_items
            result = planned(name, trials, first, self.details | details, most, same_items=same)
            raise _Planned(replace(result, findings=tuple(self._gathering.notes)))
        self.details["cost"] = priced
        if not (self._quiet or self.membership):
            announce("\n".join([*plan, cost_text(priced)]))

    def _ask(self, model: Model, pending: Pending) -> pl.DataFrame:
        trials, readings, conversations = pending.trials, None, None
        most_steps = model.settings.max_steps
        try:
            conversations = Conversations(trials, _read(model, pending), most_steps)
            if model.settings.stop_early:
                model.notes += hopeless_findings(pending)
            notes = conversations.carry_on(model.runner.prepare, partial(_read, model))
            model.notes += [note for note in notes if note not in model.notes]
            readings = conversations.readings()
            if not model.layouts:
                contexts = (trial.prompt.context for trial in trials if not trial.prompt.tools)
                model.layouts |= chat_layouts(contexts, model.runner)
            if self._gathering.grading:
                # A cluster stops, and the progress bar goes, before a judge starts.
                model.close()
                readings = self._gathering.grading.grade(trials, readings, model.name)
        except BaseException:
            if readings is None:
                so_far = conversations or Conversations(trials, pending.salvaged(), most_steps)
                readings = so_far.readings()
            if self._gathering.grading:
                readings = self._gathering.grading.ungraded(trials, readings)
            self._gathering.add_round(model, trials, readings)
            raise
        return self._gathering.add_round(model, trials, readings)

    def _rescue(self, error: BaseException) -> None:
        if self._is_stored or self._saves == "never":
            return
        is_cached = all(
            model.settings.cache and model.backend.cacheable for model in self._gathering.models
        )
        if is_cached and isinstance(error, KeyboardInterrupt):
            return
        if self._gathering.has_replies():
            self.record(unfinished=True)
            self.note(UNFINISHED)
            run = self.gathered()
            place = folder.write_observations(self.destination(run), run)
            log.warning("The replies so far are in %s.", place)

    def _prepare_folder(self) -> None:
        if not self.dry_run:
            folder.prepare(self.out or Path("runs"))
            if self.out and self._saves != "never":
                folder.refuse_others_files(self.out)

    def _close_models(self) -> None:
        for model in self._gathering.models:
            model.close()
            model.backend.close()
