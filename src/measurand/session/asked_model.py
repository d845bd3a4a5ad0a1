"""A model that a session has opened: what it offers, and the work that it has done."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from measurand.backends.protocol import Backend, Generate, Lack, Sampling
from measurand.core.errors import UsageError, unknown
from measurand.core.phrases import listed, shortened
from measurand.core.records import Finding, Item
from measurand.core.settings import Settings
from measurand.prompts.render import Variant
from measurand.readouts.base import Readout
from measurand.readouts.first_token import FirstToken
from measurand.readouts.text import BUDGETS, LONG_BUDGET, Text, samples
from measurand.runs.runner import Runner, Trial
from measurand.session.models import running
from measurand.session.questions import Questioner, listing

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Model:
    """`chat` says whether its chat template is used, and `notes` are findings for the result.

    A `label` is its name in a panel, where two models' back ends may have one name.
    """

    backend: Backend
    settings: Settings
    chat: bool
    label: str = ""
    rounds: int = 0
    readout: str = ""
    notes: list[Finding] = field(default_factory=list)
    work: dict[str, Any] = field(default_factory=dict)
    layouts: dict[str, Any] = field(default_factory=dict)
    deadline: float = math.inf
    _runner: Runner | None = None
    _open: ExitStack = field(default_factory=ExitStack)

    @property
    def name(self) -> str:
        return self.label or self.backend.name

    @property
    def runner(self) -> Runner:
        if self._runner is None:
            self._runner = self._open.enter_context(running(self.backend, self.settings))
            self._runner.requests = self.work.get("requests", 0)
            self._runner.cache_hits = self.work.get("cache_hits", 0)
        self._runner.deadline = self.deadline
        return self._runner

    def close(self) -> None:
        """Until it is next asked."""
        self._runner = None
        self._open.close()

    def setup_words(self) -> Iterator[str]:
        settings = self.settings
        if self.readout:
            yield f"read by {self.readout}"
        yield "chat template" if self.chat else "no chat template"
        system = settings.system
        yield f"system prompt {shortened(system)!r}" if system else "no system prompt given"
        yield f"{settings.shots or 0}-shot"
        if settings.temperature:
            yield f"{settings.repeats} sampled a prompt at temperature {settings.temperature}"
        if dtype := self.backend.describe().get("dtype"):
            yield str(dtype)

    def thinks(self) -> bool:
        """Whether it may think before it answers a question."""
        return self.backend.thinks(Generate(Variant(chat=self.chat).context("", (), "Why?"), 1))

    def lack(self, trial: Trial) -> Lack | None:
        """What it does not offer, of all that the trial needs."""
        return lack_for(trial, self.backend)

    def fall_back(
        self, lack: Lack, dropped: str, kept: Sequence[str], task: str = "", advice: str = ""
    ) -> None:
        """Say that a readout which nobody named gives way to others."""
        message = (
            f"{self.name} offers no {lack.what}, so {task or 'it'} is read by {listed(kept)}, and "
            f"not by {dropped}. Compare only scores of one readout.{advice}"
        )
        log.warning("%s", message)
        by = {"task": task, "readout": dropped} if task else {}
        self.notes.append(Finding("readout-dropped", "undetermined", by, message))

    def choose_readout(self, named: str | None, written: Sequence[str] = ("text",)) -> str:
        """The first token, unless one of `written` is named, or needed by the model or settings."""
        names, sampled = ["first-token", *written], self.settings.temperature > 0
        self.readout = (named or (written[0] if sampled else "first-token")).strip().lower()
        if self.readout not in names:
            raise unknown("readout", self.readout, names)
        if self.readout != "first-token":
            return self.readout
        if sampled:
            raise UsageError(f"--temperature needs --readout {' or '.join(written)}.")
        (trial,) = self.questioner().trials("", Item("", "", ("", "")), "?", (0, 1))
        if lack := self.lack(trial):
            if named:
                raise UsageError(
                    f"{self.name} offers no {lack.what}. Use --readout {' or '.join(written)}."
                )
            self.readout = written[0]
            self.fall_back(lack, "first-token", [self.readout])
        return self.readout

    def questioner(
        self, writer: Callable[[Sampling | None, int], Readout] | None = None
    ) -> Questioner:
        """By the readout of `choose_readout`. `writer` builds a written one, for a repeat."""
        settings = self.settings
        variant = Variant(chat=self.chat, system=settings.system)
        if (self.readout or self.choose_readout(None)) == "first-token":
            return Questioner(variant, [FirstToken()])
        budget = settings.max_tokens or BUDGETS["choice"]
        writer = writer or (lambda sampling, repeat: Text(budget, sampling, repeat))
        return Questioner(variant, [writer(sampling, n) for n, sampling in samples(settings)])

    def trials(self, task: str, item: Item, rotation: int = 0, **factors: Any) -> list[Trial]:
        """The item's question with any options, rotated so many places: a trial for each repeat.

        A choice is read by its first token if the model has one, and any other item by its text.
        `factors` become columns of the observations.
        """
        if not item.options:
            variant = Variant(chat=self.chat, system=self.settings.system)
            budget = self.settings.max_tokens or BUDGETS.get(item.kind, LONG_BUDGET)
            readouts = [Text(budget, sampling, n) for n, sampling in samples(self.settings)]
            text = item.question if self.chat else f"{item.question}\nAnswer:"
            return Questioner(variant, readouts).trials(task, item, text, (), **factors)
        order = [(place + rotation) % len(item.options) for place in range(len(item.options))]
        text = f"{item.question}\n{listing(item, order)}\nAnswer:"
        return self.questioner().trials(task, item, text, order, number=rotation, **factors)


def lack_for(trial: Trial, backend: Backend) -> Lack | None:
    return next(filter(None, map(backend.lacks, trial.readout.requests(trial.prompt))), None)
