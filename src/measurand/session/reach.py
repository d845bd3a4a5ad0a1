"""Fit a plan's readouts and tools to what the back end offers."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from measurand.backends.protocol import NO_TOOLS, Backend, Generate, Lack
from measurand.core.errors import UsageError
from measurand.core.records import Finding, Message
from measurand.core.tools import Tool
from measurand.readouts import USUAL, check_needs, choose_readouts
from measurand.readouts.base import Readout
from measurand.session.asked_model import Model, lack_for
from measurand.session.design import cross
from measurand.session.planning import Plan
from measurand.tasks.task import Task

log = logging.getLogger(__name__)


def has_tool_interface(model: Model) -> bool:
    """A server may be sent a trial request to find out."""
    request = Generate((Message("user", "Hello."),), 1, tools=(Tool("lookup").offer,))
    lack = model.backend.lacks(request)
    return lack is None or lack.what != NO_TOOLS.what


def with_tool_mode(plan: Plan, model: Model) -> Plan:
    """Offer tools as text, with a finding, if the model has no interface for them."""
    if plan.tool_mode != "interface" or has_tool_interface(model):
        return plan
    lack = f"{model.name} offers no {NO_TOOLS.what}{model.backend.why_no_tools()}"
    if plan.settings.tool_mode == "interface":
        raise UsageError(f"{lack}. Use --tool-mode text to list them in the system prompt.")
    message = (
        f"{lack}, so they are listed in the system prompt, and calls are read from the text. "
        "The way of offering tools moves scores: compare only runs that used the same. "
        "--tool-mode text chooses this way."
    )
    log.warning("%s", message)
    model.notes.append(Finding("tools-as-text", "undetermined", {}, message))
    return replace(plan, lacks_tools=True)


def within_reach(plan: Plan, model: Model) -> Plan:
    """Drop each default readout that cannot work, with a finding. A named one is an error."""
    readouts = {}
    for task in plan.tasks:
        reach = _Reach(plan, task, model.backend, model.chat)
        usual = plan.readouts[task.name]
        lacks = {readout.name: lack for readout in usual if (lack := reach.lack(readout))}
        kept = [readout for readout in usual if readout.name not in lacks] or reach.working(USUAL)
        for name, lack in lacks.items():
            if plan.settings.readout or reach.flag_behind(lack):
                raise reach.error(name, lack)
        for name, lack in lacks.items():
            if not kept:
                raise reach.error(name, lack)
            model.fall_back(lack, name, _names(kept), task.name, reach.without_chat(name))
        readouts[task.name] = kept
    check_needs({readout.name for kept in readouts.values() for readout in kept}, plan.settings)
    return replace(plan, readouts=readouts)


def _names(readouts: Iterable[Readout]) -> list[str]:
    return list(dict.fromkeys(readout.name for readout in readouts))


@dataclass(frozen=True)
class _Reach:
    plan: Plan
    task: Task
    backend: Backend
    chat: bool

    def lack(self, readout: Readout) -> Lack | None:
        """One prompt stands for the task: a back end lacks kinds of request, not questions."""
        baseline = self.plan.baseline(self.task, chat=self.chat)
        trial = next(cross(self.task, [baseline], [readout], self.plan.settings))
        requests = readout.requests(trial.prompt)
        if trial.prompt.tools and not any(isinstance(x, Generate) and x.tools for x in requests):
            raise UsageError(
                f"The {readout.name} readout does not pass the tools of {self.task.name} on to the "
                "model. Use --readout text or --tool-mode text."
            )
        return lack_for(trial, self.backend)

    def working(self, names: Sequence[str]) -> list[Readout]:
        working: list[Readout] = []
        for name in names:
            settings = self.plan.settings.model_copy(update={"readout": [name]})
            try:
                readouts = choose_readouts(self.task, settings)
            except UsageError:
                continue
            if not self.lack(readouts[0]):
                working += readouts
        return working

    def flag_behind(self, lack: Lack) -> str:
        """The flag to leave out. Running text is plain whatever the flags say."""
        plain = self.plan.is_plain(self.task) or self.plan.settings.chat is not False
        return "" if lack.flag == "--no-chat" and plain else lack.flag

    def without_chat(self, name: str) -> str:
        works = self.chat and replace(self, chat=False).working([name])
        return f" With --no-chat, {name} works." if works else ""

    def error(self, name: str, lack: Lack) -> UsageError:
        opening = f"{self.backend.name} offers no {lack.what}"
        if lack.advice:
            return UsageError(f"{opening}. {lack.advice}")
        if flag := self.flag_behind(lack):
            advice = f"{opening}. Leave {flag} out, or use a local model."
        else:
            others = [f"--readout {other}" for other in _names(self.working(USUAL))]
            advice = (
                f"{opening}, which the {name} readout of {self.task.name} needs. "
                f"Use {' or '.join([*others, 'a local model'])}.{self.without_chat(name)}"
            )
        if "base_url" in self.backend.describe():
            advice += " If the server has changed, give a new --model-version."
        return UsageError(advice)
