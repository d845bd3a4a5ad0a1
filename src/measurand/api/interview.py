"""Ask a model the trials that a study makes itself, in rounds, and write what came of it."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path
from typing import Any

import polars as pl

from measurand.analysis.choices import Asking
from measurand.api.reach import lack_for
from measurand.api.saving import save
from measurand.backends.protocol import Backend, Sampling
from measurand.backends.served.line import Allowance
from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import shortened
from measurand.core.records import Finding, Item, Result
from measurand.core.settings import Settings, panel
from measurand.core.storage import Location
from measurand.prompts.render import Variant
from measurand.readouts.base import Readout
from measurand.readouts.first_token import FirstToken
from measurand.readouts.text import BUDGETS, Text, samples
from measurand.runs import folder
from measurand.runs.chat_layouts import find_frames
from measurand.runs.cost import cost
from measurand.runs.observations import tabulate
from measurand.runs.runner import Runner, Trial
from measurand.session.models import (
    cautions,
    check_flags,
    described,
    open_backend,
    running,
    uses_chat,
)

PREVIEW_ITEMS = 3

log = logging.getLogger(__name__)


@dataclass
class Interview:
    runner: Runner
    settings: Settings
    variant: Variant
    readout: str = ""
    notes: list[Finding] = field(default_factory=list)
    tables: list[pl.DataFrame] = field(default_factory=list)
    frames: dict[str, Any] = field(default_factory=dict)
    work: dict[str, Any] = field(default_factory=dict)

    @property
    def model(self) -> str:
        return self.runner.backend.name

    def choose_readout(self, named: str | None, others: Sequence[str]) -> str:
        """The first token, unless one of `others` is named, or needed by the model or settings."""
        names, sampled = ["first-token", *others], self.settings.temperature > 0
        self.readout = (named or names[sampled]).strip().lower()
        if self.readout not in names:
            raise unknown("readout", self.readout, names)
        if self.readout != "first-token":
            return self.readout
        if sampled:
            raise UsageError(f"--temperature needs --readout {' or '.join(others)}.")
        (trial,) = Asking(self.variant, [FirstToken()]).trials(
            "", Item("", "", ("", "")), "?", (0, 1)
        )
        if lack := lack_for(trial, self.runner.backend):
            message = f"{self.model} offers no {lack.what}"
            if named:
                raise UsageError(f"{message}. Use --readout {' or '.join(others)}.")
            self.readout = others[0]
            log.warning("%s", message := f"{message}, so it is read by {self.readout}.")
            self.notes.append(Finding("readout-dropped", "undetermined", {}, message))
        return self.readout

    def asking(self, write: Callable[[Sampling | None, int], Readout] | None = None) -> Asking:
        """`write` builds the readout of one repeat, if the model writes.

        By default, of a choice.
        """
        own = self.settings
        if self.readout == "first-token":
            return Asking(self.variant, [FirstToken()])
        write = write or (lambda drawn, n: Text(own.max_tokens or BUDGETS["choice"], drawn, n))
        return Asking(self.variant, [write(drawn, n) for n, drawn in samples(own)])

    def ask(self, trials: Sequence[Trial]) -> pl.DataFrame:
        table = tabulate(repeat(self.model), trials, self.runner.read(trials))
        self.tables.append(table.with_columns(round=pl.lit(len(self.tables), pl.Int32)))
        self.frames = self.frames or dict(find_frames([trials[0].prompt.context], self.runner))
        self.work = self.runner.work()
        return self.tables[-1]

    def preview(self, command: str, trials: Sequence[Trial]) -> Result:
        firsts: dict[str, Trial] = {}
        for trial in trials:
            firsts.setdefault(trial.prompt.item.id, trial)
        prompts = [_shown(trial) for trial in list(firsts.values())[:PREVIEW_ITEMS]]
        priced = cost([self.runner.prepare(trials)], self.runner.backend)
        counts = {"items": len(firsts), "items_shown": len(prompts), "cost": priced}
        return Result(command, (), (), {"prompts": prompts, **counts})

    def saved(
        self,
        found: Result,
        subject: str,
        how: str,
        given: Mapping[str, Any],
        out: Location | None,
        extra: Mapping[str, pl.DataFrame],
    ) -> Result:
        """`how` opens the subtitle, and `given` is what else decides the result."""
        backend, command = self.runner.backend, found.command
        table = pl.concat(self.tables, how="diagonal_relaxed")
        model = described(backend)
        # The model's own entry says what matters of a server.
        settings = self.settings.model_dump(exclude_defaults=True, exclude=set(panel("Server")))
        design = {"command": command, "study": command, "model": model, **given}
        design |= {"readout": self.readout, "chat": self.variant.chat, "settings": settings}
        manifest = folder.new_manifest(
            design | {"seed": self.settings.seed, "frames": self.frames},
            outcome=found.estimates,
        )
        default = folder.default_folder(command, subject, Path(self.model).name, manifest["id"])
        subtitle = ", ".join([how, *self._setup(model)])
        about = {"title": f"{self.model} on {subject}", "subtitle": subtitle, "model": self.model}
        about |= found.details.get("about", {})
        result = replace(
            found,
            findings=(*found.findings, *self.notes, *cautions(backend)),
            details={**found.details, "about": about, "work": self.work},
            run=Path(out or default),
        )
        return save(manifest, table, result, extra)

    def _setup(self, model: Mapping[str, Any]) -> Iterator[str]:
        own = self.settings
        yield f"read by {self.readout}"
        yield "chat template" if self.variant.chat else "no chat template"
        yield f"system prompt {shortened(own.system)!r}" if own.system else "no system prompt given"
        yield f"{own.shots or 0}-shot"
        if own.temperature:
            yield f"{own.repeats} sampled a prompt at temperature {own.temperature}"
        if model.get("dtype"):
            yield str(model["dtype"])


def _shown(trial: Trial) -> dict[str, Any]:
    context = trial.prompt.context
    return {
        "task": trial.task,
        "item": trial.prompt.item.id,
        "readouts": [trial.readout.name],
        "text": context if isinstance(context, str) else None,
        "messages": None if isinstance(context, str) else [turn._asdict() for turn in context],
        "continuations": [],
        "stop": list(trial.prompt.stop),
    }


@contextmanager
def interview(
    model: Location | Backend, settings: Settings, *, dry_run: bool = False
) -> Iterator[Interview]:
    """With `dry_run`, no server is sent anything."""
    check_flags(model, settings)
    backend = open_backend(model, settings, Allowance(0 if dry_run else settings.max_requests))
    chat = uses_chat(backend.name, settings, has_template=backend.has_chat_template)
    with running(backend, settings) as runner:
        yield Interview(runner, settings, Variant(chat=chat, system=settings.system))
