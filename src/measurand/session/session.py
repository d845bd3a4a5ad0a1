"""The one way in which a command opens a model, plans, asks in rounds, grades and saves."""

import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import repeat
from pathlib import Path
from typing import Any, Protocol, TypeVar
from uuid import uuid4

import polars as pl

from measurand.backends.protocol import Backend
from measurand.backends.served.line import Allowance
from measurand.core.errors import UsageError
from measurand.core.phrases import shortened
from measurand.core.records import Analysis, Finding, Reading, Result, Run
from measurand.core.settings import Settings
from measurand.files.sources import path_of
from measurand.report.progress import announce
from measurand.report.usage import cost_text
from measurand.runs import folder
from measurand.runs.chat_layouts import chat_layouts
from measurand.runs.cost import cost
from measurand.runs.observations import READERS, tabulate
from measurand.runs.runner import Pending, Trial
from measurand.session import models, saving
from measurand.session.asked_model import Model
from measurand.session.call import Call
from measurand.session.dry_run import PREVIEW_ITEMS, NoModel, planned
from measurand.session.grading import Grading
from measurand.session.parameters import Parameter
from measurand.session.study import Study

R = TypeVar("R")
UNFINISHED = Finding(
    "unfinished",
    "fail",
    {},
    "The command stopped early. These are the replies that it had by then.",
)

log = logging.getLogger(__name__)


class Declared(Protocol):
    """A command, as far as its session needs to know it."""

    @property
    def name(self) -> str: ...
    @property
    def study(self) -> Study: ...
    @property
    def saves(self) -> str: ...
    @property
    def parameters(self) -> Mapping[str, Parameter]: ...
    @property
    def settings(self) -> Mapping[str, Any]: ...


class _Planned(BaseException):
    """Ends a dry run at its first question. No study's `except Exception` may catch it."""

    def __init__(self, result: Result) -> None:
        self.result = result


class Session:
    """What a command's function is given. It opens models, asks them, and ends with `finish`.

    All that the study's analysis will need must be in the observations, or be given to `record` or
    `keep`, since `score` has nothing else.

    Attributes:
        settings: Those that the command takes, as the user gave them.
        out: The folder that the user named, if any.
        dry_run: Whether the first `ask` will end the command, with its prompts and its cost.
        is_repeat: Whether `rerun` is the caller.
        details: For the result. Unlike what is recorded, they are of this call alone.
    """

    def __init__(
        self,
        command: Declared,
        arguments: Mapping[str, Any],
        settings: Settings,
        *,
        out: object = None,
        dry_run: bool = False,
        repeating: "Callable[[Session], None] | None" = None,
        quiet: bool = False,
    ) -> None:
        self.command, self.study, self.settings = command, command.study, settings
        self.out = None if out is None else path_of(out)
        self.dry_run, self.is_repeat, self._quiet = dry_run, repeating is not None, quiet
        self.preview_items: int | None = PREVIEW_ITEMS
        self.details: dict[str, Any] = {}
        self.grading: Grading | None = None
        # In a repeat, the models that the user named. A name from a manifest causes no import.
        self.trusted_names: set[str] | None = None
        self.allowance = Allowance(0 if dry_run else settings.max_requests)
        self._call = Call(command.name, command.parameters, arguments, settings)
        self._models: list[Model] = []
        self._asked: list[pl.DataFrame] = []
        self._facts: dict[str, Any] = {}
        self._tables: dict[str, pl.DataFrame] = {}
        self._notes: list[Finding] = []
        self._readers: dict[str, str] = {}
        self._factors: dict[str, None] = {}
        self._subject, self._is_stored, self._token = "", False, uuid4().hex
        if repeating:
            repeating(self)

    def conduct(self, work: Callable[[], R]) -> R | Result:
        """Call the command's function. Whatever goes wrong in it, no reply is lost."""
        if self.out is not None or self.command.saves == "always":
            self._prepare_folder()
        try:
            return work()
        except _Planned as stop:
            return stop.result
        except BaseException as error:
            self._rescue(error)
            raise
        finally:
            self._close_models()

    def open(self, model: object, *, settings: Settings | None = None, label: str = "") -> Model:
        """Check all that can be checked before weights load. A dry run sends a server nothing.

        `settings` replace the session's for this model, and are then not checked against it.
        With a `label`, it goes by that name, and is listed as one of a panel even if it is alone.
        """
        if self.command.saves != "never":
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
        self._models.append(Model(backend, settings, chat, label))
        return self._models[-1]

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
            self._announce_cost(pending, plan, cost_facts or {})
        tables = []
        for number, (model, requests) in enumerate(pending):
            if number and (earlier := pending[number - 1][0]) is not model:
                earlier.close()
                earlier.backend.release()
            tables.append(self._ask(model, requests))
        return tables

    def settle(self, **settings: Any) -> None:
        """Set what follows from an argument that `rerun` leaves out, such as a file to write."""
        self.settings = self.settings.model_copy(update=settings)
        self._call = replace(self._call, settings=self.settings)

    def record(self, **facts: Any) -> None:
        """Put JSON values in the manifest."""
        self._facts |= facts

    def keep(self, name: str, table: pl.DataFrame) -> None:
        """Store a table beside the observations, for the analysis to find in `run.tables`."""
        self._tables[name] = table

    def note(self, *findings: Finding) -> None:
        """Add findings that the observations do not show, such as those about a user's file."""
        self._notes += findings

    def describe(self, subject: str, *how: str, title: str = "") -> None:
        """Name what is studied. The title is "MODEL on SUBJECT", and `how` opens the subtitle."""
        self._subject = subject
        about = {"title": title or subject, "subtitle": ", ".join(how)}
        if self._models and not title:
            model = self._models[0]
            about = {
                "title": f"{model.name} on {subject}",
                "subtitle": ", ".join([*how, *_setup_words(model)]),
                "model": model.name,
            }
        self.record(about=about)

    def name_folder(self, subject: str) -> None:
        """For a study whose view needs no `describe`: the default folder is named after this."""
        self._subject = subject

    def gathered(self, observations: pl.DataFrame | None = None) -> Run:
        """The run so far. A study that asks no model gives the table that it read instead."""
        if observations is None:
            observations = pl.concat(self._asked, how="diagonal_relaxed")
        design = {"command": self.command.name, "study": self.study.name}
        design |= {**self._model_facts(), **self._facts}
        design.setdefault("call", self._call.recorded())
        design.setdefault("files", self._call.file_hashes())
        manifest = folder.new_manifest(design, outcome=self._outcome(observations))
        # A retry may change the notes, and is still the same run.
        notes = [*map(asdict, self._all_notes()), *self._facts.get("notes", ())]
        manifest |= {"notes": notes, "tables": list(self._tables)}
        return Run(manifest, observations, dict(self._tables))

    def finish(self, observations: pl.DataFrame | None = None, *, save: bool = True) -> Result:
        """Store the observations, and only then analyse them, and store the result and report.

        Without `save`, the command writes the result itself, or nothing.
        """
        if self.dry_run:
            raise UsageError("--dry-run shows what a model would be asked, and this asks none.")
        self._close_models()
        if "about" not in self._facts and not self._subject:
            self.describe(self.command.name)
        run = self.gathered(observations)
        wanted = self.out is not None or self._asked or self.command.saves == "always"
        if not (save and wanted):
            return self._result(run)
        destination = self.destination(run)
        if not (self._asked or self.grading):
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
        return Result(self.command.name, estimates, findings, analysis.details, study=self.study)

    def destination(self, run: Run) -> Path:
        names = [run.manifest["command"].split()[0], self._subject]
        if len(self._models_by_name()) == 1:
            names.append(Path(self._models[0].name).name)
        return self.out or folder.default_folder(*filter(None, names), run.manifest["id"])

    def _result(self, run: Run) -> Result:
        result = saving.analysed(self.study, run)
        details = {"work": self._models[0].work} if self._asked else {}
        if self.grading:
            details |= self.grading.details
        return replace(result, details={**result.details, **details, **self.details})

    def _announce_cost(
        self,
        pending: Sequence[tuple[Model, Pending]],
        plan: Sequence[str],
        facts: Mapping[str, Any],
    ) -> None:
        first = pending[0][0].backend
        priced = {**facts, **cost([(model.backend, requests) for model, requests in pending])}
        if self.dry_run:
            details = {} if isinstance(first, NoModel) else {"plan": list(plan), "cost": priced}
            trials = pending[0][1].trials
            raise _Planned(planned(self.command.name, trials, first, details, self.preview_items))
        self.details["cost"] = priced
        if not self._quiet:
            announce("\n".join([*plan, cost_text(priced)]))

    def _ask(self, model: Model, pending: Pending) -> pl.DataFrame:
        trials, readings = pending.trials, None
        try:
            readings = pending.readings(model.runner.fill(pending))
            model.work = model.runner.work()
            if not model.layouts:
                contexts = (trial.prompt.context for trial in trials)
                model.layouts |= chat_layouts(contexts, model.runner)
            if self.grading:
                # A cluster stops, and the progress bar goes, before a judge starts.
                model.close()
                readings = self.grading.grade(trials, readings, model.name)
        except BaseException:
            if readings is None:
                readings = pending.salvaged()
            if self.grading:
                readings = self.grading.ungraded(trials, readings)
            self._add(model, trials, readings)
            raise
        return self._add(model, trials, readings)

    def _add(
        self, model: Model, trials: Sequence[Trial], readings: Sequence[Reading]
    ) -> pl.DataFrame:
        table = tabulate(repeat(model.name), trials, readings).with_columns(
            pl.col("trial") + sum(earlier.height for earlier in self._asked),
            round=pl.lit(model.rounds, pl.Int32),
        )
        if self.grading:
            table = self.grading.without_unmeasured(table)
        model.rounds += 1
        self._asked.append(table)
        readers = {kind: name for name, kind in READERS.items()}
        for trial in trials:
            self._factors |= dict.fromkeys(trial.factors)
            if reader := readers.get(type(trial.readout)):  # type: ignore[arg-type]
                self._readers[trial.readout.name] = reader
        return table

    def _models_by_name(self) -> dict[str, Model]:
        """The first of each name, since an audit may open one model at several precisions."""
        names = dict.fromkeys(model.name for model in self._models)
        return {name: next(model for model in self._models if model.name == name) for name in names}

    def _model_facts(self) -> dict[str, Any]:
        if not self._asked:
            return {}
        by_name, first = self._models_by_name(), self._models[0]
        facts = {
            "model": models.described(first.backend),
            "settings": self.settings.model_dump(include=set(self.command.settings)),
            "chat": first.chat,
            "seed": self.settings.seed,
            "readers": self._readers,
            "factors": list(self._factors),
            "frames": first.layouts,
        }
        if first.readout:
            facts["readout"] = first.readout
        if len(by_name) > 1 or first.label:
            facts["models"] = {name: models.described(x.backend) for name, x in by_name.items()}
            facts["frames"] = {name: model.layouts for name, model in by_name.items()}
        return facts

    def _all_notes(self) -> Iterator[Finding]:
        yield from self._notes
        by_name = self._models_by_name()
        for name, model in by_name.items():
            yield from model.notes
            by = {"model": name} if len(by_name) > 1 or model.label else {}
            yield from models.cautions(model.backend, **by)
        if self.grading:
            yield from self.grading.findings

    def _outcome(self, observations: pl.DataFrame) -> object:
        """What tells two runs apart when their manifests cannot. A retry must not."""
        kept = [table.hash_rows().sum() for table in self._tables.values()]
        if not self._asked:
            return observations.hash_rows().sum(), kept
        # A model in memory may have changed unseen, and a new run must not replace an earlier one.
        if not all(model.backend.cacheable for model in self._models):
            return self._token
        # A task built in Python may change its grader, and nothing that a manifest names.
        scores = ["score"] if self._call.has_inputs_in_memory() else []
        return self._asked[0].select("prompt", "messages", *scores).hash_rows().sum(), kept

    def _rescue(self, error: BaseException) -> None:
        if self._is_stored or self.command.saves == "never" or not self._asked:
            return
        is_cached = all(model.settings.cache and model.backend.cacheable for model in self._models)
        if is_cached and isinstance(error, KeyboardInterrupt):
            return
        has_reply = (pl.col("status") != "failed") | pl.col("response").is_not_null()
        if any(table.select(has_reply.any()).item() for table in self._asked):
            self.record(unfinished=True)
            self.note(UNFINISHED)
            run = self.gathered()
            place = folder.write_observations(self.destination(run), run)
            log.warning("The replies so far are in %s.", place)

    def _prepare_folder(self) -> None:
        if not self.dry_run:
            folder.prepare(self.out or Path("runs"))

    def _close_models(self) -> None:
        for model in self._models:
            model.close()
            model.backend.close()


def _setup_words(model: Model) -> Iterator[str]:
    settings = model.settings
    if model.readout:
        yield f"read by {model.readout}"
    yield "chat template" if model.chat else "no chat template"
    system = settings.system
    yield f"system prompt {shortened(system)!r}" if system else "no system prompt given"
    yield f"{settings.shots or 0}-shot"
    if settings.temperature:
        yield f"{settings.repeats} sampled a prompt at temperature {settings.temperature}"
    if dtype := model.backend.describe().get("dtype"):
        yield str(dtype)
