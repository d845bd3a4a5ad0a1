"""Find out what a server really does, since it may accept a field and ignore it.

Each probe runs when first needed, and judges by the reply. Its outcome is cached like a reply.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypedDict, TypeVar, cast

from measurand.backends.protocol import Sampling
from measurand.backends.served.budgets import Limits
from measurand.backends.served.dialects import (
    QUESTION,
    UNTRIED,
    Dialect,
    Negotiation,
    asking,
    call_in,
    switch_of,
    unreachable,
    without_echoed_tags,
)
from measurand.backends.served.line import Line
from measurand.backends.served.thoughts import opens_thought
from measurand.backends.served.wire import (
    JSON_SCHEMA,
    Call,
    CallError,
    Completion,
    Fields,
    unwrapped,
)
from measurand.core.records import Context, Message
from measurand.core.settings import Settings
from measurand.core.storage import cache_database
from measurand.core.tools import Tool

T = TypeVar("T")
SCHEMA = """
CREATE TABLE IF NOT EXISTS probes (server TEXT, name TEXT, outcome TEXT, PRIMARY KEY (server, name))
"""
# Three tokens in any usual vocabulary.
PREFILL = "one two three"
# No model writes one of these unless it is made to.
ODD_WORDS = ("zq", "xv")
BUDGET = 32
# Some servers refuse a smaller one.
SMALL_BUDGET = 16
# Fewer tokens than `QUESTION`, by less than a tool's description adds.
ORDER = "Track order 7"
TRACKER = Tool(
    "track_order",
    "Finds out where an order is now, and when it is due. Call it whenever the user gives the "
    "number of an order, and never ask first.",
    {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]},
)


class Prefill(TypedDict):
    fields: Fields
    echoed: bool


class ToolUse(TypedDict):
    """`obstacle` says why tools cannot be offered. `shown` says that they reached the model."""

    obstacle: str | None
    shown: bool


class PromptScores(TypedDict):
    fields: Fields
    start_token: bool


class Probes:
    """`server` is the key under which outcomes are cached, or None for no cache."""

    def __init__(self, line: Line, server: str | None, settings: Settings) -> None:
        self.line, self.api, self.server = line, line.address.api, server
        self.settings, self.limits = settings, Limits()
        self.outcomes: dict[str, Any] = {}
        self._stored: dict[str, Any] = {}
        self._doubted: set[str] = set()
        self._doubts = 0
        # A thinking budget among the user's fields has to fit in a probe's too.
        self._budget = max(BUDGET, settings.max_tokens or 0) if line.extra_body else BUDGET
        if server:
            self._load()

    def call(
        self,
        context: Context,
        max_tokens: int,
        more: Fields | None = None,
        *,
        sampling: Sampling | None = None,
        stop: Sequence[str] = (),
    ) -> Call:
        """A call with every setting that the endpoint takes."""
        dialect = self.dialect(chat=not isinstance(context, str))
        call = call_in(dialect, self.api, context, max_tokens, self.api.settings(sampling, stop))
        return Call(context, {**call.fields, **more}) if more else call

    def has_stored_outcomes(self) -> bool:
        return bool(self._stored)

    def simplest(self, *, chat: bool) -> Call:
        return self.call(asking(QUESTION, chat), self._budget)

    def dialect(self, *, chat: bool) -> Dialect:
        def find() -> Dialect:
            other_works = bool(self.dialects())
            return Negotiation(
                self.line, self._ask, self.settings, self.limits, self._budget, chat, other_works
            ).dialect()

        return self._known("dialect", chat, find)

    def least_budget(self, *, chat: bool) -> int:
        def find() -> int:
            if (least := self.api.least_budget(switch_of(self.dialect(chat=chat)))) > 1:
                return least
            reply = self._try(self.call(asking(QUESTION, chat), 1))
            return 1 if reply and (reply.text or reply.reasoning) else SMALL_BUDGET

        return self._known("least_budget", chat, find)

    def dialects(self) -> list[Dialect]:
        """Those of the endpoints that are known to work."""
        dialects = (self.outcomes.get(f"{endpoint}_dialect") for endpoint in ("chat", "plain"))
        return [dialect for dialect in dialects if dialect and not dialect["error"]]

    def is_templated(self) -> bool:
        """Whether plain text is put in the chat template all the same, as Ollama does."""

        def find() -> bool:
            reply = self._try_briefly("1,", {})
            count = reply and reply.usage.prompt_tokens
            # A count that does not follow the prompt's length says nothing.
            return bool(count and count > 5 and count != self.dialect(chat=False)["prompt_tokens"])

        return self._known("templated", False, find)

    def top_tokens(self, *, chat: bool) -> Fields | None:
        def find() -> Fields | None:
            for fields in self.api.top_tokens(chat=chat):
                if reply := self._try(self.call(asking(QUESTION, chat), SMALL_BUDGET, fields)):
                    return fields if reply.top and not opens_thought(reply.first_token) else None
            return None

        return self._known("top_tokens", chat, find)

    def sampling_on(self, *, chat: bool) -> Fields:
        def written(seed: int, fields: Fields) -> str | None:
            hot = Sampling(2.0, 1.0, seed, 0)
            reply = self._try(self.call(asking(QUESTION, chat), SMALL_BUDGET, fields, sampling=hot))
            return reply.text if reply else None

        def find() -> Fields:
            fields = self.api.sampling_on
            return fields if written(1, fields) and written(1, {}) == written(2, {}) else {}

        # The one server that needs it refuses the fields that it does not know.
        is_strict = self.api.neutral.keys() & self.dialect(chat=chat)["refused"]
        return self._known("sampling_on", chat, find) if is_strict else {}

    def prompt_scores(self, *, chat: bool) -> PromptScores | None:
        def find() -> PromptScores | None:
            context = _prefilled() if chat else PREFILL
            for fields in self.api.prompt_scores(chat=chat):
                reply = self._try(self.call(context, 1, fields))
                tokens = reply.prompt if reply else ()
                if "".join(t.text for t in tokens).endswith(PREFILL) and len(tokens) > 1:
                    scored = "".join(t.text for t in tokens if t.logprob is not None)
                    if scored.endswith("three"):
                        return {"fields": fields, "start_token": scored.endswith(PREFILL)}
            return None

        return self._known("prompt_scores", chat, find)

    def prefill(self) -> Prefill | None:
        def find() -> Prefill | None:
            for fields in self.api.prefills:
                if reply := self._try_briefly(_prefilled(), fields):
                    # A strong model counts on in a new turn too. But closing the turn adds tokens
                    # to the prompt, and a new turn begins with no space.
                    usual, echoed = self.dialect(chat=True), reply.text.startswith(PREFILL)
                    bare, spaced = usual["prompt_tokens"] or 0, reply.text.startswith(" ")
                    # A count with no room for a template would not show a turn's end either.
                    counted = bare > 10 and reply.usage.prompt_tokens == bare + 3
                    continued = counted or echoed or (spaced and not usual["begins_with_space"])
                    return {"fields": fields, "echoed": echoed} if continued else None
            return None

        return self._known("prefill", True, find)

    def constraint(self, *, chat: bool) -> str | None:
        def find() -> str | None:
            for name, fields in self.api.constraints.items():
                if chat or name != JSON_SCHEMA:
                    reply = self._try(self.call(asking(QUESTION, chat), BUDGET, fields(ODD_WORDS)))
                    text = reply.text if reply else ""
                    if (unwrapped(text) if name == JSON_SCHEMA else text) in ODD_WORDS:
                        return name
            return None

        return self._known("constraint", chat, find)

    def tools(self) -> ToolUse:
        def find() -> ToolUse:
            call = self.call(asking(ORDER, True), max(self._budget, 2 * BUDGET))
            reply = self._try_or_error(replace(call, tools=(TRACKER.offer,)))
            if isinstance(reply, CallError):
                said = f"it refused one: {str(reply).rstrip('.')}"
                return {"obstacle": None if reply.ran_out else said, "shown": False}
            # A weak model may not call the tool, but its prompt grows.
            bare = self.dialect(chat=True)["prompt_tokens"] or 0
            count = reply.usage.prompt_tokens or bare
            shown = bool(reply.tool_calls) or count > bare + 10
            # A count that is fixed, or has no room for a template, would not show a tool either.
            is_dropped = not shown and bare > 10 and count != bare
            dropped = "it took one, and left it out of the prompt"
            return {"obstacle": dropped if is_dropped else None, "shown": shown}

        return self._known("tools", True, find)

    def _known(self, name: str, chat: bool, find: Callable[[], T]) -> T:
        name = f"{'chat' if chat else 'plain'}_{name}"
        if name not in self.outcomes:
            doubts = self._doubts
            self.outcomes[name] = self._stored[name] if name in self._stored else find()
            if self._doubts > doubts:
                self._doubted.add(name)
            self._store()
        return cast(T, self.outcomes[name])

    def _load(self) -> None:
        with cache_database("probes", version=1, schema=SCHEMA) as database, database:
            rows = database.execute(
                "SELECT name, outcome FROM probes WHERE server = ?", [self.server]
            )
            stored = {name: json.loads(outcome) for name, outcome in rows}
            # A probe that did not look for an unmarked thought may have misled those after it.
            if UNTRIED.keys() - stored.get("chat_dialect", UNTRIED).keys():
                database.execute(
                    "DELETE FROM probes WHERE server = ? AND name LIKE 'chat%'", [self.server]
                )
                stored = {name: x for name, x in stored.items() if not name.startswith("chat")}
        if "plain_dialect" in stored:
            stored["plain_dialect"] = UNTRIED | stored["plain_dialect"]
        self._stored = stored

    def _store(self) -> None:
        new = self.outcomes.keys() - self._stored.keys() - self._doubted
        # Nothing is kept of a server that has not yet answered: the name may be about to exist.
        if self.server and new and self.dialects():
            with cache_database("probes", version=1, schema=SCHEMA) as database, database:
                rows = [(self.server, name, json.dumps(self.outcomes[name])) for name in new]
                database.executemany("REPLACE INTO probes VALUES (?, ?, ?)", rows)
            self._stored |= {name: self.outcomes[name] for name in new}

    def _try_briefly(self, context: Context, fields: Fields) -> Completion | None:
        reply = self._try(self.call(context, 1, fields))
        if reply is None and (least := self.least_budget(chat=not isinstance(context, str))) > 1:
            return self._try(self.call(context, least, fields))
        return reply

    def _try(self, call: Call) -> Completion | None:
        """None if the server refuses the call."""
        reply = self._try_or_error(call)
        return reply if isinstance(reply, Completion) else None

    def _try_or_error(self, call: Call) -> Completion | CallError:
        reply, chat = self._ask(call), not isinstance(call.context, str)
        if isinstance(reply, Completion):
            return without_echoed_tags(reply, call.context, self.dialect(chat=chat))
        # Some servers answer 500 to a field that they lack, but so does one that is down.
        simplest = self.simplest(chat=chat)
        if reply.transient and isinstance(self._ask(simplest), CallError):
            raise unreachable(self.line, reply)
        return reply

    def _ask(self, call: Call) -> Completion | CallError:
        try:
            return self.line.ask(call)
        except CallError as error:
            if error.transient and error.status != 500:
                raise unreachable(self.line, error) from None
            # These may pass, so what follows from them is not kept. A chat model's 404 to plain
            # text is the exception, since it is how vendors say no.
            if error.status in (403, 404) and not isinstance(call.context, str):
                self._doubts += 1
            return error


def _prefilled() -> Context:
    return Message("user", QUESTION), Message("assistant", PREFILL)
