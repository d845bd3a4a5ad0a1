"""The runner of an endpoint, which must know a whole conversation before its first turn."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

from measurand.backends.endpoint.backend import EndpointBackend
from measurand.backends.endpoint.dialogue import Script, ScriptedTurn
from measurand.backends.endpoint.lacks import (
    NO_CHANGE_OF_TOOLS,
    NO_LATER_TURNS,
    NO_TOOL_RESULTS,
    takes_tool_results,
)
from measurand.backends.protocol import Generate, Lack, Request
from measurand.core.errors import UsageError
from measurand.core.hashes import digest
from measurand.runs.runner import Pending, Runner, Trial

log = logging.getLogger(__name__)


@dataclass
class EndpointRunner(Runner):
    """It refuses any item that the endpoint cannot take, before the first one is asked."""

    backend: EndpointBackend
    _scripts: dict[str, Script] = field(default_factory=dict)

    def requests_of(self, trial: Trial) -> Sequence[Request]:
        requests = super().requests_of(trial)
        if script := self._script(trial):
            requests = [_scripted(x, script) if isinstance(x, Generate) else x for x in requests]
        if lack := next(filter(None, map(self.backend.lacks, requests)), self._lack(trial)):
            raise UsageError(
                f"{self.backend.name} offers no {lack.what}, which item {trial.prompt.item.id!r} "
                f"needs. {lack.advice}".strip()
            )
        return requests

    def fill(self, pending: Pending) -> str:
        backend, had_hits = self.backend, self.backend.has_earlier_replies
        for key, reply in zip(pending.keys, pending.replies, strict=False):
            if reply is None:
                backend.asked_keys.add(key)
            elif key not in backend.asked_keys:
                backend.has_earlier_replies = True
        if not had_hits and (warning := backend.staleness()):
            log.warning("%s", warning)
        return super().fill(pending)

    def _script(self, trial: Trial) -> Script | None:
        """A later turn's prompt no longer holds the script, so the first one's is remembered."""
        if not self.backend.file.has_sessions or trial.readout.role != "response":
            return None
        prompt, factors = trial.prompt, sorted(trial.factors.items())
        name = digest(trial.task, prompt.item.id, factors, trial.readout.name)
        known = self._scripts.get(name)
        if known and known.opening == prompt.messages[: len(known.opening)] != prompt.messages:
            return known
        if not (later := _later_turns(trial)):
            return None
        self._scripts[name] = Script(name, prompt.messages, later)
        return self._scripts[name]

    def _lack(self, trial: Trial) -> Lack | None:
        """What the trial will need after its first reply."""
        file, item = self.backend.file, trial.prompt.item
        if trial.readout.role != "response":
            return None
        if _later_turns(trial) and not (file.sends_history or file.has_sessions):
            return NO_LATER_TURNS
        has_others = any(turn.tools and turn.tools != item.tools for turn in item.follow_ups)
        if has_others and file.has_sessions and "tools" in file.uses:
            return NO_CHANGE_OF_TOOLS
        has_results = any(x.has_result for turn in (item, *item.follow_ups) for x in turn.tools)
        if has_results and not (takes_tool_results(file) or file.runs_own_tools):
            return NO_TOOL_RESULTS
        return None


def _later_turns(trial: Trial) -> tuple[str, ...]:
    turns = [turn.question for turn in trial.prompt.item.follow_ups]
    return (*turns, trial.prompt.challenge) if trial.prompt.challenge else tuple(turns)


def _scripted(request: Generate, script: Script) -> ScriptedTurn:
    return ScriptedTurn(
        **{x.name: getattr(request, x.name) for x in fields(request)}, script=script
    )
